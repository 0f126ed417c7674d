//! `doctor` says what can load, and what to install.

use crate::resolver::plug_in;
use crate::support::project::Project;
use crate::support::synthetic::{bundle_for, library};
use crate::support::{assert_has, output, text};

/// With only the package `big` installed in `parts/host`.
fn installed() -> Project {
    let project = Project::new("sh");
    project.write(
        "kpack.toml",
        "families.big = ['gfx90a', 'gfx942']\nfamilies.small = ['gfx11-generic']",
    );
    let bundles = [
        bundle_for(&["gfx90a", "gfx942", "gfx11-generic"], 0),
        bundle_for(&["gfx90a", "gfx11-generic"], 5),
    ];
    project.write("fat/lib/libx.so", library(&bundles));
    project.ok("split fat --output parts --config kpack.toml --assume-runtime");
    project.copy("parts/big", "parts/host");
    project
}

fn doctor(project: &Project, flags: &str) -> (Option<i32>, String) {
    let output = output(
        project.kpack(&format!("doctor parts/host {flags}")).env("ROCM_KPACK_SYSROOT", "machine"),
    );
    (output.status.code(), text(&[output.stdout, output.stderr].concat()))
}

#[test]
fn named_gpus() {
    let project = installed();
    for (gpu, code, part) in [
        ("gfx90a:xnack-", 0, "1 of 1 binary can load"),
        ("gfx942", 0, "only 1 of its 2 wrappers"),
        ("gfx1102", 1, "install the device package for `small`: "),
        ("gfx1102", 1, "gfx11-generic.kpack is missing"),
        ("gfx1030", 1, "not built for this GPU"),
        ("gfx90a gfx942", 0, "one processor per process"),
    ] {
        let (status, printed) = doctor(&project, &format!("--gpu {gpu}"));
        assert_has(&printed, part);
        assert_eq!(status, Some(code), "{printed}");
    }
    assert_eq!(
        project.json("doctor parts/host --gpu gfx90a")["gpus"][0]["binaries"][0]["status"],
        "loads"
    );
}

#[test]
fn this_machines_gpus_and_runtime() {
    let project = installed();
    assert_has(&doctor(&project, "").1, "no AMD GPU; name one with --gpu");
    plug_in(&project, &[90010]);
    for (runtime, code, part) in
        [("old", 1, "Split binaries will not run"), ("ROCM_KPACK_PATH", 0, "runtime can load")]
    {
        project.write(
            "parts/host/lib/libamdhip64.so.7",
            [&library(&[])[..], runtime.as_bytes()].concat(),
        );
        let (status, printed) = doctor(&project, "");
        assert_has(&printed, "gfx90a: 1 of 1");
        assert_has(&printed, part);
        assert_eq!(status, Some(code), "{printed}");
    }
}

#[test]
fn a_damaged_archive_and_a_fat_tree() {
    let project = installed();
    project.shell("truncate -s 100 parts/host/lib/kpack/*gfx90a*");
    assert_has(&doctor(&project, "--gpu gfx90a").1, "its archive is damaged");
    assert_has(&project.ok("doctor fat --gpu gfx90a"), "any HIP runtime will do");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_runtime_is_the_one_that_the_loader_would_take() {
    let project = Project::new("sh");
    project.copy(crate::support::sample(), "fat");
    project.write("old/libamdhip64.so.7", "with no loader");
    project.sh("patchelf --set-rpath '$ORIGIN/../../old' fat/lib/libsample.so.1.0; kpack-build pack fat -o packed --assume-runtime");
    let doctor = "kpack-build doctor packed/lib/libsample.so --gpu gfx90a";
    assert_has(
        &project.sh_fails(&format!("ROCM_PATH=$ROCM {doctor} >&2")),
        "old/libamdhip64.so.7 has no kpack",
    );
    project.sh(&format!(
        "cp -a $ROCM/lib new; LD_LIBRARY_PATH=new {doctor}; kpack-build pack fat -o packed; {doctor}"
    ));
}
