//! The root of the resolver's image: its descriptor, its entry points, and what the compiler needs of a
//! C library. Only `build.sh` compiles it.
#![no_std]
#![no_main]
#![no_builtins]

use core::arch::global_asm;
use kpack_resolver::loaded::{Arguments, Binary, release, resolve};
use kpack_wire::descriptor::{Descriptor, FINI, GLIBC, INIT};

/// With IBT or BTI, an indirect call must land on this instruction.
#[cfg(target_arch = "x86_64")]
macro_rules! entry_point {
    ($function:literal) => {
        concat!("endbr64\n lea rcx, [rip + 2b]\n jmp ", $function)
    };
}
#[cfg(target_arch = "aarch64")]
macro_rules! entry_point {
    ($function:literal) => {
        concat!("bti c\n adr x3, 2b\n b ", $function)
    };
}

// The rewrite fills in the descriptor. Each entry point passes its address as a fourth argument.
global_asm!(
    ".pushsection .entry, \"ax\"",
    "2:",
    ".org {init_offset}",
    entry_point!("{init}"),
    ".org {fini_offset}",
    entry_point!("{fini}"),
    ".popsection",
    init_offset = const INIT,
    fini_offset = const FINI,
    init = sym init,
    fini = sym fini,
);

/// glibc gives a constructor `argc`, `argv` and `envp`.
type Function = unsafe extern "C" fn(usize, usize, usize);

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

/// # Safety
///
/// `address` must be that of a constructor or destructor of the loaded `binary`.
unsafe fn function_at(binary: &Binary<'_>, address: u64) -> Function {
    // SAFETY: the caller's promise.
    unsafe { core::mem::transmute::<usize, Function>(binary.bias.wrapping_add(address as usize)) }
}

unsafe extern "C" fn init(argc: usize, argv: usize, envp: usize, descriptor: &Descriptor) {
    let mut arguments = None;
    if descriptor.flags & GLIBC != 0 {
        // `argc` is an `int`, so the upper half of its register may hold anything.
        arguments = Some(Arguments {
            argc: argc as u32 as usize,
            argv: argv as *const usize,
        });
    }
    // SAFETY: this is the binary's first constructor, so HIP has seen none of its wrappers.
    unsafe {
        let binary = binary_of(descriptor);
        let displaced = function_at(&binary, descriptor.init);
        resolve(&binary, arguments);
        displaced(argc, argv, envp);
    }
}

unsafe extern "C" fn fini(a: usize, b: usize, c: usize, descriptor: &Descriptor) {
    // SAFETY: this is the binary's last destructor, so HIP has unregistered its wrappers when it ends.
    unsafe {
        let binary = binary_of(descriptor);
        let displaced = function_at(&binary, descriptor.fini);
        displaced(a, b, c);
        release(&binary);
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

#[unsafe(no_mangle)]
unsafe extern "C" fn bcmp(a: *const u8, b: *const u8, count: usize) -> i32 {
    for at in 0..count {
        // SAFETY: C's contract.
        if unsafe { a.add(at).read_volatile() != *b.add(at) } {
            return 1;
        }
    }
    0
}
