//! Lays out an ordinary bundle for each index, in one region of memory. No code is decoded, and only
//! small frames are copied: the rest is mapped from the archives.
//!
//! The region holds its own size, the bundles, a spare page, and then the plain archives. comgr reads
//! 4,096 bytes at a bundle's start and takes no negative offset, which this order allows.

use crate::archives::{Bundle, Catalog, Object, Place};
use crate::sys::{self, File};
use kpack_wire::bundle::{
    CompressedHeader, METHOD_ZSTD, Output, START_SIZE, entry_size, write_entry, write_start,
};
use kpack_wire::digest::Digest;

/// The offset of the first bundle in the region, and the alignment of the others.
const FIRST_BUNDLE: u64 = 16;

/// A mapped frame costs a copied page and two mappings, so a smaller one is copied.
const MIN_MAPPED_PAGES: u64 = 8;
/// Linux allows a process about 65,000 mappings.
const MAX_MAPPED_FRAMES: usize = 4096;

/// No address space is this large. It keeps the sums of sizes from overflowing.
const MAX_REGION_SIZE: u64 = 1 << 60;

/// The magic of a zstd frame, and a Frame_Header_Descriptor: one segment, with a size of eight bytes.
const ZSTD_FRAME_START: &[u8] = b"\x28\xb5\x2f\xfd\xe0";
const ZSTD_SKIPPABLE_MAGIC: u64 = 0x184d_2a50;
const ZSTD_SKIPPABLE_HEADER_SIZE: u64 = 8;
const ZSTD_MAX_BLOCK_SIZE: u64 = 128 << 10;
/// A frame ends with the Content_Checksum of what it decodes to.
const ZSTD_CHECKSUM_SIZE: u64 = 4;

/// Gives each bundle of `catalog` its address. That of the first is what [`release`] takes.
pub fn build(catalog: &Catalog<'_>, page: usize) -> Option<()> {
    // The first pass only measures. Both take the same steps, so the second stays in the region.
    let mut region =
        Region { page: page as u64, base: 0, position: 0, mapped_frames: 0, has_failed: false };
    let size = region.lay_out(catalog, 0)?;
    region.base = sys::map(size as usize)?;
    // SAFETY: nothing knows of the region yet.
    region.lay_out(catalog, size).map(drop).or_else(|| unsafe {
        sys::unmap(region.base, size as usize);
        None
    })
}

/// # Safety
///
/// `first_bundle` must come from [`build`], and no bundle may be used afterwards.
pub unsafe fn release(first_bundle: usize) {
    let base = first_bundle - FIRST_BUNDLE as usize;
    // SAFETY: the region begins with its size.
    unsafe { sys::unmap(base, *(base as *const usize)) }
}

struct Region {
    page: u64,
    /// The region's address, or 0 in the pass that only measures.
    base: usize,
    position: u64,
    mapped_frames: usize,
    /// Whether an archive could not be read or mapped.
    has_failed: bool,
}

impl Region {
    /// Takes the size that the last pass has returned, and returns that of this one.
    fn lay_out(&mut self, catalog: &Catalog<'_>, size: u64) -> Option<u64> {
        (self.position, self.mapped_frames) = (0, 0);
        self.write_number(size, 8);
        for bundle in catalog.bundles {
            self.align(FIRST_BUNDLE);
            bundle.address.set(self.base + self.position as usize);
            self.bundle(bundle);
        }
        self.advance(self.page);
        for archive in catalog.archives().filter(|it| it.is_whole.get() && !it.is_zstd.get()) {
            self.align(self.page);
            archive.position.set(self.position);
            self.map(&archive.file, 0, archive.size);
        }
        (!self.has_failed && self.position < MAX_REGION_SIZE).then_some(self.position)
    }

    fn bundle(&mut self, bundle: &Bundle<'_>) {
        let (mut count, mut header_size, mut code_size, mut most_stored, mut is_zstd) =
            (0, START_SIZE, 0, 0, false);
        for object in bundle.objects() {
            count += 1;
            header_size += entry_size(object.id);
            if bundle.is_first_in_place(object) {
                object.stored.start.set(code_size);
                code_size += object.frame_size;
                most_stored += object.stored.size + 4 * self.page;
            }
            is_zstd |= object.archive.is_zstd.get();
        }
        let start = self.position;
        if !is_zstd {
            write_start(self, count, header_size);
            for object in bundle.objects() {
                let place = object.archive.position.get() + object.stored.offset;
                write_entry(self, object.id, place.wrapping_sub(start), object.size);
            }
            return;
        }

        // A `CCOB` header, a frame with the bundle's header, and then the frames of the objects. HIP decodes them
        // as one stream. HIP 6 reads only version 2, whose sizes have four bytes.
        let version = CompressedHeader::version_for(code_size.max(most_stored));
        self.advance(CompressedHeader::size(version));
        let stream_start = self.position;
        self.start_raw_frame(header_size);
        self.start_raw_block(header_size, true);
        write_start(self, count, header_size);
        for object in bundle.objects() {
            write_entry(
                self,
                object.id,
                header_size + object.stored.start.get() + object.frame_offset,
                object.size,
            );
        }
        let mut digest = Digest::EMPTY;
        digest.add(self.since(stream_start));
        for Object { archive, stored, .. } in
            bundle.objects().filter(|it| bundle.is_first_in_place(it))
        {
            let frame_start = self.position;
            if archive.is_zstd.get() {
                self.frame(&archive.file, stored);
                digest.write_number(archive.checksum.get(), 8);
                digest.add(self.since(self.position - stored.size.min(ZSTD_CHECKSUM_SIZE)));
            } else {
                self.raw_frame(&archive.file, stored);
                digest.add(self.since(frame_start));
            }
        }
        let end = core::mem::replace(&mut self.position, start);
        let header = CompressedHeader {
            version,
            method: METHOD_ZSTD,
            stream_size: end - stream_start,
            decoded_size: header_size + code_size,
            hash: digest.0,
        };
        header.write(self);
        self.position = end;
    }

    /// What has been written from `start` on.
    fn since(&mut self, start: u64) -> &[u8] {
        let size = self.position - start;
        self.position = start;
        self.advance(size)
    }

    /// The frame that is stored in `file`. A skippable frame covers what comes before it in its first
    /// page. Its last page is copied, since the next frame must follow at once.
    fn frame(&mut self, file: &File, &Place { mut offset, size, .. }: &Place) {
        let (end, within_page) = (offset + size, self.page - 1);
        if size >= MIN_MAPPED_PAGES * self.page && self.mapped_frames < MAX_MAPPED_FRAMES {
            self.mapped_frames += 1;
            let padding = (self.position + ZSTD_SKIPPABLE_HEADER_SIZE).wrapping_neg() & within_page;
            self.write_number(ZSTD_SKIPPABLE_MAGIC | (padding + (offset & within_page)) << 32, 8);
            self.advance(padding);
            let first_page = offset & !within_page;
            offset = end & !within_page;
            self.map(file, first_page, offset - first_page);
        }
        self.copy(file, offset, end - offset);
    }

    /// Plain code beside compressed code, as when packages were made with different settings.
    fn raw_frame(&mut self, file: &File, &Place { mut offset, mut size, .. }: &Place) {
        self.start_raw_frame(size);
        loop {
            let block = size.min(ZSTD_MAX_BLOCK_SIZE);
            self.start_raw_block(block, block == size);
            self.copy(file, offset, block);
            (offset, size) = (offset + block, size - block);
            if size == 0 {
                return;
            }
        }
    }

    fn start_raw_frame(&mut self, size: u64) {
        self.write(ZSTD_FRAME_START);
        self.write_number(size, 8);
    }

    fn start_raw_block(&mut self, size: u64, is_last: bool) {
        self.write_number(size << 3 | u64::from(is_last), 3);
    }

    /// `unit` is a power of two.
    fn align(&mut self, unit: u64) {
        self.advance(self.position.wrapping_neg() & (unit - 1));
    }

    /// Advances by `size` bytes, and returns them. The pass that only measures gets no bytes.
    fn advance(&mut self, size: u64) -> &mut [u8] {
        let start = self.position;
        self.position = (start + size).min(MAX_REGION_SIZE);
        match self.base {
            0 => &mut [],
            // SAFETY: the first pass has shown that they lie in the region.
            base => unsafe {
                core::slice::from_raw_parts_mut((base + start as usize) as *mut u8, size as usize)
            },
        }
    }

    fn copy(&mut self, file: &File, offset: u64, size: u64) {
        self.has_failed |= file.fill_at(self.advance(size), offset).is_none();
    }

    fn map(&mut self, file: &File, offset: u64, size: u64) {
        let pages = self.advance(size);
        // SAFETY: the pages lie in the region, and nothing is written to a place that has been passed.
        self.has_failed |= !pages.is_empty()
            && unsafe { file.map_over(pages.as_mut_ptr() as usize, pages.len(), offset) }.is_none();
    }
}

impl Output for Region {
    fn write(&mut self, bytes: &[u8]) {
        self.advance(bytes.len() as u64).iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
    }
}
