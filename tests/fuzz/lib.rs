//! What the fuzz targets share.

use kpack_build::kpack_format::bundle::{self, PayloadReader};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

/// Larger objects are allowed, but would only slow the search.
pub const LARGE: u64 = 1 << 20;

/// Reads every payload of the bundles in `magic` followed by `rest`.
pub fn bundles(magic: &[u8], rest: &[u8]) {
    let data = [magic, rest].concat();
    let Ok(scan) = bundle::scan(data.as_slice(), 0..data.len() as u64) else {
        return;
    };
    for bundle in &scan.bundles {
        assert!(bundle.range.end <= data.len() as u64);
        let mut reader = PayloadReader::new(bundle, data.as_slice());
        for entry in bundle.entries.iter().filter(|entry| entry.size < LARGE) {
            if let Ok(payload) = reader.read(entry, &mut Vec::new()) {
                assert_eq!(payload.len() as u64, entry.size);
            }
        }
        let _ = reader.finish();
    }
}

/// Plans and makes the rewrites of `data`, if it starts with `magic`.
pub fn binary(magic: &[u8], data: &[u8]) {
    static FILES: LazyLock<[File; 2]> =
        LazyLock::new(|| [(); 2].map(|()| tempfile::tempfile().unwrap()));
    if data.starts_with(magic) {
        FILES[0].set_len(data.len() as u64).unwrap();
        FILES[0].write_all_at(data, 0).unwrap();
        kpack_build::fuzzing::rewrite(&FILES[0], &FILES[1]);
    }
}
