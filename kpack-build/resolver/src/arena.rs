//! Memory that is freed all at once. The resolver cannot use the process's allocator.

use crate::sys::{self, File};
use core::cell::Cell;

/// A new chunk is a system call, and its untouched pages cost nothing.
const MIN_CHUNK_SIZE: usize = 1 << 20;

/// Each chunk begins with the address and size of the one before.
type Chunk = [usize; 2];

/// Each method gives `None` if there is no memory.
#[derive(Default)]
pub struct Arena {
    last: Cell<Chunk>,
    used: Cell<usize>,
}

#[allow(clippy::mut_from_ref, reason = "each call gives other memory")]
impl Arena {
    /// `size` zeros, aligned for any word.
    pub fn bytes(&self, size: usize) -> Option<&mut [u8]> {
        let taken = size.checked_add(2 * size_of::<Chunk>())? & !(size_of::<Chunk>() - 1);
        if taken > self.last.get()[1] - self.used.get() {
            let chunk_size = taken.checked_add(MIN_CHUNK_SIZE)?;
            let chunk = sys::map(chunk_size)?;
            // SAFETY: the mapping is new.
            unsafe { *(chunk as *mut Chunk) = self.last.replace([chunk, chunk_size]) };
            self.used.set(size_of::<Chunk>());
        }
        let start = self.last.get()[0] + self.used.replace(self.used.get() + taken);
        // SAFETY: these bytes lie in the last chunk, and no other call gives them.
        Some(unsafe { core::slice::from_raw_parts_mut(start as *mut u8, size) })
    }

    /// # Safety
    ///
    /// Zeros must be a value of `T`.
    pub unsafe fn zeroed<T>(&self, count: usize) -> Option<&mut [T]> {
        let bytes = self.bytes(count.checked_mul(size_of::<T>())?)?;
        // SAFETY: the caller's promise. No type of this crate is aligned to more than a word.
        Some(unsafe { core::slice::from_raw_parts_mut(bytes.as_mut_ptr().cast(), count) })
    }

    /// Keeps `value`, which is never dropped.
    pub fn keep<T>(&self, value: T) -> Option<&T> {
        let place = self.bytes(size_of::<T>())?.as_mut_ptr().cast::<T>();
        // SAFETY: the place is as large as a `T`, and aligned for one.
        unsafe {
            place.write(value);
            Some(&*place)
        }
    }

    /// `parts` one after another. A zero follows them in memory.
    pub fn join(&self, parts: &[&[u8]]) -> Option<&[u8]> {
        let joined = self.bytes(parts.iter().map(|part| part.len()).sum())?;
        let mut places = joined.iter_mut();
        for part in parts {
            part.iter().zip(&mut places).for_each(|(from, to)| *to = *from);
        }
        Some(joined)
    }

    /// Opens the file whose path is made of `parts`.
    pub fn open(&self, parts: &[&[u8]]) -> Option<File> {
        // SAFETY: a zero follows the path.
        unsafe { File::open(self.join(parts)?.as_ptr()) }
    }

    /// The contents of the file `path`, which may be in `/proc` and so have no size.
    pub fn read(&self, path: &[u8]) -> Option<&[u8]> {
        let (file, mut size) = (self.open(&[path])?, 256 << 10);
        loop {
            let buffer = self.bytes(size)?;
            match file.read_at(buffer, 0) {
                count if count < size => return buffer.get(..count),
                _ => size *= 4,
            }
        }
    }

    /// Writes `parts` to standard error, in one call so that the line stays whole.
    pub fn warn(&self, parts: &[&[u8]]) {
        sys::warn(self.join(parts).unwrap_or_default());
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        while let [chunk @ (1..), size] = self.last.get() {
            // SAFETY: `bytes` has mapped the chunk, and nothing borrows from the arena any more.
            unsafe {
                self.last.set(*(chunk as *const Chunk));
                sys::unmap(chunk, size);
            }
        }
    }
}
