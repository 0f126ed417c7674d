//! Turns the split wrappers of a loaded binary into fat ones.

use super::search::Search;
use super::system::{self, Arguments, Process};
use super::{Arena, Catalog, layout, message, region};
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

/// One kind of GPU.
#[derive(Clone, Copy, Default)]
pub struct GpuKind<'a> {
    pub name: &'a [u8],
    /// Whether the binary has code for it in a package that is not installed.
    pub lacks_package: bool,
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
        let mut word = self.wrappers.cast::<u64>();
        // A wrapper is three words, so none begins in the last two.
        let end = word.wrapping_add(self.wrappers.len().saturating_sub(2));
        core::iter::from_fn(move || {
            while word < end {
                let candidate = word;
                word = word.wrapping_add(1);
                // SAFETY: the caller's promise. No pointer or index looks like a magic.
                if unsafe { *candidate } == magic {
                    return Some(candidate.cast());
                }
            }
            None
        })
    }

    /// One more than the highest index in a split wrapper.
    ///
    /// # Safety
    ///
    /// `wrappers` must be readable.
    unsafe fn bundle_count(&self) -> usize {
        let mut highest_index = 0;
        // SAFETY: the caller's promise.
        unsafe {
            for wrapper in self.wrappers(wrapper::SPLIT) {
                highest_index = highest_index.max((*wrapper).index as usize);
            }
        }
        // A damaged index must not ask for endless memory.
        highest_index.min(self.wrappers.len()) + 1
    }
}

/// Gives each split wrapper a bundle with all the installed code for it.
///
/// # Safety
///
/// The caller must be a constructor of `binary` that runs before any of its wrappers is registered. The
/// binary's flags must be true, and any `arguments` must be glibc's.
pub unsafe fn resolve(binary: &Binary<'_>, arguments: Option<Arguments>) {
    // SAFETY, here and below: the caller's promise.
    let bundle_count = unsafe { binary.bundle_count() };
    let arena = Arena::new();
    let process = unsafe { Process::new(&arena, arguments) };
    let mut catalog = Catalog::new(&arena, Marker::new(binary.marker), bundle_count);
    let address = binary.marker.as_ptr() as usize;
    let search = Search::run(&mut catalog, &process, binary.bias, address);
    let gpus = system::gpus(&process, search.catalog).unwrap_or_default();
    note_missing_packages(&search, &process, gpus);
    let name = search.binary;

    if let Err(fault) = unsafe { serve(binary, &catalog, gpus, &process) } {
        message::report(name, b" cannot map its GPU code: ", fault);
        // With empty bundles, HIP fails when a kernel is launched, and not while the program is loaded.
        catalog.clear();
        let _ = unsafe { serve(binary, &catalog, gpus, &process) };
    }
}

/// Marks each of `gpus` whose package is not installed, and names that package if the search was conclusive.
fn note_missing_packages(search: &Search<'_, '_>, process: &Process<'_>, gpus: &mut [GpuKind<'_>]) {
    for gpu in gpus {
        if let Verdict::Missing(processor) = search.catalog.judge(gpu.name) {
            gpu.lacks_package = true;
            if search.is_conclusive {
                message::missing_package(search, process, gpu.name, processor);
            }
        }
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
    process: &Process<'_>,
) -> Result<(), Fault> {
    let addresses = layout::build(catalog, gpus, process.mapping_unit() as u64)?;
    let start = binary.wrappers.cast::<u64>() as usize;
    let first_page = start & !(process.page_size() - 1);
    let end = start + size_of::<u64>() * binary.wrappers.len();
    let is_read_only = binary.flags & READ_ONLY_WRAPPERS != 0;
    // SAFETY: the flag says that these pages hold only constants.
    unsafe {
        if is_read_only {
            system::set_writable(first_page..end, true)?;
        }
        for place in binary.wrappers(wrapper::SPLIT) {
            if let Some(address) = addresses.get((*place).index as usize) {
                *place = Wrapper {
                    magic: wrapper::FAT,
                    pointer: address as u64,
                    index: 0,
                };
            }
        }
        if is_read_only {
            // The wrappers are right even if this fails.
            let _ = system::set_writable(first_page..end, false);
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
        let bundles = binary
            .wrappers(wrapper::FAT)
            .map(|wrapper| (*wrapper).pointer);
        if let Some(first) = bundles.min() {
            region::release(first as usize);
        }
    }
}
