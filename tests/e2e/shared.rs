//! One archive for all the processors of a package.

use crate::resolver::{assert_serves, load, plug_in, record, with_recorder};
use crate::support::project::Project;
use crate::support::synthetic::{PAGE, bundle, code, library};
use crate::support::tools::handmade;
use crate::support::{Sandbox, assert_has, dependencies, oracle};

const FAMILY: &str = "families.rdna3 = ['gfx110X-all']\narchive.compression = 'zstd'";

/// A bundle whose objects differ only in their last bytes.
fn alike(targets: &[&str], seed: usize) -> Vec<u8> {
    let object = |target: &str| [code(seed, 100_000), target.into()].concat();
    bundle(
        &targets
            .iter()
            .map(|it| (*it, object(it)))
            .collect::<Vec<_>>(),
        PAGE,
    )
}

fn with_library(tree: &str, targets: &[&str], sandbox: &Sandbox) {
    sandbox.write("kpack.toml", FAMILY);
    sandbox.write(
        format!("{tree}/lib/libx.so"),
        library(&[alike(targets, 0), alike(targets, 1)]),
    );
}

fn schemes(sandbox: &Sandbox, tree: &str) -> Vec<String> {
    let scheme = |path: &String| {
        oracle::Archive::open(&sandbox.path(tree).join(path))
            .unwrap()
            .toc["compression_scheme"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    sandbox.archives(tree).iter().map(scheme).collect()
}

#[test]
fn a_family_costs_little_more_than_one_processor() {
    let sandbox = Sandbox::new();
    with_library(
        "fat",
        &["gfx90a", "gfx1100", "gfx1101", "gfx1102"],
        &sandbox,
    );
    let report = sandbox.json("pack fat --output packed");
    assert_eq!(schemes(&sandbox, "packed"), ["bundles", "bundles"]);
    let [family, one] = [0, 1].map(|at| report["archives"][at]["bytes"].as_u64().unwrap());
    assert!(
        family < one * 11 / 10 && report["notes"] == serde_json::json!([]),
        "{report}"
    );
    sandbox.assert_same_code("packed", "lib/libx.so");
    sandbox.shell("$KPACK verify packed --against fat; $KPACK doctor packed --gpu gfx1102; $KPACK unpack packed -o again; $KPACK verify again --against fat
        $KPACK extract packed -o new; $KPACK extract fat -o old; $KPACK pack fat -o serial -j 1; $KPACK pack fat -o bare --assume-runtime --compat");
    assert_eq!(sandbox.snapshot("new"), sandbox.snapshot("old"));
    assert_eq!(sandbox.snapshot("serial"), sandbox.snapshot("packed"));
    assert_eq!(schemes(&sandbox, "bare"), ["zstd-per-kernel"; 4]);

    let binary = sandbox.path("packed/lib/libx.so");
    let marker = kpack_build::CodeFile::open(&binary)
        .unwrap()
        .marker()
        .unwrap()
        .clone();
    let loaded = kpack_runtime::Cache::default()
        .load(&marker, &binary, 1, &["gfx1101"])
        .unwrap();
    assert!(
        Some(&loaded)
            == oracle::choose(
                &oracle::bundles(&sandbox.path("fat/lib/libx.so"))[1],
                "gfx1101"
            )
    );
}

#[test]
fn a_family_with_unlike_code_gets_a_note() {
    let sandbox = Sandbox::new();
    sandbox.write("kpack.toml", FAMILY);
    sandbox.write(
        "fat/libx.so",
        library(&[bundle(
            &[("gfx1100", code(1, 50_000)), ("gfx1101", code(2, 50_000))],
            PAGE,
        )]),
    );
    assert_has(
        &sandbox.ok("pack fat --output packed"),
        "`rdna3` gains little from holding its processors together",
    );
}

#[test]
fn under_other_families_it_is_a_package_that_they_depend_on() {
    let sandbox = Sandbox::new();
    with_library("fat", &["gfx1100", "gfx1101"], &sandbox);
    sandbox.shell("$KPACK pack fat -o packed; rm kpack.toml");
    let report = sandbox.json("split packed --output parts");
    assert_eq!(
        dependencies(&report),
        [
            "host []",
            "gfx1100 [host,gfx1100-shared]",
            "gfx1100-shared [host]",
            "gfx1101 [host,gfx1100-shared]"
        ]
    );
    sandbox.ok("verify parts --against fat");
}

#[test]
fn shards_of_one_family_merge() {
    let sandbox = Sandbox::new();
    with_library("a", &["gfx1100"], &sandbox);
    with_library("b", &["gfx1101", "gfx1102"], &sandbox);
    with_library("fat", &["gfx1100", "gfx1101", "gfx1102"], &sandbox);
    sandbox.shell("$KPACK split a -o one; $KPACK split b -o two; $KPACK merge one two -o merged; cp -a merged/rdna3/. merged/host");
    sandbox.assert_same_code("merged/host", "lib/libx.so");
    sandbox.ok("split a -o one --assume-runtime");
    assert_has(
        &sandbox.fails("merge one two -o other"),
        "it cannot be made to load the archives of another shard",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_resolver_serves_it_on_every_runtime() {
    let project = with_recorder(Project::new("cmake"));
    let targets = [
        "gfx90a:xnack+",
        "gfx90a:xnack-",
        "gfx1100",
        "gfx11-generic",
        "gfx1102",
    ];
    handmade(
        &project,
        "fat/lib/libcase.so",
        &alike(&targets, 0),
        "-shared -fPIC",
    );
    project.write("kpack.toml", FAMILY);
    project.sh(
        "kpack-build pack fat -o packed; echo 'int it;' | cc -shared -xc - -o librocm_kpack.so.0",
    );
    plug_in(&project, &[110002]);
    let (printed, recorded) = record(
        &project,
        &format!("LD_PRELOAD=./librocm_kpack.so.0 {}", load("packed")),
    );
    assert_eq!(printed, "fat\n");
    assert_serves(&recorded, &record(&project, &load("fat")).1, "gfx");
    project.sh("rm packed/lib/kpack/*shared*");
    assert_has(
        &record(&project, &load("packed")).0,
        "for gfx1102; install its device package `rdna3`",
    );
}
