//! Memory for bundles, which is never freed.
//!
//! Faulting in small pages costs as much as decoding into them, so bundles share huge pages.

use kpack_format::bundle::ALIGNMENT;
use std::sync::Mutex;

const HUGE_PAGE: usize = 2 << 20;

/// Only what is touched counts, so a large reserve is free.
const RESERVE: usize = 64 << 20;

/// Zeroed, aligned as a compiler aligns a bundle, and never less than the page that HIP may read.
pub(super) fn allocate(size: u64) -> Option<&'static mut [u8]> {
    static FREE: Mutex<&mut [u8]> = Mutex::new(&mut []);
    let size = usize::try_from(size.checked_next_multiple_of(ALIGNMENT)?).ok()?;
    let mut free = FREE.lock().ok()?;
    if free.len() < size {
        *free = map(size.max(RESERVE).checked_add(HUGE_PAGE)?)?;
    }
    let (taken, rest) = std::mem::take(&mut *free).split_at_mut(size);
    *free = rest;
    Some(taken)
}

fn map(size: usize) -> Option<&'static mut [u8]> {
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new anonymous mapping of `size` bytes, which is never unmapped.
    unsafe {
        let start = libc::mmap(std::ptr::null_mut(), size, access, kind, -1, 0);
        if start == libc::MAP_FAILED {
            return None;
        }
        // A small library stays within the first pages, and takes no huge one.
        libc::madvise(start.byte_add(HUGE_PAGE), size - HUGE_PAGE, libc::MADV_HUGEPAGE);
        Some(std::slice::from_raw_parts_mut(start.cast(), size))
    }
}
