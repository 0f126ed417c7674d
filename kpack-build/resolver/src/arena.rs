//! Memory that is freed all at once. The resolver cannot use the process's allocator.

use core::cell::Cell;
use core::marker::PhantomData;
use core::ptr;
use core::slice;

/// A new chunk is a system call, and its untouched pages cost nothing.
const MIN_CHUNK_SIZE: usize = 256 << 10;

/// The alignment of all that an arena gives.
pub const ALIGNMENT: usize = 16;

/// Where an arena gets its chunks.
pub trait Pages {
    /// The address of `size` new bytes of zeros, which is a multiple of [`ALIGNMENT`].
    fn allocate(size: usize) -> Option<usize>;

    /// # Safety
    ///
    /// The bytes must come from one call of [`allocate`](Self::allocate), and nothing may use them afterwards.
    unsafe fn free(address: usize, size: usize);
}

/// Each chunk begins with the place of the one before.
#[derive(Clone, Copy)]
struct Chunk {
    address: usize,
    size: usize,
}

/// Each method gives `None` if there is no memory. No value in an arena is ever dropped.
pub struct Arena<P: Pages> {
    last: Cell<Chunk>,
    used: Cell<usize>,
    pages: PhantomData<P>,
}

#[allow(clippy::mut_from_ref, reason = "each call gives other memory")]
impl<P: Pages> Arena<P> {
    pub const fn new() -> Self {
        let last = Cell::new(Chunk {
            address: 0,
            size: 0,
        });
        Self {
            last,
            used: Cell::new(0),
            pages: PhantomData,
        }
    }

    /// `size` zeros. At least one more follows them.
    pub fn bytes(&self, size: usize) -> Option<&mut [u8]> {
        let padded_size = size.checked_add(ALIGNMENT)? & !(ALIGNMENT - 1);
        let free = self.last.get().size - self.used.get();
        if padded_size > free {
            self.add_chunk(padded_size.checked_add(MIN_CHUNK_SIZE)?)?;
        }
        let start = self.last.get().address + self.used.get();
        self.used.set(self.used.get() + padded_size);
        // SAFETY: these bytes lie in the last chunk, and no other call gives them.
        Some(unsafe { slice::from_raw_parts_mut(start as *mut u8, size) })
    }

    fn add_chunk(&self, size: usize) -> Option<()> {
        let address = P::allocate(size)?;
        // SAFETY: the chunk is new.
        unsafe { *(address as *mut Chunk) = self.last.get() };
        self.last.set(Chunk { address, size });
        self.used.set(ALIGNMENT);
        Some(())
    }

    /// `count` default values.
    pub fn slice<T: Default>(&self, count: usize) -> Option<&mut [T]> {
        const { assert!(align_of::<T>() <= ALIGNMENT) };
        let size = count.checked_mul(size_of::<T>())?;
        let start = self.bytes(size)?.as_mut_ptr().cast::<T>();
        // SAFETY: the place is large enough and aligned, and each value is written before it is given.
        unsafe {
            for index in 0..count {
                ptr::write(start.add(index), T::default());
            }
            Some(slice::from_raw_parts_mut(start, count))
        }
    }

    /// `parts` one after another. A zero follows them in memory.
    pub fn join(&self, parts: &[&[u8]]) -> Option<&[u8]> {
        let size = parts.iter().map(|part| part.len()).sum();
        let joined = self.bytes(size)?;
        let mut places = joined.iter_mut();
        for part in parts {
            for (from, to) in part.iter().zip(&mut places) {
                *to = *from;
            }
        }
        Some(joined)
    }
}

impl<P: Pages> Drop for Arena<P> {
    fn drop(&mut self) {
        let mut chunk = self.last.get();
        while chunk.address != 0 {
            // SAFETY: `add_chunk` has allocated the chunk, and nothing borrows from the arena any more.
            unsafe {
                let earlier = *(chunk.address as *const Chunk);
                P::free(chunk.address, chunk.size);
                chunk = earlier;
            }
        }
    }
}
