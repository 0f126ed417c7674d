//! What a file has besides its bytes, and the limits that a run meets.

use crate::support::synthetic::{PAGE, bundle, bundle_for, code, library, version};
use crate::support::{PROGRAM, Sandbox, assert_has, run};
use std::os::unix::fs::MetadataExt;

/// Runs `script` as the root of a user namespace, who may set capabilities.
fn as_root(sandbox: &Sandbox, script: &str) -> String {
    run(sandbox
        .command("unshare")
        .args(["-rm", "sh", "-ec", script])
        .env("KPACK", PROGRAM))
}

#[test]
#[ignore = "needs tests/run.sh"]
fn extended_attributes_survive_every_copy_and_rewrite() {
    let sandbox = Sandbox::with_sample();
    sandbox.shell("cd fat; setfattr -n user.origin -v ci bin/sample include include/sample.h; chmod 700 bin/sample; setfacl -m u:4321:rx bin/sample");
    // What the output's folder would pass on is not what the input has.
    sandbox.shell("mkdir packed; setfacl -d -m u:4322:rwx packed");
    let attributes = |tree: &str| {
        sandbox.shell(&format!("cd {tree}; getfattr -dm- bin/sample include/sample.h; getfattr -d include; stat -c %a bin/sample"))
    };
    let before = attributes("fat");
    sandbox.shell("$KPACK pack fat -o packed; $KPACK split fat -o parts; $KPACK merge parts -o merged; $KPACK unpack packed -o again; $KPACK pack fat --in-place");
    for tree in ["packed", "parts/host", "merged/host", "again", "fat"] {
        assert_eq!(attributes(tree), before, "{tree}");
    }
    let acl = sandbox.shell("getfacl -cnE fat/lib/kpack/sample-*gfx90a.kpack");
    assert_eq!(
        acl,
        "user::rw-\nuser:4321:r-x\ngroup::---\nmask::r--\nother::---\n\n"
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn capabilities_survive_a_rewrite_in_place() {
    let sandbox = Sandbox::with_sample();
    let script = "/sbin/setcap cap_sys_nice+ep fat/bin/sample; $KPACK pack fat --in-place -q; /sbin/getcap fat/bin/sample";
    assert_has(&as_root(&sandbox, script), "cap_sys_nice=ep");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn an_acl_that_cannot_be_kept_gives_nobody_more() {
    let sandbox = Sandbox::with_sample();
    sandbox.shell("cd fat; chmod 700 bin/sample; setfacl -m u:4321:rwx bin/sample; chmod 644 include/sample.h; setfacl -m u:4321:- include/sample.h");
    let printed = as_root(
        &sandbox,
        "mkdir bare; mount -t ramfs none bare; $KPACK pack fat -o bare/out; cd bare/out; stat -c %a bin/sample include/sample.h lib/kpack/sample-*gfx90a*",
    );
    assert_has(
        &printed,
        "could not be kept, such as system.posix_acl_access",
    );
    assert!(printed.ends_with("\n700\n600\n600\n"), "{printed}");
}

#[test]
fn holes_stay_holes() {
    let sandbox = Sandbox::with_sample();
    sandbox.shell("cd fat; truncate -s 40M image; echo middle >>image; truncate -s 80M image");
    sandbox.shell("$KPACK pack fat -o out; $KPACK pack fat -o out; cmp fat/image out/image");
    assert!(sandbox.path("out/image").metadata().unwrap().blocks() * 512 < 1 << 20);
}

#[test]
fn an_archive_takes_no_more_disk_than_its_size() {
    let sandbox = Sandbox::new();
    let same = bundle(&[("gfx90a", code(0, 2 << 20))], PAGE);
    sandbox.write("fat/lib/liba.so", library(&[same.clone(), same]));
    // Each but the first stores less than it reads.
    for (compression, flag) in [("none", ""), ("zstd", ""), ("none", "--assume-runtime")] {
        sandbox.write(
            "kpack.toml",
            format!("archive.compression = '{compression}'"),
        );
        sandbox.shell(&format!("rm -rf out; $KPACK pack fat -o out {flag}"));
        let sizes = sandbox.shell("stat -c '%s %b' out/lib/kpack/*");
        let (size, blocks) = sizes.trim().split_once(' ').unwrap();
        let (size, blocks): (u64, u64) = (size.parse().unwrap(), blocks.parse().unwrap());
        assert!(
            blocks * 512 < size + (64 << 10),
            "{compression} {flag}: {sizes}"
        );
    }
}

#[test]
fn a_full_standard_error_changes_no_exit_code() {
    let sandbox = Sandbox::with_sample();
    let script = "for line in 'pack gone -o out' 'verify fat' init; do $KPACK $line >/dev/null 2>/dev/full && echo 0 || echo $?; done";
    assert_eq!(sandbox.shell(script), "1\n1\n0\n");
}

#[test]
fn many_threads_fit_a_low_limit_on_open_files() {
    let sandbox = Sandbox::new();
    for seed in 0..150 {
        let bundles =
            [0, 1, 2].map(|unit| bundle_for(&["gfx90a", "gfx942", "gfx1100"], seed * 3 + unit));
        sandbox.write(format!("fat/lib/lib{seed}.so"), library(&bundles));
    }
    sandbox.shell("ulimit -n 64; for line in 'pack fat -o out' 'verify out --against fat' 'doctor out --gpu gfx90a' 'unpack out -o again' 'extract out -o code' 'pack fat --in-place'; do $KPACK $line -j 64; done");
}

#[test]
fn archives_go_under_the_prefix_that_holds_the_binaries() {
    let sandbox = Sandbox::new();
    let binaries = [
        "usr/lib/x86_64-linux-gnu/liba.so",
        "usr/bin/tool",
        "opt/app/lib/libb.so",
    ];
    (0..)
        .zip(binaries)
        .for_each(|(seed, path)| drop(sandbox.write(format!("fat/{path}"), version(seed))));
    sandbox.ok("pack fat -o packed");
    assert_eq!(
        sandbox.shell("cd packed; find . -name kpack | sort"),
        "./opt/app/lib/kpack\n./usr/lib/kpack\n"
    );
    binaries
        .iter()
        .for_each(|binary| sandbox.assert_same_code("packed", binary));
    sandbox.ok("pack fat -o named --archive-dir lib/kpack");
    assert!(
        sandbox
            .archives("named")
            .iter()
            .all(|it| it.starts_with("lib/kpack/"))
    );
}
