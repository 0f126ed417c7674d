//! Positioned reads. Unlike a mapping, they keep resident memory small and turn a file that
//! shrinks into an error instead of a signal.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;

/// Bytes that many threads can read at any offset.
pub trait ReadAt {
    /// Reads up to `buffer.len()` bytes at `offset`, and returns how many.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    /// The number of bytes.
    fn size(&self) -> io::Result<u64>;

    /// Fills `buffer` with the bytes at `offset`.
    fn fill_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        RangeReader::new(self, offset..u64::MAX).read_exact(buffer)
    }
}

impl ReadAt for File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::read_at(self, buffer, offset);
        #[cfg(windows)]
        return std::os::windows::fs::FileExt::seek_read(self, buffer, offset);
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }
}

impl ReadAt for [u8] {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let rest = usize::try_from(offset)
            .ok()
            .and_then(|offset| self.get(offset..));
        rest.unwrap_or_default().read(buffer)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }
}

impl<T: ReadAt + ?Sized> ReadAt for &T {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        (**self).read_at(buffer, offset)
    }

    fn size(&self) -> io::Result<u64> {
        (**self).size()
    }
}

impl<T: ReadAt + ?Sized> ReadAt for std::sync::Arc<T> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        (**self).read_at(buffer, offset)
    }

    fn size(&self) -> io::Result<u64> {
        (**self).size()
    }
}

/// Reads one range of a [`ReadAt`] from start to end.
#[derive(Debug)]
pub struct RangeReader<S> {
    source: S,
    range: Range<u64>,
}

impl<S: ReadAt> RangeReader<S> {
    /// A reader of `range` in `source`.
    pub fn new(source: S, range: Range<u64>) -> Self {
        Self { source, range }
    }

    /// The offset in the source of the next byte.
    pub fn position(&self) -> u64 {
        self.range.start
    }
}

impl<S: ReadAt> Read for RangeReader<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.range.end.saturating_sub(self.range.start);
        let wanted = left.min(buffer.len() as u64) as usize;
        let count = self
            .source
            .read_at(&mut buffer[..wanted], self.range.start)?;
        self.range.start += count as u64;
        Ok(count)
    }
}

pub(crate) fn read_array<const N: usize>(reader: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Reads `size` bytes into the start of `scratch`, which never shrinks, so that a reused buffer is
/// neither cleared nor faulted in again. It grows in steps: a size that lies costs little memory.
pub(crate) fn read_into<'a>(
    reader: &mut impl Read,
    size: u64,
    scratch: &'a mut Vec<u8>,
) -> crate::error::Result<&'a [u8]> {
    const STEP: usize = 16 << 20;
    let size = usize::try_from(size).unwrap_or(usize::MAX);
    let mut filled = 0;
    while filled < size {
        let end = size.min(filled + STEP);
        grow(scratch, end)?;
        reader.read_exact(&mut scratch[filled..end])?;
        filled = end;
    }
    Ok(&scratch[..size])
}

/// Makes room for `size` bytes in `scratch`, at the start of a cache line. malloc puts a large buffer 16 bytes
/// into a page, and on AMD processors the kernel takes up to three times as long to copy a file to there.
pub(crate) fn aligned_place(
    scratch: &mut Vec<u8>,
    size: u64,
) -> crate::error::Result<Range<usize>> {
    const CACHE_LINE: usize = 64;
    let size = usize::try_from(size).unwrap_or(usize::MAX);
    grow(scratch, size.saturating_add(CACHE_LINE))?;
    let address = scratch.as_ptr().addr();
    let start = address.next_multiple_of(CACHE_LINE) - address;
    Ok(start..start + size)
}

/// Makes `scratch` at least `size` bytes long.
pub(crate) fn grow(scratch: &mut Vec<u8>, size: usize) -> crate::error::Result<()> {
    if scratch.len() < size {
        scratch.try_reserve_exact(size - scratch.len())?;
        scratch.resize(size, 0);
    }
    Ok(())
}
