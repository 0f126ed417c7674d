//! Trees with several libraries, their databases, loose bundles and left-over archives.

use crate::support::synthetic::{PAGE, bundle, bundle_for, ccob, code, library, version};
use crate::support::{Sandbox, assert_has, oracle, output, text, wheels};
use serde_json::json;

const TENSILE: &str = "lib/rocblas/5/library";

/// rocBLAS has code for three GPUs, and Tensile's files for two of them.
fn with_rocblas() -> Sandbox {
    let sandbox = Sandbox::new();
    let kernels = bundle_for(&["gfx906", "gfx90a", "gfx1100"], 0);
    sandbox.write("fat/lib/librocblas.so.5", library(&[kernels]));
    sandbox.write(
        format!("fat/{TENSILE}/TensileLibrary_Type_HH_fallback.dat"),
        "for all",
    );
    for gpu in ["gfx90a", "gfx1100"] {
        for name in ["TensileLibrary_lazy_", "TensileLibrary_Type_HH_"] {
            sandbox.write(format!("fat/{TENSILE}/{name}{gpu}.dat"), [0; 1000]);
        }
    }
    sandbox
}

/// What `doctor` prints when it fails.
fn not_ready(sandbox: &Sandbox, line: &str) -> String {
    let result = output(&mut sandbox.kpack(line));
    assert_eq!(result.status.code(), Some(1), "{line}");
    text(&result.stdout)
}

#[test]
fn a_gpu_without_tensile_files_is_not_ready() {
    let sandbox = with_rocblas();
    sandbox.ok("pack fat --output packed");
    for tree in ["fat", "packed"] {
        assert_has(
            &sandbox.ok(&format!("doctor {tree} --gpu gfx90a")),
            "gfx90a: ready",
        );
        let verdict = not_ready(&sandbox, &format!("doctor {tree} --gpu gfx906"));
        assert_has(&verdict, "gfx906: not ready");
        assert_has(
            &verdict,
            &format!("{TENSILE}  the database of rocBLAS has no files for gfx906"),
        );
    }
    sandbox.ok("verify packed");
    sandbox.ok("verify packed --targets gfx1100");
    // The original is no better.
    sandbox.ok("verify packed --targets gfx906 --against fat");
    for targets in ["gfx906", "gfx9*"] {
        let error = sandbox.fails(&format!("verify packed --targets {targets}"));
        assert_has(&error, "no files for gfx906, only for gfx1100 gfx90a");
    }
}

#[test]
fn a_library_without_its_database_is_not_ready() {
    let sandbox = with_rocblas();
    sandbox.shell("$KPACK pack fat --output packed; mv packed/lib/rocblas elsewhere");
    let absent = "the database of rocBLAS is absent";
    assert_has(&not_ready(&sandbox, "doctor packed --gpu gfx90a"), absent);
    assert_has(&sandbox.fails("verify packed --targets gfx90a"), absent);
    // The database is not a part of one file.
    sandbox.ok("doctor packed/lib/librocblas.so.5 --gpu gfx90a");

    sandbox.shell("ln -s ../../elsewhere packed/lib/rocblas; $KPACK doctor packed --gpu gfx90a");
    sandbox.shell("rm packed/lib/rocblas; echo rocblas_create_handle >>packed/lib/librocblas.so.5");
    sandbox.ok("doctor packed --gpu gfx90a");
    sandbox.shell("echo ROCBLAS_TENSILE_LIBPATH >>packed/lib/librocblas.so.5");
    assert_has(&not_ready(&sandbox, "doctor packed --gpu gfx90a"), absent);
}

#[test]
fn the_summary_has_a_row_for_each_folder_of_database_files() {
    let sandbox = with_rocblas();
    let row = format!("\n  {TENSILE}/ (4 files)  4.0 kB\n");
    assert_has(&sandbox.ok("split fat --output out"), &row);
    assert_has(
        &sandbox.ok("prune fat --output pruned --targets gfx906"),
        &row,
    );
}

#[test]
fn a_tree_that_is_mostly_gpu_code_is_not_said_to_have_little() {
    let sandbox = Sandbox::new();
    let bundles = [bundle(&[("gfx90a", code(0, 256 * PAGE))], PAGE)];
    sandbox.write("fat/liba.so", library(&bundles));
    let summary = sandbox.ok("split fat --output out");
    assert_has(&summary, "larger for each user.");
    sandbox.write("fat/data", vec![0; 20 << 20]);
    assert_has(
        &sandbox.ok("split fat --output out"),
        "because it has little GPU code",
    );
}

#[test]
fn a_loose_bundle_for_several_gpus_is_pruned() {
    let sandbox = Sandbox::new();
    let whole = bundle_for(&["gfx90a", "gfx942", "gfx1100"], 0);
    sandbox.write("fat/plain.hsaco", &whole);
    sandbox.write("fat/compressed.hsaco", ccob(&whole, 3, false));
    sandbox.ok("prune fat --output pruned --targets gfx1100");
    for name in ["plain", "compressed"] {
        let pruned = oracle::unbundle(&sandbox.read(format!("pruned/{name}.hsaco")));
        let original = oracle::unbundle(&whole);
        assert_eq!(
            oracle::choose(&pruned, "gfx1100"),
            oracle::choose(&original, "gfx1100")
        );
        assert_eq!(oracle::choose(&pruned, "gfx90a"), None);
    }
    assert_has(
        &sandbox.ok("verify pruned --against fat --targets gfx1100"),
        "2 pairs",
    );
    assert_has(
        &sandbox.fails("verify pruned --against fat"),
        "finds no code on gfx90a",
    );
}

#[test]
fn prune_names_all_the_code_that_it_leaves() {
    let sandbox = Sandbox::new();
    let both = bundle_for(&["gfx90a", "gfx1100"], 0);
    let two_bundles = [
        both.clone(),
        vec![0; both.len().next_multiple_of(4096) - both.len()],
        both.clone(),
    ];
    sandbox.write("fat/lib/liba.so", version(0));
    sandbox.write("fat/lib/libexcluded.so", version(1));
    sandbox.write("fat/k/only.co", bundle_for(&["gfx90a"], 0));
    sandbox.write("fat/k/own.co", bundle_for(&["gfx1100"], 0));
    sandbox.write("fat/two/bundles.bin", two_bundles.concat());
    sandbox.write("fat/with/trailer.bin", [&both[..], b"a trailer"].concat());
    sandbox.write("kpack.toml", "exclude = ['lib/libexcluded.so']");
    let loose = json!({ "bytes": 5000, "cause": "loose GPU code" });
    assert_eq!(
        sandbox.json("prune fat --output pruned --targets gfx1100")["code_left"],
        json!({
            "k/only.co": loose,
            "lib/libexcluded.so": { "bytes": 5000, "cause": "`exclude` matches it" },
            "two/bundles.bin": { "bytes": 10000, "cause": "loose GPU code" },
            "with/trailer.bin": loose,
        })
    );
    let summary = sandbox.ok("prune fat --output pruned --targets gfx1100");
    assert_has(&summary, "Code for other GPUs is left, 25.0 kB in 4 files:");

    sandbox.write("kpack.toml", "families.both = ['gfx90a', 'gfx1100']");
    sandbox.ok("pack fat/lib --output packed");
    let summary = sandbox.ok("prune packed --in-place --targets gfx1100");
    assert_has(&summary, "a shared archive, also for gfx90a");
}

/// `tree` has a new version of two libraries and a program unpacked over an old one.
fn upgraded() -> Sandbox {
    let sandbox = Sandbox::new();
    for (seed, path) in [
        "old/lib/liba.so",
        "old/lib/libgone.so",
        "old/bin/app",
        "new/lib/liba.so",
    ]
    .into_iter()
    .enumerate()
    {
        sandbox.write(path, version(seed));
    }
    sandbox.shell(
        "$KPACK pack old --in-place; $KPACK pack new --in-place
        cp -a old tree; cp -a new/. tree; rm tree/lib/libgone.so",
    );
    sandbox
}

#[test]
fn archives_that_no_binary_needs_are_listed_and_pruned() {
    let sandbox = upgraded();
    let mut unneeded = sandbox.archives("old");
    unneeded.retain(|path| !path.contains("/app-"));
    let report = sandbox.json("verify tree");
    let listed: Vec<_> = report["unneeded_archives"]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect();
    assert_eq!(listed, unneeded);
    assert_has(
        &sandbox.ok("verify tree"),
        "No binary here needs 4 archives",
    );

    assert_has(
        &sandbox.ok("prune tree --in-place"),
        "Removed 4 files that no binary needs",
    );
    assert_eq!(sandbox.archives("tree").len(), 4);
    assert!(!sandbox.ok("verify tree").contains("No binary here"));
}

#[test]
fn an_archive_that_a_binary_elsewhere_may_need_stays() {
    let sandbox = upgraded();
    let of_app = || {
        sandbox
            .archives("tree")
            .iter()
            .filter(|path| path.contains("/app-"))
            .count()
    };
    let summary = sandbox.ok("prune tree/lib --in-place --targets gfx90a,gfx1100");
    assert_has(&summary, "a binary outside this tree may need it");
    assert_eq!(of_app(), 2);

    sandbox.shell("mv tree/bin/app cached; ln -s ../../cached tree/bin/app");
    sandbox.ok("prune tree --in-place --targets gfx90a,gfx1100");
    assert_eq!(of_app(), 2);
}

/// Writes the artifact `in/<name>`, whose one library has code for `gpu`.
fn artifact(sandbox: &Sandbox, name: &str, file: &str, gpu: &str) {
    sandbox.write(format!("in/{name}/artifact_manifest.txt"), "stage\n");
    sandbox.write(
        format!("in/{name}/stage/lib/{file}"),
        library(&[bundle_for(&[gpu], 0)]),
    );
}

const BATCH: &str = "rocm split_artifacts --batch-artifact-parent-dir in --output-dir out";

#[test]
fn a_binary_that_cannot_use_its_installed_archive_fails_the_check() {
    let sandbox = Sandbox::new();
    artifact(&sandbox, "good_lib_gfx942", "libgood.so", "gfx942");
    artifact(&sandbox, "other_lib_gfx942", "libother.so", "gfx942");
    sandbox.ok(BATCH);
    sandbox.shell("mkdir dist; for folder in out/*/stage; do cp -a $folder/. dist; done");
    let verify = "verify dist --targets gfx942";
    sandbox.ok(verify);

    sandbox.write(
        "dist/lib/libother.so",
        library(&[bundle_for(&["gfx942"], 1)]),
    );
    assert_has(&sandbox.ok(verify), "No binary here needs 1 archive");
    sandbox.write(
        "dist/lib/libother.so",
        library(&[bundle_for(&["gfx908"], 1)]),
    );
    assert_has(
        &sandbox.fails(verify),
        "libother.so: it is fat for other GPUs, although",
    );
    sandbox.shell("cp /bin/true dist/lib/libother.so");
    assert_has(
        &sandbox.fails(verify),
        "libother.so: it has no GPU code, although",
    );
}

#[test]
fn a_batch_names_a_file_that_differs_between_shards() {
    let sandbox = Sandbox::new();
    let file = "stage/lib/rocblas/library/TensileLibrary_Type_HH_fallback.dat";
    for gpu in ["gfx1100", "gfx942"] {
        artifact(&sandbox, &format!("blas_lib_{gpu}"), "librocblas.so", gpu);
        sandbox.write(format!("in/blas_lib_{gpu}/{file}"), gpu);
    }
    let error = sandbox.fails(BATCH);
    assert_has(
        &error,
        &format!("{file}: the shards in/blas_lib_gfx1100 and in/blas_lib_gfx942 disagree"),
    );
    assert_has(&error, "--keep-first");

    sandbox.ok(&format!("{BATCH} --keep-first **/*_fallback.dat"));
    assert_eq!(
        sandbox.read(format!("out/blas_lib_generic/{file}")),
        b"gfx1100"
    );
    assert_eq!(sandbox.archives("out").len(), 2);
}

#[test]
fn a_wheel_with_only_database_files_is_split_and_verified() {
    let sandbox = Sandbox::new();
    wheels::members(&sandbox, &[], &[]);
    sandbox.write(
        "fat/demo/lib/aotriton.images/amd-gfx942/kernel.aks2",
        "code",
    );
    wheels::zip(&sandbox, "");
    let demo = wheels::DEMO;
    assert_has(
        &sandbox.ok(&format!("wheel dist/{demo} --output out")),
        "[device-cdna3]",
    );
    assert_has(
        &sandbox.ok(&format!("verify out/{demo} --against dist/{demo}")),
        "1 file unchanged. No problems",
    );
}
