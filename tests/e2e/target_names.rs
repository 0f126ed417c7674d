//! Families by the shape of their names, modes such as `gfx1250-strict`, and generic database files.

use crate::support::synthetic::{bundle_for, library};
use crate::support::{Sandbox, assert_has, outcome, output, text};

const GENERIC_FILE: &str = "lib/rocblas/library/Kernels_gfx11-generic.hsaco";
const BASE_FILE: &str = "lib/rocblas/library/Kernels_gfx1250.hsaco";
const SPLIT_ARTIFACT: &str = "rocm split_artifacts --artifact-dir fat --output-dir out --artifact-prefix x_lib --split-databases rocblas";

/// An artifact in `fat`, whose tree is `fat/stage`.
fn tree(targets: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("fat/artifact_manifest.txt", "stage");
    sandbox.write("fat/stage/lib/libx.so", library(&[bundle_for(targets, 0)]));
    sandbox.write(format!("fat/stage/{GENERIC_FILE}"), "generic");
    sandbox.write(format!("fat/stage/{BASE_FILE}"), "base");
    sandbox.write("kpack.toml", "databases = [{ preset = 'rocblas' }]");
    sandbox
}

/// For each archive under `out`, its package and its processor.
fn archives(sandbox: &Sandbox) -> Vec<String> {
    let short = |path: String| {
        let processor = path.rsplit('_').next().unwrap().trim_end_matches(".kpack");
        format!("{}: {processor}", path.split('/').next().unwrap())
    };
    sandbox.archives("out").into_iter().map(short).collect()
}

#[test]
fn a_family_has_the_gpus_that_came_after_it() {
    let sandbox = tree(&["gfx1154", "gfx1400", "gfx1410", "gfx14-generic", "gfx942"]);
    sandbox.write(
        "kpack.toml",
        "families = { old = ['gfx11'], new = ['gfx140X-all'] }",
    );
    sandbox.ok("split fat/stage -o out --targets gfx11,gfx140x --assume-runtime");
    assert_eq!(
        archives(&sandbox),
        [
            "gfx14-generic: gfx14-generic",
            "new: gfx1400",
            "old: gfx1154"
        ]
    );
    assert_has(
        &sandbox.ok("doctor --gpu gfx1154"),
        "gfx11-generic, gfx115X-all, gfx115X-igpu, igpu-all, gfx11_5, gfx11.",
    );
}

#[test]
fn a_family_that_lists_a_gpu_wins_over_the_shape_of_a_name() {
    let sandbox = tree(&["gfx1010", "gfx1013", "gfx1170"]);
    sandbox.write(
        "kpack.toml",
        "families = { aa = ['gfx101X-all', 'gfx11'], bb = ['gfx1013', 'gfx117*'] }",
    );
    sandbox.ok("split fat/stage -o out --assume-runtime");
    assert_eq!(
        archives(&sandbox),
        ["aa: gfx1010", "bb: gfx1013", "bb: gfx1170"]
    );
}

#[test]
fn generic_database_files_follow_the_generic_target() {
    let sandbox = tree(&["gfx11-generic"]);
    for targets in ["gfx11-generic", "gfx1151"] {
        let report = sandbox.json(&format!("split fat/stage -o out --targets {targets}"));
        assert_eq!(outcome(&report, GENERIC_FILE)["package"], "gfx11-generic");
    }
}

#[test]
fn each_artifact_gets_the_database_files_that_its_target_uses() {
    let sandbox = tree(&["gfx11-generic", "gfx1250-strict"]);
    sandbox.ok(&format!(
        "{SPLIT_ARTIFACT} --gpu-targets gfx1100 gfx1151 gfx1250-strict"
    ));
    let files: Vec<_> = sandbox
        .files("out")
        .into_iter()
        .filter(|it| it.ends_with(".hsaco"))
        .collect();
    let expected = [
        ("gfx1100", GENERIC_FILE),
        ("gfx1151", GENERIC_FILE),
        ("gfx1250-strict", BASE_FILE),
    ];
    assert_eq!(
        files,
        expected.map(|(target, file)| format!("x_lib_{target}/stage/{file}"))
    );
}

#[test]
fn a_mode_shares_the_package_of_its_processor() {
    let sandbox = tree(&["gfx1250", "gfx1250-strict"]);
    sandbox.ok("split fat/stage -o out --assume-runtime");
    assert_eq!(
        archives(&sandbox),
        ["gfx1250: gfx1250-strict", "gfx1250: gfx1250"]
    );
    sandbox.write("kpack.toml", "families.big = ['gfx1250']");
    sandbox.ok("split fat/stage -o out --assume-runtime");
    assert_eq!(archives(&sandbox), ["big: gfx1250-strict", "big: gfx1250"]);
    sandbox.ok("verify out --against fat/stage");
}

#[test]
fn a_mode_is_a_target_of_its_own_with_the_files_of_its_processor() {
    let sandbox = tree(&["gfx1250", "gfx1250-strict"]);
    sandbox.ok("split fat/stage -o out --targets gfx1250");
    assert_eq!(archives(&sandbox), ["gfx1250: gfx1250"]);
    sandbox.ok("split fat/stage -o out --targets gfx1250-strict");
    assert_eq!(archives(&sandbox), ["gfx1250: gfx1250-strict"]);
    assert_eq!(sandbox.read(format!("out/gfx1250/{BASE_FILE}")), b"base");
}

#[test]
fn split_artifacts_names_what_stays_fat() {
    let sandbox = tree(&["gfx942"]);
    sandbox.write(
        "fat/stage/lib/libportable.so",
        library(&[bundle_for(
            &["gfx942", "hip-spirv64-amd-amdhsa--amdgcnspirv"],
            0,
        )]),
    );
    let result = output(&mut sandbox.kpack(SPLIT_ARTIFACT));
    assert!(result.status.success());
    assert_has(
        &text(&result.stderr),
        "warning: stage/lib/libportable.so: it stays fat, because it holds SPIR-V",
    );
}
