//! The names in a folder.

use crate::arena::Arena;
use crate::sys::File;
use kpack_wire::text::take_until;

/// A `linux_dirent64` has `d_ino` and `d_off`, then `d_reclen` and `d_type`, then the name.
const D_RECLEN: usize = 16;
const D_NAME: usize = 19;

pub struct Folder<'a> {
    file: File,
    buffer: &'a mut [u8],
    /// The entries in the buffer that have not been given yet.
    start: usize,
    end: usize,
}

impl<'a> Folder<'a> {
    pub fn open(arena: &'a Arena, path: &[&[u8]]) -> Option<Self> {
        Some(Self { buffer: arena.bytes(16 << 10)?, file: arena.open(path)?, start: 0, end: 0 })
    }

    pub fn next_name(&mut self) -> Option<&[u8]> {
        if self.start == self.end {
            (self.start, self.end) = (0, self.file.read_entries(self.buffer)?);
        }
        let entry = self.buffer.get(self.start..self.end)?;
        let mut name = entry.get(D_NAME..)?;
        self.start += usize::from(u16::from_le_bytes(*entry.get(D_RECLEN..)?.first_chunk()?));
        Some(take_until(&mut name, 0))
    }
}
