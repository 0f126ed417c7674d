//! Seeded random binaries, checked against the oracle.

use crate::support::synthetic::{PAGE, bundle, ccob, code, library_with};
use crate::support::{Sandbox, oracle};
use kpack_build::{Config, Packer, verify};
use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

const PROCESSORS: &[&str] = &[
    "gfx90a",
    "gfx942",
    "gfx950",
    "gfx9-4-generic",
    "gfx1100",
    "gfx11-generic",
];

fn target() -> impl Strategy<Value = String> {
    let parts = (
        select(PROCESSORS),
        select(&["", "", ":sramecc+", ":sramecc-"][..]),
        select(&["", ":xnack+", ":xnack-"][..]),
    );
    parts.prop_map(|(processor, sramecc, xnack)| format!("{processor}{sramecc}{xnack}"))
}

/// Few seeds, so that equal objects are common.
fn any_bundle() -> impl Strategy<Value = Vec<u8>> {
    let targets = btree_set(target(), 1..7)
        .prop_map(Vec::from_iter)
        .prop_shuffle();
    (
        targets,
        vec(0..12usize, 6),
        select(&[1, PAGE][..]),
        0..6u16,
        any::<bool>(),
    )
        .prop_map(|(targets, seeds, alignment, version, zlib)| {
            let entries: Vec<_> = targets
                .iter()
                .zip(seeds)
                .map(|(it, seed)| (it.as_str(), code(seed, 600 + seed)))
                .collect();
            let plain = bundle(&entries, alignment);
            if (1..=3).contains(&version) {
                ccob(&plain, version, zlib)
            } else {
                plain
            }
        })
}

fn any_library() -> impl Strategy<Value = Vec<u8>> {
    (
        vec(any_bundle(), 1..5),
        vec(any::<Index>(), 0..3),
        select(&[1, 16, PAGE][..]),
    )
        .prop_flat_map(|(bundles, shared, alignment)| {
            let wrappers: Vec<_> = (0..bundles.len())
                .chain(shared.iter().map(|it| it.index(bundles.len())))
                .collect();
            Just(wrappers)
                .prop_shuffle()
                .prop_map(move |wrappers| library_with(&bundles, &wrappers, alignment))
        })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_device_gets_what_the_fat_binary_gave_it(library in any_library(), raw: bool, jobs in 1..5usize) {
        let sandbox = Sandbox::new();
        let fat = sandbox.write("fat/libx.so", library);
        let config = Config::parse(if raw { "archive.compression = 'none'" } else { "" }).unwrap();
        Packer::new(config).jobs(jobs).strict(true).pack(sandbox.path("fat"), sandbox.path("packed")).unwrap();
        sandbox.assert_same_code("packed", "libx.so");
        let check = verify(sandbox.path("packed/libx.so"), Some(&fat), &Config::default()).unwrap();
        prop_assert!(check.problems.is_empty());

        // AMD's archives store equal objects once.
        sandbox.ok("pack fat --output bare --assume-runtime");
        sandbox.assert_same_code("bare", "libx.so");
        for path in sandbox.archives("bare") {
            let archive = oracle::Archive::open(&sandbox.path("bare").join(path)).unwrap();
            let stored = archive.stored();
            prop_assert_eq!(stored.iter().collect::<std::collections::HashSet<_>>().len(), stored.len());
        }
    }

    #[test]
    fn a_filter_changes_nothing_for_the_devices_that_it_keeps(library in any_library(), chosen in target()) {
        let sandbox = Sandbox::new();
        let fat = sandbox.write("fat/libx.so", library);
        let chosen = chosen.replace("gfx9-4-generic", "gfx942").replace("gfx11-generic", "gfx1151");
        let mut config = Config::default();
        config.set_targets(chosen.parse().unwrap());
        let report = Packer::new(config).pack(sandbox.path("fat"), sandbox.path("packed")).unwrap();

        let bundles = oracle::bundles(&fat);
        for device in oracle::devices(&bundles).iter().filter(|it| chosen.split(':').all(|part| it.contains(part))) {
            let expected: Vec<_> = bundles.iter().map(|bundle| oracle::choose(bundle, device).cloned()).collect();
            let got = match report.archives.len() {
                0 => vec![None; bundles.len()],
                _ => oracle::load(&sandbox.path("packed/libx.so"), device),
            };
            prop_assert!(got == expected, "{device}");
        }
    }
}

#[test]
fn a_compressed_bundle_may_have_skippable_frames_and_several_others() {
    let plain = bundle(&[("gfx942", code(1, 9000))], PAGE);
    let frames = [&plain[..100], &plain[100..]].map(|part| zstd::bulk::compress(part, 1).unwrap());
    let stream = [
        b"\x53\x2a\x4d\x18\x04\0\0\0CCOB".as_slice(),
        &frames.concat(),
    ]
    .concat();
    let sizes = crate::support::synthetic::words(&[32 + stream.len(), plain.len(), 0]);
    let sandbox = Sandbox::new();
    sandbox.write(
        "fat/libx.so",
        library_with(
            &[[b"CCOB\x03\0\x01\0", &sizes[..], &stream].concat()],
            &[0],
            PAGE,
        ),
    );
    sandbox.ok("pack fat --output packed --strict");
    assert_eq!(
        oracle::load(&sandbox.path("packed/libx.so"), "gfx942"),
        [Some(code(1, 9000))]
    );
}
