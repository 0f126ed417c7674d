//! `prune` leaves only the code of some GPUs.

use crate::resolver::plug_in;
use crate::support::project::Project;
use crate::support::synthetic::{PAGE, bundle_for, ccob, library};
use crate::support::tools::{ZOO, try_run};
use crate::support::{LIBRARY, Sandbox, assert_has, oracle};
use std::path::Path;

/// Checks that `new` has for `gpu` what `old` has, and nothing for `other`.
#[track_caller]
fn assert_pruned(new: &Path, old: &Path, gpu: &str, other: &str) {
    let (new, old) = (oracle::bundles(new), oracle::bundles(old));
    assert_eq!(new.len(), old.len());
    for device in oracle::devices(&old)
        .iter()
        .filter(|it| it.starts_with(gpu))
    {
        assert!(
            new.iter()
                .zip(&old)
                .all(|(new, old)| oracle::choose(new, device) == oracle::choose(old, device)),
            "{device}"
        );
    }
    assert!(
        new.iter()
            .flatten()
            .all(|(target, _)| !target.starts_with(other))
    );
}

#[test]
fn fat_binaries_stay_fat_and_database_files_follow() {
    let sandbox = Sandbox::with_sample();
    for target in ["gfx90a", "gfx1101"] {
        sandbox.write(
            format!("fat/lib/rocblas/library/Tensile_{target}.dat"),
            target,
        );
    }
    let report = sandbox.json("prune fat --targets gfx110X-all --output small");
    assert_pruned(
        &sandbox.path("small").join(LIBRARY),
        &sandbox.path("fat").join(LIBRARY),
        "gfx110",
        "gfx9",
    );
    assert_eq!(
        sandbox.files("small/lib/rocblas"),
        ["library/Tensile_gfx1101.dat"]
    );
    let size = sandbox
        .shell("find small -type f -exec cat {} + | wc -c")
        .trim()
        .parse::<u64>()
        .unwrap();
    assert!(
        report["bytes_after"] == size && size < report["bytes_before"].as_u64().unwrap() * 3 / 4,
        "{report}"
    );
    sandbox.ok("verify small --against fat --targets gfx110X-all");

    sandbox.ok("prune fat --targets gfx110X-all --in-place");
    assert_eq!(sandbox.snapshot("fat"), sandbox.snapshot("small"));
    assert_eq!(
        sandbox.json("prune fat --targets gfx110X-all --in-place")["binaries"],
        serde_json::json!({})
    );
}

#[test]
fn compressed_bundles_keep_their_form() {
    let sandbox = Sandbox::new();
    let forms = [(1, true), (1, false), (2, true), (2, false), (3, false)];
    let bundles = forms.map(|(version, zlib)| {
        ccob(
            &bundle_for(&["gfx90a", "gfx942", "gfx1100"], version.into()),
            version,
            zlib,
        )
    });
    let fat = sandbox.write("fat/libx.so", library(&bundles));
    sandbox.ok("prune fat --targets gfx942 --output small");
    assert_pruned(&sandbox.path("small/libx.so"), &fat, "gfx942", "gfx1100");
    let small = sandbox.read("small/libx.so");
    for (wrapper, old) in oracle::wrappers(&small).iter().zip(&bundles) {
        assert_eq!(small[wrapper.target..][..8], old[..8]);
    }
    assert!(small.len() + 4 * PAGE < sandbox.read("fat/libx.so").len());
}

#[test]
fn a_compressed_bundles_hash_follows_its_code() {
    let sandbox = Sandbox::new();
    let bundles = [0, 1, 0].map(|seed| ccob(&bundle_for(&["gfx90a", "gfx942"], seed), 2, false));
    sandbox.write("fat/libx.so", library(&bundles));
    sandbox.ok("prune fat --targets gfx942 --output small");
    let small = sandbox.read("small/libx.so");
    let wrappers = oracle::wrappers(&small);
    let hash = |index: usize| oracle::compressed_hash(&small[wrappers[index].target..]);
    assert!(hash(0) != 0 && hash(0) != hash(1) && hash(0) == hash(2));
}

#[test]
fn split_binaries_lose_their_other_archives() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("kpack.toml", "families.instinct = ['gfx94*']");
    sandbox.shell("$KPACK pack fat -o packed --debug separate; rm kpack.toml; $KPACK prune packed --targets gfx942 --debug strip --in-place; $KPACK verify packed");
    assert!(
        sandbox
            .archives("packed")
            .iter()
            .map(|it| it.ends_with("_gfx942.kpack"))
            .eq([true, true])
    );
    oracle::assert_same_code_on(
        &sandbox.path("fat").join(LIBRARY),
        &sandbox.path("packed").join(LIBRARY),
        |it| it.starts_with("gfx942"),
    );
}

#[test]
fn local_is_this_machines_gpus_and_no_code_left_is_refused() {
    let project = Project::new("sh");
    project.copy(crate::support::sample(), "fat");
    let prune = "ROCM_KPACK_SYSROOT=machine kpack-build prune fat --targets local --in-place";
    plug_in(&project, &[80003]);
    assert_has(&project.sh_fails(prune), "it has no code for these targets");
    assert_has(
        &project.fails("prune fat --in-place"),
        "Name the GPUs to keep with --targets",
    );
    plug_in(&project, &[100300]);
    project.sh(prune);
    assert_pruned(
        &project.path("fat").join(LIBRARY),
        &crate::support::sample().join(LIBRARY),
        "gfx1030",
        "gfx9",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn every_shape_still_runs_and_can_be_split() {
    for case in ZOO
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().path())
        .filter(|it| !it.ends_with("obj"))
    {
        let sandbox = Sandbox::with(&case);
        let (gpu, other) = if case.ends_with("generic-features") {
            ("gfx950", "gfx942")
        } else {
            ("gfx90a", "gfx1100")
        };
        let report = sandbox.json(&format!("prune fat --targets {gpu} --output small"));
        let binaries = report["binaries"].as_object().unwrap();
        assert!(!binaries.is_empty(), "{case:?}");
        for name in binaries.keys() {
            let (old, new) = (
                sandbox.path("fat").join(name),
                sandbox.path("small").join(name),
            );
            assert_pruned(&new, &old, gpu, other);
            if !case.ends_with("windows") {
                assert_eq!(try_run(&new), try_run(&old), "{case:?}");
                sandbox.shell(&format!(
                    "cp small/{name} copy.so; llvm-strip-22 copy.so || strip copy.so"
                ));
            }
        }
        if case.ends_with("windows") {
            assert_eq!(
                crate::windows::run_under_wine(&sandbox, "small"),
                "fat 0\n".repeat(7)
            );
            assert!(
                sandbox.read("small/bin/case.dll").len() < sandbox.read("fat/bin/case.dll").len()
            );
        }
        sandbox.shell(&format!("$KPACK pack small -o packed --strict --assume-runtime; $KPACK verify packed --against fat --targets {gpu}"));
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn it_strips_too() {
    let sandbox = Sandbox::with(&ZOO.join("gpu-debug"));
    sandbox.ok("prune fat --targets gfx1101 --debug strip --output small");
    let [new, old] = ["small", "fat"]
        .map(|tree| oracle::bundles(&sandbox.path(tree).join("lib/libcase.so")).remove(1));
    crate::debug::assert_stripped(&new[0].1, oracle::choose(&old, "gfx1101").unwrap());
}

#[test]
fn a_misspelt_target_deletes_nothing() {
    let sandbox = Sandbox::with_sample();
    let before = sandbox.snapshot("fat");
    for (command, typo) in [
        ("prune", "gfx1003"),
        ("prune", "gfx01*"),
        ("pack", "gfx1o30"),
    ] {
        let error = sandbox.fails(&format!("{command} fat --targets gfx942,{typo} --in-place"));
        assert_has(
            &error,
            &format!("`{typo}` is no known GPU, and no code is for it"),
        );
    }
    assert_eq!(sandbox.snapshot("fat"), before);

    sandbox.write(
        "new/libx.so",
        library(&[bundle_for(&["gfx90a", "gfx1400"], 1)]),
    );
    sandbox.ok("prune new --targets gfx1400 --in-place");
}

#[test]
fn unused_targets_and_emptied_binaries_are_named() {
    let sandbox = Sandbox::with_sample();
    sandbox.ok("pack fat --output packed");
    for tree in ["fat", "packed"] {
        let report = sandbox.json(&format!("prune {tree} --targets gfx1151,gfx908 --in-place"));
        let expected = [
            "`gfx908` in `targets` matches no code",
            "bin/sample has no code for these targets, so it has none left",
        ];
        assert_eq!(report["notes"], serde_json::json!(expected), "{tree}");
    }
}
