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
    format!(
        "packed/{}",
        sandbox.archives("packed").into_iter().find(is_it).unwrap()
    )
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
    assert_has(
        &errors,
        "bin/sample: no archive matches ../lib/kpack/sample-",
    );
    assert_has(
        &errors,
        "libsample.so.1.0: no archive matches kpack/libsample.so.1.0-",
    );
}

#[test]
fn a_host_from_another_build() {
    let sandbox = Sandbox::new();
    for seed in 0..2 {
        sandbox.write(
            format!("fat{seed}/libx.so"),
            library(&[bundle_for(&["gfx90a"], seed)]),
        );
        sandbox.ok(&format!("pack fat{seed} --output packed{seed}"));
    }
    assert_has(
        &sandbox.fails("verify packed0 --against fat1"),
        "wrapper 0 gets other code than the original gave it on gfx90a",
    );
    sandbox.shell("cp packed1/libx.so packed0");
    assert_has(&sandbox.fails("verify packed0"), "from another build");
    assert_eq!(
        oracle::load(&sandbox.path("packed0/libx.so"), "gfx90a"),
        [None]
    );
}

#[test]
fn a_flipped_bit_in_either_scheme() {
    for manifest in ["", "archive.compression = 'none'"] {
        let sandbox = packed(manifest);
        let path = archive(&sandbox, "gfx942");
        let mut bytes = sandbox.read(&path);
        bytes[700] ^= 4;
        sandbox.write(&path, bytes);
        assert_has(
            &sandbox.fails("verify packed"),
            &format!("{path}: object 0 is damaged"),
        );
    }
}

#[test]
fn a_family_that_is_not_installed_shows_only_against_the_original() {
    let sandbox = packed("");
    sandbox.shell("rm packed/lib/kpack/*gfx1100*");
    sandbox.ok("verify packed");
    assert_has(
        &sandbox.fails("verify packed --against fat"),
        "wrapper 0 finds no code on gfx1100",
    );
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
    assert_has(
        &sandbox.fails("verify packed --against fat"),
        "wrapper 0 gets",
    );
    edit_wrapper(&sandbox, |wrappers| wrappers[16] = 7);
    assert_has(
        &sandbox.fails("verify packed"),
        "no archive has lib/libsample.so.1.0#7",
    );
    edit_wrapper(&sandbox, |wrappers| wrappers[..4].copy_from_slice(b"FPIH"));
    assert_has(
        &sandbox.fails("verify packed"),
        "wrapper 0 does not point at the marker",
    );
}

#[test]
fn a_sparse_archive_that_hides_the_full_one() {
    let sandbox = packed("");
    // Only `librocm_kpack` looks for an archive with features in its name.
    sandbox.ok("pack fat --output packed --assume-runtime");
    let path = sandbox.path(archive(&sandbox, "gfx942").replace("gfx942", "gfx942:xnack-"));
    let mut writer = Writer::new(std::fs::File::create(path).unwrap(), Compression::None).unwrap();
    let ordinal = writer
        .store(
            &Encoder::new(Compression::None, 1)
                .unwrap()
                .encode(b"code")
                .unwrap(),
        )
        .unwrap();
    writer.list(&format!("{LIBRARY}#0"), "gfx942:xnack-", ordinal, "");
    writer.finish("", "").unwrap();
    assert_has(
        &sandbox.fails("verify packed"),
        "on gfx942:xnack-, an archive without the code of wrapper 1 hides",
    );
}

#[test]
fn a_damaged_header_of_a_stored_bundle() {
    for settings in ["", "archive.compression = 'zstd'"] {
        let sandbox = packed(settings);
        let path = archive(&sandbox, "gfx942");
        let mut bytes = sandbox.read(&path);
        bytes[64 + 17] ^= 1;
        sandbox.write(&path, bytes);
        assert_has(
            &sandbox.fails("verify packed"),
            "gfx942.kpack: the header of bundle 0 is damaged",
        );
    }
}

#[test]
fn a_tree_with_nothing_split_does_not_pass() {
    let sandbox = packed("");
    assert_has(&sandbox.fails("verify fat"), "no split binary");
    assert_has(&sandbox.fails("verify fat/include"), "no split binary");
    sandbox.write("wheels/demo-1-py3-none-any.whl", "");
    assert_has(&sandbox.fails("verify wheels"), "name one host wheel");
    assert_has(
        &sandbox.fails("verify packed --targets gfx906"),
        "no chosen device finds code",
    );
}

#[test]
fn every_bit_of_the_header_and_the_table_of_contents_counts() {
    let sandbox = packed("");
    let whole = sandbox.read(archive(&sandbox, "gfx942"));
    // A flip in the seal's tag only turns the seal off.
    for at in (0..16)
        .chain(20..64)
        .chain(oracle::number(&whole, 8, 8)..whole.len())
    {
        for bit in 0..8 {
            let mut bytes = whole.clone();
            bytes[at] ^= 1 << bit;
            assert!(
                kpack_build::kpack_format::archive::Archive::new(&bytes[..]).is_err(),
                "byte {at}, bit {bit}"
            );
        }
    }
}

#[test]
fn another_shards_archive_with_another_number_of_bundles() {
    let sandbox = Sandbox::new();
    for (name, target, count) in [
        ("host", "gfx942", 2),
        ("1", "gfx1100", 1),
        ("2", "gfx1100", 2),
        ("3", "gfx1100", 3),
    ] {
        sandbox.write(
            format!("{name}/stage/lib/libx.so"),
            library(&vec![bundle_for(&[target], 0); count]),
        );
        sandbox.write(format!("{name}/artifact_manifest.txt"), "stage\n");
        sandbox.ok(&format!(
            "rocm split_artifacts --artifact-dir {name} --output-dir out-{name} --artifact-prefix x"
        ));
    }
    let verify = |name: &str| {
        sandbox.shell(&format!(
            "mkdir tree{name}; cp -a out-host/*/stage/. out-{name}/x_gfx1100/stage/. tree{name}"
        ));
        format!("verify tree{name}")
    };
    sandbox.ok(&verify("2"));
    for name in ["1", "3"] {
        assert_has(
            &sandbox.fails(&verify(name)),
            &format!("it has {name} bundles of stage/lib/libx.so, which has 2"),
        );
    }
}

#[test]
fn the_output_of_split_counts_as_installed() {
    let sandbox = packed("families.instinct = ['gfx9*']");
    sandbox.ok("split fat --output parts");
    assert_eq!(
        sandbox.json("verify parts --against fat"),
        sandbox.json("verify packed --against fat")
    );
    assert_eq!(
        sandbox.json("inspect parts"),
        sandbox.json("inspect packed")
    );
    assert_eq!(
        sandbox.json("doctor parts --gpu gfx942"),
        sandbox.json("doctor packed --gpu gfx942")
    );

    let index: serde_json::Value =
        serde_json::from_slice(&sandbox.read("parts/.kpack-index.json")).unwrap();
    let size = |package: &str| {
        sandbox
            .shell(&format!(
                "find parts/{package} -type f -exec cat {{}} + | wc -c"
            ))
            .trim()
            .parse::<u64>()
            .unwrap()
    };
    assert_eq!(index["packages"]["instinct"], size("instinct"));
    let download = |packages: &[&str]| serde_json::json!({"packages": packages, "bytes": packages.iter().map(|it| size(it)).sum::<u64>()});
    assert_eq!(
        index["processors"]["gfx942"],
        download(&["host", "instinct"])
    );
    assert_eq!(
        index["processors"]["gfx1151"],
        download(&["gfx11-generic", "host"])
    );

    sandbox.shell("rm parts/instinct/lib/kpack/sample-*");
    assert_has(
        &sandbox.fails("verify parts"),
        "its gfx942 archive, of the package instinct, is missing",
    );
}

#[test]
fn an_unpacked_tree_and_a_tree_of_database_files() {
    let sandbox = packed("databases = [{ pattern = 'db/{target}' }]");
    sandbox.ok("unpack packed --output again");
    assert_has(
        &sandbox.ok("verify again --against fat"),
        "matches the original",
    );

    sandbox.shell("mkdir -p data/db; echo one >data/db/gfx90a; echo two >data/db/gfx1100; $KPACK split data -o parts");
    assert_has(
        &sandbox.ok("verify parts --against data"),
        "2 files unchanged",
    );
    assert_has(&sandbox.fails("verify parts"), "no split binary to check");
    sandbox.write("parts/gfx90a/db/gfx90a", "other");
    sandbox.shell("rm -r parts/gfx1100");
    let errors = sandbox.fails("verify parts --against data");
    assert_has(&errors, "db/gfx90a: it differs from the original");
    assert_has(&errors, "db/gfx1100: it is missing");
}

#[test]
fn an_original_that_lacks_binaries_is_not_passed_over() {
    let sandbox = packed("");
    sandbox.shell("mkdir empty; rm -r fat/lib");
    assert_has(
        &sandbox.fails("verify packed --against empty"),
        "empty: it has nothing to compare",
    );
    assert_eq!(
        sandbox.json("verify packed --against fat")["not_compared"],
        serde_json::json!([LIBRARY])
    );
}

#[test]
fn an_archive_that_the_resolver_would_never_open() {
    let sandbox = packed("");
    sandbox.shell("$KPACK prune packed --targets gfx942 --output small; cp packed/lib/kpack/*gfx90a* small/lib/kpack");
    assert_has(
        &sandbox.fails("verify small"),
        "gfx90a.kpack: its binary's marker does not list it",
    );
}

#[test]
fn a_folder_from_split_is_known_without_its_index() {
    let sandbox = Sandbox::with_sample();
    sandbox.shell("$KPACK split fat --output parts; mkdir copy; cp -a parts/* copy");
    assert_has(&sandbox.ok("verify copy --against fat"), "No problems");
}
