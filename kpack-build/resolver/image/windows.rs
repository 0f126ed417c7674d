//! The entry points in a PE binary.

use crate::binary_of;
use core::arch::global_asm;
use kpack_resolver::loaded::{Arguments, forget_hints, launch, release, resolve};
use kpack_wire::descriptor::{Descriptor, INIT, LAUNCH, PROGRAM};

const DLL_PROCESS_DETACH: u32 = 0;
const DLL_PROCESS_ATTACH: u32 = 1;

// The rewrite fills in the descriptor, whose address is passed as a fourth argument. These stubs leave the stack
// alone, so they need no unwind data.
global_asm!(
    ".text",
    ".balign 16",
    "2:",
    ".org {init_offset}",
    ".globl entry",
    "entry:",
    "lea r9, [rip + 2b]",
    "jmp {start}",
    ".org {launch_offset}",
    "jmp {launch}",
    init_offset = const INIT,
    launch_offset = const LAUNCH,
    start = sym start,
    launch = sym launch,
);

/// A DLL's entry point. That of a program gets the same registers, whatever they hold.
type EntryPoint = unsafe extern "system" fn(usize, usize, usize) -> usize;

unsafe extern "system" fn start(
    module: usize,
    reason: usize,
    reserved: usize,
    descriptor: &Descriptor,
) -> usize {
    // SAFETY: this is the binary's entry point. Its C runtime starts and ends in the one that it had before, and that
    // is where its wrappers are registered and unregistered.
    unsafe {
        let binary = binary_of(descriptor);
        let displaced =
            core::mem::transmute::<usize, EntryPoint>(binary.bias + descriptor.init as usize);
        let is_program = descriptor.flags & PROGRAM != 0;
        if is_program || reason as u32 == DLL_PROCESS_ATTACH {
            let arguments = (descriptor.fini != 0).then_some(Arguments {
                launch_slot: binary.bias + descriptor.fini as usize,
                launch_hook: binary.bias + (descriptor.address + LAUNCH) as usize,
            });
            resolve(&binary, arguments);
        }
        let result = displaced(module, reason, reserved);
        // When the whole process ends, `reserved` is not zero. The DLL then stays mapped, and so must its bundles.
        if !is_program && reason as u32 == DLL_PROCESS_DETACH && reserved == 0 {
            release(&binary);
            forget_hints();
        }
        result
    }
}
