//! The catalog and the layout, on real files and mappings. `kpack-format` writes the archives, and reads the
//! bundles back as HIP would.

extern crate std;

use super::resolve::GpuKind;
use super::system::File;
use super::{Arena, Catalog};
use super::{layout, placeholder, region};
use crate::catalog::Fault;
use kpack_format::archive::{Compression, Draft, Encoder, Writer};
use kpack_format::bundle::{Bundle, PayloadReader};
use kpack_format::{Marker, ReadAt, hash};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Cursor};
use std::prelude::rust_2024::*;
use std::{format, fs};

const PROCESSORS: [&str; 4] = ["gfx90a", "gfx942", "gfx1100", "gfx1201"];
const GENERIC: &str = "gfx10-3-generic";
const ZSTD: Compression = Compression::Zstd { level: 1 };

/// For each entry ID of a bundle, its code.
type Code = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy, Debug)]
enum Form {
    Objects(Compression),
    /// The bundles whose bits are set are compressed.
    Bundles(u8),
}

/// One archive: its form, and the size of its own object in each bundle. A size of 0 stands for no object.
#[derive(Clone, Debug)]
struct Package {
    form: Form,
    sizes: Vec<usize>,
    has_generic: bool,
}

fn id(processor: &str) -> String {
    format!("hipv4-amdgcn-amd-amdhsa--{processor}")
}

/// Bytes that differ for each `seed`, and that do not compress.
fn noise(seed: &str, size: usize) -> Vec<u8> {
    let mut state = hash(seed.as_bytes()) as u64;
    let mut next = || {
        state = state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (state >> 56) as u8
    };
    (0..size).map(|_| next()).collect()
}

impl Package {
    fn code(&self, processor: &str, bundle: usize, build: u8) -> Code {
        let mut code = Code::new();
        if self.sizes[bundle] > 0 {
            code.insert(
                id(processor),
                noise(&format!("{processor} {bundle} {build}"), self.sizes[bundle]),
            );
        }
        if self.has_generic && bundle % 2 == 1 {
            code.insert(id(GENERIC), noise(&format!("{bundle}"), 300));
        }
        code
    }

    fn archive(&self, processor: &str, build: u8) -> Vec<u8> {
        let mut bytes = Cursor::new(Vec::new());
        let compression = match self.form {
            Form::Objects(compression) => compression,
            Form::Bundles(_) => Compression::None,
        };
        let mut writer = Writer::new(&mut bytes, compression).unwrap();
        for index in 0..self.sizes.len() {
            let key = Marker::key("x", index as u32);
            let code = self.code(processor, index, build);
            writer.declare(&key);
            let Form::Bundles(compressed) = self.form else {
                for (id, object) in &code {
                    let encoded = Encoder::new(compression, 1)
                        .unwrap()
                        .encode(object)
                        .unwrap();
                    let ordinal = writer.store(&encoded).unwrap();
                    writer.list(&key, id, ordinal, id);
                }
                continue;
            };
            let sizes = Vec::from_iter(
                code.iter()
                    .map(|(id, object)| (id.as_str(), object.len() as u64)),
            );
            let mut draft = Draft::new(&sizes).unwrap();
            for object in code.values() {
                draft.push(object, hash(object), 0);
            }
            let bundle = if compressed >> index & 1 == 1 && !code.is_empty() {
                draft
                    .into_compressed(&mut Encoder::new(ZSTD, 1).unwrap())
                    .unwrap()
            } else {
                draft.into_plain()
            };
            let places = writer.store_bundle(index as u32, &bundle).unwrap();
            for (id, (ordinal, extent)) in code.keys().zip(places) {
                writer.list_part(&key, id, ordinal, id, extent);
            }
        }
        writer.seal(processor);
        writer.finish("x", processor).unwrap();
        bytes.into_inner()
    }
}

/// This process's memory. A read of what is not mapped is an error, and not a crash.
struct Memory(fs::File);

impl ReadAt for Memory {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read_at(buffer, offset)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(u64::MAX)
    }
}

/// What HIP gets for one bundle.
struct LoadedBundle {
    address: u64,
    code: Code,
    /// For a compressed bundle, its hash.
    hash: Option<u64>,
}

fn read_bundle(memory: &Memory, address: u64) -> LoadedBundle {
    // comgr reads this much of any bundle.
    let mut start = [0; 4096];
    memory.fill_at(&mut start, address).unwrap();
    let bundle = Bundle::parse(memory, address..u64::MAX).unwrap().unwrap();
    let mut reader = PayloadReader::new(&bundle, memory);
    let mut code = Code::new();
    for entry in bundle.entries.iter().filter(|entry| entry.size > 0) {
        let object = reader.read(entry, &mut Vec::new()).unwrap().to_vec();
        assert!(code.insert(entry.id.clone(), object).is_none());
        assert!(bundle.is_compressed() || (address + entry.offset).is_multiple_of(8));
    }
    reader.finish().unwrap();
    let last = bundle.entries.last().unwrap();
    assert!(bundle.is_compressed() || address + last.offset + last.size >= bundle.range.end);
    let hash = bundle
        .is_compressed()
        .then(|| u64::from_le_bytes(start[16..24].try_into().unwrap()));
    LoadedBundle {
        address,
        code,
        hash,
    }
}

/// Serves a binary of so many bundles from `archives`, which are for [`PROCESSORS`] in turn.
fn serve(
    archives: &[Vec<u8>],
    bundle_count: usize,
    gpus: &[&str],
    page: u64,
) -> (Vec<Result<(), Fault>>, Vec<LoadedBundle>) {
    let folder = tempfile::tempdir().unwrap();
    let paths = PROCESSORS.map(|processor| folder.path().join(processor));
    let marker = Marker {
        kernel_name: "x".into(),
        ..Marker::default()
    }
    .to_bytes();
    let gpus = Vec::from_iter(gpus.iter().map(|gpu| GpuKind {
        name: gpu.as_bytes(),
        lacks_package: false,
    }));
    let arena = Arena::new();
    let mut catalog = Catalog::new(
        &arena,
        kpack_wire::marker::Marker::new(&marker),
        bundle_count,
    );
    let mut results = Vec::new();
    for ((archive, processor), path) in archives.iter().zip(PROCESSORS).zip(&paths) {
        fs::write(path, archive).unwrap();
        let path = path.as_os_str().as_encoded_bytes();
        results.push(catalog.add(processor.as_bytes(), path, File::open(&arena, &[path])));
    }
    let addresses = layout::build(&catalog, &gpus, page).unwrap();
    let memory = Memory(fs::File::open("/proc/self/mem").unwrap());
    let read = |index| read_bundle(&memory, addresses.get(index).unwrap() as u64);
    let bundles: Vec<LoadedBundle> = (0..bundle_count).map(read).collect();
    let distinct = BTreeSet::from_iter(bundles.iter().map(|bundle| bundle.address));
    assert_eq!(distinct.len(), bundle_count);
    assert_eq!(distinct.first(), Some(&bundles[0].address));
    // SAFETY: the bundles have been copied.
    unsafe { region::release(bundles[0].address as usize) };
    (results, bundles)
}

fn archives(packages: &[Package], build: u8) -> Vec<Vec<u8>> {
    packages
        .iter()
        .zip(PROCESSORS)
        .map(|(package, processor)| package.archive(processor, build))
        .collect()
}

fn installed(packages: &[Package], bundle: usize) -> Code {
    let each = packages.iter().zip(PROCESSORS);
    each.flat_map(|(package, processor)| package.code(processor, bundle, 0))
        .collect()
}

/// From one to four packages, with the same number of bundles.
fn packages() -> impl Strategy<Value = Vec<Package>> {
    (1..6_usize).prop_flat_map(|bundles| {
        let form = prop_oneof![
            Just(Form::Objects(Compression::None)),
            Just(Form::Objects(ZSTD)),
            Just(Form::Bundles(0)),
            any::<u8>().prop_map(Form::Bundles),
        ];
        let size = prop_oneof![4 => 0..1_usize, 12 => 1..9000_usize, 4 => 32_000..45_000_usize, 1 => Just(600_000)];
        let package = (form, vec(size, bundles), any::<bool>());
        vec(package.prop_map(|(form, sizes, has_generic)| Package { form, sizes, has_generic }), 1..=4)
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_bundle_has_all_the_installed_code(packages in packages(), page in prop_oneof![Just(4096), Just(65536)]) {
        let (results, bundles) = serve(&archives(&packages, 0), packages[0].sizes.len(), &[], page);
        prop_assert!(results.iter().all(Result::is_ok));
        for (index, bundle) in bundles.iter().enumerate() {
            prop_assert!(bundle.code == installed(&packages, index));
        }
    }

    #[test]
    fn a_placeholder_is_added_just_where_it_rescues_another_gpu(
        packages in packages(),
        gpus in proptest::sample::subsequence(&["gfx803", "gfx90a", "gfx1036", "gfx1100"], 0..=4),
    ) {
        let (_, bundles) = serve(&archives(&packages, 0), packages[0].sizes.len(), &gpus, 4096);
        for (index, mut bundle) in bundles.into_iter().enumerate() {
            let code = installed(&packages, index);
            let has_code = |gpu: &&&str| code.contains_key(&id(if **gpu == "gfx1036" { GENERIC } else { gpu }));
            let (served, others): (Vec<_>, Vec<_>) = gpus.iter().partition(has_code);
            for gpu in others.into_iter().filter(|_| !served.is_empty()) {
                let file = bundle.code.remove(&id(gpu)).unwrap();
                prop_assert!(file.starts_with(b"\x7fELF") && file.len() as u64 == placeholder::SIZE);
            }
            prop_assert!(bundle.code == code);
        }
    }

    #[test]
    fn bundles_with_the_same_hash_have_the_same_code(packages in packages()) {
        let mut cache = BTreeMap::new();
        for count in 1..=packages.len() {
            for (build, gpus) in [(0, &[][..]), (1, &[]), (0, &["gfx803", "gfx90a"])] {
                let (_, bundles) = serve(&archives(&packages[..count], build), packages[0].sizes.len(), gpus, 4096);
                for bundle in bundles {
                    if let Some(hash) = bundle.hash {
                        prop_assert!(hash != 0 && *cache.entry(hash).or_insert(bundle.code.clone()) == bundle.code);
                    }
                }
            }
        }
    }

    #[test]
    fn an_archive_with_a_damaged_table_gives_no_code(
        mut packages in packages(),
        place in any::<prop::sample::Index>(),
        is_cut in any::<bool>(),
    ) {
        let mut archives = archives(&packages, 0);
        let damaged = archives.last_mut().unwrap();
        let toc_offset = u64::from_le_bytes(damaged[8..16].try_into().unwrap()) as usize;
        let offset = toc_offset + place.index(damaged.len() - toc_offset);
        if is_cut {
            damaged.truncate(offset);
        } else {
            damaged[offset] ^= 0x10;
        }
        let (mut results, bundles) = serve(&archives, packages[0].sizes.len(), &[], 4096);
        prop_assert_eq!(results.pop(), Some(Err(Fault::DAMAGED)));
        packages.pop();
        for (index, bundle) in bundles.iter().enumerate() {
            prop_assert!(bundle.code == installed(&packages, index));
        }
    }
}
