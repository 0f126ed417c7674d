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
        if scratch.len() < end {
            scratch.try_reserve_exact(end - scratch.len())?;
            scratch.resize(end, 0);
        }
        reader.read_exact(&mut scratch[filled..end])?;
        filled = end;
    }
    Ok(&scratch[..size])
}
