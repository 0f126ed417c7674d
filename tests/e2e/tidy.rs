//! The shape of the sources, as `docs/architecture.md` describes it.

use crate::support::{assert_has, output, repository, text};
use regex::bytes::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

/// Each folder imports only from those before it.
const LAYERS: [&str; 14] = [
    "error",
    "console",
    "paths",
    "hip_library",
    "targets",
    "fs",
    "config",
    "binary",
    "report",
    "output",
    "engine",
    "ops",
    "frontends",
    "cli",
];

type Module = Vec<String>;

/// The code of each module of the crate in `folder`, without comments and unit tests.
fn modules(folder: &str) -> BTreeMap<Module, String> {
    let root = repository().join(folder).join("src");
    let files = walkdir::WalkDir::new(&root)
        .into_iter()
        .map(|it| it.unwrap().into_path());
    let read = |path: std::path::PathBuf| {
        let name = path.strip_prefix(&root).unwrap().with_extension("");
        let parts = name
            .iter()
            .map(|it| it.to_str().unwrap().to_owned())
            .filter(|it| it != "mod" && it != "lib");
        let source = std::fs::read_to_string(&path)
            .unwrap()
            .replace("pub(in crate::", "pub(in ");
        let lines = source
            .lines()
            .take_while(|it| *it != "mod tests {")
            .filter(|it| !it.trim().starts_with("//"));
        (parts.collect(), lines.collect::<Vec<_>>().join("\n"))
    };
    files.filter(|path| path.is_file()).map(read).collect()
}

/// For each module, the others that it names.
fn imports(modules: &BTreeMap<Module, String>) -> BTreeMap<&Module, BTreeSet<&Module>> {
    let paths = Regex::new(r"(?-u)\b((?:\w+::)+)(\w+|\{[^;]*\})").unwrap();
    let mut all = BTreeMap::new();
    for (module, code) in modules {
        let named: &mut BTreeSet<_> = all.entry(module).or_default();
        for found in paths.captures_iter(code.as_bytes()) {
            let [start, ends] = found.extract().1.map(|it| str::from_utf8(it).unwrap());
            for end in ends
                .split(['{', '}', ','])
                .map(str::trim)
                .filter(|it| !it.is_empty())
            {
                let mut path = module.clone();
                for part in start.split_terminator("::").chain([end]) {
                    match part {
                        "crate" => path.clear(),
                        "super" => drop(path.pop()),
                        name => path.push(name.to_owned()),
                    }
                }
                let mut holders = (0..=path.len())
                    .rev()
                    .filter_map(|length| modules.get_key_value(&path[..length]));
                named.extend(holders.next().map(|it| it.0).filter(|it| *it != module));
            }
        }
    }
    all
}

#[test]
fn each_folder_imports_only_from_those_before_it() {
    let modules = modules("kpack-build");
    let layer = |module: &Module| {
        LAYERS
            .iter()
            .position(|it| *it == module[0])
            .unwrap_or_else(|| panic!("{module:?} is in no layer"))
    };
    for (module, named) in imports(&modules)
        .into_iter()
        .filter(|(it, _)| it.first().is_some_and(|it| it != "bin"))
    {
        assert!(
            named.iter().all(|other| layer(other) <= layer(module)),
            "{module:?} imports {named:?}"
        );
    }
}

#[test]
fn the_resolvers_images_were_built_from_these_sources() {
    let root = repository().join("kpack-build");
    let list = "resolver-images/sources.sha256";
    let check = output(
        Command::new("sha256sum")
            .args(["--check", "--quiet", list])
            .current_dir(&root),
    );
    assert!(
        check.status.success(),
        "run kpack-build/resolver/build.sh:\n{}",
        text(&check.stdout)
    );
    let listed = std::fs::read_to_string(root.join(list)).unwrap();
    for file in [
        "resolver/src/catalog.rs",
        "wire/src/lib.rs",
        "resolver-images/x86_64.bin",
    ] {
        assert_has(&listed, file);
    }
}
