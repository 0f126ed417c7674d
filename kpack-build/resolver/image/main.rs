//! The root of the resolver's image: its descriptor, and what the compiler needs of a C library. Only `build.sh`
//! compiles it.
#![no_std]
#![no_main]
#![no_builtins]

#[cfg(target_os = "linux")]
mod linux;
#[cfg(windows)]
mod windows;

use kpack_resolver::loaded::Binary;
use kpack_wire::descriptor::Descriptor;

/// What the dynamic loader has added to each address of the binary that holds `descriptor`.
fn bias(descriptor: &Descriptor) -> usize {
    (&raw const *descriptor as usize).wrapping_sub(descriptor.address as usize)
}

/// # Safety
///
/// `descriptor` must be the one in a loaded binary.
unsafe fn binary_of(descriptor: &Descriptor) -> Binary<'_> {
    let bias = bias(descriptor);
    let wrappers_start = bias.wrapping_add(descriptor.wrappers as usize) as *mut u64;
    let word_count = descriptor.wrappers_size as usize / size_of::<u64>();
    let wrappers = core::ptr::slice_from_raw_parts_mut(wrappers_start, word_count);
    let marker_start = bias.wrapping_add(descriptor.marker as usize) as *const u8;
    // SAFETY: the caller's promise.
    let marker =
        unsafe { core::slice::from_raw_parts(marker_start, descriptor.marker_size as usize) };
    Binary {
        bias,
        marker,
        wrappers,
        flags: descriptor.flags,
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    unsafe extern "C" {
        /// Nothing defines it, so the link fails while any path can panic.
        safe fn the_resolver_must_not_panic() -> !;
    }
    the_resolver_must_not_panic()
}

// The compiler calls these four. Volatile accesses keep it from turning them into calls to themselves.

#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, count: usize) -> *mut u8 {
    for at in 0..count {
        // SAFETY: C's contract.
        unsafe { to.add(at).write_volatile(*from.add(at)) };
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, count: usize) -> *mut u8 {
    let is_forward = to.cast_const() < from;
    for step in 0..count {
        let at = if is_forward { step } else { count - 1 - step };
        // SAFETY: C's contract.
        unsafe { to.add(at).write_volatile(*from.add(at)) };
    }
    to
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memset(to: *mut u8, byte: i32, count: usize) -> *mut u8 {
    for at in 0..count {
        // SAFETY: C's contract.
        unsafe { to.add(at).write_volatile(byte as u8) };
    }
    to
}

#[cfg_attr(not(windows), unsafe(no_mangle))]
#[cfg_attr(windows, unsafe(export_name = "memcmp"))]
unsafe extern "C" fn bcmp(a: *const u8, b: *const u8, count: usize) -> i32 {
    for at in 0..count {
        // SAFETY: C's contract.
        let (a, b) = unsafe { (a.add(at).read_volatile(), *b.add(at)) };
        if a != b {
            return i32::from(a) - i32::from(b);
        }
    }
    0
}
