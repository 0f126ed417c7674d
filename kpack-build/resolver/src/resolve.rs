//! Turns the split wrappers of a loaded binary into fat ones.

use crate::archives::{Bundle, Catalog};
use crate::arena::Arena;
use crate::process::{Maps, Process};
use crate::{bundles, hint, sys};
use kpack_wire::descriptor::{MAY_STAND_ASIDE, READ_ONLY_WRAPPERS};
use kpack_wire::marker::Marker;
use kpack_wire::text::split_after_last;
use kpack_wire::wrapper;

const NO_MEMORY: &[u8] = b"kpack: the GPU code of a split binary cannot be mapped into memory\n";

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

impl Binary<'_> {
    /// The wrappers whose first word is `magic`.
    ///
    /// # Safety
    ///
    /// `wrappers` must be readable.
    unsafe fn wrappers(&self, magic: u64) -> impl Iterator<Item = *mut [u64; 3]> {
        let (start, count) = (self.wrappers.cast::<u64>(), self.wrappers.len().saturating_sub(2));
        // SAFETY: the caller's promise. No pointer or index looks like a magic.
        (0..count)
            .map(move |at| unsafe { start.add(at) })
            .filter(move |word| unsafe { **word } == magic)
            .map(|it| it.cast())
    }
}

/// Gives each split wrapper a bundle with all the installed code for it. Where `librocm_kpack` will
/// serve the binary, it changes nothing.
///
/// # Safety
///
/// `binary` must be loaded, none of its wrappers may have been registered yet, and its flags must be true.
pub unsafe fn resolve(binary: &Binary<'_>) {
    // SAFETY: the caller's promise.
    if unsafe { try_resolve(binary) }.is_none() {
        sys::warn(NO_MEMORY);
    }
}

unsafe fn try_resolve(binary: &Binary<'_>) -> Option<()> {
    // SAFETY, here and below: `resolve` has its caller's promise.
    let highest =
        unsafe { binary.wrappers(wrapper::SPLIT).fold(0, |highest, it| (*it)[2].max(highest)) };
    let arena = Arena::default();
    let mut catalog = Catalog::new(
        &arena,
        Marker::new(binary.marker),
        (highest as usize).min(binary.wrappers.len()) + 1,
    )?;
    let (process, maps) =
        (Process::new(&arena), Maps::read(&arena, binary.marker.as_ptr() as usize));
    let link = process.loaded_name(binary.bias).filter(|&it| Some(it) != maps.binary);

    let mut search =
        |path: Option<&[u8]>| path.is_some_and(|it| catalog.search(split_after_last(it, b'/').0));
    search(maps.binary);
    // A binary that is installed as a symlink has its archives beside the link, where no runtime looks.
    if !search(link)
        && maps.has_kpack
        && binary.flags & MAY_STAND_ASIDE != 0
        && catalog.marker.shared().is_none()
    {
        return Some(());
    }
    hint::print(&process, &catalog, link.or(maps.binary).unwrap_or_default());

    let page = process.page_size();
    if bundles::build(&catalog, page).is_none() {
        // With no code, HIP fails when a kernel is launched, and not while the program is loaded.
        sys::warn(NO_MEMORY);
        catalog.archives().for_each(|archive| archive.is_whole.set(false));
        bundles::build(&catalog, page)?;
    }
    unsafe { aim(binary, catalog.bundles, page) }
}

/// Points each wrapper at its bundle.
unsafe fn aim(binary: &Binary<'_>, bundles: &[Bundle<'_>], page: usize) -> Option<()> {
    let start = binary.wrappers.cast::<u64>() as usize;
    let pages = start & !(page - 1)..start + 8 * binary.wrappers.len();
    let is_read_only = binary.flags & READ_ONLY_WRAPPERS != 0;
    // SAFETY: the flag says that these pages hold only constants.
    unsafe {
        if is_read_only {
            sys::set_writable(pages.clone(), true)?;
        }
        for place in binary.wrappers(wrapper::SPLIT) {
            *place = [wrapper::FAT, bundles.get((*place)[2] as usize)?.address.get() as u64, 0];
        }
        if is_read_only {
            sys::set_writable(pages, false)?;
        }
    }
    Some(())
}

/// Unmaps what [`resolve`] has mapped, which is all that it keeps.
///
/// # Safety
///
/// HIP must have unregistered every wrapper of `binary`, and this must be the only call.
pub unsafe fn release(binary: &Binary<'_>) {
    // SAFETY: in a split binary only `resolve` makes a wrapper fat, and the first bundle is the lowest.
    unsafe {
        if let Some(first) = binary.wrappers(wrapper::FAT).map(|it| (*it)[1] as usize).min() {
            bundles::release(first);
        }
    }
}
