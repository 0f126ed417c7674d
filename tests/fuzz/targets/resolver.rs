//! Has the resolver serve a made-up binary from one archive, and reads all that HIP would be handed.
#![no_main]

use kpack_build::kpack_format::{Marker, bundle};
use kpack_resolver::loaded::{Binary, release, resolve};
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

const SPLIT: u64 = u64::from_le_bytes(*b"HIPK\x01\0\0\0");
const BUNDLES: u64 = 3;

/// The resolver looks for archives beside the file in which the marker is mapped.
static BINARY: LazyLock<(tempfile::TempDir, &[u8])> = LazyLock::new(|| {
    let (folder, search_paths) = (tempfile::tempdir().unwrap(), vec!["@GFXARCH@.kpack".into()]);
    let marker = Marker {
        search_paths,
        kernel_name: "lib/libcase.so".into(),
        ..Default::default()
    }
    .to_bytes();
    std::fs::write(folder.path().join("binary"), &marker).unwrap();
    let file = std::fs::File::open(folder.path().join("binary")).unwrap();
    // SAFETY: the mapping is new, and is never removed.
    let mapped = unsafe {
        let start = libc::mmap(
            std::ptr::null_mut(),
            marker.len(),
            libc::PROT_READ,
            libc::MAP_PRIVATE,
            file.as_raw_fd(),
            0,
        );
        std::slice::from_raw_parts(start.cast(), marker.len())
    };
    (folder, mapped)
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    std::fs::write(BINARY.0.path().join("gfx90a.kpack"), data).unwrap();
    let mut wrappers: Vec<u64> = (0..BUNDLES).flat_map(|index| [SPLIT, 0, index]).collect();
    let binary = Binary {
        bias: 1,
        marker: BINARY.1,
        wrappers: &raw mut wrappers[..],
        flags: 0,
    };
    // SAFETY: these wrappers are writable, and nothing uses their bundles after the release.
    unsafe {
        resolve(&binary, None);
        // HIP reads a stored bundle as it is, just as it would in a fat binary.
        if !data.windows(14).any(|key| key == b"bundle_headers") {
            (*binary.wrappers)
                .chunks(3)
                .for_each(|wrapper| read_bundle(wrapper[1] as *const u8));
        }
        release(&binary);
    }
});

/// # Safety
///
/// `start` must be a bundle. If it leads to memory that is not mapped, the crash is the find.
unsafe fn read_bundle(start: *const u8) {
    // SAFETY: the caller's promise.
    let bytes = |at: usize, size: usize| unsafe { std::slice::from_raw_parts(start.add(at), size) };
    let number = |at, size| {
        bytes(at, size)
            .iter()
            .rev()
            .fold(0, |sum, &byte| sum << 8 | usize::from(byte))
    };
    let read = |at, size| drop(std::hint::black_box(bytes(at, size).to_vec()));
    read(0, 4096);
    if bytes(0, 4) == b"CCOB" {
        return read(0, number(8, 4 * (number(4, 2) - 1)));
    }
    assert_eq!(bytes(0, 24), bundle::MAGIC);
    let mut at = 32;
    for _ in 0..number(24, 8) {
        read(number(at, 8), number(at + 8, 8));
        at += 24 + number(at + 16, 8);
    }
}
