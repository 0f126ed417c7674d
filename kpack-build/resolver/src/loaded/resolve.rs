//! Turns the split wrappers of a loaded binary into fat ones.

use super::layout;
use super::machine::GpuKind;
use super::process::{Arguments, Process};
use super::search::Search;
use super::sys::{self, Arena, Catalog};
use super::{machine, message, region};
use crate::catalog::Fault;
use kpack_wire::descriptor::READ_ONLY_WRAPPERS;
use kpack_wire::marker::Marker;
use kpack_wire::verdict::Verdict;
use kpack_wire::wrapper;

/// A loaded binary, as its descriptor gives it.
#[derive(Debug)]
pub struct Binary<'a> {
    /// What the dynamic loader has added to each of its addresses.
    pub bias: usize,
    /// Its marker, inside its own mapping.
    pub marker: &'a [u8],
    /// The words of its wrappers' section. Sanitizers put zeros between the wrappers.
    pub wrappers: *mut [u64],
    /// The descriptor's flags.
    pub flags: u64,
}

#[repr(C)]
struct Wrapper {
    magic: u64,
    pointer: u64,
    index: u64,
}

impl Binary<'_> {
    /// The wrappers whose first word is `magic`.
    ///
    /// # Safety
    ///
    /// `wrappers` must be readable.
    unsafe fn wrappers(&self, magic: u64) -> impl Iterator<Item = *mut Wrapper> {
        let start = self.wrappers.cast::<u64>();
        let count = self.wrappers.len().saturating_sub(2);
        let words = (0..count).map(move |index| start.wrapping_add(index));
        // SAFETY: the caller's promise. No pointer or index looks like a magic.
        words.filter(move |word| unsafe { **word } == magic).map(|word| word.cast())
    }
}

/// Gives each split wrapper a bundle with all the installed code for it.
///
/// # Safety
///
/// The caller must be a constructor of `binary` that runs before any of its wrappers is registered. The
/// binary's flags must be true, and any `arguments` must be glibc's.
pub unsafe fn resolve(binary: &Binary<'_>, arguments: Option<Arguments>) {
    let mut highest_index = 0;
    // SAFETY, here and below: the caller's promise.
    for wrapper in unsafe { binary.wrappers(wrapper::SPLIT) } {
        highest_index = highest_index.max(unsafe { (*wrapper).index } as usize);
    }
    let bundle_count = highest_index.min(binary.wrappers.len()) + 1;
    let arena = Arena::new();
    let process = unsafe { Process::new(&arena, arguments) };
    let mut catalog = Catalog::new(&arena, Marker::new(binary.marker), bundle_count);
    let Search { binary: name, is_conclusive, .. } =
        Search::run(&mut catalog, &process, binary.bias, binary.marker.as_ptr() as usize);
    let gpus = machine::gpus(&process).unwrap_or_default();
    for gpu in &mut *gpus {
        if let Verdict::Missing(processor) = catalog.judge(gpu.name) {
            gpu.lacks_package = true;
            if is_conclusive {
                message::missing_package(&catalog, name, gpu.name, processor);
            }
        }
    }

    let page = process.page_size();
    if let Err(fault) = unsafe { serve(binary, &catalog, gpus, page) } {
        message::report(name, b" cannot map its GPU code: ", fault);
        // With empty bundles, HIP fails when a kernel is launched, and not while the program is loaded.
        catalog.clear();
        let _ = unsafe { serve(binary, &catalog, gpus, page) };
    }
}

/// Lays out the bundles, and points each wrapper at its own.
///
/// # Safety
///
/// As for [`resolve`].
unsafe fn serve<'a>(
    binary: &Binary<'_>,
    catalog: &Catalog<'a>,
    gpus: &'a [GpuKind<'a>],
    page: usize,
) -> Result<(), Fault> {
    let placed = layout::build(catalog, gpus, page as u64)?;
    let start = binary.wrappers.cast::<u64>() as usize;
    let pages = start & !(page - 1)..start + 8 * binary.wrappers.len();
    let is_read_only = binary.flags & READ_ONLY_WRAPPERS != 0;
    // SAFETY: the flag says that these pages hold only constants.
    unsafe {
        if is_read_only {
            sys::set_writable(pages.clone(), true)?;
        }
        for place in binary.wrappers(wrapper::SPLIT) {
            if let Some(address) = placed.address((*place).index as usize) {
                *place = Wrapper { magic: wrapper::FAT, pointer: address as u64, index: 0 };
            }
        }
        if is_read_only {
            // The wrappers are right even if this fails.
            let _ = sys::set_writable(pages, false);
        }
    }
    Ok(())
}

/// Unmaps what [`resolve`] has mapped, which is all that it keeps.
///
/// # Safety
///
/// HIP must have unregistered every wrapper of `binary`, and this must be the only call.
pub unsafe fn release(binary: &Binary<'_>) {
    // SAFETY: in a split binary only `resolve` makes a wrapper fat, and the first bundle is the lowest.
    unsafe {
        if let Some(first) = binary.wrappers(wrapper::FAT).map(|wrapper| (*wrapper).pointer).min() {
            region::release(first as usize);
        }
    }
}
