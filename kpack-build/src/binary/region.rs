//! Places in a binary.

use std::ops::Range;

/// Where a section is, in the file and in memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Region {
    pub offset: u64,
    pub address: u64,
    pub size: u64,
}

impl Region {
    pub fn file_range(self) -> Range<u64> {
        self.offset..self.offset + self.size
    }
}

pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}
