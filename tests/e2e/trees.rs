//! What a tree keeps, and what an output folder never loses.

use crate::support::synthetic::{bundle_for, library, version};
use crate::support::{LIBRARY, Sandbox, assert_has, outcome};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

fn stat(sandbox: &Sandbox, path: &str) -> fs::Metadata {
    fs::symlink_metadata(sandbox.path(path)).unwrap()
}

#[test]
fn everything_else_is_as_it_was() {
    let sandbox = Sandbox::with_sample();
    sandbox.shell(
        "cd fat; mkdir -p empty/too share/locked; echo x >share/locked/a; echo y >'share/b c'; : >share/none
         ln share/locked/a share/hard; ln -s lib lib64; ln -s gone dangling; ln -s /etc/passwd absolute
         ln -s loop loop; chmod 640 'share/b c'; chmod 750 . bin/sample empty; chmod 555 share/locked
         touch -d '2001-02-03 04:05:06.789' share/hard lib/libsample.so.1.0 empty",
    );
    sandbox.write(OsStr::from_bytes(b"fat/share/caf\xe9"), "Latin-1");
    let before = sandbox.snapshot("fat");
    sandbox.shell("umask 077; $KPACK pack fat --output packed; $KPACK pack fat --output packed");

    let mut after = sandbox.snapshot("packed");
    assert_eq!(after.remove("lib/kpack").unwrap(), "folder 755");
    assert!(after[&sandbox.archives("packed")[0]].starts_with("file 644"));
    after.retain(|path, _| !path.ends_with(".kpack"));
    for binary in [LIBRARY, "bin/sample"] {
        sandbox.assert_same_code("packed", binary);
        assert_eq!(
            after.insert(binary.into(), before[binary].clone()).unwrap()[..8],
            before[binary][..8]
        );
    }
    assert_eq!(after, before);
    assert_eq!(sandbox.snapshot("fat"), before);
    for path in ["share/hard", LIBRARY, "empty"] {
        let [was, is] = ["fat", "packed"].map(|tree| {
            stat(&sandbox, &format!("{tree}/{path}"))
                .modified()
                .unwrap()
        });
        assert_eq!(was, is, "{path}");
    }
    assert_eq!(
        stat(&sandbox, "packed/share/hard").ino(),
        stat(&sandbox, "packed/share/locked/a").ino()
    );
    assert_eq!(stat(&sandbox, "packed").mode() & 0o777, 0o750);
    sandbox.shell("chmod -R u+w .");
}

#[test]
fn equal_input_gives_equal_bytes() {
    let sandbox = Sandbox::new();
    let bundles: Vec<_> = (0..40)
        .map(|seed| bundle_for(&["gfx90a", "gfx942", "gfx1100"], seed))
        .collect();
    for (tree, order) in [("a", ["x", "y", "z"]), ("b", ["z", "y", "x"])] {
        order.iter().for_each(|name| {
            drop(sandbox.write(format!("{tree}/lib/{name}.so"), library(&bundles)))
        });
    }
    sandbox.ok("pack a --output one --jobs 1");
    sandbox.ok("pack b --output many --jobs 16");
    sandbox.ok("pack a --in-place --jobs 3");
    assert_eq!(sandbox.snapshot("one"), sandbox.snapshot("many"));
    assert_eq!(sandbox.snapshot("one"), sandbox.snapshot("a"));
}

#[test]
fn a_second_run_changes_nothing() {
    let sandbox = Sandbox::with_sample();
    sandbox.ok("pack fat --in-place");
    let (before, inode) = (
        sandbox.snapshot("fat"),
        stat(&sandbox, "fat/bin/sample").ino(),
    );
    let report = sandbox.json("pack fat --in-place");
    assert_eq!(outcome(&report, LIBRARY)["outcome"], "already-split");
    assert_eq!(
        (
            sandbox.snapshot("fat"),
            stat(&sandbox, "fat/bin/sample").ino()
        ),
        (before.clone(), inode)
    );
    sandbox.ok("pack fat --output copy");
    assert_eq!(sandbox.snapshot("copy"), before);
}

#[test]
fn a_tree_that_shares_inodes_is_untouched() {
    let sandbox = Sandbox::with_sample();
    let before = sandbox.snapshot("fat");
    sandbox.shell("cp -al fat linked; cp -al fat output; mkdir links; ln -s ../fat/lib/libsample.so.1.0 links/x.so");
    sandbox.ok("pack linked --in-place");
    sandbox.ok("pack links --in-place");
    sandbox.ok("pack fat --output output");
    assert_eq!(sandbox.snapshot("fat"), before);
    sandbox.assert_same_code("linked", LIBRARY);
    sandbox.assert_same_code("output", LIBRARY);
}

#[test]
fn a_rebuilt_binary_replaces_only_its_own_archives() {
    for command in ["pack fat --output packed", "pack packed --in-place"] {
        let sandbox = Sandbox::new();
        sandbox.write("fat/lib/libx.so", version(0));
        sandbox.write("fat/plugins/libx.so", version(0));
        sandbox.write("fat/notes", "one");
        sandbox.write("other/opt/libx.so", version(0));
        sandbox.ok("pack fat --output packed");
        sandbox.ok("pack other --output packed");
        let before = sandbox.archives("packed");

        sandbox.write("fat/lib/libx.so", version(1));
        sandbox.write("fat/notes", "two");
        if command.ends_with("--in-place") {
            sandbox.write("packed/lib/libx.so", version(1));
        }
        assert_has(&sandbox.ok(command), "Removed 2 stale archives");
        let after = sandbox.archives("packed");
        assert_eq!(
            (
                after.len(),
                after.iter().filter(|it| before.contains(it)).count()
            ),
            (6, 4)
        );
        sandbox.ok("verify packed --against fat");
        sandbox.assert_same_code("packed", "lib/libx.so");
        sandbox.assert_same_code("packed", "plugins/libx.so");
    }
}

#[test]
fn a_copy_of_the_old_binary_keeps_its_archives() {
    let sandbox = Sandbox::new();
    sandbox.write("tree/lib/libx.so", version(0));
    sandbox.ok("pack tree --in-place");
    sandbox.shell("cp tree/lib/libx.so tree/lib/libx.so.old");
    sandbox.write("tree/lib/libx.so", version(1));
    sandbox.ok("pack tree --in-place");
    assert_eq!(sandbox.archives("tree").len(), 4);
    sandbox.write("one/libx.so", version(0));
    sandbox.shell("$KPACK pack one/libx.so --in-place; mv one/libx.so one/libx-old.so");
    sandbox.write("one/libx.so", version(1));
    sandbox.ok("pack one/libx.so --in-place");
    sandbox.ok("verify one");
    sandbox.ok("verify tree");
}

#[test]
fn an_output_inside_the_input_is_not_input() {
    let sandbox = Sandbox::with_sample();
    sandbox.ok("pack fat --output expected");
    for _ in 0..2 {
        sandbox.ok("pack fat --output fat/out");
        assert_eq!(sandbox.snapshot("fat/out"), sandbox.snapshot("expected"));
    }
    sandbox.ok("verify fat/out --against fat");
}

#[test]
fn the_input_is_never_the_output() {
    let sandbox = Sandbox::with_sample();
    sandbox.write(
        "fat/fat/include/sample.h",
        "would land on the input's own header",
    );
    sandbox.shell("ln -s fat alias; mkdir out; ln -s ../fat/lib out/lib");
    let before = sandbox.snapshot("");
    assert_has(&sandbox.fails("pack fat --output alias/"), "--in-place");
    assert_has(
        &sandbox.fails("pack fat --output . --overwrite"),
        "into the input",
    );
    assert_has(
        &sandbox.fails("pack fat --output out --overwrite"),
        "out/lib: the output needs a folder",
    );
    assert_has(
        &sandbox.fails("pack fat/bin/sample --output fat/bin --overwrite"),
        "the input itself",
    );
    assert_eq!(sandbox.snapshot(""), before);
}

#[test]
fn other_files_in_the_output_stay() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("out/thesis.tex", "mine");
    sandbox.write("out/lib/kpack/other-0123456789abcdef_gfx90a.kpack", "mine");
    sandbox.write("out/include/sample.h", "mine");
    let before = sandbox.snapshot("out");
    assert_has(
        &sandbox.fails("pack fat --output out"),
        "out/include/sample.h: this file would be replaced",
    );
    assert_eq!(sandbox.snapshot("out"), before);

    sandbox.ok("pack fat --output out --overwrite");
    assert_eq!(
        sandbox.read("out/include/sample.h"),
        sandbox.read("fat/include/sample.h")
    );
    assert_eq!(sandbox.read("out/thesis.tex"), b"mine");
    assert_eq!(
        sandbox.read("out/lib/kpack/other-0123456789abcdef_gfx90a.kpack"),
        b"mine"
    );
}

#[test]
fn an_earlier_output_does_not_make_the_users_files_ours() {
    let cases = [
        ("echo mine >out/etc", ":"),
        (
            "echo mine >mine; touch -d 2001-01-01 mine; cp -a mine out/etc",
            ":",
        ),
        (
            ":",
            "echo mine >mine; touch -d 2001-01-01 mine; cp -a mine out/etc",
        ),
        ("echo old >fat/etc", "echo mine >out/etc"),
        (
            "echo old >fat/etc",
            "echo mine >out/etc; cp out/bin/sample new; mv new out/bin/sample",
        ),
    ];
    for (before, after) in cases {
        let sandbox = Sandbox::with_sample();

        sandbox.shell(&format!(
            "mkdir out; {before}; $KPACK pack fat --output out; {after}"
        ));
        sandbox.write("fat/etc", "new");
        assert_has(
            &sandbox.fails("pack fat --output out"),
            "out/etc: this file would be replaced",
        );
        assert_eq!(sandbox.read("out/etc"), b"mine\n");
    }
}

#[test]
fn other_trees_in_the_output_keep_their_archives() {
    let sandbox = Sandbox::new();
    sandbox.write("old/lib/libx.so", version(0));
    sandbox.write("new/lib/libx.so", version(1));
    sandbox.shell("$KPACK pack old -o dist/old; $KPACK pack new -o dist/new; $KPACK split old -o v1; mv v1/gfx90a dist/v1");
    let before = sandbox.archives("dist");
    for _ in 0..2 {
        sandbox.ok("split new --output dist");
        assert!(
            before
                .iter()
                .all(|it| sandbox.archives("dist").contains(it))
        );
    }
}

#[test]
fn a_repack_removes_archives_from_the_old_folder_and_names_what_it_leaves() {
    let sandbox = Sandbox::with_sample();
    sandbox.write("fat/.kpack-tmp-notes", "not ours");
    sandbox.ok("pack fat --output out --archive-dir a");
    sandbox.write("out/notes", "mine");
    assert_has(
        &sandbox.ok("pack fat --output out --archive-dir b"),
        "also holds 1 other file",
    );
    assert!(
        sandbox
            .archives("out")
            .iter()
            .all(|it| it.starts_with("b/"))
    );
    assert_eq!(sandbox.read("out/.kpack-tmp-notes"), b"not ours");
}

#[test]
fn the_search_path_runs_between_real_folders() {
    let sandbox = Sandbox::new();
    sandbox.write("fat/usr/lib64/libx.so", version(0));
    sandbox.shell("ln -s usr/lib64 fat/lib");
    sandbox.ok("pack fat --output packed");
    assert!(sandbox.archives("packed")[0].starts_with("usr/lib64/kpack/"));
    sandbox.assert_same_code("packed", "lib/libx.so");

    sandbox.shell("mkdir elsewhere; ln -s ../elsewhere fat/away; touch fat/file");
    assert_has(
        &sandbox.fails("pack fat --in-place --archive-dir away/k"),
        "leads out of the tree",
    );
    assert_has(
        &sandbox.fails("pack fat --output o --archive-dir file/k"),
        "is blocked by this file",
    );
    assert_has(
        &sandbox.fails("pack fat --output o --archive-dir ../k"),
        "inside the tree",
    );
    sandbox.ok("pack fat --output flat --archive-dir .");
    sandbox.assert_same_code("flat", "lib/libx.so");
}

#[test]
fn any_file_name_gives_a_portable_archive_name() {
    let sandbox = Sandbox::new();
    let long = format!("{}.so", "x".repeat(250));
    let names = [
        "a:b.so",
        "a_b.so",
        "@GFXARCH@.so",
        ".hidden",
        "größe 1#2.so",
        "line\nbreak",
        &long,
    ];
    for (seed, name) in names.iter().enumerate() {
        sandbox.write(format!("fat/{name}"), version(seed));
    }
    sandbox.write(OsStr::from_bytes(b"fat/\xff/lib\xfe.so"), version(9));
    sandbox.ok("pack fat --output packed");
    sandbox.ok("verify packed --against fat");
    names
        .iter()
        .for_each(|name| sandbox.assert_same_code("packed", name));
    let archives = sandbox.archives("packed");
    assert_eq!(archives.len(), 16);
    for name in archives
        .iter()
        .map(|path| path.strip_prefix("lib/kpack/").unwrap())
    {
        assert!(
            !name.starts_with('.')
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)),
            "{name}"
        );
    }
}

#[test]
fn one_file_is_a_tree() {
    let sandbox = Sandbox::with_sample();
    sandbox.ok("pack fat/lib/libsample.so --output out");
    assert_eq!(
        sandbox.files("out").len(),
        1 + sandbox.archives("out").len()
    );
    sandbox.ok("verify out/libsample.so.1.0 --against fat/lib/libsample.so");
    let program = sandbox.read("fat/bin/sample");
    sandbox.ok("pack fat/lib/libsample.so --in-place --archive-dir kpack");
    sandbox.ok("verify fat/lib/libsample.so");
    assert_eq!(sandbox.read("fat/bin/sample"), program);
}
