//! Names the missing package at the binary's first launch of a kernel.
//!
//! Only HIP knows the machine's GPUs, and it must not start inside an entry point. So the line for each GPU is kept,
//! and the binary's own import of `hipLaunchKernel` leads here first. A binary with all its packages is not changed.

use super::kernel32::*;
use super::memory::protect;
use super::process::warn;
use crate::loaded::Arena;
use core::cell::Cell;
use core::ffi::CStr;
use core::mem::transmute;
use core::sync::atomic::{AtomicBool, Ordering};
use kpack_wire::text::take_until;

/// Where a binary imports `hipLaunchKernel`.
#[derive(Clone, Copy, Debug)]
pub struct Arguments {
    /// The address of its slot in the import address table.
    pub launch_slot: usize,
    /// The address of code that goes on to [`launch`], and that Control Flow Guard allows a call to.
    pub launch_hook: usize,
}

type LaunchKernel = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> i32;
type GetDeviceCount = unsafe extern "C" fn(&mut i32) -> i32;
type GetDeviceProperties = unsafe extern "C" fn(&mut DeviceProperties, i32) -> i32;

const HIP_SUCCESS: i32 = 0;

/// `hipDeviceProp_tR0000`, which the export `hipGetDeviceProperties` fills in every release.
#[repr(C, align(8))]
struct DeviceProperties {
    earlier_fields: [u8; 396],
    gcn_arch_name: [u8; 256],
    later_fields: [u8; 140],
}

#[derive(Default)]
struct Hint {
    gpu: &'static [u8],
    /// It is empty once it has been said.
    line: Cell<&'static [u8]>,
    next: Option<&'static Hint>,
}

// Only the entry point writes these three, while no other thread can run the binary's code.
static mut ARENA: Arena = Arena::new();
static mut FIRST_HINT: Option<&Hint> = None;
static mut HIP_LAUNCH_KERNEL: usize = 0;
static HAS_LAUNCHED: AtomicBool = AtomicBool::new(false);

/// Keeps the `line` for a machine with this `gpu`.
///
/// # Safety
///
/// The caller must be the entry point of the binary that the `arguments` are true of.
pub(super) unsafe fn keep(arguments: Arguments, gpu: &[u8], line: &[&[u8]]) -> Option<()> {
    let arena = &raw const ARENA;
    // SAFETY: the caller's promise.
    unsafe {
        let hint = (*arena).slice::<Hint>(1)?.first_mut()?;
        hint.gpu = (*arena).join(&[gpu])?;
        hint.line.set((*arena).join(line)?);
        hint.next = FIRST_HINT;
        FIRST_HINT = Some(hint);
        if HIP_LAUNCH_KERNEL == 0 {
            let slot = arguments.launch_slot..arguments.launch_slot + size_of::<usize>();
            let protection = protect(slot.clone(), PAGE_READWRITE).ok()?;
            HIP_LAUNCH_KERNEL = (slot.start as *mut usize).replace(arguments.launch_hook);
            protect(slot, protection).ok()?;
        }
    }
    Some(())
}

/// Frees the lines that were kept.
///
/// # Safety
///
/// The caller must be the entry point of a binary that is being unloaded.
pub unsafe fn forget_hints() {
    // SAFETY: the caller's promise.
    unsafe {
        FIRST_HINT = None;
        drop((&raw mut ARENA).replace(Arena::new()));
    }
}

/// Takes the place of `hipLaunchKernel`.
///
/// # Safety
///
/// The arguments must be right for that function, and the call must come through the binary's import of it.
pub unsafe extern "C" fn launch(
    kernel: usize,
    grid: usize,
    block: usize,
    arguments: usize,
    shared_size: usize,
    stream: usize,
) -> i32 {
    // SAFETY: the caller's promise.
    unsafe {
        // The launch comes last, since any call can replace what `hipGetLastError` gives.
        if !HAS_LAUNCHED.swap(true, Ordering::Relaxed) {
            say_hints();
        }
        transmute::<usize, LaunchKernel>(HIP_LAUNCH_KERNEL)(
            kernel,
            grid,
            block,
            arguments,
            shared_size,
            stream,
        )
    }
}

/// Says the line of each GPU that HIP finds.
///
/// # Safety
///
/// [`keep`] must have changed the import, and this must be the only call.
unsafe fn say_hints() -> Option<()> {
    // SAFETY: the caller's promise, and HIP's declarations of these functions.
    unsafe {
        let get_count = transmute::<usize, GetDeviceCount>(hip_function(c"hipGetDeviceCount")?);
        let get_properties =
            transmute::<usize, GetDeviceProperties>(hip_function(c"hipGetDeviceProperties")?);
        let mut count = 0;
        get_count(&mut count);
        for device in 0..count {
            let mut properties = DeviceProperties {
                earlier_fields: [0; _],
                gcn_arch_name: [0; _],
                later_fields: [0; _],
            };
            if get_properties(&mut properties, device) != HIP_SUCCESS {
                continue;
            }
            let mut target = take_until(&mut properties.gcn_arch_name.as_slice(), 0);
            let gpu = take_until(&mut target, b':');
            for hint in core::iter::successors(FIRST_HINT, |hint| hint.next) {
                if hint.gpu == gpu {
                    warn(&[hint.line.take()]);
                }
            }
        }
    }
    Some(())
}

/// The address of an export of the DLL that has `hipLaunchKernel`.
///
/// # Safety
///
/// [`keep`] must have changed the import.
unsafe fn hip_function(name: &CStr) -> Option<usize> {
    let flags =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    let mut hip = 0;
    // SAFETY: the binary imports that DLL, so it stays loaded.
    let address = unsafe {
        check(GetModuleHandleExW(flags, HIP_LAUNCH_KERNEL, &mut hip) != 0).ok()?;
        GetProcAddress(hip, name.as_ptr())
    };
    if address == 0 {
        return None;
    }
    Some(address)
}
