//! A rewrite as plain data, and how it is carried out.

use super::table;
use crate::error::Result;
use crate::fs::copy_range;
use kpack_format::ReadAt;
use object::{LittleEndian as LE, U16};
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;

/// A file of up to this size is made in memory, since an edit has dozens of steps and each would be a system call.
const SMALL_SIZE: u64 = 256 << 10;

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

    /// Fills the empty file `new`. The copies of a large one stay in the kernel where the system allows.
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
        if self.size <= SMALL_SIZE {
            new.write_all(&self.in_memory(old)?)?;
        } else {
            self.write_steps(old, new)?;
        }
        fill()?;
        self.write_checksum(new)
    }

    /// Like [`apply`](Self::apply), for a file that already has the data that no step covers.
    pub fn apply_around(&self, old: &File, new: &File) -> Result<()> {
        self.write_steps(old, new)?;
        self.write_checksum(new)
    }

    fn write_checksum(&self, mut new: &File) -> Result<()> {
        if let Some(offset) = self.checksum_at {
            let checksum = pe_checksum(new, self.size)?;
            new.seek(SeekFrom::Start(offset))?;
            new.write_all(&checksum.to_le_bytes())?;
        }
        Ok(())
    }

    fn write_steps(&self, old: &File, mut new: &File) -> Result<()> {
        for (from, to) in &self.copies {
            copy_range(old, from.clone(), new, *to)?;
        }
        for (offset, bytes) in &self.writes {
            new.seek(SeekFrom::Start(*offset))?;
            new.write_all(bytes)?;
        }
        Ok(new.set_len(self.size)?)
    }

    /// The bytes that [`write_steps`](Self::write_steps) gives a file.
    fn in_memory(&self, old: &File) -> Result<Vec<u8>> {
        let mut new = vec![0; self.size as usize];
        // What lies past the end is cut off.
        let place = |offset: u64, size: u64| {
            offset.min(self.size) as usize..offset.saturating_add(size).min(self.size) as usize
        };
        for (from, to) in &self.copies {
            old.fill_at(&mut new[place(*to, from.end - from.start)], from.start)?;
        }
        for (offset, bytes) in &self.writes {
            let place = &mut new[place(*offset, bytes.len() as u64)];
            place.copy_from_slice(&bytes[..place.len()]);
        }
        Ok(new)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_gives_the_same_bytes_in_memory_and_in_a_file() {
        let mut old = tempfile::tempfile().unwrap();
        old.write_all(b"abcdefgh").unwrap();
        let mut edit = Edit {
            size: 10,
            ..Edit::default()
        };
        edit.copy(0..3, 1);
        edit.copy(4..8, 7);
        edit.write(2, b"X");
        edit.write(9, b"YZ");
        let expected = b"\0aXc\0\0\0efY";
        assert_eq!(edit.in_memory(&old).unwrap(), expected);

        let new = tempfile::tempfile().unwrap();
        edit.write_steps(&old, &new).unwrap();
        let mut written = [0; 11];
        let size = new.read_at(&mut written, 0).unwrap();
        assert_eq!(&written[..size], expected);
    }
}
