//! Reads arrays of records from a file.

use crate::error::Result;
use kpack_format::ReadAt;
use object::pod::{Pod, slice_from_all_bytes};
use std::fs::File;
use std::ops::Range;

/// Calls `visit` with the offset and value of each whole record in `range`. Tables of symbols and
/// relocations can be hundreds of megabytes, so only a piece is in memory at a time.
pub(super) fn for_each<T: Pod>(
    file: &File,
    range: Range<u64>,
    mut visit: impl FnMut(u64, &T) -> Result<()>,
) -> Result<()> {
    let size = size_of::<T>() as u64;
    let end = range.end - (range.end - range.start) % size;
    let step = (64 << 10) / size * size;
    let mut buffer = vec![0; step.min(end - range.start) as usize];
    for offset in (range.start..end).step_by(step as usize) {
        let chunk = &mut buffer[..(end - offset).min(step) as usize];
        file.fill_at(chunk, offset)?;
        let records: &[T] = slice_from_all_bytes(chunk).expect("records have no alignment");
        (0..)
            .zip(records)
            .try_for_each(|(n, record)| visit(offset + n * size, record))?;
    }
    Ok(())
}

/// Reads 64-bit words at scattered but mostly rising offsets.
pub(super) struct Words<'a> {
    file: &'a File,
    offset: u64,
    window: Vec<u8>,
}

impl<'a> Words<'a> {
    pub fn new(file: &'a File) -> Self {
        Self {
            file,
            offset: 0,
            window: Vec::new(),
        }
    }

    pub fn get(&mut self, offset: u64) -> Result<u64> {
        if offset < self.offset || offset + 8 > self.offset + self.window.len() as u64 {
            let size = self.file.size()?.saturating_sub(offset).clamp(8, 16 << 10);
            self.window.resize(size as usize, 0);
            self.file.fill_at(&mut self.window, offset)?;
            self.offset = offset;
        }
        let word = self.window[(offset - self.offset) as usize..].first_chunk();
        Ok(u64::from_le_bytes(
            *word.expect("the window covers the word"),
        ))
    }
}
