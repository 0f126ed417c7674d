//! Finds a binary's bundles, wrappers and marker, and what would keep it from being rewritten.

use super::hooks::Hooks;
use super::imports;
use super::tail::Tail;
use crate::binary::image::{Parsed, mentions_hip};
use crate::binary::reason::Reason;
use crate::binary::region::{Region, overlap};
use crate::binary::runtime::Needs;
use crate::binary::table::Words;
use crate::binary::wrapper::{self, POINTER, Wrapper};
use crate::error::{Error, Result};
use kpack_format::ReadAt;
use kpack_wire::descriptor::Descriptor;
use object::pe::{
    self, ImageDataDirectory, ImageDebugDirectory, ImageNtHeaders64, ImageSectionHeader,
};
use object::read::pe::{ImageNtHeaders, PeFile64, optional_header_magic};
use object::{LittleEndian as LE, ReadCache, ReadRef};
use std::fs::File;
use std::ops::Range;

/// Linkers cut the names to eight bytes.
pub(super) const BUNDLE_SECTION: &[u8; 8] = b".hip_fat";
const WRAPPER_SECTION: &[u8; 8] = b".hipFatB";
pub(super) const MARKER_SECTION: &[u8; 8] = b".kpackrf";
pub(super) const UNUSED_SECTION: &[u8; 8] = b".kpackun";

pub(super) const PAGE_SIZE: u32 = 4096;

/// All that a rewrite needs to know of a binary.
#[derive(Debug)]
pub(in crate::binary) struct PeImage {
    pub(super) nt_offset: u64,
    pub(super) nt_headers: ImageNtHeaders64,
    pub(super) directories: Vec<ImageDataDirectory>,
    pub(super) sections: Vec<ImageSectionHeader>,
    pub(super) tail: Tail,
    /// Whether only zeros lie between the section table and the end of the headers.
    pub(super) has_free_headers: bool,
    /// The index of the section that holds the bundles, or the marker.
    pub(super) section: usize,
    /// Each with its file offset.
    pub(super) debug: Vec<(u64, ImageDebugDirectory)>,
    pub(super) file_size: u64,
    pub(super) hooks: Result<Hooks, Reason>,
    /// The descriptor of the resolver that it has.
    pub(super) resolver: Option<Descriptor>,
}

fn damaged(error: object::Error) -> Error {
    Error::new(format!("truncated or damaged: {error}"))
}

pub(in crate::binary) fn parse(file: &File) -> Result<Option<Parsed<PeImage>>> {
    let data = ReadCache::new(file);
    // HIP has no 32-bit host.
    if optional_header_magic(&data).is_ok_and(|magic| magic != pe::IMAGE_NT_OPTIONAL_HDR64_MAGIC) {
        return Ok(None);
    }
    let binary = match PeFile64::parse(&data) {
        Ok(binary) => binary,
        Err(_) if !mentions_hip(file)? => return Ok(None),
        Err(error) => return Err(damaged(error)),
    };
    let find = |name| find_section(&binary, name);
    let (fatbin, marker, wrapper_section) = (
        find(BUNDLE_SECTION),
        find(MARKER_SECTION),
        find(WRAPPER_SECTION),
    );
    let Some(section) = marker.or(fatbin) else {
        return Ok(None);
    };

    let mut image = PeImage {
        nt_offset: binary.dos_header().nt_headers_offset().into(),
        nt_headers: *binary.nt_headers(),
        sections: binary.section_table().iter().copied().collect(),
        directories: binary.data_directories().iter().copied().collect(),
        tail: Tail::default(),
        has_free_headers: false,
        hooks: Err(Reason::NoWrappers),
        resolver: None,
        section,
        debug: Vec::new(),
        file_size: file.size()?,
    };
    image.check([Some(section), wrapper_section].into_iter().flatten())?;
    image.debug = image.read_debug_directory(&binary)?;
    let relocations = relocations(&binary).map_err(damaged)?;
    image.tail = Tail::find(&image, &binary, file, &relocations)?;
    image.has_free_headers = image.are_headers_free(&data);
    image.hooks = Hooks::find(&image, &binary, wrapper_section);
    let (descriptor, resolver) = image.attached(file).unzip();
    image.resolver = descriptor;
    let wrappers = wrapper_section
        .map(|it| wrapper::read_all(file, image.region(it)))
        .transpose()?
        .unwrap_or_default();
    let (bundles, marker) = (
        fatbin.map(|it| image.region(it)),
        marker.map(|it| image.region(it)),
    );
    let needs = Needs {
        libraries: needed(&binary)
            .ok_or_else(|| Error::new("damaged: its imports lie outside the file"))?,
        runs_anywhere: resolver.is_some(),
        resolver,
        ..Needs::default()
    };
    let image = match image.obstacle(file, &binary, &wrappers, &relocations)? {
        Some(reason) => Err(reason),
        None => Ok(image),
    };
    Ok(Some(Parsed {
        bundles,
        marker,
        wrappers,
        needs,
        image,
    }))
}

/// The index of the section with contents whose name begins with `name`.
fn find_section<'a>(binary: &PeFile64<'a, impl ReadRef<'a>>, name: &[u8; 8]) -> Option<usize> {
    let table = binary.section_table();
    let strings = binary
        .nt_headers()
        .symbols(binary.data())
        .unwrap_or_default()
        .strings();
    table.iter().position(|section| {
        section.size_of_raw_data.get(LE) > 0
            && section
                .name(strings)
                .is_ok_and(|whole| whole.starts_with(name))
    })
}

/// The address of each pointer that the loader adjusts.
fn relocations<'a>(binary: &PeFile64<'a, impl ReadRef<'a>>) -> object::Result<Vec<u32>> {
    let mut addresses = Vec::new();
    if let Some(mut blocks) = binary
        .data_directories()
        .relocation_blocks(binary.data(), &binary.section_table())?
    {
        while let Some(block) = blocks.next()? {
            addresses.extend(
                block
                    .filter(|it| it.typ == pe::IMAGE_REL_BASED_DIR64)
                    .map(|it| it.virtual_address),
            );
        }
    }
    Ok(addresses)
}

fn needed<'a>(binary: &PeFile64<'a, impl ReadRef<'a>>) -> Option<Vec<String>> {
    let mut addresses = Vec::new();
    for descriptor in imports::descriptors(binary)? {
        addresses.push(descriptor.name.get(LE));
    }
    if let Some(table) = binary.delay_load_import_table().ok()? {
        let mut descriptors = table.descriptors().ok()?;
        while let Some(descriptor) = descriptors.next().ok()? {
            addresses.push(descriptor.dll_name_rva.get(LE));
        }
    }
    let mut names = Vec::new();
    for address in addresses {
        names.push(String::from_utf8_lossy(&imports::text_at(binary, address)?).into_owned());
    }
    Some(names)
}

pub(super) fn raw_range(section: &ImageSectionHeader) -> Range<u64> {
    let start = u64::from(section.pointer_to_raw_data.get(LE));
    start..start + u64::from(section.size_of_raw_data.get(LE))
}

impl PeImage {
    pub(super) fn image_base(&self) -> u64 {
        self.nt_headers.optional_header.image_base.get(LE)
    }

    /// Where the section table is.
    pub(super) fn table_range(&self) -> Range<u64> {
        let optional_header =
            u64::from(self.nt_headers.file_header.size_of_optional_header.get(LE));
        let start = self.nt_offset + 4 + size_of::<pe::ImageFileHeader>() as u64 + optional_header;
        start..start + size_of_val(self.sections.as_slice()) as u64
    }

    /// A section's contents end at its virtual size. The rest is padding.
    pub(super) fn region(&self, index: usize) -> Region {
        let section = &self.sections[index];
        let (offset, size) = section.pe_file_range();
        let address = self.image_base() + u64::from(section.virtual_address.get(LE));
        Region {
            offset: offset.into(),
            address,
            size: size.into(),
        }
    }

    pub(super) fn headers_size(&self) -> u64 {
        self.nt_headers
            .optional_header
            .size_of_headers
            .get(LE)
            .into()
    }

    /// The address after the sections that come before the tail.
    pub(super) fn fixed_end(&self) -> u64 {
        match self.sections.get(self.tail.start) {
            Some(first) => first.virtual_address.get(LE).into(),
            None => self.nt_headers.optional_header.size_of_image.get(LE).into(),
        }
    }

    /// Where those sections end in the file.
    pub(super) fn fixed_raw_end(&self) -> u64 {
        let ranges = self.sections[..self.tail.start].iter().map(raw_range);
        ranges
            .filter(|range| !range.is_empty())
            .map(|range| range.end)
            .max()
            .unwrap_or(0)
    }

    /// Where the `size` bytes at `address` lie in the file, if all of them do.
    pub(super) fn file_range(&self, address: u32, size: u64) -> Option<Range<u64>> {
        let mut sections = self.sections.iter();
        let (offset, available) = sections.find_map(|section| section.pe_file_range_at(address))?;
        (size <= available.into()).then(|| offset.into()..u64::from(offset) + size)
    }

    fn are_headers_free<'a>(&self, data: impl ReadRef<'a>) -> bool {
        let (start, end) = (self.table_range().end, self.headers_size());
        let mut ranges = self.sections.iter().map(raw_range);
        start <= end
            && ranges.all(|range| range.is_empty() || range.start >= end)
            && data
                .read_bytes_at(start, end - start)
                .is_ok_and(|bytes| bytes.iter().all(|&byte| byte == 0))
    }

    /// Checks that the sections lie in the file, and that the `written` ones share no byte.
    fn check(&self, mut written: impl Iterator<Item = usize>) -> Result<()> {
        let header = &self.nt_headers.optional_header;
        let alignments = [header.file_alignment, header.section_alignment].map(|it| it.get(LE));
        if self.image_base() >= 1 << 60
            || alignments
                .iter()
                .any(|it| !it.is_power_of_two() || *it > 1 << 28)
        {
            return Err(Error::new(
                "damaged: its image base or an alignment is impossible",
            ));
        }
        let ranges: Vec<_> = self.sections.iter().map(raw_range).collect();
        if let Some(index) = ranges
            .iter()
            .position(|it| !it.is_empty() && it.end > self.file_size)
        {
            return Err(Error::new(format!(
                "truncated or damaged: section {index} lies outside the file"
            )));
        }
        let addresses = |index: usize| {
            let (start, size) = self.sections[index].pe_address_range();
            u64::from(start)..u64::from(start) + u64::from(size)
        };
        let is_shared = |index: usize| {
            let collides = |other: usize| {
                overlap(&ranges[other], &ranges[index])
                    || overlap(&addresses(other), &addresses(index))
            };
            ranges[index].start < self.table_range().end
                || (0..ranges.len()).any(|other| other != index && collides(other))
        };
        match written.find(|&index| is_shared(index)) {
            Some(index) => Err(Error::new(format!(
                "damaged: section {index} overlaps another section or the headers"
            ))),
            None => Ok(()),
        }
    }

    fn read_debug_directory<'a>(
        &self,
        binary: &PeFile64<'a, impl ReadRef<'a>>,
    ) -> Result<Vec<(u64, ImageDebugDirectory)>> {
        let Some(directory) = binary.data_directory(pe::IMAGE_DIRECTORY_ENTRY_DEBUG) else {
            return Ok(Vec::new());
        };
        let (offset, size) = directory
            .file_range(&binary.section_table())
            .map_err(damaged)?;
        let step = size_of::<ImageDebugDirectory>();
        let entries = binary
            .data()
            .read_slice_at::<ImageDebugDirectory>(offset.into(), size as usize / step);
        let entries = entries
            .map_err(|()| Error::new("damaged: its debug directory lies outside the file"))?;
        Ok((u64::from(offset)..)
            .step_by(step)
            .zip(entries.iter().copied())
            .collect())
    }

    fn obstacle<'a>(
        &self,
        file: &File,
        binary: &PeFile64<'a, impl ReadRef<'a>>,
        wrappers: &[Wrapper],
        relocations: &[u32],
    ) -> Result<Option<Reason>> {
        if binary
            .data_directory(pe::IMAGE_DIRECTORY_ENTRY_SECURITY)
            .is_some()
        {
            return Ok(Some(Reason::Signed));
        }
        let section = &self.sections[self.section];
        let exports = binary
            .export_table()
            .map_err(damaged)?
            .map_or(&[][..], |table| table.addresses());
        let directories = binary
            .data_directories()
            .iter()
            .filter(|it| it.size.get(LE) > 0)
            .map(|it| it.virtual_address.get(LE));
        let mut addresses = exports.iter().map(|it| it.get(LE)).chain(directories);
        let in_section = |(_, entry): &(u64, ImageDebugDirectory)| {
            raw_range(section).contains(&entry.pointer_to_raw_data.get(LE).into())
        };
        if addresses.any(|address| section.contains_rva(address))
            || self.debug.iter().any(in_section)
        {
            return Ok(Some(Reason::OtherReference));
        }

        let mut words = Words::new(file);
        for &address in relocations {
            let place = self.image_base() + u64::from(address);
            let is_wrapper = wrappers
                .binary_search_by_key(&place, |it| it.address + POINTER)
                .is_ok();
            let Some(pointer) = self.file_range(address, 0).filter(|_| !is_wrapper) else {
                continue;
            };
            let target = u32::try_from(words.get(pointer.start)?.wrapping_sub(self.image_base()));
            // The loader would also write into the marker.
            if target.is_ok_and(|it| section.contains_rva(it)) || section.contains_rva(address) {
                return Ok(Some(Reason::OtherReference));
            }
        }
        Ok(None)
    }
}

/// The file ranges of the sections that hold neither code nor the registered bundles.
pub(in crate::binary) fn data_ranges(file: &File) -> Vec<Range<u64>> {
    let data = ReadCache::new(file);
    let Ok(binary) = object::read::pe::PeFile64::parse(&data) else {
        return Vec::new();
    };
    let bundles = find_section(&binary, BUNDLE_SECTION);
    let mut ranges = Vec::new();
    for (index, section) in binary.section_table().iter().enumerate() {
        if Some(index) != bundles
            && section.characteristics.get(LE).0 & pe::IMAGE_SCN_MEM_EXECUTE.0 == 0
        {
            ranges.push(raw_range(section));
        }
    }
    ranges
}
