//! `split`: a host package, and one per family.

use crate::support::{LIBRARY, Sandbox, assert_has, oracle};
use serde_json::{Value, json};

const FAMILIES: &str = "[families]\nrdna3 = ['gfx110X-all']\n'rdna3.5' = ['gfx115*']\ninstinct = ['gfx90a', 'gfx94*']\nvega = ['gfx900']";

fn packages(report: &Value) -> &Vec<Value> {
    report["packages"].as_array().unwrap()
}

fn with_families() -> Sandbox {
    let sandbox = Sandbox::with_sample();
    sandbox.write("kpack.toml", FAMILIES);
    sandbox
}

#[test]
fn the_packages_overlay_to_the_packed_tree() {
    let sandbox = with_families();
    sandbox.shell("mkdir fat/empty; chmod 750 fat/lib");
    let report = sandbox.json("split fat --output out");
    sandbox.ok("pack fat --output packed");
    let mut files = 0;
    for package in packages(&report) {
        let folder = format!("out/{}", package["name"].as_str().unwrap());
        assert_eq!(json!(sandbox.files(&folder)), package["files"]);
        let size = |file: &String| sandbox.path(&folder).join(file).symlink_metadata().unwrap();
        let bytes: u64 = sandbox
            .files(&folder)
            .iter()
            .map(size)
            .filter(|it| it.is_file())
            .map(|it| it.len())
            .sum();
        assert_eq!(package["bytes"], bytes);
        files += sandbox.files(&folder).len();
        sandbox.copy(folder, "overlay");
    }
    assert_eq!(sandbox.snapshot("overlay"), sandbox.snapshot("packed"));
    assert_eq!(files, sandbox.files("packed").len());

    // Splitting what is already packed sends the archives to the same packages.
    sandbox.ok("split packed --output again");
    assert_eq!(sandbox.snapshot("again"), sandbox.snapshot("out"));
}

#[test]
fn a_package_with_its_dependencies_serves_its_members() {
    let sandbox = with_families();
    let report = sandbox.json("split fat --output out");
    let summary: Vec<_> = packages(&report)
        .iter()
        .map(|it| json!([it["name"], it["depends"]]))
        .collect();
    let expected = json!([
        ["host", []],
        ["gfx1030", ["host"]],
        ["gfx11-generic", ["host"]],
        ["gfx1201", ["host"]],
        ["instinct", ["host"]],
        ["rdna3", ["host", "gfx11-generic"]],
        ["rdna3.5", ["host", "gfx11-generic"]],
    ]);
    assert_eq!(json!(summary), expected);

    for package in packages(&report)
        .iter()
        .filter(|it| it["name"] != "host" && it["name"] != "gfx11-generic")
    {
        let name = package["name"].as_str().unwrap();
        for part in package["depends"]
            .as_array()
            .unwrap()
            .iter()
            .chain([&package["name"]])
        {
            sandbox.copy(format!("out/{}", part.as_str().unwrap()), name);
        }
        let is_member = |device: &str| {
            package["processors"]
                .as_array()
                .unwrap()
                .contains(&json!(device.split(':').next()))
        };
        oracle::assert_same_code_on(
            &sandbox.path("fat").join(LIBRARY),
            &sandbox.path(name).join(LIBRARY),
            is_member,
        );
    }
    sandbox.ok("verify instinct --against fat --targets gfx90a,gfx942");
}

#[test]
fn changed_families_leave_no_old_package() {
    let sandbox = Sandbox::with_sample();
    sandbox.ok("split fat --output out");
    sandbox.write("kpack.toml", FAMILIES);
    sandbox.ok("split fat --output out");
    sandbox.ok("split fat --output fresh");
    assert_eq!(sandbox.snapshot("out"), sandbox.snapshot("fresh"));
}

#[test]
fn a_family_cannot_take_another_processors_name() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("kpack.toml", "families.gfx942 = ['gfx90a']");
    assert_has(
        &sandbox.fails("split fat --output out"),
        "gfx942 needs a package of its own",
    );
}

#[test]
fn missing_archives_are_reported() {
    let sandbox = Sandbox::with_sample();
    sandbox.ok("split fat --output out");
    let summary = sandbox.ok("split out/host --output again");
    assert_has(&summary, "its archives are missing (2)");
    assert_has(&summary, LIBRARY);
}
