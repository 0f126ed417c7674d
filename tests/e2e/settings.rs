//! Each setting has the same effect through each front end that takes it.

use crate::support::project::Project;
use crate::support::{LIBRARY, output, sample, text};
use kpack_build::{Build, Config, Packer};
use std::collections::BTreeMap;
use std::process::Command;

#[derive(Clone, Copy, Debug, PartialEq)]
enum FrontEnd {
    Flags,
    Manifest,
    Library,
    CMakeVariables,
    CMakeKeywords,
    BuildScriptVariables,
    CargoFlags,
    CargoVariables,
}

use FrontEnd::*;

const ALL: [FrontEnd; 8] = [
    Flags,
    Manifest,
    Library,
    CMakeVariables,
    CMakeKeywords,
    BuildScriptVariables,
    CargoFlags,
    CargoVariables,
];

/// Each setting's name and value. A switch has an empty value.
type Given = &'static [(&'static str, &'static str)];

/// What is given, and the front ends that have no way to say it.
const CASES: &[(Given, &[FrontEnd])] = &[
    (&[], &[]),
    (&[("config", "other.toml")], &[Manifest]),
    (
        &[("targets", "rdna3")],
        &[BuildScriptVariables, CargoVariables],
    ),
    (&[("archive-dir", "share/gpu")], &[]),
    // CMake takes this word for false.
    (&[("archive-dir", "n")], &[]),
    (&[("debug", "separate")], &[]),
    (&[("assume-runtime", "")], &[Manifest]),
    (&[("assume-runtime", ""), ("compat", "")], &[Manifest]),
    (
        &[("targets", "gfx906")],
        &[BuildScriptVariables, CargoVariables],
    ),
    (
        &[("targets", "gfx906"), ("strict", "")],
        &[Manifest, BuildScriptVariables, CargoVariables],
    ),
];

/// Its `rdna3` is not AMD's, so a front end that ignores the manifest's families is found out.
const FAMILIES: &str = "[families]\nrdna3 = ['gfx1101', 'gfx1201']\n";

/// With this variable, the test acts as a build script.
const AS_BUILD_SCRIPT: &str = "KPACK_TEST_AS_BUILD_SCRIPT";

const TEST: &str = "settings::each_setting_has_one_effect_through_each_front_end";

#[test]
#[ignore = "needs cmake"]
fn each_setting_has_one_effect_through_each_front_end() {
    if std::env::var_os(AS_BUILD_SCRIPT).is_some() {
        Build::new().pack(".").unwrap();
        return;
    }
    let mut effects = Vec::new();
    for &(given, lacking) in CASES {
        let expected = effect(Flags, given);
        assert!(
            !effects.contains(&expected),
            "{given:?} has no effect of its own"
        );
        for front_end in ALL {
            if front_end != Flags && !lacking.contains(&front_end) {
                assert!(
                    effect(front_end, given) == expected,
                    "{given:?} through {front_end:?}"
                );
            }
        }
        effects.push(expected);
    }
}

/// The library and the archives that a run leaves, or `None` if it fails.
fn effect(front_end: FrontEnd, given: Given) -> Option<BTreeMap<String, Vec<u8>>> {
    let project = Project::new("cmake");
    project.write(
        "fat/lib/libk.so",
        std::fs::read(sample().join(LIBRARY)).unwrap(),
    );
    project.write("kpack.toml", FAMILIES);
    project.write(
        "other.toml",
        "archive.compression = 'none'\ntargets = ['gfx942']\n",
    );
    let succeeds = match front_end {
        Library => through_library(&project, given).is_ok(),
        _ => {
            let result = output(&mut command(&project, front_end, given));
            let errors = text(&result.stderr);
            assert!(
                result.status.success() || errors.contains("would stay fat"),
                "{errors}"
            );
            result.status.success()
        }
    };
    if !succeeds {
        return None;
    }
    let mut files = BTreeMap::new();
    for path in project
        .archives("out")
        .into_iter()
        .chain(["lib/libk.so".to_owned()])
    {
        files.insert(path.clone(), project.read(format!("out/{path}")));
    }
    Some(files)
}

fn through_library(project: &Project, given: Given) -> kpack_build::Result<()> {
    let values: BTreeMap<&str, &str> = given.iter().copied().collect();
    let mut config = Config::load(project.path(values.get("config").unwrap_or(&"kpack.toml")))?;
    if let Some(&targets) = values.get("targets") {
        // A list that a program parses by itself cannot know the manifest's families.
        config.set_targets(targets.replace("rdna3", "gfx1101,gfx1201").parse()?);
    }
    if let Some(dir) = values.get("archive-dir") {
        config.set_archive_dir(dir)?;
    }
    if let Some(debug) = values.get("debug") {
        config.set_debug(debug.parse()?);
    }
    Packer::new(config)
        .assume_runtime(values.contains_key("assume-runtime"))
        .compat(values.contains_key("compat"))
        .strict(values.contains_key("strict"))
        .pack(project.path("fat"), project.path("out"))?;
    Ok(())
}

fn command(project: &Project, front_end: FrontEnd, given: Given) -> Command {
    let mut flags = String::new();
    let mut keys = String::new();
    let mut keywords = String::new();
    let mut variables = Vec::new();
    for &(name, value) in given {
        flags += &format!(" --{name} {value}");
        keys += &match name {
            "targets" => format!("targets = ['{value}']\n"),
            name => format!(
                "archive.{} = '{value}'\n",
                name.trim_start_matches("archive-")
            ),
        };
        let keyword = name.to_uppercase().replace('-', "_");
        keywords += &format!(" {keyword} {value}");
        variables.push((
            format!("KPACK_{keyword}"),
            if value.is_empty() { "ON" } else { value },
        ));
    }

    let mut command = match front_end {
        Flags => project.kpack(&format!("pack fat -o out {flags}")),
        Manifest => {
            project.write("kpack.toml", keys + FAMILIES);
            project.kpack("pack fat -o out")
        }
        CMakeKeywords => cmake(project, &keywords, ""),
        CMakeVariables => {
            let definitions: Vec<String> = variables
                .iter()
                .map(|(name, value)| format!("-D{name}={value}"))
                .collect();
            cmake(project, "", &definitions.join(" "))
        }
        BuildScriptVariables => {
            project.copy("fat", "out");
            let mut script = project.command(std::env::current_exe().unwrap());
            script
                .args(["--exact", TEST, "--include-ignored"])
                .env(AS_BUILD_SCRIPT, "1");
            script
                .env("OUT_DIR", project.path("out"))
                .env("CARGO_MANIFEST_DIR", project.path(""));
            script
        }
        CargoFlags => cargo(project, &flags.replace("--debug", "--gpu-debug")),
        CargoVariables => cargo(project, ""),
        Library => unreachable!("the library needs no command"),
    };
    if matches!(front_end, BuildScriptVariables | CargoVariables) {
        command.envs(variables);
    }
    command
}

fn cmake(project: &Project, keywords: &str, definitions: &str) -> Command {
    let lists = format!(
        "cmake_minimum_required(VERSION 3.21)\nproject(k NONE)\ninclude(KPack)\n\
         kpack_configure(REQUIRED {keywords})\ninstall(FILES fat/lib/libk.so DESTINATION lib)\n"
    );
    project.write("CMakeLists.txt", lists);
    project.script(&format!(
        "cmake -S . -B build -DCMAKE_MODULE_PATH=$MODULES {definitions}
        cmake --install build --prefix out"
    ))
}

/// A crate whose build script has made the library.
fn cargo(project: &Project, flags: &str) -> Command {
    project.write(
        "Cargo.toml",
        "[package]\nname = 'k'\nedition = '2024'\n[workspace]\n",
    );
    project.write("src/main.rs", "fn main() {}");
    let script = r#"fn main() {
        let out = std::env::var("OUT_DIR").unwrap();
        std::fs::copy("fat/lib/libk.so", format!("{out}/libk.so")).unwrap();
        println!("cargo::rustc-link-search=native={out}");
    }"#;
    project.write("build.rs", script);
    project.script(&format!("cargo kpack install --debug --prefix out {flags}"))
}
