//! A second opinion on which code a wrapper gets: HIP's rule for a fat binary, and the strictest
//! loader's for a split one. It is written from the formats, and shares no code with the product.

use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use rmpv::Value;
use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

/// A bundle's targets and code, in header order.
pub type Bundle = Vec<(String, Vec<u8>)>;

const GENERICS: &[(&str, &[&str])] = &[
    ("gfx9-generic", &["gfx900", "gfx906"]),
    ("gfx9-4-generic", &["gfx942", "gfx950"]),
    ("gfx10-3-generic", &["gfx1030", "gfx1036"]),
    ("gfx11-generic", &["gfx1100", "gfx1101", "gfx1151"]),
    ("gfx12-generic", &["gfx1200", "gfx1201"]),
];

pub fn number(bytes: &[u8], at: usize, size: usize) -> usize {
    bytes[at..at + size]
        .iter()
        .rev()
        .fold(0, |value, &byte| value << 8 | usize::from(byte))
}

/// Where the section `name` is in the binary `file`.
pub fn section(file: &[u8], name: &str) -> Range<usize> {
    let binary = object::File::parse(file).unwrap();
    let (offset, size) = binary.section_by_name(name).unwrap().file_range().unwrap();
    offset as usize..(offset + size) as usize
}

pub struct Wrapper {
    pub split: bool,
    pub index: usize,
    /// The file offset of what it points at once loaded.
    pub target: usize,
}

pub fn wrappers(file: &[u8]) -> Vec<Wrapper> {
    let binary = object::File::parse(file).unwrap();
    let section = [".hipFatBinSegment", ".hipFatB"]
        .iter()
        .find_map(|name| binary.section_by_name(name))
        .unwrap();
    let data = section.data().unwrap();
    let relocations: Vec<_> = binary.dynamic_relocations().into_iter().flatten().collect();
    let wrapper = |at: usize| {
        let place = section.address() + at as u64 + 8;
        let pointer = match relocations
            .iter()
            .find(|it| it.0 == place && !it.1.has_implicit_addend())
        {
            None => number(data, at + 8, 8) as u64,
            Some((_, relocation)) => match relocation.target() {
                RelocationTarget::Symbol(index) => binary
                    .dynamic_symbol_table()
                    .unwrap()
                    .symbol_by_index(index)
                    .unwrap()
                    .address(),
                _ => 0,
            }
            .wrapping_add_signed(relocation.addend()),
        };
        let holder = binary.sections().find(|it| {
            it.address() != 0 && (it.address()..it.address() + it.size()).contains(&pointer)
        });
        let holder = holder.expect("a wrapper points into a section");
        let target = (holder.file_range().unwrap().0 + pointer - holder.address()) as usize;
        Wrapper {
            split: data[at] == b'H',
            index: number(data, at + 16, 4),
            target,
        }
    };
    let is_wrapper =
        |at: &usize| data[*at..].starts_with(b"FPIH\x01") || data[*at..].starts_with(b"HIPK\x01");
    (0..data.len())
        .step_by(8)
        .filter(is_wrapper)
        .map(wrapper)
        .collect()
}

/// Reads the bundle at the start of `bytes`.
pub fn unbundle(bytes: &[u8]) -> Bundle {
    if bytes.starts_with(b"CCOB") {
        let version = number(bytes, 4, 2);
        let end = if version == 1 {
            bytes.len()
        } else {
            number(bytes, 8, 4 * (version - 1))
        };
        let stream = &bytes[[20, 24, 32][version - 1]..end];
        let mut plain = Vec::new();
        match number(bytes, 6, 2) {
            0 => flate2::read::ZlibDecoder::new(stream).read_to_end(&mut plain),
            _ if version == 1 => zstd::Decoder::new(stream)
                .unwrap()
                .single_frame()
                .read_to_end(&mut plain),
            _ => zstd::Decoder::new(stream).unwrap().read_to_end(&mut plain),
        }
        .unwrap();
        assert_eq!(
            plain.len(),
            number(bytes, [8, 12, 16][version - 1], [4, 4, 8][version - 1])
        );
        return unbundle(&plain);
    }
    assert!(bytes.starts_with(b"__CLANG_OFFLOAD_BUNDLE__"));
    let mut at = 32;
    let entry = |_| {
        let [offset, size, length] = [0, 8, 16].map(|field| number(bytes, at + field, 8));
        let id = super::text(&bytes[at + 24..at + 24 + length]);
        at += 24 + length;
        Some((
            id.split_once("amdhsa--")?.1.to_owned(),
            bytes[offset..offset + size].to_vec(),
        ))
    };
    (0..number(bytes, 24, 8)).filter_map(entry).collect()
}

/// The hash in the header of the compressed bundle at the start of `bytes`.
pub fn compressed_hash(bytes: &[u8]) -> usize {
    assert!(bytes.starts_with(b"CCOB"));
    number(bytes, [12, 16, 24][number(bytes, 4, 2) - 1], 8)
}

/// The bundle of each wrapper of a fat binary.
pub fn bundles(path: &Path) -> Vec<Bundle> {
    let file = fs::read(path).unwrap();
    wrappers(&file)
        .iter()
        .map(|wrapper| unbundle(&file[wrapper.target..]))
        .collect()
}

/// What HIP asks for on behalf of `device`.
fn requests(device: &str) -> Vec<String> {
    let processor = device.split(':').next().unwrap();
    let generic = GENERICS
        .iter()
        .find(|(_, members)| members.contains(&processor));
    [device.to_owned()]
        .into_iter()
        .chain(generic.map(|(name, _)| device.replacen(processor, name, 1)))
        .collect()
}

pub fn choose<'a>(bundle: &'a Bundle, device: &str) -> Option<&'a Vec<u8>> {
    requests(device).iter().find_map(|request| {
        let request: Vec<&str> = request.split(':').collect();
        let fits = |target: &str| {
            target.split(':').next() == Some(request[0])
                && target.split(':').all(|it| request.contains(&it))
        };
        bundle
            .iter()
            .find(|(target, _)| fits(target))
            .map(|(_, code)| code)
    })
}

/// The code that HIP gives each of a machine's `devices`. It stops at the first that has none.
pub fn choose_for_all<'a>(bundle: &'a Bundle, devices: &[&str]) -> Vec<&'a Vec<u8>> {
    devices
        .iter()
        .map_while(|device| choose(bundle, device))
        .collect()
}

/// Every real device that could run some of `bundles`, and one that can run none.
pub fn devices(bundles: &[Bundle]) -> Vec<String> {
    let named = bundles
        .iter()
        .flatten()
        .map(|(target, _)| target.split(':').next().unwrap());
    let real = named.flat_map(|name| {
        GENERICS
            .iter()
            .find(|it| it.0 == name)
            .map_or(vec![name], |it| it.1.to_vec())
    });
    let processors: BTreeSet<&str> = real.chain(["gfx700"]).collect();
    let with = |devices: Vec<String>, feature: &str| -> Vec<String> {
        devices
            .iter()
            .flat_map(|it| {
                [
                    it.clone(),
                    format!("{it}:{feature}+"),
                    format!("{it}:{feature}-"),
                ]
            })
            .collect()
    };
    with(
        with(
            processors.into_iter().map(str::to_owned).collect(),
            "sramecc",
        ),
        "xnack",
    )
}

pub struct Archive {
    bytes: Vec<u8>,
    pub toc: Value,
}

impl Archive {
    pub fn open(path: &Path) -> Option<Self> {
        let bytes = fs::read(path).ok()?;
        assert_eq!(bytes[..8], *b"KPAK\x01\0\0\0");
        let mut rest = &bytes[number(&bytes, 8, 8)..];
        let toc = rmpv::decode::read_value(&mut rest).unwrap();
        assert!(rest.is_empty());
        Some(Self { bytes, toc })
    }

    pub fn targets(&self) -> Vec<&str> {
        self.toc["gfx_arches"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it.as_str().unwrap())
            .collect()
    }

    /// What is stored for each ordinal.
    pub fn stored(&self) -> Vec<&[u8]> {
        let integer = |value: &Value| value.as_u64().unwrap() as usize;
        if let Some(blobs) = self.toc["blobs"].as_array() {
            return blobs
                .iter()
                .map(|it| &self.bytes[integer(&it["offset"])..][..integer(&it["size"])])
                .collect();
        }
        let area =
            &self.bytes[integer(&self.toc["zstd_offset"])..][..integer(&self.toc["zstd_size"])];
        let mut at = 4;
        let frame = |_| {
            let length = number(area, at, 4);
            at += 4 + length;
            &area[at - length..at]
        };
        (0..number(area, 0, 4)).map(frame).collect()
    }

    pub fn get(&self, key: &str, target: &str) -> Option<Vec<u8>> {
        let entry = &self.toc["toc"][key][target];
        let stored = self.stored()[entry["ordinal"].as_u64()? as usize];
        let blob = &self.toc["blobs"][entry["ordinal"].as_u64()? as usize];
        Some(match self.toc["compression_scheme"].as_str().unwrap() {
            "none" => stored.to_vec(),
            "bundles" if blob["zstd"].is_nil() => stored.to_vec(),
            scheme => {
                let size = entry["original_size"].as_u64().unwrap() as usize;
                let (frame, offset) = (
                    zstd::decode_all(stored).unwrap(),
                    entry["frame_offset"].as_u64().unwrap_or(0) as usize,
                );
                assert!(
                    ["zstd-per-bundle", "bundles"].contains(&scheme)
                        || (scheme == "zstd-per-kernel" && frame.len() == size)
                );
                frame[offset..][..size].to_vec()
            }
        })
    }
}

/// What each wrapper of the split binary `path` gets on `device`, from a loader that stops at the
/// first archive that lists a fitting target.
pub fn load(path: &Path, device: &str) -> Vec<Option<Vec<u8>>> {
    let (file, path) = (fs::read(path).unwrap(), path.canonicalize().unwrap());
    let mut candidates = Vec::new();
    for request in requests(device) {
        let parts: Vec<&str> = request.split(':').collect();
        let count = parts.len() - 1;
        for mask in (0..1 << count).rev() {
            let kept = parts
                .iter()
                .enumerate()
                .filter(|(at, _)| *at == 0 || mask >> (count - at) & 1 == 1);
            candidates.push(kept.map(|(_, part)| *part).collect::<Vec<_>>().join(":"));
        }
    }
    let load = |wrapper: &Wrapper| {
        assert!(wrapper.split, "{path:?} is not split");
        let marker = rmpv::decode::read_value(&mut &file[wrapper.target..]).unwrap();
        let labels: Vec<&str> = candidates
            .iter()
            .map(|it| marker["kpack_shared"][it.as_str()].as_str().unwrap_or(it))
            .collect();
        let patterns = marker["kpack_search_paths"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it.as_str().unwrap());
        let names = patterns
            .flat_map(|pattern| labels.iter().map(|it| pattern.replacen("@GFXARCH@", it, 1)));
        let archives: Vec<_> = names
            .filter_map(|name| Archive::open(&path.parent().unwrap().join(name)))
            .collect();
        let (archive, target) = candidates.iter().find_map(|target| {
            Some((
                archives
                    .iter()
                    .find(|it| it.targets().contains(&target.as_str()))?,
                target,
            ))
        })?;
        archive.get(
            &format!(
                "{}#{}",
                marker["kernel_name"].as_str().unwrap(),
                wrapper.index
            ),
            target,
        )
    };
    wrappers(&file).iter().map(load).collect()
}

#[track_caller]
pub fn assert_same_code(fat: &Path, split: &Path) {
    assert_same_code_on(fat, split, |_| true);
}

/// Checks that each wrapper gets the same code from both binaries on each `chosen` device.
#[track_caller]
pub fn assert_same_code_on(fat: &Path, split: &Path, chosen: impl Fn(&str) -> bool) {
    let bundles = bundles(fat);
    let mut found = 0;
    for device in devices(&bundles).iter().filter(|device| chosen(device)) {
        let expected: Vec<_> = bundles
            .iter()
            .map(|bundle| choose(bundle, device).cloned())
            .collect();
        assert!(
            load(split, device) == expected,
            "{split:?} gives other code than {fat:?} on {device}"
        );
        found += expected.iter().flatten().count();
    }
    assert!(found > 0, "{fat:?} has no code to compare");
}
