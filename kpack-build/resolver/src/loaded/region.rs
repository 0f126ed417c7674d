//! The one range of memory that holds all the bundles of a binary.
//!
//! It is filled from start to end, twice: the first pass only measures, and the second takes the same steps.

use super::Arena;
use super::system::{self, File, Space};
use crate::catalog::{Archive, Fault, Source};
use core::ops::Range;
use kpack_wire::bundle::Output;
use kpack_wire::seal::Header;

/// No address space is this large. It keeps the sums of sizes from overflowing.
const MAX_SIZE: u64 = 1 << 60;

/// The region's address and size lie just before a multiple of this, and the first bundle within so many
/// bytes after it. That is how [`release`] finds them.
pub const FIRST_BUNDLE_SPAN: u64 = 4096;

/// An archive, and its file while that is open.
#[derive(Default)]
pub struct ArchiveFile<'a> {
    pub archive: Option<&'a Archive<'a>>,
    file: Option<File>,
}

/// The files of all archives, by their numbers.
struct Files<'a> {
    arena: &'a Arena,
    slots: &'a mut [ArchiveFile<'a>],
}

pub struct Region<'a> {
    files: Files<'a>,
    /// What mappings of files are aligned to.
    pub page: u64,
    /// Its address is 0 in the pass that only measures.
    space: Space,
    pub position: u64,
    /// The pages that can be written.
    writable: Range<usize>,
    /// The first fault of this pass. Nothing is written after it.
    fault: Option<Fault>,
}

impl<'a> Region<'a> {
    pub fn new(arena: &'a Arena, files: &'a mut [ArchiveFile<'a>], page: u64) -> Self {
        Self {
            files: Files {
                arena,
                slots: files,
            },
            page,
            space: Space::default(),
            position: 0,
            writable: 0..0,
            fault: None,
        }
    }

    /// Starts a pass that only measures.
    pub fn start_measuring(&mut self) {
        self.space.base = 0;
        self.fault = None;
        self.position = self.page;
    }

    /// Reserves what the last pass has measured, and starts the pass that fills it.
    pub fn start_filling(&mut self) -> Result<(), Fault> {
        // comgr reads 4,096 bytes at the start of any bundle, so a spare page follows the last.
        self.space = Space::reserve((self.position + self.page) as usize)?;
        self.position = self.page - 16;
        self.write_number(self.space.base as u64, 8);
        self.write_number(self.space.size as u64, 8);
        Ok(())
    }

    /// Ends the pass that fills, and returns the region's address. After a fault, the region is freed.
    pub fn finish(&mut self) -> Result<usize, Fault> {
        self.protect();
        self.files.close();
        let result = self.space.complete();
        self.check(result);
        let Some(fault) = self.fault else {
            return Ok(self.space.base);
        };
        // SAFETY: nothing else knows of the region yet.
        unsafe { self.space.free() };
        Err(fault)
    }

    fn is_filling(&self) -> bool {
        self.space.base != 0 && self.fault.is_none()
    }

    fn check(&mut self, result: Result<(), Fault>) {
        if self.fault.is_none() {
            self.fault = result.err();
        }
    }

    /// Makes sure that the next `size` bytes can be written.
    fn allow_writing(&mut self, size: u64) {
        let start = self.space.base + self.position as usize;
        let end = start + size as usize;
        let is_writable = start >= self.writable.start && end <= self.writable.end;
        if !self.is_filling() || size == 0 || is_writable {
            return;
        }
        self.protect();
        let within_page = self.page - 1;
        let pages_start = self.position & !within_page;
        let pages_end = (self.position + size + within_page) & !within_page;
        self.writable =
            self.space.base + pages_start as usize..self.space.base + pages_end as usize;
        // SAFETY: the first pass has shown that the pages lie in the region.
        let result = unsafe { self.space.set_writable(self.writable.clone(), true) };
        self.check(result);
    }

    fn protect(&mut self) {
        let pages = core::mem::take(&mut self.writable);
        if !pages.is_empty() {
            // SAFETY: the pages are the region's, and all has been written to them.
            let result = unsafe { self.space.set_writable(pages, false) };
            self.check(result);
        }
    }

    /// `unit` is a power of two.
    pub fn align(&mut self, unit: u64) {
        self.advance(self.position.wrapping_neg() & (unit - 1));
    }

    /// Advances by `size` bytes, and returns their address if this pass fills them.
    pub fn advance(&mut self, size: u64) -> Option<usize> {
        let start = self.position;
        self.position = (start + size).min(MAX_SIZE);
        if !self.is_filling() {
            return None;
        }
        Some(self.space.base + start as usize)
    }

    /// Advances by `size` bytes, and returns them for writing. The pass that measures gets none.
    fn take(&mut self, size: u64) -> &'a mut [u8] {
        self.allow_writing(size);
        let Some(address) = self.advance(size) else {
            return &mut [];
        };
        // SAFETY: the first pass has shown that they lie in the region, and nothing else borrows them.
        unsafe { core::slice::from_raw_parts_mut(address as *mut u8, size as usize) }
    }

    /// Appends a copy of `size` bytes of an archive, and returns them.
    pub fn copy(&mut self, archive: usize, offset: u64, size: u64) -> &[u8] {
        let bytes = self.take(size);
        if !bytes.is_empty() {
            let result = self
                .files
                .get(archive)
                .and_then(|file| file.fill_at(bytes, offset));
            self.check(result);
        }
        bytes
    }

    /// Appends a mapping of `size` bytes of an archive. Both the position and `offset` must start a page.
    pub fn map(&mut self, archive: usize, offset: u64, size: u64) {
        if let Some(address) = self.advance(size) {
            // SAFETY: the pages lie in the region, and nothing is written to a place that has been passed.
            let map = |file: &File| unsafe { self.space.map(file, address, size as usize, offset) };
            let result = self.files.get(archive).and_then(map);
            self.check(result);
        }
        self.align(self.page);
    }
}

impl Files<'_> {
    /// The open file of an archive. Files stay open for as long as the process has descriptors for them.
    fn get(&mut self, number: usize) -> Result<&File, Fault> {
        let slot = self.slots.get_mut(number).ok_or(Fault::DAMAGED)?;
        let archive = slot.archive.ok_or(Fault::DAMAGED)?;
        let file = match slot.file.take() {
            Some(file) => file,
            None => self.reopen_with_room(archive)?,
        };
        let slot = self.slots.get_mut(number).ok_or(Fault::DAMAGED)?;
        Ok(slot.file.insert(file))
    }

    /// Like [`reopen`](Self::reopen), but closes the other files if the process has no descriptor left.
    fn reopen_with_room(&mut self, archive: &Archive<'_>) -> Result<File, Fault> {
        match self.reopen(archive) {
            Err(fault) if system::is_out_of_descriptors(fault) => {
                self.close();
                self.reopen(archive)
            }
            result => result,
        }
    }

    /// Opens `archive` again, and checks that it is still the file whose table of contents was read.
    fn reopen(&self, archive: &Archive<'_>) -> Result<File, Fault> {
        let file = File::open(self.arena, &[archive.path])?;
        let mut header = Header::default();
        file.fill_at(&mut header.0, 0)?;
        if header != archive.header || file.size() != archive.size {
            return Err(Fault::DAMAGED);
        }
        Ok(file)
    }

    fn close(&mut self) {
        for slot in &mut *self.slots {
            slot.file = None;
        }
    }
}

impl Output for Region<'_> {
    fn write(&mut self, bytes: &[u8]) {
        for (to, from) in self.take(bytes.len() as u64).iter_mut().zip(bytes) {
            *to = *from;
        }
    }
}

/// Frees the region whose lowest bundle is at `first_bundle`.
///
/// # Safety
///
/// The region must have been filled, and none of its bundles may be used afterwards.
pub unsafe fn release(first_bundle: usize) {
    let span = first_bundle & !(FIRST_BUNDLE_SPAN as usize - 1);
    // SAFETY: `start_filling` has written both words there.
    unsafe {
        let [base, size] = *(span as *const [usize; 2]).sub(1);
        Space::completed(base, size).free();
    }
}
