//! Each part of the wire formats alone, against `rmpv` or against bytes that are spelt out.

use kpack_wire::bundle::{CompressedHeader, METHOD_ZSTD, Output, processor_of};
use kpack_wire::kfd::{Node, Topology, for_each_gpu};
use kpack_wire::marker::Marker;
use kpack_wire::msgpack::Value;
use kpack_wire::processor::known;
use kpack_wire::seal::{Header, Misfit};
use kpack_wire::text::{decimal, number};
use kpack_wire::verdict::{State, Verdict, judge};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn encode(value: &rmpv::Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).unwrap();
    bytes
}

fn values() -> impl Strategy<Value = rmpv::Value> {
    let leaf = prop_oneof![
        Just(rmpv::Value::Nil),
        any::<bool>().prop_map(rmpv::Value::from),
        (any::<u64>(), 0..64_u32).prop_map(|(bits, shift)| (bits >> shift).into()),
        (any::<i64>(), 0..64_u32).prop_map(|(bits, shift)| (bits >> shift).into()),
        any::<f32>().prop_map(rmpv::Value::from),
        any::<f64>().prop_map(rmpv::Value::from),
        ".{0,300}".prop_map(rmpv::Value::from),
        vec(any::<u8>(), 0..300).prop_map(rmpv::Value::Binary),
        vec(any::<u8>(), 0..20).prop_map(|bytes| rmpv::Value::Ext(1, bytes)),
    ];
    leaf.prop_recursive(3, 40, 20, |inner| {
        let key = "[a-z]{0,3}".prop_map(rmpv::Value::from);
        prop_oneof![
            vec(inner.clone(), 0..20).prop_map(rmpv::Value::Array),
            vec((key, inner), 0..20).prop_map(rmpv::Value::Map),
        ]
    })
}

fn assert_reads_as(ours: Value<'_>, theirs: &rmpv::Value) {
    assert_eq!(ours.bytes(), encode(theirs));
    assert_eq!(ours.uint(), theirs.as_u64());
    assert_eq!(ours.str(), theirs.as_str().map(str::as_bytes));
    assert_eq!(ours.is_true(), theirs.as_bool() == Some(true));
    assert_eq!(ours.is_none(), theirs.is_nil());
    assert_eq!(
        ours.array().map(Iterator::count),
        theirs.as_array().map(Vec::len)
    );
    assert_eq!(
        ours.map().map(Iterator::count),
        theirs.as_map().map(Vec::len)
    );
    for (ours, theirs) in ours
        .array()
        .into_iter()
        .flatten()
        .zip(theirs.as_array().into_iter().flatten())
    {
        assert_reads_as(ours, theirs);
    }
    for (ours, theirs) in ours
        .map()
        .into_iter()
        .flatten()
        .zip(theirs.as_map().into_iter().flatten())
    {
        assert_eq!(ours.0, theirs.0.as_str().unwrap().as_bytes());
        assert_reads_as(ours.1, &theirs.1);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn messagepack_reads_as_rmpv_wrote_it(value in values(), cut in any::<prop::sample::Index>()) {
        let bytes = encode(&value);
        assert_reads_as(Value::new(&[&bytes[..], b"more"].concat()), &value);
        prop_assert!(Value::new(&bytes[..cut.index(bytes.len())]).bytes().is_empty());
    }

    #[test]
    fn decimal_digits_are_read_back(bits in any::<u32>(), shift in 0..32_u32) {
        let value = bits >> shift;
        let mut buffer = [0; _];
        let digits = decimal(value, &mut buffer);
        prop_assert_eq!(digits.to_vec(), value.to_string().into_bytes());
        prop_assert_eq!(number(digits, 10), Some(value.into()));
    }

    #[test]
    fn a_seal_notices_any_changed_byte(mut toc in vec(any::<u8>(), 1..200), place in any::<prop::sample::Index>(), identity: u64) {
        let mut header = Header::default();
        header.seal(3, b"gfx90a", &toc);
        header.set_identity(identity);
        prop_assert!(header.covers(&toc) && header.misfit(Some(identity), b"gfx90a").is_none());
        prop_assert_eq!(header.misfit(Some(!identity), b"gfx90a"), Some(Misfit::Identity));
        prop_assert_eq!(header.misfit(Some(identity), b"gfx90"), Some(Misfit::Processor));
        *place.get_mut(&mut toc) ^= 1;
        prop_assert!(!header.covers(&toc));
    }
}

struct Bytes(Vec<u8>);

impl Output for Bytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }
}

#[test]
fn a_compressed_header_has_its_versions_fields_and_never_a_zero_hash() {
    let expected: [&[u8]; 3] = [
        b"CCOB\x01\0\x01\0\x07\0\0\0\x01\0\0\0\0\0\0\0",
        b"CCOB\x02\0\x01\0\x1d\0\0\0\x07\0\0\0\x01\0\0\0\0\0\0\0",
        b"CCOB\x03\0\x01\0\x25\0\0\0\0\0\0\0\x07\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0",
    ];
    for (version, expected) in (1..).zip(expected) {
        let mut bytes = Bytes(Vec::new());
        CompressedHeader {
            version,
            method: METHOD_ZSTD,
            stream_size: 5,
            decoded_size: 7,
            hash: 0,
        }
        .write(&mut bytes);
        assert_eq!(bytes.0, expected);
        assert_eq!(CompressedHeader::size(version), expected.len() as u64);
    }
    assert_eq!(
        [1 << 31, 1 << 32].map(CompressedHeader::version_for),
        [2, 3]
    );
}

#[test]
fn the_processor_in_each_spelling_of_an_entry_id() {
    for (id, processor) in [
        ("hipv4-amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", "gfx90a"),
        ("hip-amdgcn-amd-amdhsa-gfx906", "gfx906"),
        (
            "hipv4-amdgcn-amd-amdhsa--gfx10-3-generic",
            "gfx10-3-generic",
        ),
        ("hip-spirv64-amd-amdhsa-unknown-amdgcnspirv", "amdgcnspirv"),
        ("host-x86_64-unknown-linux-gnu-", ""),
    ] {
        assert_eq!(processor_of(id.as_bytes()), processor.as_bytes());
    }
}

#[test]
fn a_marker_gives_each_archives_label_once() {
    let map = |pairs: &[(&str, &str)]| {
        rmpv::Value::Map(
            pairs
                .iter()
                .map(|&(key, value)| (key.into(), value.into()))
                .collect(),
        )
    };
    let packages = map(&[
        ("gfx1100", "rdna3"),
        ("gfx1101", "rdna3"),
        ("gfx90a", "gfx90a"),
    ]);
    let shared = map(&[("gfx1100", "gfx1100-shared"), ("gfx1101", "gfx1100-shared")]);
    let bytes = encode(&rmpv::Value::Map(vec![
        ("kpack_packages".into(), packages),
        ("kpack_shared".into(), shared),
    ]));
    assert_eq!(
        Vec::from_iter(Marker::new(&bytes).labels()),
        [&b"gfx1100-shared"[..], b"gfx90a"]
    );
}

#[test]
fn a_gpu_is_judged_by_its_best_archive() {
    let verdict = |built: &[u8], whole: &[u8]| {
        let state = |processor: &[u8]| {
            if processor == whole {
                State::Whole
            } else {
                State::Absent
            }
        };
        judge(b"gfx1100", |processor| processor == built, state)
    };
    assert_eq!(verdict(b"gfx1100", b"gfx1100"), Verdict::Served(b"gfx1100"));
    assert_eq!(
        verdict(b"gfx1100", b"gfx11-generic"),
        Verdict::Missing(b"gfx1100")
    );
    assert_eq!(
        verdict(b"gfx11-generic", b"gfx11-generic"),
        Verdict::Served(b"gfx11-generic")
    );
    assert_eq!(verdict(b"gfx90a", b"gfx90a"), Verdict::NotBuilt);
}

#[test]
fn hips_table_of_generic_processors_lags() {
    let lagging = known().filter(|gpu| gpu.generic.is_some() && !gpu.is_generic_in_hip);
    let names = Vec::from_iter(lagging.map(|gpu| str::from_utf8(gpu.name).unwrap()));
    assert_eq!(
        names,
        [
            "gfx1154", "gfx1170", "gfx1171", "gfx1172", "gfx1250", "gfx1251", "gfx1310"
        ]
    );
    assert_eq!(
        kpack_wire::processor::generic_of(b"gfx1154"),
        Some(&b"gfx11-generic"[..])
    );
}

/// Each node's version, where 0 is a CPU and `None` a GPU that may not be read, and the variables.
struct Machine(
    &'static [Option<u32>],
    &'static [(&'static str, &'static str)],
);

impl Topology for Machine {
    type Text = String;

    fn node(&self, digits: &[u8]) -> Node<String> {
        match self.0.get(number(digits, 10).unwrap() as usize) {
            Some(Some(version)) => Node::Properties(format!(
                "simd_count {version}\ngfx_target_version {version}\n"
            )),
            Some(None) => Node::Forbidden,
            None => Node::Absent,
        }
    }

    fn variable(&self, start: &[u8], end: &[u8]) -> Option<String> {
        let name = [start, end].concat();
        Some(
            self.1
                .iter()
                .find(|variable| variable.0.as_bytes() == name)?
                .1
                .into(),
        )
    }
}

#[test]
fn a_nodes_own_override_wins_and_counts_only_usable_nodes() {
    let names = |machine: Machine| {
        let mut names = Vec::new();
        for_each_gpu(&machine, |gpu| {
            names.push(gpu.version().name(&mut [0; _]).unwrap().to_vec())
        });
        String::from_utf8(names.join(&b' ')).unwrap()
    };
    let nodes = &[Some(0), None, Some(100302), Some(90010)];
    assert_eq!(names(Machine(nodes, &[])), "gfx1032 gfx90a");
    assert_eq!(
        names(Machine(nodes, &[("HSA_OVERRIDE_GFX_VERSION_1", "10.3.0")])),
        "gfx1030 gfx90a"
    );
    let both = &[
        ("HSA_OVERRIDE_GFX_VERSION", "10.3.0"),
        ("HSA_OVERRIDE_GFX_VERSION_2", "9.0.8"),
    ];
    assert_eq!(names(Machine(nodes, both)), "gfx1030 gfx908");
}
