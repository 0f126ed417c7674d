use super::header::{ALIGNMENT, MAGIC};
use crate::target::ISA_PREFIX;
use crate::target::TargetId;
use std::ops::Range;

/// Clang writes this one for every host.
const HOST_ID: &str = "host-x86_64-unknown-linux-gnu-";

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
    /// For code objects of these targets and sizes.
    pub fn new(objects: &[(&TargetId, u64)]) -> Self {
        let devices =
            objects.iter().map(|(target, size)| (format!("hipv4-{ISA_PREFIX}{target}"), *size));
        let entries: Vec<_> = [(HOST_ID.to_owned(), 0)].into_iter().chain(devices).collect();
        let mut header = [MAGIC.as_slice(), &(entries.len() as u64).to_le_bytes()].concat();
        let mut size =
            (header.len() + entries.iter().map(|(id, _)| 24 + id.len()).sum::<usize>()) as u64;
        let mut payloads = Vec::new();
        for (id, length) in entries {
            let offset = size.next_multiple_of(ALIGNMENT);
            header.extend([offset, length, id.len() as u64].map(u64::to_le_bytes).concat());
            header.extend(id.bytes());
            size = offset + length;
            payloads.push(offset..size);
        }
        Self { header, payloads: payloads.split_off(1), size }
    }
}
