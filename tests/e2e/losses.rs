//! No command loses a file of the user's, or reports what it has not done.

use crate::support::synthetic::{PAGE, bundle, ccob, library, version, words};
use crate::support::tools::ZOO;
use crate::support::{Sandbox, assert_has, wheels};

/// A wheel for two GPUs in `dist`.
fn with_wheel(more: &str) -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    wheels::members(&sandbox, &["demo/libx.so"], &["gfx90a", "gfx1100"]);
    wheels::zip(&sandbox, more);
    (sandbox, format!("dist/{}", wheels::DEMO))
}

#[test]
fn a_pruned_wheel_keeps_a_data_folder_of_any_spelling() {
    let (sandbox, wheel) = with_wheel("wheel.writestr('Demo-1.0.data/scripts/tool', 'text')");
    sandbox.ok(&format!("prune {wheel} --targets gfx90a --in-place"));
    assert_has(
        &sandbox.shell(&format!("/usr/bin/python3 -m zipfile -l {wheel}")),
        "Demo-1.0.data/scripts/tool",
    );
}

#[test]
fn pruning_a_wheel_leaves_its_split_wheels_alone() {
    let (sandbox, wheel) = with_wheel("");
    sandbox.ok(&format!("wheel {wheel} --output out"));
    let before = sandbox.snapshot("out");
    assert_has(
        &sandbox.fails(&format!("prune {wheel} --targets gfx90a --output out")),
        "--overwrite",
    );
    assert_eq!(sandbox.snapshot("out"), before);
    sandbox.ok(&format!(
        "prune {wheel} --targets gfx90a --output out --overwrite"
    ));
    sandbox.ok(&format!("prune {wheel} --targets gfx1100 --output out"));
    assert_eq!(sandbox.files("out").len(), before.len());
}

#[test]
fn presets_take_only_whole_folder_names() {
    let sandbox = Sandbox::with_sample();
    let own = [
        "work/miopen/db_tuning/mine_gfx90a68.db.txt",
        "work/myrocblas/library/run_gfx1100.dat",
        "work/rocblas/library-notes/timings_gfx90a.dat",
    ];
    for path in own
        .into_iter()
        .chain(["work/rocblas/library/Tensile_gfx90a.dat"])
    {
        sandbox.write(format!("fat/{path}"), "results");
    }
    sandbox.ok("prune fat --in-place --targets gfx942");
    assert_eq!(
        sandbox.files("fat/work"),
        own.map(|path| &path["work/".len()..])
    );
}

#[test]
fn the_record_is_not_written_through_a_link() {
    let sandbox = Sandbox::with_sample();
    sandbox.shell("echo precious >mine; ln -s mine .kpack-record-out.new; ln mine .kpack-record-out.journal.new");
    sandbox.ok("pack fat --output out");
    assert_eq!(sandbox.read("mine"), b"precious\n");
}

#[test]
fn a_record_that_outlives_its_files_removes_nothing() {
    for emptying in ["rm -r out; mkdir out", "rm -r out/*"] {
        for moving in ["mv fat/NOTES out", "cp fat/NOTES out; rm fat/NOTES"] {
            let sandbox = Sandbox::with_sample();
            sandbox.shell(&format!("echo notes >fat/NOTES; $KPACK pack fat -o out; sleep 0.05; {emptying}; {moving}; $KPACK pack fat -o out"));
            assert_eq!(sandbox.read("out/NOTES"), b"notes\n");
        }
    }
    // In a whole copy of the output, the file is still ours.
    let sandbox = Sandbox::with_sample();
    sandbox.shell("echo notes >fat/NOTES; $KPACK pack fat -o out; cp -a out copy; rm -r out fat/NOTES; mv copy out; $KPACK pack fat -o out");
    assert!(!sandbox.path("out/NOTES").exists());
}

#[test]
fn too_little_memory_is_an_error_that_names_the_file() {
    let sandbox = Sandbox::new();
    let targets = ["gfx90a", "gfx942", "gfx950", "gfx1100"];
    let large = bundle(&targets.map(|target| (target, vec![1; 40 << 20])), PAGE);
    let padded = |bundle: Vec<u8>| [bundle, vec![0; 4 * PAGE]].concat();
    sandbox.write("large/libx.so", library(&[padded(ccob(&large, 3, false))]));
    // Both of its headers claim 8 GiB that are not there.
    let mut lying = bundle(&[("gfx1100", vec![1; 9]), ("gfx90a", vec![1; 9])], PAGE);
    let size_at = memchr::memmem::rfind(&lying, b"hipv4").unwrap() - 16;
    lying[size_at..][..8].copy_from_slice(&words(&[8 << 30]));
    let mut lying = ccob(&lying, 3, false);
    lying[16..24].copy_from_slice(&words(&[9 << 30]));
    sandbox.write("lying/libx.so", library(&[padded(lying)]));
    sandbox.write("kpack.toml", "families.every = ['gfx*']");
    for (command, cause) in [
        ("prune lying --targets gfx90a", "ends early"),
        ("prune large --targets gfx90a,gfx942,gfx950", "memory"),
        ("pack large", "memory"),
    ] {
        let script = format!("ulimit -d 110000; exec $KPACK {command} --output out --jobs 1");
        let error = crate::support::run_failing(
            sandbox
                .command("sh")
                .args(["-c", &script])
                .env("KPACK", crate::support::PROGRAM),
        );
        assert_has(&error, "libx.so: ");
        assert_has(&error, cause);
    }
}

#[test]
fn prune_names_a_binary_that_it_could_only_copy() {
    let sandbox = Sandbox::new();
    // The pruned bundle would have a page of padding before each object.
    let entries = ["gfx90a", "gfx942", "gfx1100"].map(|target| (target, vec![1; 100]));
    sandbox.write("fat/libx.so", library(&[bundle(&entries, 8)]));
    let printed = sandbox.ok("prune fat --targets gfx90a,gfx942 --output out");
    assert!(printed.starts_with("Left whole: libx.so"), "{printed}");
    assert_eq!(sandbox.snapshot("out"), sandbox.snapshot("fat"));
}

#[test]
fn prune_names_the_files_of_earlier_runs_that_it_removes() {
    let sandbox = Sandbox::with_sample();
    sandbox.shell("echo notes >fat/NOTES; $KPACK prune fat -o out --targets gfx942; rm fat/NOTES");
    assert_has(
        &sandbox.ok("prune fat -o out --targets gfx942"),
        "out/NOTES",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn prune_names_a_lost_capability() {
    let sandbox = Sandbox::with_sample();
    let printed = sandbox.shell("chmod 755 .; cp $KPACK .; chown -R 65534 fat; setcap cap_sys_nice+ep fat/bin/sample
        setpriv --reuid 65534 --regid 65534 --clear-groups ./kpack-build prune fat --in-place --targets gfx942");
    assert_has(&printed, "1 extended attribute could not be kept");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_rerun_finishes_an_interrupted_prune() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("fat/lib/rocblas/library/T_gfx90a.dat", "code");
    sandbox.shell("ln fat/lib/libsample.so.1.0 fat/lib/hard.so; cd fat/lib/rocblas/library; ln -s T_gfx90a.dat link; ln -s link more");
    let prune = "prune tree --in-place --targets gfx942 --jobs 1";
    let names = || sandbox.shell("cd tree; find . ! -type d -printf '%p %n\\n' | sort");
    sandbox.shell(&format!("cp -a fat tree; $KPACK {prune}"));
    let expected = names();
    for fault in ["kill", "full"] {
        for at in 1.. {
            sandbox.shell("rm -r tree; cp -a fat tree");
            let mut faulty = sandbox.kpack(prune);
            faulty
                .env("LD_PRELOAD", ZOO.join("obj/fault.so"))
                .env("FAULT", fault)
                .env("FAULT_AT", at.to_string());
            let has_finished = crate::support::output(&mut faulty).status.success();
            sandbox.ok(prune);
            assert_eq!(names(), expected, "{fault} at {at}");
            if has_finished {
                assert!(at > 3);
                break;
            }
        }
    }
}

#[test]
fn prune_refuses_a_split_library_without_its_tree() {
    let sandbox = Sandbox::with_sample();
    sandbox.ok("pack fat --output packed");
    let error = sandbox.fails("prune packed/lib/libsample.so.1.0 --targets gfx942 --output out");
    assert_has(&error, "it is split, so its code is in other files");
    assert!(!sandbox.path("out").exists());
}

#[test]
fn what_an_interrupted_run_left_does_not_move_the_archives() {
    let sandbox = Sandbox::new();
    sandbox.write("fat/a/b/liba.so", version(0));
    sandbox.write("fat/c/libc.so", version(1));
    sandbox.shell("cp -a fat whole; $KPACK pack whole --in-place");
    for left in ["lib", "lib/kpack a/lib/kpack"] {
        sandbox.shell(&format!(
            "rm -rf tree; cp -a fat tree; cd tree; mkdir -p {left}; $KPACK pack . --in-place"
        ));
        assert_eq!(sandbox.snapshot("tree"), sandbox.snapshot("whole"));
    }
}

#[test]
fn a_dry_run_of_any_command_reports_the_same_and_changes_nothing() {
    for command in ["prune fat --targets gfx942", "unpack packed", "merge parts"] {
        let sandbox = Sandbox::with_sample();
        sandbox.write("fat/lib/rocblas/library/Tensile_gfx90a.dat", "code");
        sandbox.shell(&format!(
            "echo notes >fat/NOTES; $KPACK pack fat -o packed; $KPACK split fat -o parts; $KPACK {command} --output out
            rm fat/NOTES packed/NOTES parts/host/NOTES"
        ));
        let before = sandbox.snapshot("");
        let mut report = sandbox.json(&format!("{command} --output out --dry-run"));
        let printed = sandbox.ok(&format!("{command} --output out --dry-run"));
        assert!(
            printed.starts_with("Would ") && printed.contains("/NOTES"),
            "{printed}"
        );
        assert_eq!(sandbox.snapshot(""), before);
        assert_eq!(
            report.as_object_mut().unwrap().remove("dry_run"),
            Some(true.into())
        );
        assert_eq!(report, sandbox.json(&format!("{command} --output out")));
    }
}

#[test]
fn a_dry_run_of_prune_in_place_lists_each_file_that_would_go() {
    let (sandbox, wheel) =
        with_wheel("wheel.writestr('demo/rocblas/library/T_gfx1100.dat', 'code')");
    sandbox.write("fat/demo/rocblas/library/T_gfx1100.dat", "code");
    let before = sandbox.snapshot("");
    for tree in ["fat", &wheel] {
        let printed = sandbox.ok(&format!(
            "prune {tree} --targets gfx90a --in-place --dry-run"
        ));
        assert_has(&printed, "demo/rocblas/library/T_gfx1100.dat");
        assert_eq!(sandbox.snapshot(""), before);
    }
}

#[test]
fn a_dry_run_of_pack_lists_each_file_that_would_go() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/lib/liba.so", version(0));
    sandbox.ok("pack tree --in-place");
    sandbox.write("tree/lib/liba.so", version(1));
    sandbox.write("tree/db/gfx942.bin", "for another GPU");
    sandbox.write(
        "kpack.toml",
        "targets = ['gfx90a']\n[[databases]]\npattern = 'db/{target}.bin'",
    );
    let before = sandbox.files("tree");
    let printed = sandbox.ok("pack tree --in-place --dry-run");
    assert_eq!(sandbox.files("tree"), before);

    sandbox.ok("pack tree --in-place");
    let after = sandbox.files("tree");
    let gone: Vec<_> = before.iter().filter(|path| !after.contains(path)).collect();
    assert_eq!(gone.len(), 3);
    for path in gone {
        assert_has(&printed, path);
    }
}

#[test]
fn every_other_command_that_writes_has_a_dry_run() {
    let sandbox = Sandbox::new();
    wheels::members(&sandbox, &["demo/liba.so"], &["gfx90a", "gfx1100"]);
    wheels::zip(&sandbox, "");
    sandbox.shell(
        "mkdir artifact; cp -a fat artifact/stage; echo stage >artifact/artifact_manifest.txt",
    );
    let wheel = format!("dist/{}", wheels::DEMO);
    let before = sandbox.snapshot("");
    for command in [
        "extract fat --output out".to_owned(),
        "init fat".into(),
        "init --template cmake-library".into(),
        "pack fat --output out --file-lists lists".into(),
        format!("prune {wheel} --targets gfx90a --in-place"),
        "rocm bulk_unbundle fat/demo/liba.so".into(),
        "rocm pack_tree --input fat --output out --group-name a --gfx-arch-family b --gfx-arches gfx90a".into(),
        "rocm split_artifacts --artifact-dir artifact --artifact-prefix a --output-dir out".into(),
        format!("rocm split_python_wheels --input {wheel} --output-dir out --device-package-prefix a --overlay-root demo"),
    ] {
        assert_has(&sandbox.ok(&format!("{command} --dry-run")), "Would ");
        assert_eq!(sandbox.snapshot(""), before, "{command}");
    }
}

#[test]
fn a_dry_run_is_refused_where_the_real_run_is() {
    let sandbox = Sandbox::new();
    wheels::members(&sandbox, &["demo/liba.so"], &["gfx90a", "gfx1100"]);
    wheels::zip(&sandbox, "");
    sandbox.write(format!("out/{}", wheels::DEMO), "the user's");
    sandbox.write("out/demo_liba.so.0.gfx90a.hsaco", "the user's");
    let wheel = format!("dist/{}", wheels::DEMO);
    for command in [
        format!("prune {wheel} --targets gfx90a"),
        format!("wheel {wheel}"),
        "extract fat".into(),
    ] {
        let refusal = sandbox.fails(&format!("{command} --output out"));
        assert_has(&refusal, "would be replaced");
        assert_eq!(
            sandbox.fails(&format!("{command} --output out --dry-run")),
            refusal
        );
    }
}

#[test]
fn a_users_hard_link_to_an_archive_stays() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/lib/liba.so", version(0));
    sandbox.shell("$KPACK pack tree --in-place; ln tree/lib/kpack/*gfx90a.kpack tree/lib/z-backup");
    sandbox.ok("unpack tree --output unpacked");
    sandbox.ok("prune tree --in-place --targets gfx1100");
    assert_eq!(sandbox.files("unpacked"), ["lib/liba.so", "lib/z-backup"]);
    assert!(sandbox.path("tree/lib/z-backup").exists());
}

#[test]
fn each_name_of_a_split_binary_has_its_own_archives() {
    let sandbox = Sandbox::new();
    sandbox.write("fat/lib/liba.so", version(0));
    sandbox
        .shell("$KPACK pack fat -o packed; mkdir tree; cp -a packed tree/a; cp -a packed tree/b");
    sandbox.shell("ln -f tree/a/lib/liba.so tree/b/lib/liba.so");
    sandbox.ok("prune tree --output pruned --targets gfx1100");
    assert_eq!(sandbox.archives("pruned").len(), 2);
    sandbox.ok("verify pruned");

    let sizes = &sandbox.json("unpack tree --output unpacked")["binaries"];
    assert_eq!(
        sandbox.files("unpacked"),
        ["a/lib/liba.so", "b/lib/liba.so"]
    );
    assert_eq!(
        sizes["b/lib/liba.so"],
        sandbox.read("unpacked/b/lib/liba.so").len()
    );
}
