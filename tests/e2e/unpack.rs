//! `unpack` makes fat binaries again.

use crate::support::synthetic::{bundle_for, library};
use crate::support::tools::{ZOO, try_run};
use crate::support::{LIBRARY, Sandbox, assert_has, oracle};
use crate::windows::run_under_wine;
use std::path::Path;

#[track_caller]
fn assert_same_choices(fat: &Path, again: &Path) {
    let (old, new) = (oracle::bundles(fat), oracle::bundles(again));
    assert_eq!(old.len(), new.len());
    for device in oracle::devices(&old) {
        let same = old
            .iter()
            .zip(&new)
            .all(|(a, b)| oracle::choose(a, &device) == oracle::choose(b, &device));
        assert!(same, "{again:?} on {device}");
    }
}

/// Returns the binaries, which are in `fat`, `packed`, `again` and `repacked`.
fn there_and_back(sandbox: &Sandbox, flag: &str) -> Vec<String> {
    sandbox.ok(&format!("pack fat --output packed --strict {flag}"));
    let report = sandbox.json("unpack packed --output again");
    assert_eq!(sandbox.json("unpack packed --output again"), report);
    assert_eq!(sandbox.files("again"), sandbox.files("fat"));
    sandbox.ok(&format!("pack again --output repacked --strict {flag}"));
    sandbox.ok("verify repacked --against fat");
    let binaries: Vec<String> = report["binaries"]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect();
    assert!(!binaries.is_empty());
    for it in &binaries {
        assert_same_choices(
            &sandbox.path("fat").join(it),
            &sandbox.path("again").join(it),
        );
        sandbox.assert_same_code("repacked", it);
    }
    binaries
}

#[test]
#[ignore = "needs tests/run.sh"]
fn every_shape_runs_is_read_by_llvm_and_packs_again() {
    for case in ZOO.read_dir().unwrap().map(|it| it.unwrap().path()) {
        if case.ends_with("obj") || case.ends_with("windows") {
            continue;
        }
        let sandbox = Sandbox::with(&case);
        let takes_no_resolver = case.ends_with("static") || case.ends_with("patched-fixed");
        for binary in there_and_back(
            &sandbox,
            if takes_no_resolver {
                "--assume-runtime"
            } else {
                ""
            },
        ) {
            let run = |tree: &str| try_run(&sandbox.path(tree).join(&binary)).unwrap();
            assert_eq!(run("again"), run("fat"), "{case:?} {binary}");
            assert_eq!(run("repacked"), run("packed"), "{case:?} {binary}");
            // LLVM may take the magic inside that case's code for a bundle, in the original too.
            if case.ends_with("magic-in-payload") {
                continue;
            }
            let listed = sandbox.shell(&format!(
                "cp again/{binary} copy; llvm-objdump-22 --offloading copy; rm copy*"
            ));
            for (target, _) in oracle::bundles(&sandbox.path("again").join(&binary))
                .iter()
                .flatten()
            {
                assert_has(&listed, &format!("amdhsa--{}", &target[..6]));
            }
            sandbox.shell(&format!(
                "llvm-strip-22 again/{binary} || strip again/{binary}"
            ));
            assert_eq!(run("again"), run("fat"), "{case:?} {binary} after a strip");
        }
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn windows_binaries() {
    let sandbox = Sandbox::with(&ZOO.join("windows"));
    assert_eq!(there_and_back(&sandbox, "--assume-runtime").len(), 3);
    assert_eq!(run_under_wine(&sandbox, "again"), "fat 0\n".repeat(7));
    assert_eq!(
        run_under_wine(&sandbox, "repacked"),
        run_under_wine(&sandbox, "packed")
    );
}

#[test]
fn with_some_families_the_binaries_are_smaller_and_with_none_it_fails() {
    let sandbox = Sandbox::with_sample();
    sandbox.ok("split fat --output parts");
    assert_has(
        &sandbox.fails("unpack parts/host --output none"),
        "its archives are missing",
    );
    sandbox.copy("parts/gfx1030", "parts/host");
    sandbox.ok("unpack parts/host --output some");
    let (fat, some) = (
        sandbox.path("fat").join(LIBRARY),
        sandbox.path("some").join(LIBRARY),
    );
    for (old, new) in oracle::bundles(&fat).iter().zip(oracle::bundles(&some)) {
        assert!(
            new == [(
                "gfx1030".to_owned(),
                oracle::choose(old, "gfx1030").unwrap().clone()
            )]
        );
    }
    assert!(some.metadata().unwrap().len() < fat.metadata().unwrap().len());
}

/// In `parts/host`, the sample and a library for another GPU, with only the gfx1030 package installed.
fn with_one_package() -> Sandbox {
    let sandbox = Sandbox::with_sample();
    sandbox.write(
        "fat/lib/libother.so",
        library(&[bundle_for(&["gfx908"], 0)]),
    );
    sandbox.ok("split fat --output parts");
    sandbox.copy("parts/gfx1030", "parts/host");
    sandbox
}

#[test]
fn a_fat_tree_is_refused() {
    assert_has(
        &Sandbox::with_sample().fails("unpack fat --output again"),
        "no split binary",
    );
}

#[test]
fn a_damaged_archive_is_refused_before_anything_is_written() {
    let sandbox = with_one_package();
    sandbox.shell("truncate -s 100 parts/host/lib/kpack/libsample*");
    assert_has(
        &sandbox.fails("unpack parts/host --output again"),
        "gfx1030.kpack: ",
    );
    assert!(!sandbox.path("again").exists());
}

#[test]
fn a_binary_for_other_gpus_gets_empty_bundles() {
    let sandbox = with_one_package();
    sandbox.ok("unpack parts/host --output again");
    assert_eq!(
        oracle::bundles(&sandbox.path("again/lib/libother.so")),
        [[]]
    );
}

#[test]
fn a_second_run_replaces_only_its_own_files() {
    let sandbox = with_one_package();
    sandbox.ok("unpack parts/host --output again");
    let first = sandbox.snapshot("again");
    sandbox.ok("unpack parts/host --output again");
    assert_eq!(sandbox.snapshot("again"), first);
    assert_has(
        &sandbox.fails("unpack parts/host --output fat"),
        "would be replaced",
    );
}
