//! Gives each bundle a place in memory. No code is decoded.
//!
//! A bundle that one archive stores whole is used where it lies, in a mapping of that archive. Any other gets
//! a new header, whose entries lead to the code of several archives.

use super::placeholder;
use super::region::{ArchiveFile, FIRST_BUNDLE_SPAN, Region};
use super::resolve::GpuKind;
use super::{Catalog, system};
use crate::catalog::{Bundle, Fault, Object, Place, StoredBundle};
use kpack_wire::bundle::{
    CompressedHeader, METHOD_ZSTD, OBJECT_ALIGNMENT, Output, START_SIZE, entry_size, write_entry,
    write_start,
};
use kpack_wire::digest::Digest;

/// Linux allows a process about 65,000 mappings, and HIP reads their list for each bundle. So the plain
/// bundles of one binary take at most about this many.
const MAX_PLAIN_MAPPINGS: u64 = 128;
/// Plain bundles are mapped in groups of at least this much code.
const MIN_GROUP_SIZE: u64 = 1 << 20;

/// A mapped frame costs a copied page and two mappings, so a smaller one is copied.
const MIN_MAPPED_PAGES: u64 = 8;
/// Only the largest frames of a binary are mapped.
const MAX_MAPPED_FRAMES: usize = 1024;

/// The magic of a zstd frame, and a Frame_Header_Descriptor: one segment, with a size of eight bytes.
const ZSTD_FRAME_START: &[u8] = b"\x28\xb5\x2f\xfd\xe0";
const ZSTD_SKIPPABLE_MAGIC: u64 = 0x184d_2a50;
const ZSTD_SKIPPABLE_HEADER_SIZE: u64 = 8;
const ZSTD_BLOCK_HEADER_SIZE: usize = 3;
const ZSTD_LAST_BLOCK: u64 = 1;
const ZSTD_MAX_BLOCK_SIZE: u64 = 128 << 10;
/// A frame ends with the Content_Checksum of what it decodes to.
const ZSTD_CHECKSUM_SIZE: u64 = 4;

/// How a bundle reaches HIP.
#[derive(Clone, Copy, Default)]
enum Form {
    /// As an archive stores it.
    Stored(StoredBundle),
    /// With a new header, before mappings of its objects.
    #[default]
    Plain,
    /// With a new header, in one stream with its frames.
    Compressed,
}

impl Form {
    fn choose(bundle: &Bundle<'_>, index: usize, gpus: &[GpuKind<'_>]) -> Self {
        if let Some(stored) = bundle.stored {
            let needs_placeholder = placeholder::needed(bundle, gpus).next().is_some();
            // `release` finds the region from the address of the first bundle.
            let hides_region = index == 0 && stored.offset >= FIRST_BUNDLE_SPAN;
            if !needs_placeholder && !hides_region {
                return Self::Stored(stored);
            }
        }
        if bundle.objects.iter().any(|object| object.place.is_zstd) {
            return Self::Compressed;
        }
        Self::Plain
    }
}

/// Where a bundle lies in the region.
#[derive(Clone, Copy, Default)]
pub struct Placement {
    form: Form,
    /// It is 0 until this pass has placed the bundle.
    start: u64,
}

/// What the layout keeps of each archive.
#[derive(Clone, Copy, Default)]
struct Mapping {
    size: u64,
    checksum: u64,
    /// Where the whole archive lies, or 0.
    whole: u64,
    /// The part of it that the current group of plain bundles needs, and where that lies.
    part_start: u64,
    part_end: u64,
    part_position: u64,
}

struct Layout<'a> {
    region: Region<'a>,
    bundles: &'a [Bundle<'a>],
    placements: &'a mut [Placement],
    mappings: &'a mut [Mapping],
    gpus: &'a [GpuKind<'a>],
    group_size: u64,
    min_mapped_frame: u64,
    mapped_frames: usize,
}

/// Where each bundle lies in memory.
pub struct Addresses<'a> {
    base: usize,
    placements: &'a [Placement],
}

impl Addresses<'_> {
    pub fn get(&self, index: usize) -> Option<usize> {
        let placement = self.placements.get(index)?;
        Some(self.base + placement.start as usize)
    }
}

/// Lays out the bundles of `catalog` for a machine with these `gpus`.
pub fn build<'a>(
    catalog: &Catalog<'a>,
    gpus: &'a [GpuKind<'a>],
    page: u64,
) -> Result<Addresses<'a>, Fault> {
    let mut layout = Layout::new(catalog, gpus, page).ok_or(Fault::NO_MEMORY)?;
    let mut result = layout.fill();
    for _ in 1..system::LAYOUT_TRIES {
        if result != Err(Fault::NO_MEMORY) {
            break;
        }
        // The process may be short of mappings, so this takes as few as it can.
        layout.group_size = u64::MAX;
        layout.min_mapped_frame = u64::MAX;
        result = layout.fill();
    }
    Ok(Addresses {
        base: result?,
        placements: layout.placements,
    })
}

impl<'a> Layout<'a> {
    fn new(catalog: &Catalog<'a>, gpus: &'a [GpuKind<'a>], page: u64) -> Option<Self> {
        let arena = catalog.arena;
        let archive_count = catalog.archives().count();
        let files = arena.slice::<ArchiveFile<'_>>(archive_count)?;
        let mappings = arena.slice::<Mapping>(archive_count)?;
        let mut total_size = 0;
        for archive in catalog.archives() {
            files.get_mut(archive.number)?.archive = Some(archive);
            let mapping = mappings.get_mut(archive.number)?;
            mapping.size = archive.size;
            mapping.checksum = archive.checksum;
            total_size += archive.size;
        }

        let bundles = catalog.bundles()?;
        let placements = arena.slice::<Placement>(bundles.len())?;
        for (index, bundle) in bundles.iter().enumerate() {
            placements.get_mut(index)?.form = Form::choose(bundle, index, gpus);
        }
        // Each group takes a mapping for its headers, and one for each archive.
        let group_size = total_size / MAX_PLAIN_MAPPINGS * (archive_count as u64 + 1);
        Some(Self {
            region: Region::new(arena, files, page),
            bundles,
            placements,
            mappings,
            gpus,
            group_size: group_size.max(MIN_GROUP_SIZE),
            min_mapped_frame: MIN_MAPPED_PAGES * page,
            mapped_frames: 0,
        })
    }

    /// Measures the region and fills it. Returns its address.
    fn fill(&mut self) -> Result<usize, Fault> {
        loop {
            self.region.start_measuring();
            self.place_all();
            if self.mapped_frames <= MAX_MAPPED_FRAMES {
                break;
            }
            self.min_mapped_frame += self.min_mapped_frame / 2;
        }
        self.region.start_filling()?;
        self.place_all();
        self.region.finish()
    }

    fn place_all(&mut self) -> Option<()> {
        self.mapped_frames = 0;
        for mapping in &mut *self.mappings {
            mapping.whole = 0;
        }
        for placement in &mut *self.placements {
            placement.start = 0;
        }
        for index in 0..self.bundles.len() {
            let placement = *self.placements.get(index)?;
            // A plain bundle may have been placed with the group of an earlier one.
            if placement.start != 0 {
                continue;
            }
            match placement.form {
                Form::Stored(stored) => self.place_stored(index, stored)?,
                Form::Plain => self.place_plain_group(index)?,
                Form::Compressed => self.place_compressed(index)?,
            }
        }
        Some(())
    }

    fn place_stored(&mut self, index: usize, stored: StoredBundle) -> Option<()> {
        let mapping = self.mappings.get_mut(stored.archive)?;
        if mapping.whole == 0 {
            self.region.align(self.region.page);
            mapping.whole = self.region.position;
            self.region.map(stored.archive, 0, mapping.size);
        }
        self.placements.get_mut(index)?.start = mapping.whole + stored.offset;
        Some(())
    }

    /// Places the plain bundles from `first` on, until they have [`Self::group_size`] bytes of code: first
    /// their headers, and then the part of each archive that has their code.
    ///
    /// HIP can be set to copy all from a header to the end of its last entry. So the code must be near, and
    /// the last entry must be the farthest. comgr takes no negative offset either.
    fn place_plain_group(&mut self, first: usize) -> Option<()> {
        let end = self.plan_plain_group(first)?;
        for index in first..end {
            if matches!(self.placements.get(index)?.form, Form::Plain) {
                self.write_front(index, None)?;
            }
        }
        self.map_parts();
        Some(())
    }

    /// Gives a position to each header of the group and to each archive's part, since a header holds the
    /// distances to its code. Returns the index of the first bundle after the group.
    fn plan_plain_group(&mut self, first: usize) -> Option<usize> {
        let page = self.region.page;
        for mapping in &mut *self.mappings {
            mapping.part_start = u64::MAX;
            mapping.part_end = 0;
        }
        self.region.align(OBJECT_ALIGNMENT);
        let mut position = self.region.position;
        let mut code_size = 0;
        let mut end = first;
        while end < self.bundles.len() && code_size < self.group_size {
            let bundle = self.bundles.get(end)?;
            let placement = self.placements.get_mut(end)?;
            end += 1;
            if !matches!(placement.form, Form::Plain) {
                continue;
            }
            placement.start = position;
            position += front_size(bundle, self.gpus);
            for Object { archive, place, .. } in bundle.objects {
                let mapping = self.mappings.get_mut(*archive)?;
                mapping.part_start = mapping.part_start.min(place.offset & !(page - 1));
                mapping.part_end = mapping.part_end.max(place.offset + place.size);
                code_size += place.size;
            }
        }
        for mapping in &mut *self.mappings {
            if mapping.part_end > 0 {
                mapping.part_position = (position + page - 1) & !(page - 1);
                position = mapping.part_position + mapping.part_end - mapping.part_start;
            }
        }
        Some(end)
    }

    /// Maps the part of each archive that the current group needs.
    fn map_parts(&mut self) {
        for (archive, mapping) in self.mappings.iter().enumerate() {
            if mapping.part_end > mapping.part_start {
                self.region.align(self.region.page);
                self.region.map(
                    archive,
                    mapping.part_start,
                    mapping.part_end - mapping.part_start,
                );
            }
        }
    }

    /// Places a `CCOB` header, a frame with the plain bundle's header, and then the frames of its objects. HIP
    /// decodes them as one stream.
    fn place_compressed(&mut self, index: usize) -> Option<()> {
        let bundle = self.bundles.get(index)?;
        let front_size = front_size(bundle, self.gpus);
        let mut decoded_size = front_size;
        let mut max_stream_size = 4 * front_size;
        for object in frames(bundle) {
            decoded_size += object.frame_size;
            max_stream_size += object.place.size + 4 * self.region.page;
        }
        let version = CompressedHeader::version_for(decoded_size.max(max_stream_size));

        self.region.align(OBJECT_ALIGNMENT);
        let start = self.region.position;
        self.region.advance(CompressedHeader::size(version));
        let stream_start = self.region.position;
        let digest = self.write_stream(index, front_size)?;
        let end = self.region.position;

        // The header comes last, since it holds the stream's size and hash.
        let header = CompressedHeader {
            version,
            method: METHOD_ZSTD,
            stream_size: end - stream_start,
            decoded_size,
            hash: digest.0,
        };
        self.region.position = start;
        header.write(&mut self.region);
        self.region.position = end;
        self.placements.get_mut(index)?.start = start;
        Some(())
    }

    /// Writes the frames of a compressed bundle, and returns a hash that follows all that they decode to.
    fn write_stream(&mut self, index: usize, front_size: u64) -> Option<Digest> {
        let bundle = self.bundles.get(index)?;
        let mut digest = Digest::EMPTY;
        self.start_raw_frame(front_size);
        self.write_front(index, Some(&mut digest))?;
        self.end_raw_frame();
        for object in frames(bundle) {
            if object.place.is_zstd {
                // The archive's checksum follows all its code, or at least the sizes in an older archive.
                digest.write_number(self.mappings.get(object.archive)?.checksum, 8);
                self.append_frame(object.archive, object.place, &mut digest);
            } else {
                // Packages that were made with different settings.
                self.append_raw_frame(object.archive, object.place, &mut digest);
            }
        }
        Some(digest)
    }

    /// Writes what comes before the code of a bundle: its plain header, and its placeholders. With a `digest`,
    /// they go into raw blocks of zstd, and are hashed.
    fn write_front(&mut self, index: usize, digest: Option<&mut Digest>) -> Option<()> {
        let bundle = self.bundles.get(index)?;
        let placement = self.placements.get(index)?;
        let output = &mut FrontOutput {
            region: &mut self.region,
            digest,
        };
        let placeholder_count = placeholder::needed(bundle, self.gpus).count();
        let header_size = header_size(bundle, self.gpus);
        let mut offset = header_size.next_multiple_of(OBJECT_ALIGNMENT);
        let padding = offset - header_size;
        write_start(
            output,
            (placeholder_count + bundle.objects.len()) as u64,
            offset,
        );
        for gpu in placeholder::needed(bundle, self.gpus) {
            write_entry(
                output,
                placeholder::ID_PREFIX,
                gpu,
                offset,
                placeholder::SIZE,
            );
            offset += placeholder::SIZE;
        }
        for object in bundle.objects {
            let distance = if matches!(placement.form, Form::Plain) {
                let mapping = self.mappings.get(object.archive)?;
                mapping.part_position + (object.place.offset - mapping.part_start) - placement.start
            } else {
                offset + decoded_offset(bundle, object)
            };
            write_entry(output, object.id, b"", distance, object.size);
        }
        output.write_number(0, padding as usize);
        for _ in 0..placeholder_count {
            placeholder::write(output);
        }
        Some(())
    }

    /// Starts a zstd frame whose blocks hold `size` bytes as they are.
    fn start_raw_frame(&mut self, size: u64) {
        self.region.write(ZSTD_FRAME_START);
        self.region.write_number(size, 8);
    }

    /// Ends such a frame with an empty block that has the bit Last_Block.
    fn end_raw_frame(&mut self) {
        self.region
            .write_number(ZSTD_LAST_BLOCK, ZSTD_BLOCK_HEADER_SIZE);
    }

    /// Appends a plain object as a frame, and adds all its bytes to `digest`.
    fn append_raw_frame(&mut self, archive: usize, object: Place, digest: &mut Digest) {
        self.start_raw_frame(object.size);
        let mut done = 0;
        while done < object.size {
            let size = (object.size - done).min(ZSTD_MAX_BLOCK_SIZE);
            start_raw_block(&mut self.region, size);
            digest.add(self.region.copy(archive, object.offset + done, size));
            done += size;
        }
        self.end_raw_frame();
    }

    /// Appends a stored frame, and adds its checksum to `digest`. If the frame is mapped, a skippable frame
    /// covers what comes before it in its first page. Its last page is copied, since more must follow at once.
    fn append_frame(&mut self, archive: usize, frame: Place, digest: &mut Digest) {
        let within_page = self.region.page - 1;
        let end = frame.offset + frame.size;
        let mut copied_from = frame.offset;
        if frame.size >= self.min_mapped_frame {
            self.mapped_frames += 1;
            let padding =
                (self.region.position + ZSTD_SKIPPABLE_HEADER_SIZE).wrapping_neg() & within_page;
            self.region.write_number(ZSTD_SKIPPABLE_MAGIC, 4);
            self.region
                .write_number(padding + (frame.offset & within_page), 4);
            self.region.advance(padding);
            let first_page = frame.offset & !within_page;
            copied_from = (end - ZSTD_CHECKSUM_SIZE) & !within_page;
            self.region
                .map(archive, first_page, copied_from - first_page);
        }
        let copied = self.region.copy(archive, copied_from, end - copied_from);
        // The pass that measures copies nothing.
        let checksum = copied
            .last_chunk()
            .unwrap_or(&[0; ZSTD_CHECKSUM_SIZE as usize]);
        digest.add(checksum);
    }
}

/// The first object in each place that `bundle` has code in.
fn frames<'a>(bundle: &Bundle<'a>) -> impl Iterator<Item = &'a Object<'a>> + use<'a> {
    let mut previous: Option<&Object<'_>> = None;
    bundle.objects.iter().filter(move |&object| {
        let is_same_frame = previous.is_some_and(|previous| previous.has_place_of(object));
        previous = Some(object);
        !is_same_frame
    })
}

/// Where `object` begins in what the frames of `bundle` decode to.
fn decoded_offset(bundle: &Bundle<'_>, object: &Object<'_>) -> u64 {
    let mut offset = object.frame_offset;
    for frame in frames(bundle) {
        if frame.has_place_of(object) {
            break;
        }
        offset += frame.frame_size;
    }
    offset
}

/// The size of the plain header of `bundle`, without its padding.
fn header_size(bundle: &Bundle<'_>, gpus: &[GpuKind<'_>]) -> u64 {
    let mut size = START_SIZE;
    for gpu in placeholder::needed(bundle, gpus) {
        size += entry_size(placeholder::ID_PREFIX) + gpu.len() as u64;
    }
    for object in bundle.objects {
        size += entry_size(object.id);
    }
    size
}

/// The size of what [`Layout::write_front`] writes.
fn front_size(bundle: &Bundle<'_>, gpus: &[GpuKind<'_>]) -> u64 {
    let placeholders = placeholder::needed(bundle, gpus).count() as u64;
    header_size(bundle, gpus).next_multiple_of(OBJECT_ALIGNMENT) + placeholders * placeholder::SIZE
}

fn start_raw_block(region: &mut Region<'_>, size: u64) {
    // The three low bits are Last_Block and Block_Type, which is 0 for a raw block.
    region.write_number(size << 3, ZSTD_BLOCK_HEADER_SIZE);
}

/// Where [`Layout::write_front`] writes.
struct FrontOutput<'r, 'a> {
    region: &'r mut Region<'a>,
    digest: Option<&'r mut Digest>,
}

impl Output for FrontOutput<'_, '_> {
    fn write(&mut self, bytes: &[u8]) {
        // No part of a header is too large for a block of its own.
        if let Some(digest) = &mut self.digest
            && !bytes.is_empty()
        {
            digest.add(bytes);
            start_raw_block(self.region, bytes.len() as u64);
        }
        self.region.write(bytes);
    }
}
