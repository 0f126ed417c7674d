//! Which files a run may replace or remove: those that the record lists unchanged, and no others.

use crate::support::synthetic::{bundle_for, library, version};
use crate::support::tools::{ZOO, try_run};
use crate::support::{Sandbox, assert_has, oracle, outcome, text};

#[test]
#[ignore = "needs tests/run.sh"]
fn a_split_binary_without_section_headers_keeps_its_archives() {
    let sandbox = Sandbox::with(&ZOO.join("lld"));
    sandbox.shell("cp -a fat tree; $KPACK pack tree --in-place; llvm-objcopy-22 --strip-sections tree/bin/pie");
    let before = sandbox.snapshot("tree");
    assert_eq!(
        outcome(&sandbox.json("pack tree --in-place"), "bin/pie")["outcome"],
        "already-split"
    );
    assert_eq!(sandbox.snapshot("tree"), before);
    try_run(&sandbox.path("tree/bin/pie")).unwrap();
    sandbox.ok("verify tree --against fat");

    sandbox.shell("rm tree/lib/kpack/pie-*");
    assert_has(&sandbox.fails("verify tree"), "bin/pie: ");
    sandbox.fails("doctor tree --gpu gfx90a");
}

#[test]
fn a_binary_that_cannot_be_read_may_need_any_archive() {
    for command in ["pack fat --output out", "pack out --in-place"] {
        let sandbox = Sandbox::new();
        sandbox.write("kpack.toml", "exclude = ['backup']");
        sandbox.write("fat/lib/libx.so", version(0));
        sandbox.ok("pack fat --output out");
        let split = sandbox.read("out/lib/libx.so");
        sandbox.write("out/backup/cut", &split[..split.len() - 100]);
        sandbox.write(
            if command.contains("fat") {
                "fat/lib/libx.so"
            } else {
                "out/lib/libx.so"
            },
            version(1),
        );
        sandbox.ok(command);
        assert_eq!(sandbox.archives("out").len(), 4, "{command}");
    }
}

#[test]
fn a_copy_under_any_name_keeps_its_archives_until_it_goes() {
    for copy in ["lib/old-libA.so", "bin/unrelated", "backup/deep/er"] {
        let sandbox = Sandbox::new();
        sandbox.write("old/lib/libA.so", version(0));
        sandbox.shell("cp -a old fat; $KPACK pack fat -o o");
        sandbox.write(format!("o/{copy}"), sandbox.read("o/lib/libA.so"));
        sandbox.write("fat/lib/libA.so", version(1));
        sandbox.ok("pack fat -o o");
        sandbox.shell(&format!("mv o/{copy} o/lib/restored.so"));
        oracle::assert_same_code(
            &sandbox.path("old/lib/libA.so"),
            &sandbox.path("o/lib/restored.so"),
        );

        sandbox.shell("rm o/lib/restored.so");
        assert_has(&sandbox.ok("pack fat -o o"), "Removed 2 stale archives");
    }
}

#[test]
fn times_do_not_make_a_users_file_ours() {
    for touch in [
        "chmod -R u+w out",
        "cp -a out copy; rm -r out; mv copy out",
        "cp -a out copy; rm -r out .kpack-record-out; mv copy out",
    ] {
        let sandbox = Sandbox::with_sample();
        sandbox.shell(&format!(
            "$KPACK pack fat -o out; echo mine >out/etc; {touch}; echo new >fat/etc"
        ));
        assert_has(
            &sandbox.fails("pack fat -o out"),
            "out/etc: this file would be replaced",
        );
        assert_eq!(sandbox.read("out/etc"), b"mine\n");
    }
}

#[test]
fn only_content_says_whether_our_file_has_changed() {
    let sandbox = Sandbox::with_sample();
    sandbox.shell("echo one >fat/etc; $KPACK pack fat -o out; touch out/etc; echo two >fat/etc; $KPACK pack fat -o out");
    sandbox.shell("echo six >out/etc; touch -r fat/etc out/etc");
    assert_has(
        &sandbox.fails("pack fat -o out"),
        "it has changed since an earlier run wrote it",
    );
    sandbox.shell("rm fat/etc; $KPACK pack fat -o out");
    assert_eq!(sandbox.read("out/etc"), b"six\n");
}

#[test]
fn the_record_never_enters_a_tree() {
    let sandbox = Sandbox::with_sample();
    sandbox.shell("$KPACK pack fat -o work/packed; $KPACK split fat -o parts; $KPACK pack work -o again; $KPACK pack fat --in-place");
    assert_eq!(
        sandbox.shell("find . -name '.kpack*' | LC_ALL=C sort"),
        "./.kpack-record-again\n./parts/.kpack-index.json\n./parts/.kpack-record\n./work/.kpack-record-packed\n"
    );
}

#[test]
fn a_symlink_does_not_lead_a_removal_out_of_the_output() {
    let sandbox = Sandbox::with_sample();
    sandbox.shell("$KPACK pack fat -o out; mv out/include mine; ln -s ../mine out/include; rm -r fat/include; $KPACK pack fat -o out");
    assert_eq!(sandbox.files("mine"), ["sample.h"]);
}

#[test]
fn a_damaged_record_lists_nothing() {
    let sandbox = Sandbox::with_sample();
    sandbox.shell(
        "$KPACK pack fat -o out; truncate -s 20 .kpack-record-out; echo new >fat/include/sample.h",
    );
    assert_has(&sandbox.fails("pack fat -o out"), "--overwrite");
    sandbox.shell("$KPACK pack fat -o out --overwrite; echo newer >fat/include/sample.h; $KPACK pack fat -o out");
}

#[test]
fn file_lists_of_other_projects_stay() {
    let sandbox = Sandbox::new();
    let theirs = "/usr/lib/kpack/other-0123456789abcdef_gfx942.kpack\n";
    sandbox.write("lists/gfx942.list", theirs);
    sandbox.write("fat/lib/libx.so", version(0));
    sandbox.ok("split fat -o out --file-lists lists");
    sandbox.write("fat/lib/libx.so", library(&[bundle_for(&["gfx90a"], 1)]));
    sandbox.ok("split fat -o out --file-lists lists");
    assert_eq!(
        [
            sandbox.read("lists/gfx942.list"),
            sandbox.read("lists/gfx1100.list")
        ]
        .map(|it| text(&it)),
        [theirs, ""]
    );

    sandbox.write("fat/lib/libx.so", library(&[bundle_for(&["gfx942"], 1)]));
    assert_has(
        &sandbox.fails("split fat -o out --file-lists lists"),
        "gfx942.list: this file would be replaced",
    );
    assert_eq!(text(&sandbox.read("lists/gfx942.list")), theirs);
}

#[test]
fn a_sibling_shards_input_is_no_earlier_output() {
    let sandbox = Sandbox::new();
    for (shard, target) in [
        ("gfx94X-dcgpu", "gfx942"),
        ("gfx1151", "gfx1151"),
        ("dgpu-all", "gfx1151"),
    ] {
        sandbox.write(
            format!("all/blas_lib_{shard}/artifact_manifest.txt"),
            "stage\n",
        );
        sandbox.write(
            format!("all/blas_lib_{shard}/stage/lib/libx.so"),
            library(&[bundle_for(&[target], 0)]),
        );
    }
    let split = |shard: &str| {
        format!(
            "rocm split_artifacts --artifact-dir all/blas_lib_{shard} --output-dir all --artifact-prefix blas_lib"
        )
    };
    let sibling = sandbox.snapshot("all/blas_lib_gfx1151");
    for _ in 0..2 {
        sandbox.ok(&split("gfx94X-dcgpu"));
        assert_eq!(sandbox.snapshot("all/blas_lib_gfx1151"), sibling);
    }
    let before = sandbox.snapshot("all");
    assert_has(
        &sandbox.fails(&format!("{} --gpu-targets gfx803", split("gfx94X-dcgpu"))),
        "has code for gfx803",
    );
    assert_has(
        &sandbox.fails(&split("dgpu-all")),
        "would be written into the input",
    );
    assert_eq!(sandbox.snapshot("all"), before);
}
