//! Private memory, and views of files.

use super::file::File;
use super::kernel32::*;
use crate::arena::Pages;
use crate::catalog::{Fault, Source};
use core::ops::Range;

/// Each allocation and each view starts at a multiple of this, and so does a view's offset in its file.
pub const GRANULARITY: usize = 64 << 10;

/// Gives an arena its chunks from the system.
pub struct Mappings;

impl Pages for Mappings {
    fn allocate(size: usize) -> Option<usize> {
        allocate(0, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE).ok()
    }

    unsafe fn free(address: usize, _: usize) {
        // SAFETY: the caller's promise.
        unsafe { VirtualFree(address, 0, MEM_RELEASE) };
    }
}

/// `kind` must have `MEM_RESERVE`. The call then fails if anything lies at the `address`.
fn allocate(address: usize, size: usize, kind: u32, protection: u32) -> Result<usize, Fault> {
    // SAFETY: the memory is new.
    let start = unsafe { VirtualAlloc(address, size, kind, protection) };
    check(start != 0)?;
    Ok(start)
}

/// Gives the pages of one allocation this `protection`, and returns what the first one had.
///
/// # Safety
///
/// Nothing may use the pages in a way that `protection` forbids.
pub(super) unsafe fn protect(bytes: Range<usize>, protection: u32) -> Result<u32, Fault> {
    let mut earlier = 0;
    // SAFETY: the caller's promise.
    check(unsafe { VirtualProtect(bytes.start, bytes.len(), protection, &mut earlier) } != 0)?;
    Ok(earlier)
}

/// # Safety
///
/// The pages must hold no code, and nothing may write to them while they are read-only.
pub unsafe fn set_writable(pages: Range<usize>, is_writable: bool) -> Result<(), Fault> {
    let protection = if is_writable {
        PAGE_READWRITE
    } else {
        PAGE_READONLY
    };
    // SAFETY: the caller's promise.
    unsafe { protect(pages, protection) }.map(drop)
}

/// The range of addresses that holds a binary's bundles.
///
/// A view cannot replace a part of an allocation. So the range starts out free, and is taken from start to end by
/// allocations and views that touch. If another thread gets there first, that gives [`Fault::NO_MEMORY`].
#[derive(Default)]
pub struct Space {
    pub base: usize,
    pub size: usize,
    /// The end of the part that is taken.
    taken_end: usize,
}

impl Space {
    /// Finds room for `size` bytes.
    pub fn reserve(size: usize) -> Result<Self, Fault> {
        let size = size.next_multiple_of(GRANULARITY);
        // Other threads take the lowest free addresses.
        let base = allocate(0, size, MEM_RESERVE | MEM_TOP_DOWN, PAGE_NOACCESS)?;
        // SAFETY: nothing has used it.
        unsafe { VirtualFree(base, 0, MEM_RELEASE) };
        Ok(Self {
            base,
            size,
            taken_end: base,
        })
    }

    /// Takes all that is still free below `end`, as zeros that can be written.
    fn take_up_to(&mut self, end: usize) -> Result<(), Fault> {
        let end = end.next_multiple_of(GRANULARITY);
        if end > self.taken_end {
            allocate(
                self.taken_end,
                end - self.taken_end,
                MEM_RESERVE | MEM_COMMIT,
                PAGE_READWRITE,
            )?;
            self.taken_end = end;
        }
        Ok(())
    }

    /// Pages stay writable until the space is [complete](Self::complete).
    ///
    /// # Safety
    ///
    /// The pages must lie in this space.
    pub unsafe fn set_writable(
        &mut self,
        pages: Range<usize>,
        is_writable: bool,
    ) -> Result<(), Fault> {
        if is_writable {
            self.take_up_to(pages.end)?;
        }
        Ok(())
    }

    /// Maps `size` bytes of `file` from `offset` at `address`.
    ///
    /// # Safety
    ///
    /// The bytes must lie in this space, after all that was written or mapped.
    pub unsafe fn map(
        &mut self,
        file: &File,
        address: usize,
        size: usize,
        offset: u64,
    ) -> Result<(), Fault> {
        // A view that ended within a unit would leave a hole after it, so the rest is copied.
        let view_size = size & !(GRANULARITY - 1);
        self.take_up_to(address)?;
        if view_size > 0 {
            map_view(file, address, view_size, offset)?;
            self.taken_end = address + view_size;
        }
        self.take_up_to(address + size)?;
        // SAFETY: these bytes have just been taken.
        let rest = unsafe {
            core::slice::from_raw_parts_mut((address + view_size) as *mut u8, size - view_size)
        };
        file.fill_at(rest, offset + view_size as u64)
    }

    /// Makes all of it readable, and nothing writable.
    pub fn complete(&mut self) -> Result<(), Fault> {
        self.take_up_to(self.base + self.size)?;
        self.for_each_piece(|piece, is_view| {
            if !is_view {
                // SAFETY: all has been written. The bundles are right even if this fails.
                let _ = unsafe { set_writable(piece, false) };
            }
        });
        Ok(())
    }

    /// The space that was completed with this `base` and `size`.
    pub fn completed(base: usize, size: usize) -> Self {
        Self {
            base,
            size,
            taken_end: base + size,
        }
    }

    /// # Safety
    ///
    /// Nothing may use it afterwards.
    pub unsafe fn free(&self) {
        // SAFETY: the caller's promise.
        self.for_each_piece(|piece, is_view| unsafe {
            if is_view {
                UnmapViewOfFile(piece.start);
            } else {
                VirtualFree(piece.start, 0, MEM_RELEASE);
            }
        });
    }

    /// Calls `visit` with each allocation and view that was taken, and with whether it is a view.
    fn for_each_piece(&self, visit: impl Fn(Range<usize>, bool)) {
        let mut start = self.base;
        while start < self.taken_end {
            let kind = query(start).kind;
            let mut end = start;
            // An allocation has several regions once a debugger, say, has protected a part of it.
            loop {
                let region = query(end);
                if region.allocation_base != start {
                    break;
                }
                end += region.region_size;
            }
            if end == start {
                return;
            }
            visit(start..end, kind == MEM_MAPPED);
            start = end;
        }
    }
}

/// The run of like pages that starts at `address`. All is zero if Windows does not tell.
fn query(address: usize) -> MemoryBasicInformation {
    let mut region = MemoryBasicInformation::default();
    // SAFETY: it writes only `region`.
    unsafe { VirtualQuery(address, &mut region, size_of::<MemoryBasicInformation>()) };
    region
}

/// It fails if anything lies at the `address`.
fn map_view(file: &File, address: usize, size: usize, offset: u64) -> Result<(), Fault> {
    let (high, low) = ((offset >> 32) as u32, offset as u32);
    // SAFETY: the view is new, and it keeps the mapping alive after the handle is closed.
    unsafe {
        let mapping = CreateFileMappingW(file.0, 0, PAGE_READONLY, 0, 0, 0);
        check(mapping != 0)?;
        let result = check(MapViewOfFileEx(mapping, FILE_MAP_READ, high, low, size, address) != 0);
        CloseHandle(mapping);
        result
    }
}
