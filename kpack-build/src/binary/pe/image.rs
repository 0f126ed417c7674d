//! Finds a binary's bundles, wrappers and marker, and what would keep it from being rewritten.

use crate::binary::image::{Parsed, mentions_hip};
use crate::binary::reason::Reason;
use crate::binary::region::{Region, overlap};
use crate::binary::runtime::Needs;
use crate::binary::table::Words;
use crate::binary::wrapper::{self, POINTER, Wrapper};
use crate::error::{Error, Result};
use kpack_format::ReadAt;
use object::pe::{self, ImageDebugDirectory, ImageNtHeaders64, ImageSectionHeader};
use object::read::pe::{ImageNtHeaders, PeFile64, optional_header_magic};
use object::{LittleEndian as LE, ReadCache, ReadRef};
use std::fs::File;
use std::ops::Range;

/// Linkers cut the names to eight bytes.
pub(super) const BUNDLE_SECTION: &[u8; 8] = b".hip_fat";
const WRAPPER_SECTION: &[u8; 8] = b".hipFatB";
pub(super) const MARKER_SECTION: &[u8; 8] = b".kpackrf";

/// All that a rewrite needs to know of a binary.
#[derive(Debug)]
pub(in crate::binary) struct PeImage {
    pub(super) nt_offset: u64,
    pub(super) nt_headers: ImageNtHeaders64,
    pub(super) sections: Vec<ImageSectionHeader>,
    /// The index of the section that holds the bundles, or the marker.
    pub(super) section: usize,
    /// Each with its file offset.
    pub(super) debug: Vec<(u64, ImageDebugDirectory)>,
    pub(super) file_size: u64,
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
    // A symbol table has the long names, but may be large.
    let has_long_names = binary.section_table().iter().any(|it| it.name[0] == b'/');
    let symbols = has_long_names
        .then(|| binary.nt_headers().symbols(&data).ok())
        .flatten();
    let strings = symbols.map(|it| it.strings()).unwrap_or_default();
    let find = |name: &[u8; 8]| {
        let is_it = |it: &ImageSectionHeader| {
            it.size_of_raw_data.get(LE) > 0 && it.name(strings).is_ok_and(|it| it.starts_with(name))
        };
        binary.section_table().iter().position(is_it)
    };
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
        section,
        debug: Vec::new(),
        file_size: file.size()?,
    };
    image.check([Some(section), wrapper_section].into_iter().flatten())?;
    image.debug = image.read_debug_directory(&binary)?;
    let wrappers = wrapper_section
        .map(|it| wrapper::read_all(file, image.region(it)))
        .transpose()?
        .unwrap_or_default();
    let (bundles, marker) = (
        fatbin.map(|it| image.region(it)),
        marker.map(|it| image.region(it)),
    );
    let needs = Needs {
        libraries: needed(&binary).map_err(damaged)?,
        ..Needs::default()
    };
    let image = match image.obstacle(file, &binary, &wrappers)? {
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

fn needed<'a>(binary: &PeFile64<'a, impl ReadRef<'a>>) -> object::Result<Vec<String>> {
    let mut names = Vec::new();
    if let Some(table) = binary.import_table()? {
        let mut descriptors = table.descriptors()?;
        while let Some(descriptor) = descriptors.next()? {
            names.push(table.name(descriptor.name.get(LE))?);
        }
    }
    if let Some(table) = binary.delay_load_import_table()? {
        let mut descriptors = table.descriptors()?;
        while let Some(descriptor) = descriptors.next()? {
            names.push(table.name(descriptor.dll_name_rva.get(LE))?);
        }
    }
    Ok(names
        .into_iter()
        .map(|name| String::from_utf8_lossy(name).into_owned())
        .collect())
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

    fn offset_of(&self, address: u32) -> Option<u64> {
        Some(
            self.sections
                .iter()
                .find_map(|section| section.pe_file_range_at(address))?
                .0
                .into(),
        )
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
        let mut blocks = binary
            .data_directories()
            .relocation_blocks(binary.data(), &binary.section_table())
            .map_err(damaged)?;
        while let Some(block) = blocks
            .as_mut()
            .map(|it| it.next())
            .transpose()
            .map_err(damaged)?
            .flatten()
        {
            for relocation in block.filter(|it| it.typ == pe::IMAGE_REL_BASED_DIR64) {
                let place = self.image_base() + u64::from(relocation.virtual_address);
                let is_wrapper = wrappers
                    .binary_search_by_key(&place, |it| it.address + POINTER)
                    .is_ok();
                let Some(offset) = self
                    .offset_of(relocation.virtual_address)
                    .filter(|_| !is_wrapper)
                else {
                    continue;
                };
                let target = u32::try_from(words.get(offset)?.wrapping_sub(self.image_base()));
                // The loader would also write into the marker.
                if target.is_ok_and(|it| section.contains_rva(it))
                    || section.contains_rva(relocation.virtual_address)
                {
                    return Ok(Some(Reason::OtherReference));
                }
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
    let is_data = |it: &&ImageSectionHeader| {
        it.name != *BUNDLE_SECTION
            && it.characteristics.get(LE).0 & pe::IMAGE_SCN_MEM_EXECUTE.0 == 0
    };
    binary
        .section_table()
        .iter()
        .filter(is_data)
        .map(raw_range)
        .collect()
}
