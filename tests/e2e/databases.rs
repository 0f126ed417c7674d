//! Loose per-target files.

use crate::support::project::Project;
use crate::support::synthetic::{bundle_for, library};
use crate::support::{Sandbox, assert_has, outcome};
use serde_json::json;

/// A preset, a path, and the package that it goes to.
#[rustfmt::skip]
pub const EXAMPLES: &[(&str, &str, &str)] = &[
    ("rocblas", "lib/rocblas/library/T_gfx942.co", "gfx942"),
    ("rocblas", "lib/rocblas/library/K-gfx90a-xnack-.hsaco", "gfx90a"),
    ("rocblas", "lib/rocblas/library/gfx950/TensileManifest.txt", "gfx950"),
    ("rocblas", "lib/rocblas/library/gfx950/T_gfx942.dat", "gfx942"),
    ("rocblas", "lib/rocblas/library/T_gfx1250-strict_gfx942.dat", "gfx1250"),
    ("rocblas", "lib/rocblas/library/Kernels_gfx11-generic.hsaco", "gfx11-generic"),
    ("hipblaslt", "lib/hipblaslt/library/gfx1250v0/kernels_gfx1250.co", "gfx1250"),
    ("hipblaslt", "lib/hipblaslt/library/gfx1250v0/index_gfx1250.dat.zlib", "gfx1250"),
    ("aotriton", "lib/aotriton.images/amd-gfx140x/k", "gfx140x"),
    ("rocblas", "lib/rocblas/library/T_fallback.dat", "host"),
    ("rocblas", "lib/rocblas/library/T_gfx942.dat.zlib", "gfx942"),
    ("hipblaslt", "lib/hipblaslt/library/gfx90a-xnack+/x.yaml", "gfx90a"),
    ("hipsparselt", "lib/hipsparselt/library/T_gfx1201.co", "gfx1201"),
    ("aotriton", "lib/aotriton.images/amd-gfx942/f/k.aks2", "gfx942"),
    ("aotriton", "lib/aotriton.images/amd-gfx11xx/k", "gfx11"),
    ("aotriton", "lib/aotriton.images/amd-gfx115x/k", "gfx115x"),
    ("aotriton", "lib/aotriton.images/amd-gfx120x/k", "gfx12-0"),
    ("aotriton", "lib/aotriton.images/gfx942/k", "host"),
    ("miopen", "lib/libMIOpenCKConv_gfx942.so.1", "gfx942"),
    ("miopen", "bin/MIOpenCKConv_gfx1201.dll", "gfx1201"),
    ("miopen", "lib/libMIOpenCKConv.so", "host"),
    ("miopen", "share/miopen/db/gfx942130.db.txt", "gfx942"),
    ("miopen", "share/miopen/db/gfx90a68.HIP.fdb.txt", "gfx90a"),
    ("miopen", "share/miopen/db/gfx1030_36.kdb", "gfx1030"),
    ("miopen", "share/miopen/db/gfx1103.db.txt", "gfx1103"),
    ("miopen", "share/miopen/db/gfx942.kdb.bz2", "host"),
    ("hipkernelprovider", "lib/engines/arch_content/rocke/gfx942/a.kpack", "gfx942"),
    ("hipkernelprovider", "lib/engines/test_arch_content/gfx950/gfx942/y", "gfx950"),
    ("hipkernelprovider", "lib/engines/arch_content/a_gfx942.kpack", "host"),
    ("hipkernelprovider", "lib/engines/rocke/gfx942/a", "host"),
    ("hotswap_cache", "share/rocjitsu/translations/gfx1250-b0-a0/v1/HASH.obj", "gfx1250"),
    ("hotswap_cache", "share/rocjitsu/translations/gfx1250-b0-a0/v2/HASH.obj", "host"),
    ("hotswap_cache", "x/share/rocjitsu/translations/gfx1250-b0-a0/v1/HASH.man", "host"),
    ("composablekernel", "lib/libdevice_conv_operations_gfx942.a", "gfx942"),
    ("composablekernel", "lib/libdevice_conv_operations_gfx950_xnackp.a", "gfx950"),
    ("composablekernel", "lib/device_conv_operations_gfx1250_strict.lib", "gfx1250"),
    ("composablekernel", "lib/libdevice_conv_operations.a", "host"),
    ("rocblas", "usr/lib/x86_64-linux-gnu/rocblas/5/library/TensileLibrary_lazy_gfx1030.dat", "gfx1030"),
    ("rocblas", "usr/lib/x86_64-linux-gnu/rocblas/4.4.1/library/Kernels.so-000-gfx1030.hsaco", "gfx1030"),
    ("rocblas", "usr/lib64/rocblas/library/TensileLibrary_lazy_gfx1030.yaml", "gfx1030"),
    ("rocblas", "torch/lib/rocblas/library/TensileLibrary_Type_HH_fallback_gfx90a-xnack+.hsaco", "gfx90a"),
    ("rocblas", "rocblas/lib/library/TensileLibrary_gfx906.co", "gfx906"),
    ("rocblas", "myrocblas/library/T_gfx942.dat", "host"),
    ("rocblas", "rocblas/notes/library/T_gfx942.dat", "host"),
    ("rocblas", "rocblas/library-notes/T_gfx942.dat", "host"),
    ("hipblaslt", "bin/hipblaslt/library/TensileLiteLibrary_lazy_gfx1201_Mapping.dat.zlib", "gfx1201"),
    ("hipblaslt", "bin/hipblaslt/library/TensileLiteLibrary_lazy_Mapping.dat", "host"),
    ("hipsparselt", "lib/hipsparselt/library/TensileLibrary_lazy_gfx942.dat.gz", "gfx942"),
    ("miopen", "share/miopen/db/gfx90878.db", "gfx908"),
    ("miopen", "share/miopen/db/gfx908.tn.model", "host"),
    ("miopen", "share/miopen/db/gfx908_metadata.tn.model", "host"),
    ("miopen", "share/miopen/db/gfx90a.tn.model", "gfx90a"),
    ("miopen", "share/miopen/db/gfx942_ConvHipIgemmGroupFwdXdlops_encoder.ktn.model", "host"),
    ("miopen", "share/miopen/db_tuning/gfx90a68.db.txt", "host"),
    ("miopen", "sdk/bin/MIOpen.dll", "host"),
    ("miopen", "sdk/bin/gfx1030.kdb", "gfx1030"),
    ("miopen", "sdk/bin/gfx1030_36.HIP.fdb.txt", "gfx1030"),
    ("miopen", "sdk/bin/gfx908.tn.model", "host"),
    ("miopen", "sdk/bin/my_gfx1030.db", "host"),
    ("miopen", "sdk/other/gfx1030.kdb", "host"),
    ("rocfft", "lib/rocfft/rocfft_kernel_cache_gfx942.db", "gfx942"),
    ("rocfft", "lib/rocfft/rocfft_kernel_cache.db", "host"),
];

/// Writes the examples under `prefix`, and returns each one's path and package.
pub fn write_examples(sandbox: &Sandbox, prefix: &str) -> Vec<(String, &'static str)> {
    let examples = EXAMPLES
        .iter()
        .map(|(_, path, package)| (path.replace("HASH", &"0a".repeat(32)), *package));
    examples
        .inspect(|(path, _)| drop(sandbox.write(format!("{prefix}/{path}"), path)))
        .collect()
}

#[test]
fn the_presets_sort_every_example_with_no_manifest() {
    let sandbox = Sandbox::new();
    let examples = write_examples(&sandbox, "fat");
    sandbox.ok("split fat --output out");
    let mut expected: Vec<_> = examples
        .iter()
        .map(|(path, package)| format!("{package}/{path}"))
        .collect();
    expected.sort();
    assert_eq!(sandbox.files("out"), expected);
}

#[test]
fn a_gpu_needs_the_files_of_its_family() {
    let sandbox = Sandbox::with_sample();
    write_examples(&sandbox, "fat");
    sandbox.write(
        "kpack.toml",
        "databases = [{ preset = 'AOTriton' }]\nfamilies.rdna4 = ['gfx120*']",
    );
    let report = sandbox.json("split fat --output out --targets gfx1100,gfx1201");
    let package = |name: &str| {
        report["packages"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == name)
            .unwrap()
    };
    assert_eq!(
        package("gfx1100")["depends"],
        json!(["host", "gfx11-generic", "gfx11"])
    );
    assert_eq!(
        outcome(&report, "lib/aotriton.images/amd-gfx120x/k")["package"],
        "rdna4"
    );
    assert_eq!(
        outcome(&report, "lib/aotriton.images/amd-gfx115x/k")["outcome"],
        "dropped"
    );
    assert!(
        !sandbox
            .files("out")
            .iter()
            .any(|it| it.contains("amd-gfx115x"))
    );
}

#[test]
fn patterns_and_symlinks() {
    let sandbox = Sandbox::new();
    let fat = library(&[bundle_for(&["gfx90a"], 0)]);
    for path in [
        "k/gfx90a/deep/libx.so",
        "k/gfx11-generic/a",
        "k/gfx1100/a",
        "k/common/a",
        "lib/blas-gfx942:xnack+.bin",
        "lib/blas-gfx950.bin",
    ] {
        sandbox.write(
            format!("fat/{path}"),
            &fat[..if path.ends_with(".so") { fat.len() } else { 3 }],
        );
    }
    sandbox.shell(
        "cd fat; ln -s k/gfx90a/deep/libx.so one; ln -s one two; ln -s k/gfx90a default; ln -s gone k/gfx90a/dangling
         ln -s gfx1100 k/gfx1101; ln -s blas-gfx950.bin lib/blas-gfx951.bin; ln k/gfx90a/deep/libx.so lib/hard.so",
    );
    sandbox.write(
        "kpack.toml",
        "[[databases]]\npattern = 'k/{target}/**'\n[[databases]]\npattern = './lib/*-{target}.bin'",
    );
    sandbox.ok("split fat --output out");
    let moved: Vec<_> = sandbox
        .files("out")
        .into_iter()
        .filter(|it| !it.starts_with("host") && !it.ends_with(".kpack"))
        .collect();
    let gfx90a = [
        "default",
        "k/gfx90a/dangling",
        "k/gfx90a/deep/libx.so",
        "one",
        "two",
    ]
    .map(|it| format!("gfx90a/{it}"));
    assert_eq!(
        moved,
        [
            &["gfx11-generic/k/gfx11-generic/a".to_owned()],
            &gfx90a[..],
            &["gfx942/lib/blas-gfx942:xnack+.bin".to_owned()]
        ]
        .concat()
    );
    assert_eq!(sandbox.read("out/gfx90a/two"), fat);
    assert_ne!(sandbox.read("out/host/lib/hard.so"), fat);
    // What two targets share stays where both find it.
    sandbox.read("out/host/k/gfx1101/a");
    sandbox.read("out/host/lib/blas-gfx951.bin");

    sandbox.ok("pack fat --in-place --targets gfx90a");
    assert!(!sandbox.path("fat/k/gfx11-generic").exists() && sandbox.path("fat/two").exists());
}

#[test]
fn errors_point_at_the_line() {
    let sandbox = Sandbox::with_sample();
    for (manifest, expected) in [
        (
            "[[databases]]\npreset = 'rocblass'",
            "2:10: unknown preset `rocblass`; did you mean `rocblas`?",
        ),
        (
            "[[databases]]\npattern = 'k/*'",
            "2:11: the pattern \"k/*\" has no `{target}`",
        ),
        ("\n[[databases]]", "2:1: a database has either"),
        (
            "[databases]\npreset = 'rocblas'",
            "1:1: invalid type: map, expected a list",
        ),
    ] {
        sandbox.write("kpack.toml", manifest);
        assert_has(&sandbox.fails("pack fat --output out"), expected);
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn through_cmake_and_cpack() {
    let lists = "include(KPack)\ninstall(DIRECTORY tree/ DESTINATION .)\nkpack_cpack(PROCESSORS gfx90a gfx942 gfx1100)\ninclude(CPack)";
    let project = Project::with_lists("cmake", lists);
    write_examples(&project, "src/tree");
    project.write(
        "src/kpack.toml",
        "targets = ['gfx90a', 'gfx942', 'gfx1100', 'gfx1030']",
    );
    project.configure("");
    project.sh("cmake --install build --prefix prefix; cd build; cpack -G TGZ");
    assert!(
        !project
            .path("prefix/lib/rocblas/library/gfx950/TensileManifest.txt")
            .exists()
    );
    project.assert_manifest("install_manifest.txt", &project.path("prefix"), "prefix");
    assert_has(
        &project.sh("tar -tf build/*-gfx90a.tar.gz"),
        "K-gfx90a-xnack-.hsaco",
    );
    let host = project.sh("tar -tf build/*Linux.tar.gz");
    // No package is declared for gfx11 or gfx1030.
    assert_has(&host, "gfx1030_36.kdb");
    assert!(host.contains("amd-gfx11xx/k") && !host.contains("K-gfx90a"));
}

#[test]
fn exclude_keeps_database_files_in_the_host() {
    let sandbox = Sandbox::new();
    let examples = write_examples(&sandbox, "fat");
    sandbox.write("kpack.toml", "exclude = ['**']");
    sandbox.ok("split fat --output out --targets gfx942");
    assert_eq!(sandbox.files("out/host").len(), examples.len());
}

#[test]
fn a_misspelt_target_deletes_no_database_file() {
    let sandbox = Sandbox::new();
    let examples = write_examples(&sandbox, "fat");
    assert_has(
        &sandbox.fails("pack fat --in-place --targets gfx9422"),
        "no known GPU",
    );
    assert_eq!(sandbox.files("fat").len(), examples.len());
}

#[test]
fn init_proposes_no_family_whose_database_files_would_add_up() {
    let sandbox = Sandbox::new();
    let targets = ["gfx1030", "gfx1031", "gfx1100", "gfx1101"];
    sandbox.write("fat/lib/liba.so", library(&[bundle_for(&targets, 0)]));
    for (target, size) in targets.into_iter().zip([100, 100, 4000, 4000]) {
        sandbox.write(
            format!("fat/lib/rocblas/library/T_{target}.dat"),
            vec![0; size],
        );
    }
    assert_has(
        &sandbox.ok("init fat --output -"),
        "up to 4.0 kB of other GPUs' database files.\n# rdna3",
    );
    sandbox.ok("init fat");
    let report = sandbox.json("split fat --output out");
    let packages = report["packages"].as_array().unwrap();
    let names: Vec<_> = packages.iter().map(|package| &package["name"]).collect();
    assert_eq!(names, ["host", "gfx1100", "gfx1101", "rdna2"]);
}
