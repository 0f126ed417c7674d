//! A rerun gives what a first run gives.

use crate::support::synthetic::{PAGE, bundle, code, library, version};
use crate::support::tools::ZOO;
use crate::support::{Sandbox, assert_has, output};

fn tree() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("fat/lib/liba.so.1", version(0));
    sandbox.write("fat/lib/libb.so", version(1));
    sandbox.write("fat/lib/rocblas/library/Kernels_gfx90a.hsaco", "code");
    sandbox.write("fat/share/doc/notes", "notes");
    sandbox.shell("ln -s liba.so.1 fat/lib/liba.so; mkdir fat/empty; touch kpack.toml");
    sandbox
}

#[track_caller]
fn assert_as_fresh(sandbox: &Sandbox, command: &str, context: &str) {
    sandbox.ok(&format!("{command} --output out"));
    sandbox.ok(&format!("{command} --output fresh"));
    assert_eq!(
        sandbox.snapshot("out"),
        sandbox.snapshot("fresh"),
        "{command} after {context}"
    );
}

#[test]
fn after_any_change_to_the_input_or_the_settings() {
    let changes = [
        ("", "rm fat/lib/libb.so"),
        ("", "rm -r fat/share fat/empty"),
        (
            "",
            "cd fat/lib; mv liba.so.1 liba.so.2; ln -sf liba.so.2 liba.so",
        ),
        ("", "echo 'families.mi = [\"gfx9*\"]' >kpack.toml"),
        (
            "echo 'families.mi = [\"gfx9*\"]' >kpack.toml",
            "echo 'families.instinct = [\"gfx9*\"]' >kpack.toml",
        ),
        (
            "",
            "echo 'databases = [{ preset = \"rocblas\" }]' >kpack.toml",
        ),
        ("", "echo 'targets = [\"gfx90a\"]' >kpack.toml"),
        (
            "",
            "echo 'archive = { dir = \"gpu\", level = 1 }' >kpack.toml",
        ),
        ("", "echo 'exclude = [\"lib\"]' >kpack.toml"),
        ("", "cd fat/share; rm -r doc; echo file >doc"),
        (
            "",
            "cd fat/share/doc; rm notes; mkdir notes; echo file >notes/one",
        ),
        ("", "cd fat; mv share data; ln -s data share"),
        (
            "cd fat; mv share data; ln -s data share",
            "cd fat; rm share; cp -a data share",
        ),
        ("", "chmod 700 fat/share"),
    ];
    for command in ["split fat", "pack fat"] {
        for (before, change) in changes {
            let sandbox = tree();
            sandbox.shell(before);
            sandbox.ok(&format!("{command} --output out"));
            sandbox.shell(change);
            assert_as_fresh(&sandbox, command, change);
        }
    }
}

#[test]
fn after_a_shard_or_a_library_has_gone() {
    let sandbox = tree();
    sandbox.shell("$KPACK split fat -o one --targets gfx90a; $KPACK split fat -o two --targets gfx1100; $KPACK merge one two -o out");
    assert_as_fresh(&sandbox, "merge one", "a shard has gone");
    sandbox.shell("rm -r out fresh; $KPACK pack fat -o packed; $KPACK unpack packed -o out; rm fat/lib/libb.so; $KPACK pack fat -o packed");
    assert_as_fresh(&sandbox, "unpack packed", "a library has gone");
}

#[test]
fn a_file_that_two_trees_have_stays_for_the_other() {
    let sandbox = tree();
    sandbox.write("other/share/doc/notes", "notes");
    sandbox.shell(
        "$KPACK pack other -o out; $KPACK pack fat -o out; rm -r fat/share; $KPACK pack fat -o out",
    );
    assert_eq!(sandbox.read("out/share/doc/notes"), b"notes");
    sandbox.shell("rm -r other/share; $KPACK pack other -o out");
    assert!(!sandbox.path("out/share").exists());
}

#[test]
#[ignore = "needs tests/run.sh"]
fn after_a_kill_at_any_point_and_new_families() {
    let sandbox = tree();
    sandbox.write("old.toml", "families.old = ['gfx9*', 'gfx11*']");
    sandbox.shell("cp -a fat first; echo changed >fat/share/doc/notes; mv fat second");
    for at in 1.. {
        sandbox.shell("rm -rf out fresh fat; cp -a first fat");
        let mut killed = sandbox.kpack("split fat --output out --config old.toml --jobs 1");
        killed
            .env("LD_PRELOAD", ZOO.join("obj/fault.so"))
            .env("FAULT", "kill")
            .env("FAULT_AT", at.to_string());
        if output(&mut killed).status.success() {
            return assert!(at > 30, "only {at} calls");
        }
        sandbox.shell("rm -r fat; cp -a second fat");
        assert_as_fresh(&sandbox, "split fat", &format!("a kill at call {at}"));
    }
}

#[test]
fn the_record_knows_a_large_archive_until_it_is_changed() {
    let sandbox = Sandbox::new();
    let large = |seed| library(&[bundle(&[("gfx90a", code(seed, 2 << 20))], PAGE)]);
    sandbox.write("fat/lib/liba.so", large(0));
    sandbox.ok("pack fat --output out");
    sandbox.write("fat/lib/liba.so", large(1));
    assert_as_fresh(&sandbox, "pack fat", "a change of the code");

    sandbox.shell("printf mine | dd of=$(echo out/lib/kpack/*) bs=1k seek=1000 conv=notrunc");
    assert_has(
        &sandbox.fails("pack fat --output out"),
        "it has changed since",
    );
}
