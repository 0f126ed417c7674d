//! A rewrite as plain data, and the one routine that carries it out.

use super::table;
use crate::error::Result;
use crate::fs::copy_range;
use object::{LittleEndian as LE, U16};
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;

/// How to make a new file from an old one. What no step covers is zero.
#[derive(Debug, Default)]
pub(crate) struct Edit {
    pub size: u64,
    /// Whether the place of the bundles left the file.
    pub freed: bool,
    /// Where a PE checksum of the finished file goes. The field is zero until then.
    pub(super) checksum_at: Option<u64>,
    /// Ranges of the old file, each with its new offset.
    copies: Vec<(Range<u64>, u64)>,
    /// Written after the copies.
    writes: Vec<(u64, Vec<u8>)>,
}

impl Edit {
    pub(super) fn copy(&mut self, from: Range<u64>, to: u64) {
        if !from.is_empty() {
            self.copies.push((from, to));
        }
    }

    pub(super) fn write(&mut self, offset: u64, bytes: &[u8]) {
        match self.writes.last_mut() {
            Some((start, last)) if *start + last.len() as u64 == offset => last.extend(bytes),
            _ => self.writes.push((offset, bytes.to_vec())),
        }
    }

    /// Fills the empty file `new`. The copies stay in the kernel where the system allows.
    pub fn apply(&self, old: &File, new: &File) -> Result<()> {
        self.apply_with(old, new, || Ok(()))
    }

    /// Like [`apply`](Self::apply). `fill` then writes the data that is too large to keep in the edit.
    pub fn apply_with(
        &self,
        old: &File,
        mut new: &File,
        fill: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        for (from, to) in &self.copies {
            copy_range(old, from.clone(), new, *to)?;
        }
        for (offset, bytes) in &self.writes {
            new.seek(SeekFrom::Start(*offset))?;
            new.write_all(bytes)?;
        }
        new.set_len(self.size)?;
        fill()?;
        if let Some(offset) = self.checksum_at {
            let checksum = pe_checksum(new, self.size)?;
            new.seek(SeekFrom::Start(offset))?;
            new.write_all(&checksum.to_le_bytes())?;
        }
        Ok(())
    }
}

/// The sum of the 16-bit words with the carries added back in, plus the size.
fn pe_checksum(file: &File, size: u64) -> Result<u32> {
    let mut sum = 0;
    table::for_each(file, 0..size, |_, word: &U16<LE>| {
        sum += u64::from(word.get(LE));
        Ok(())
    })?;
    table::for_each(file, size & !1..size, |_, &byte: &u8| {
        sum += u64::from(byte);
        Ok(())
    })?;
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    Ok((sum + size) as u32)
}
