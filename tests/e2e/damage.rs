//! Installed trees that are damaged at random. Each command must see what the oracle sees.

use crate::support::synthetic::{bundle_for, library};
use crate::support::{Sandbox, oracle, output};
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use proptest::test_runner::RngSeed;
use std::fs;

const PROCESSORS: &[&str] = &["gfx90a", "gfx942", "gfx1100"];

/// What happens to one archive of `liba.so`.
#[derive(Clone, Copy, Debug)]
enum Damage {
    None,
    Removed,
    Truncated,
    FlippedAnywhere,
    FlippedInTable,
    OfAnotherBinary,
    OfAnotherProcessor,
    OfAnotherBuild,
    /// As with `b.o a.o` for `a.o b.o`.
    OfAnotherOrder,
    OfMoreBundles,
    OfFewerBundles,
}

fn any_damage() -> impl Strategy<Value = Damage> {
    use Damage::*;
    select(
        &[
            None,
            Removed,
            Truncated,
            FlippedAnywhere,
            FlippedInTable,
            OfAnotherBinary,
            OfAnotherProcessor,
            OfAnotherBuild,
            OfAnotherOrder,
            OfMoreBundles,
            OfFewerBundles,
        ][..],
    )
}

/// Splits `liba.so`, with these bundles, and `libb.so` from the tree `name` into `<name>-parts`.
fn split(sandbox: &Sandbox, name: &str, seeds: &[usize]) {
    let bundles: Vec<_> = seeds
        .iter()
        .map(|&seed| bundle_for(PROCESSORS, seed))
        .collect();
    sandbox.write(format!("{name}/lib/liba.so"), library(&bundles));
    sandbox.write(
        format!("{name}/lib/libb.so"),
        library(&[bundle_for(PROCESSORS, 8), bundle_for(&["gfx90a"], 9)]),
    );
    sandbox.ok(&format!("split {name} --output {name}-parts"));
}

fn archive(sandbox: &Sandbox, tree: &str, library: &str, processor: &str) -> String {
    let is_it =
        |path: &String| path.contains(library) && path.ends_with(&format!("_{processor}.kpack"));
    format!(
        "{tree}/{}",
        sandbox.archives(tree).into_iter().find(is_it).unwrap()
    )
}

/// The bytes that take the place of the archive `path`, which is for `processor`.
fn damaged(
    sandbox: &Sandbox,
    path: &str,
    processor: &str,
    damage: Damage,
    place: Index,
) -> Option<Vec<u8>> {
    let mut bytes = sandbox.read(path);
    let rebuilt = |seeds: &[usize]| {
        split(sandbox, "other", seeds);
        sandbox.read(archive(sandbox, "other-parts", "liba", processor))
    };
    let mut flip = |start: usize| {
        let bit = 8 * start + place.index(8 * (bytes.len() - start));
        bytes[bit / 8] ^= 1 << (bit % 8);
    };
    match damage {
        Damage::None => {}
        Damage::Removed => return None,
        Damage::FlippedAnywhere => flip(0),
        Damage::FlippedInTable => flip(oracle::number(&sandbox.read(path), 8, 8)),
        Damage::Truncated => bytes.truncate(place.index(bytes.len())),
        Damage::OfAnotherBinary => {
            bytes = sandbox.read(archive(sandbox, "fat-parts", "libb", processor))
        }
        Damage::OfAnotherProcessor => {
            bytes = sandbox.read(archive(
                sandbox,
                "fat-parts",
                "liba",
                PROCESSORS.iter().find(|it| **it != processor).unwrap(),
            ))
        }
        Damage::OfAnotherBuild => bytes = rebuilt(&[3, 4]),
        Damage::OfAnotherOrder => bytes = rebuilt(&[1, 0]),
        Damage::OfMoreBundles => bytes = rebuilt(&[1, 0, 2]),
        Damage::OfFewerBundles => bytes = rebuilt(&[0]),
    }
    Some(bytes)
}

/// Whether each wrapper in `tree` gets on `gpus` what it got before. The oracle panics on what it cannot read.
fn is_right(sandbox: &Sandbox, tree: &str, gpus: &[&str]) -> bool {
    ["lib/liba.so", "lib/libb.so"].iter().all(|name| {
        let (bundles, split) = (
            oracle::bundles(&sandbox.path("fat").join(name)),
            sandbox.path(tree).join(name),
        );
        gpus.iter().all(|gpu| {
            let expected: Vec<_> = bundles
                .iter()
                .map(|bundle| oracle::choose(bundle, gpu).cloned())
                .collect();
            std::panic::catch_unwind(|| oracle::load(&split, gpu))
                .is_ok_and(|code| code == expected)
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 120, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_command_passes_missing_or_wrong_code(
        gpus in subsequence(PROCESSORS, 1..=3), victim: Index, damage in any_damage(), place: Index, raw: bool,
    ) {
        let sandbox = Sandbox::new();
        sandbox.write("kpack.toml", if raw { "archive.compression = 'none'" } else { "" });
        split(&sandbox, "fat", &[0, 1]);
        for package in gpus.iter().chain(&["host"]) {
            sandbox.copy(format!("fat-parts/{package}"), "tree");
        }
        let passes = |line: &str| output(&mut sandbox.kpack(line)).status.success();
        prop_assert!(is_right(&sandbox, "tree", &gpus) && passes("verify tree"));

        let gpu = victim.get(&gpus);
        let paths = ["tree", "fat-parts"].map(|tree| archive(&sandbox, tree, "liba", gpu));
        let bytes = damaged(&sandbox, &paths[0], gpu, damage, place);
        for path in paths {
            match &bytes {
                Some(bytes) => drop(sandbox.write(path, bytes)),
                None => fs::remove_file(sandbox.path(path)).unwrap(),
            }
        }
        let is_right = is_right(&sandbox, "tree", &gpus);
        let doctor = format!("doctor tree --gpu {gpu}");
        // The first three read the code, and the others only the tables of contents.
        let lines = ["verify tree", "unpack tree -o fat-again", "merge fat-parts -o merged", "split tree -o again --strict", &doctor];
        for line in &lines[..if matches!(damage, Damage::FlippedAnywhere) { 3 } else { 5 }] {
            match damage {
                Damage::None => prop_assert!(passes(line), "{line}"),
                _ => prop_assert!(is_right || !passes(line), "{line}"),
            }
        }
    }
}
