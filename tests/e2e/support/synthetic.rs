//! Bundles and minimal fat libraries of any shape, made without a compiler. They do not run.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;

pub const PAGE: usize = 4096;

pub fn words(values: &[usize]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|&value| (value as u64).to_le_bytes())
        .collect()
}

/// Bytes that differ for each `seed`, and compress to about a half.
pub fn code(seed: usize, size: usize) -> Vec<u8> {
    let mut state = seed as u64 * 2 + 1;
    let mut next = || {
        state = state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (state >> 60) as u8 + 1
    };
    (0..size).map(|_| next()).collect()
}

/// A plain bundle. An ID that starts with `gfx` gets the usual prefix.
pub fn bundle(entries: &[(&str, Vec<u8>)], alignment: usize) -> Vec<u8> {
    let full = |id: &str| {
        if id.starts_with("gfx") {
            format!("hipv4-amdgcn-amd-amdhsa--{id}")
        } else {
            id.to_owned()
        }
    };
    let host = ("host-x86_64-unknown-linux-gnu-", Vec::new());
    let entries: Vec<_> = [&host]
        .into_iter()
        .chain(entries)
        .map(|(id, code)| (full(id), code))
        .collect();
    let mut header = [
        b"__CLANG_OFFLOAD_BUNDLE__".to_vec(),
        words(&[entries.len()]),
    ]
    .concat();
    let mut all = vec![0; 32 + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>()];
    for (id, code) in entries {
        all.resize(all.len().next_multiple_of(alignment), 0);
        header.extend(
            words(&[all.len(), code.len(), id.len()])
                .into_iter()
                .chain(id.bytes()),
        );
        all.extend(code);
    }
    all[..header.len()].copy_from_slice(&header);
    all
}

/// A bundle with distinct code for each of `targets`.
pub fn bundle_for(targets: &[&str], seed: usize) -> Vec<u8> {
    let entries: Vec<_> = targets
        .iter()
        .zip(seed * 100..)
        .map(|(it, seed)| (*it, code(seed, 5000)))
        .collect();
    bundle(&entries, PAGE)
}

/// A library for two GPUs, whose code differs for each `seed`.
pub fn version(seed: usize) -> Vec<u8> {
    library(&[bundle_for(&["gfx90a", "gfx1100"], seed)])
}

/// `bundle` in the compressed form of `version`.
pub fn ccob(bundle: &[u8], version: u16, zlib: bool) -> Vec<u8> {
    let stream = if zlib {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bundle).unwrap();
        encoder.finish().unwrap()
    } else {
        zstd::bulk::compress(bundle, 1).unwrap()
    };
    let short = |size: usize| (size as u32).to_le_bytes();
    let sizes = match version {
        1 => short(bundle.len()).to_vec(),
        2 => [short(24 + stream.len()), short(bundle.len())].concat(),
        _ => words(&[32 + stream.len(), bundle.len()]),
    };
    [
        b"CCOB".as_slice(),
        &version.to_le_bytes(),
        &u16::from(!zlib).to_le_bytes(),
        &sizes,
        &BuildHasherDefault::<DefaultHasher>::new()
            .hash_one(bundle)
            .to_le_bytes(),
        &stream,
    ]
    .concat()
}

/// An ELF library with one wrapper for each of `bundles`.
pub fn library(bundles: &[Vec<u8>]) -> Vec<u8> {
    library_with(bundles, &(0..bundles.len()).collect::<Vec<_>>(), PAGE)
}

/// An ELF library whose wrappers point at these positions in `bundles`.
pub fn library_with(bundles: &[Vec<u8>], wrappers: &[usize], alignment: usize) -> Vec<u8> {
    let mut file = vec![0; PAGE];
    let mut starts = Vec::new();
    for bundle in bundles {
        file.resize(file.len().next_multiple_of(alignment), 0);
        starts.push(file.len());
        file.extend(bundle);
    }
    let (head, tail) = frame(
        file.len() - PAGE,
        &wrappers.iter().map(|&at| starts[at]).collect::<Vec<_>>(),
    );
    file[..PAGE].copy_from_slice(&head);
    file.extend(tail);
    file
}

/// What comes before and after `size` bytes of bundles, for wrappers that hold `pointers`.
pub fn frame(size: usize, pointers: &[usize]) -> (Vec<u8>, Vec<u8>) {
    const NAMES: &[u8] = b"\0.hip_fatbin\0.hipFatBinSegment\0.shstrtab\0";
    let end = PAGE + size;
    let wrappers_at = end.next_multiple_of(8);
    let mut tail = vec![0; wrappers_at - end];
    tail.extend(
        pointers
            .iter()
            .flat_map(|&pointer| words(&[0x1_4849_5046, pointer, 0])),
    );
    // It needs HIP 7, and has a constructor for the resolver to displace.
    let dynamic_at = end + tail.len();
    let (slot_at, strings_at) = (dynamic_at + 80, dynamic_at + 88);
    tail.extend(words(&[
        1, 0, 5, strings_at, 25, slot_at, 27, 8, 0, 0, slot_at,
    ]));
    tail.extend(b"libamdhip64.so.7\0");
    let names_at = end + tail.len();
    tail.extend(NAMES);
    let table_at = (end + tail.len()).next_multiple_of(8);
    tail.resize(table_at - end + 64, 0);
    tail.extend(words(&[1 | 1 << 32, 2, PAGE, PAGE, size, 0, PAGE, 0]));
    tail.extend(words(&[
        13 | 1 << 32,
        3,
        wrappers_at,
        wrappers_at,
        dynamic_at - wrappers_at,
        0,
        8,
        0,
    ]));
    tail.extend(words(&[31 | 3 << 32, 0, 0, names_at, NAMES.len(), 0, 1, 0]));

    let (identity, kind) = (0x01_0102_464c_457f, 3 | 62 << 16 | 1 << 32);
    let mut head = words(&[
        identity,
        0,
        kind,
        0,
        64,
        table_at,
        64 << 32 | 56 << 48,
        2 | 64 << 16 | 4 << 32 | 3 << 48,
    ]);
    head.extend(words(&[1 | 7 << 32, 0, 0, 0, names_at, names_at, PAGE]));
    head.extend(words(&[
        2 | 6 << 32,
        dynamic_at,
        dynamic_at,
        dynamic_at,
        80,
        80,
        8,
    ]));
    head.resize(PAGE, 0);
    (head, tail)
}
