//! `verify` finds each way in which a split tree goes wrong.

use crate::support::synthetic::{bundle_for, library};
use crate::support::{LIBRARY, Sandbox, assert_has, oracle};
use kpack_build::kpack_format::archive::{Compression, Encoder, Writer};

fn packed(manifest: &str) -> Sandbox {
    let sandbox = Sandbox::with_sample();
    sandbox.write("kpack.toml", manifest);
    sandbox.ok("pack fat --output packed");
    assert_has(&sandbox.ok("verify packed --against fat"), "No problems");
    sandbox
}

fn archive(sandbox: &Sandbox, processor: &str) -> String {
    let is_it = |path: &String| {
        path.contains("libsample") && path.ends_with(&format!("_{processor}.kpack"))
    };
    format!("packed/{}", sandbox.archives("packed").into_iter().find(is_it).unwrap())
}

fn edit_wrapper(sandbox: &Sandbox, edit: impl FnOnce(&mut [u8])) {
    let mut file = sandbox.read(format!("packed/{LIBRARY}"));
    let section = oracle::section(&file, ".hipFatBinSegment");
    edit(&mut file[section]);
    sandbox.write(format!("packed/{LIBRARY}"), file);
}

#[test]
fn archives_that_were_never_shipped() {
    let sandbox = packed("");
    sandbox.shell("rm -r packed/lib/kpack");
    let errors = sandbox.fails("verify packed");
    assert_has(&errors, "bin/sample: no archive matches ../lib/kpack/sample-");
    assert_has(&errors, "libsample.so.1.0: no archive matches kpack/libsample.so.1.0-");
}

#[test]
fn a_host_from_another_build() {
    let sandbox = Sandbox::new();
    for seed in 0..2 {
        sandbox.write(format!("fat{seed}/libx.so"), library(&[bundle_for(&["gfx90a"], seed)]));
        sandbox.ok(&format!("pack fat{seed} --output packed{seed}"));
    }
    assert_has(
        &sandbox.fails("verify packed0 --against fat1"),
        "wrapper 0 gets other code than the original gave it on gfx90a",
    );
    sandbox.shell("cp packed1/libx.so packed0");
    assert_has(&sandbox.fails("verify packed0"), "from another build");
    assert_eq!(oracle::load(&sandbox.path("packed0/libx.so"), "gfx90a"), [None]);
}

#[test]
fn a_flipped_bit_in_either_scheme() {
    for manifest in ["", "archive.compression = 'none'"] {
        let sandbox = packed(manifest);
        let path = archive(&sandbox, "gfx942");
        let mut bytes = sandbox.read(&path);
        bytes[700] ^= 4;
        sandbox.write(&path, bytes);
        assert_has(&sandbox.fails("verify packed"), &format!("{path}: object 0 is damaged"));
    }
}

#[test]
fn a_missing_family_shows_only_against_the_original() {
    let sandbox = packed("");
    sandbox.shell("rm packed/lib/kpack/*gfx1100*");
    sandbox.ok("verify packed");
    assert_has(&sandbox.fails("verify packed --against fat"), "wrapper 0 finds no code on gfx1100");
    assert_has(
        &sandbox.fails("verify packed --targets gfx942,gfx1100"),
        "bin/sample: its gfx1100 archive, of the package gfx1100, is missing",
    );
    sandbox.shell("rm packed/bin/sample");
    assert_has(
        &sandbox.fails("verify packed --against fat --targets gfx942"),
        "bin/sample: it is missing",
    );
}

#[test]
fn wrappers_that_lead_nowhere() {
    let sandbox = packed("");
    edit_wrapper(&sandbox, |wrappers| wrappers[16] = 1);
    assert_has(&sandbox.fails("verify packed --against fat"), "wrapper 0 gets");
    edit_wrapper(&sandbox, |wrappers| wrappers[16] = 7);
    assert_has(&sandbox.fails("verify packed"), "no archive has lib/libsample.so.1.0#7");
    edit_wrapper(&sandbox, |wrappers| wrappers[..4].copy_from_slice(b"FPIH"));
    assert_has(&sandbox.fails("verify packed"), "wrapper 0 does not point at the marker");
}

#[test]
fn a_sparse_archive_that_hides_the_full_one() {
    let sandbox = packed("");
    let path = sandbox.path(archive(&sandbox, "gfx942").replace("gfx942", "gfx942:xnack-"));
    let mut writer = Writer::new(std::fs::File::create(path).unwrap(), Compression::None).unwrap();
    let ordinal = writer
        .store(&Encoder::new(Compression::None, 1).unwrap().encode(b"code").unwrap())
        .unwrap();
    writer.list(&format!("{LIBRARY}#0"), "gfx942:xnack-", ordinal, "");
    writer.finish("", "").unwrap();
    assert_has(
        &sandbox.fails("verify packed"),
        "on gfx942:xnack-, an archive without the code of wrapper 1 hides",
    );
}

#[test]
fn a_tree_with_nothing_split_does_not_pass() {
    let sandbox = packed("");
    assert_has(&sandbox.fails("verify fat"), "no split binary");
    assert_has(&sandbox.fails("verify fat/include"), "no split binary");
    assert_has(&sandbox.fails("verify packed --targets gfx906"), "no chosen device finds code");
}
