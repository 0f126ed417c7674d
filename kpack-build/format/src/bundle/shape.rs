//! Lays out a new bundle.

use kpack_wire::bundle::{Output, START_SIZE, entry_size, write_entry, write_start};
use std::ops::Range;

/// HIP's compiler aligns payloads, and bundles, to this.
pub const ALIGNMENT: u64 = 4096;

/// The shape of a new plain bundle, as HIP's compiler would make it. What is not listed is zero.
#[derive(Clone, Debug)]
pub struct Shape {
    /// The bundle's first bytes.
    pub header: Vec<u8>,
    /// Where each code object goes.
    pub payloads: Vec<Range<u64>>,
    /// The bundle's size.
    pub size: u64,
}

impl Shape {
    /// For code objects with these entry IDs and sizes.
    pub fn new(objects: &[(&str, u64)]) -> Self {
        let (mut header, mut payloads) = (Bytes::default(), Vec::new());
        let entries: u64 = objects
            .iter()
            .map(|(id, _)| entry_size(id.as_bytes()))
            .sum();
        let mut size = (START_SIZE + entries).next_multiple_of(ALIGNMENT);
        write_start(&mut header, objects.len() as u64, size);
        for &(id, length) in objects {
            let offset = size.next_multiple_of(ALIGNMENT);
            write_entry(&mut header, id.as_bytes(), b"", offset, length);
            size = offset + length;
            payloads.push(offset..size);
        }
        Self {
            header: header.0,
            payloads,
            size,
        }
    }
}

/// Collects what the writers of `kpack-wire` give.
#[derive(Default)]
pub(crate) struct Bytes(pub Vec<u8>);

impl Output for Bytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }
}
