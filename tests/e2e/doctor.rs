//! `doctor` says what can load, and what to install.

use crate::resolver::plug_in;
use crate::support::project::Project;
use crate::support::synthetic::{PAGE, bundle, bundle_for, code, library};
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
        project
            .kpack(&format!("doctor parts/host {flags}"))
            .env("ROCM_KPACK_SYSROOT", "machine"),
    );
    (
        output.status.code(),
        text(&[output.stdout, output.stderr].concat()),
    )
}

#[test]
fn named_gpus() {
    let project = installed();
    for (gpu, code, part) in [
        ("gfx90a:xnack-", 0, "1 of 1 binary can load"),
        ("gfx942", 0, "only in part (1 of 2 wrappers)"),
        ("gfx1102", 1, "install its device package `small`"),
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
    assert_has(
        &doctor(&project, "").1,
        "no AMD GPU\n  Name a GPU, such as gfx90a, with --gpu.",
    );
    plug_in(&project, &[90010]);
    for (runtime, code, part) in [
        ("old", 1, "gfx90a: not ready; 0 of 1"),
        ("old", 1, "has no kpack loader"),
        ("ROCM_KPACK_PATH", 0, "gfx90a: ready; 1 of 1"),
    ] {
        project.write(
            "parts/host/lib/libamdhip64.so.7",
            [&library(&[])[..], runtime.as_bytes()].concat(),
        );
        let (status, printed) = doctor(&project, "");

        assert_has(&printed, part);
        assert_eq!(status, Some(code), "{printed}");
    }
}

#[test]
fn a_damaged_archive_and_a_fat_tree() {
    let project = installed();
    project.shell("truncate -s 100 parts/host/lib/kpack/*gfx90a*");
    assert_has(
        &doctor(&project, "--gpu gfx90a").1,
        "its archive is damaged",
    );
    assert_has(&project.ok("doctor fat --gpu gfx90a"), "gfx90a: ready");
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

#[test]
fn without_a_tree_it_lists_the_gpus() {
    let project = Project::new("sh");
    plug_in(&project, &[110001]);
    let printed = project.sh("ROCM_KPACK_SYSROOT=machine kpack-build doctor");
    assert_has(
        &printed,
        "gfx1101 is in the families gfx11-generic, gfx110X-all, gfx110X-dgpu,",
    );
}

#[test]
fn spirv_serves_any_gpu() {
    let project = Project::new("sh");
    let entries = [
        ("gfx942", code(0, 5000)),
        ("hip-spirv64-amd-amdhsa--amdgcnspirv", code(1, 5000)),
    ];
    project.write("fat/lib/libx.so", library(&[bundle(&entries, PAGE)]));
    project.sh("kpack-build split fat -o parts; for it in fat parts; do kpack-build doctor $it --gpu gfx1100; done");
    assert_has(
        &doctor(&project, "--gpu gfx1100").1,
        "install its device package `amdgcnspirv`",
    );
}

#[test]
fn hip_6_3_runs_no_generic_code() {
    let project = installed();
    project.ok("pack fat --output packed");
    for (version, is_ready) in [("6.3.3", false), ("6.4.1", true)] {
        project.sh(&format!(
            "rm -f packed/lib/libamdhip64*; echo old >packed/lib/libamdhip64.so.{version}"
        ));
        project.ok("doctor packed --gpu gfx90a");
        let result = output(&mut project.kpack("doctor packed --gpu gfx1102"));
        assert_eq!(
            (
                result.status.success(),
                !text(&result.stdout).contains("needs HIP 6.4")
            ),
            (is_ready, is_ready)
        );
    }
}

#[test]
fn binaries_that_are_installed_as_symlinks() {
    let project = installed();
    project.sh("kpack-build split fat -o linked; mkdir site; cp -rs $PWD/linked/host/. $PWD/linked/big/. site");
    for tree in ["site", "site/lib/libx.so"] {
        assert_has(
            &project.ok(&format!("doctor {tree} --gpu gfx90a")),
            "1 of 1 binary",
        );
        assert_has(
            &project.ok(&format!("verify {tree}")),
            "Checked 1 split binary",
        );
    }
    // Only the resolver looks beside the link.
    project.ok("split fat -o linked --assume-runtime");
    assert_has(
        &project.sh_fails("kpack-build doctor site --gpu gfx90a >&2"),
        "gfx90a: not ready",
    );
}

#[test]
fn it_names_the_package_of_the_last_split() {
    let project = installed();
    project.sh("touch none.toml; kpack-build pack fat -o packed --config none.toml; kpack-build split packed -o parts --overwrite; rm -r parts/host/lib/kpack");
    assert_has(
        &doctor(&project, "--gpu gfx942").1,
        "install its device package `big`",
    );
    project.ok("verify parts --against fat");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_runtime_whose_loader_is_missing() {
    let project = installed();
    project.sh(r#"echo 'int it;' >it.c; cc -shared it.c -Wl,-soname,librocm_kpack.so.0 -o parts/host/lib/librocm_kpack.so.0
        cc -shared it.c -Wl,--no-as-needed,-rpath,'$ORIGIN' parts/host/lib/librocm_kpack.so.0 -o parts/host/lib/libamdhip64.so.7"#);
    assert_eq!(doctor(&project, "--gpu gfx90a").0, Some(0));
    project.sh("rm parts/host/lib/librocm_kpack.so.0");
    let (status, printed) = doctor(&project, "--gpu gfx90a");
    assert_has(&printed, "needs librocm_kpack.so.0, which is missing");
    assert_eq!(status, Some(1));
}

#[test]
fn a_truncated_debug_archive_leaves_the_stripped_code_serving() {
    let project = Project::new("sh");
    project.write("fat/lib/libx.so", library(&[bundle_for(&["gfx90a"], 0)]));
    project.sh("kpack-build pack fat --output packed --debug separate; truncate --size 100 packed/lib/kpack/debug/*");
    let printed = project.ok("doctor packed --gpu gfx90a");
    assert_has(&printed, "gfx90a: ready");
    assert_has(&printed, "_gfx90a.kpack: the archive is truncated");
    // The archive is named, and the code that the resolver serves is still the original's.
    let problems = project.fails("verify packed --against fat");
    assert_has(&problems, "the archive is truncated");
    assert!(!problems.contains("wrapper"), "{problems}");
}

#[test]
fn generic_code_counts_only_where_hips_table_has_the_gpu() {
    let project = installed();
    project.copy("parts/small", "parts/host");
    assert_eq!(doctor(&project, "--gpu gfx1153").0, Some(0));
    let (code, printed) = doctor(&project, "--gpu gfx1154");
    assert_eq!(code, Some(1));
    assert_has(
        &printed,
        "only generic code for this GPU, which HIP up to 7.15 does not give to it",
    );
}

#[test]
fn a_nodes_own_override_replaces_its_gpu() {
    let project = installed();
    plug_in(&project, &[90008, 90402]);
    let command = "ROCM_KPACK_SYSROOT=machine HSA_OVERRIDE_GFX_VERSION_1=9.0.10 kpack-build doctor parts/host";
    let printed = project.sh(command);
    assert!(
        printed.contains("gfx90a: ready") && !printed.contains("gfx908"),
        "{printed}"
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn on_wsl_amds_tools_name_the_gpus() {
    let project = installed();
    project.sh("rm -rf machine; mkdir -p machine/dev rocm/bin; touch machine/dev/dxg");
    let doctor = "ROCM_KPACK_SYSROOT=machine ROCM_PATH=rocm PATH=$(dirname $(command -v kpack-build)) kpack-build doctor";
    assert_has(
        &project.sh_fails(doctor),
        "does not say which GPU it has; tried hipInfo, rocminfo,",
    );
    project.write(
        "rocm/bin/rocminfo",
        "#!/bin/sh\necho '  Name:  AMD Ryzen 7\n  Name:  gfx1101  \n      Name:  amdgcn-amd-amdhsa--gfx11-generic'",
    );
    let printed = project.sh(&format!("chmod +x rocm/bin/rocminfo; {doctor}"));
    assert_eq!(printed, project.ok("doctor --gpu gfx1101"));
}
