//! Each format alone: seeded round trips, and the edges that real tools produce.

use kpack_format::archive::{Archive, Compression, Encoder, Writer};
use kpack_format::bundle::{self, PayloadReader};
use kpack_format::{ErrorKind, Marker, TargetId, lookup};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};

const ZSTD: Compression = Compression::Zstd { level: 3 };
const ID: &str = "hipv4-amdgcn-amd-amdhsa--gfx90a";

fn header(entries: &[(u64, u64)]) -> Vec<u8> {
    let mut bytes = [
        bundle::MAGIC.as_slice(),
        &(entries.len() as u64).to_le_bytes(),
    ]
    .concat();
    for &(offset, size) in entries {
        bytes.extend(
            [offset, size, ID.len() as u64]
                .map(u64::to_le_bytes)
                .concat(),
        );
        bytes.extend(ID.bytes());
    }
    bytes
}

fn ccob(stream: &[u8], decoded_size: u64) -> Vec<u8> {
    let sizes = [32 + stream.len() as u64, decoded_size, 0]
        .map(u64::to_le_bytes)
        .concat();
    [b"CCOB\x03\0\x01\0", sizes.as_slice(), stream].concat()
}

fn archive(objects: &[Vec<u8>], compression: Compression, threads: usize) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    let mut writer = Writer::new(&mut bytes, compression).unwrap();
    let mut encoder = Encoder::new(compression, threads).unwrap();
    for (index, object) in (0..).zip(objects) {
        let ordinal = writer.store(&encoder.encode(object).unwrap()).unwrap();
        writer.list(&Marker::key("x", index), "gfx90a", ordinal, ID);
    }
    assert_eq!(
        writer.finish("x", "gfx90a").unwrap(),
        bytes.get_ref().len() as u64
    );
    bytes.into_inner()
}

fn fetch(bytes: &[u8], index: u32) -> Option<Vec<u8>> {
    let archive = Archive::new(bytes).ok()?;
    archive
        .read(archive.entry(&Marker::key("x", index), "gfx90a")?)
        .ok()
}

fn payload() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        vec(any::<u8>(), 1..50),
        Just(bundle::MAGIC.to_vec()),
        Just(b"CCOB".to_vec()),
        Just(vec![0; 40])
    ];
    vec(piece, 1..4).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn bundles_end_where_their_fields_say(bundles in vec((vec(payload(), 1..4), any::<bool>(), 0..20usize), 1..5)) {
        let mut section = Vec::new();
        for (payloads, compressed, padding) in &bundles {
            // Stored in the reverse of the header's order.
            let start = header(&vec![(0, 0); payloads.len()]).len();
            let offset = |at: usize| start + payloads[at + 1..].concat().len();
            let mut plain = header(&(0..payloads.len()).map(|at| (offset(at) as u64, payloads[at].len() as u64)).collect::<Vec<_>>());
            plain.extend(payloads.iter().rev().flatten());
            section.extend(if *compressed { ccob(&zstd::bulk::compress(&plain, 1).unwrap(), plain.len() as u64) } else { plain });
            section.extend(vec![0; *padding]);
        }
        let scan = bundle::scan(section.as_slice(), 0..section.len() as u64).unwrap();
        prop_assert_eq!((scan.bundles.len(), scan.foreign), (bundles.len(), None));
        for (found, (payloads, ..)) in scan.bundles.iter().zip(&bundles) {
            let (mut reader, mut scratch) = (PayloadReader::new(found, section.as_slice()), Vec::new());
            for (entry, payload) in found.entries.iter().zip(payloads) {
                prop_assert_eq!(reader.read(entry, &mut scratch).unwrap(), payload);
            }
            reader.finish().unwrap();
        }
        let cut = scan.bundles.last().unwrap().range.end - 1;
        prop_assert!(bundle::scan(section.as_slice(), 0..cut).is_err());
    }

    #[test]
    fn archives_give_back_their_objects_or_an_error(objects in vec(payload(), 0..6), raw: bool, flip: prop::sample::Index) {
        let mut bytes = archive(&objects, if raw { Compression::None } else { ZSTD }, 1);
        for (index, object) in (0..).zip(&objects) {
            prop_assert_eq!(fetch(&bytes, index), Some(object.clone()));
        }
        let toc_offset = u64::from_le_bytes(bytes[8..16].try_into().unwrap()) as usize;
        let bit = flip.index(toc_offset * 8);
        bytes[bit / 8] ^= 1 << (bit % 8);
        for (index, object) in (0..).zip(&objects) {
            prop_assert!(fetch(&bytes, index).is_none_or(|it| it == *object));
        }
    }

    #[test]
    fn a_marker_is_read_without_touching_what_follows(search_paths in vec(".*", 1..4), kernel_name in ".*") {
        let marker = Marker { search_paths, kernel_name, ..Default::default() };
        let bytes = [marker.to_bytes().as_slice(), b"rest"].concat();
        let mut reader = bytes.as_slice();
        prop_assert_eq!(Marker::read(&mut reader).unwrap(), marker);
        prop_assert_eq!(reader, b"rest");
    }
}

#[test]
fn a_payload_past_4_gib_in_a_compressed_bundle() {
    let offset = (4 << 30) + 4096;
    let head = header(&[(offset, 4)]);
    let zeros = io::repeat(0).take(offset - head.len() as u64);
    let mut encoder = zstd::Encoder::new(Vec::new(), -5).unwrap();
    io::copy(
        &mut io::BufReader::with_capacity(1 << 20, head.chain(zeros).chain(&b"code"[..])),
        &mut encoder,
    )
    .unwrap();
    let bytes = ccob(&encoder.finish().unwrap(), offset + 4);
    let found = &bundle::scan(bytes.as_slice(), 0..bytes.len() as u64)
        .unwrap()
        .bundles[0];
    assert_eq!(
        PayloadReader::new(found, bytes.as_slice())
            .read(&found.entries[0], &mut Vec::new())
            .unwrap(),
        b"code"
    );
}

#[test]
fn a_huge_object_is_the_same_on_any_number_of_threads() {
    let piece: Vec<u8> = (0..1_000_003u32)
        .map(|it| (it.wrapping_mul(it) >> 13) as u8)
        .collect();
    let objects = [piece.repeat(70)];
    let bytes = archive(&objects, ZSTD, 1);
    assert!(bytes == archive(&objects, ZSTD, 4));
    assert!(fetch(&bytes, 0).unwrap() == objects[0]);
    assert_eq!(
        zstd::zstd_safe::get_frame_content_size(&bytes[72..]).unwrap(),
        Some(70_000_210)
    );
}

#[test]
fn an_archive_past_the_loaders_limit_is_refused() {
    struct Discard;
    impl Write for Discard {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            Ok(bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    impl Seek for Discard {
        /// As if nearly 4 GiB had been stored.
        fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
            Ok(4 << 30)
        }
    }
    let mut writer = Writer::new(Discard, ZSTD).unwrap();
    let mut encoder = Encoder::new(ZSTD, 1).unwrap();
    writer.store(&encoder.encode(b"fits").unwrap()).unwrap();
    let error = writer
        .store(&encoder.encode(&(0..=255).collect::<Vec<u8>>()).unwrap())
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
}

#[test]
fn candidates_count_down_through_the_features() {
    assert_eq!(
        lookup::candidates("amdgcn-amd-amdhsa--p:b+::a-"),
        ["p:b+:a-", "p:b+", "p:a-", "p"]
    );
    assert!(lookup::candidates("").is_empty());
    let device: TargetId = "gfx942:xnack-".parse().unwrap();
    assert_eq!(
        lookup::candidates_for(&device),
        [
            "gfx942:xnack-",
            "gfx942",
            "gfx9-4-generic:xnack-",
            "gfx9-4-generic"
        ]
    );
}

#[test]
fn target_ids_are_canonical_and_safe_in_file_names() {
    assert_eq!(
        "gfx90a:xnack+:sramecc-"
            .parse::<TargetId>()
            .unwrap()
            .to_string(),
        "gfx90a:sramecc-:xnack+"
    );
    for bad in [
        "",
        "gfx90a:",
        "gfx90a:xnack",
        "gfx90a:xnack+:xnack-",
        "../x",
        "a/b",
        "GFX90A",
        "a_b",
    ] {
        assert!(bad.parse::<TargetId>().is_err(), "{bad}");
    }
}

/// Nothing writes this scheme, so the archive is spelt out.
#[test]
fn the_scheme_zstd_per_bundle_is_read() {
    fn map<const N: usize>(pairs: [(&str, rmpv::Value); N]) -> rmpv::Value {
        rmpv::Value::Map(pairs.map(|(key, value)| (key.into(), value)).into())
    }
    let frame = zstd::bulk::compress(b"otherscode", 3).unwrap();
    let area = [
        &1_u32.to_le_bytes()[..],
        &(frame.len() as u32).to_le_bytes(),
        &frame,
    ]
    .concat();
    let entry = map([
        ("ordinal", 0.into()),
        ("original_size", 4.into()),
        ("frame_offset", 6.into()),
        ("frame_size", 10.into()),
    ]);
    let toc = map([
        ("toc", map([("x#0", map([("gfx90a", entry)]))])),
        ("compression_scheme", "zstd-per-bundle".into()),
        ("zstd_offset", 64.into()),
        ("zstd_size", area.len().into()),
    ]);
    let toc_offset = 64 + area.len() as u64;
    let mut bytes = [
        &b"KPAK\x01\0\0\0"[..],
        &toc_offset.to_le_bytes(),
        &[0; 48],
        &area,
    ]
    .concat();
    rmpv::encode::write_value(&mut bytes, &toc).unwrap();
    assert_eq!(fetch(&bytes, 0).unwrap(), b"code");
}

/// `inspect --json` prints this form, and the state of a CMake install stores it.
#[test]
fn the_serde_form_of_a_marker_has_the_keys_of_the_format() {
    let marker = Marker {
        search_paths: vec!["x_@GFXARCH@.kpack".into()],
        kernel_name: "x".into(),
        packages: [("gfx90a".into(), "instinct".into())].into(),
        identity: Some(7),
        shared: [("gfx90a".into(), "gfx90a-shared".into())].into(),
        debug_paths: 1,
        wheel: Some("x".into()),
        package_prefix: Some("x-".into()),
    };
    let bytes = rmp_serde::to_vec_named(&marker).unwrap();
    assert_eq!(Marker::read(bytes.as_slice()).unwrap(), marker);
    assert_eq!(rmp_serde::from_slice::<Marker>(&bytes).unwrap(), marker);
}
