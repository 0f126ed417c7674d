//! The entry points in an ELF binary.

use crate::binary_of;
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
