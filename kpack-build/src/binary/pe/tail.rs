//! The last sections of a PE, which can move up to make room for new ones.
//!
//! They must stay last. `strip` removes debug sections, and would leave a gap that Windows refuses. A tool that adds
//! an icon grows the resources, and moves all sections after them.

use super::image::PeImage;
use crate::binary::table::Words;
use crate::error::Result;
use object::pe::{
    self, ImageResourceDirectory, ImageResourceDirectoryEntry, ImageSectionHeader, ImageSymbol,
};
use object::read::pe::{ImageNtHeaders, PeFile64};
use object::{LittleEndian as LE, ReadRef, U32};
use std::collections::BTreeSet;
use std::fs::File;
use std::mem::offset_of;

/// The tables whose sections can move.
pub(super) const MOVABLE_DIRECTORIES: [usize; 2] = [
    pe::IMAGE_DIRECTORY_ENTRY_RESOURCE,
    pe::IMAGE_DIRECTORY_ENTRY_BASERELOC,
];

#[derive(Debug, Default)]
pub(super) struct Tail {
    /// The index of its first section.
    pub start: usize,
    /// The file offset and the value of each symbol's section number that names one of its sections.
    pub section_numbers: Vec<(u64, u16)>,
    /// The file offset and the value of each resource's address that lies in it.
    pub addresses: Vec<(u64, u32)>,
}

impl Tail {
    /// `relocations` has the address of each pointer that the loader adjusts.
    pub fn find<'a>(
        image: &PeImage,
        binary: &PeFile64<'a, impl ReadRef<'a>>,
        file: &File,
        relocations: &[u32],
    ) -> Result<Self> {
        let mut highest_used = highest_address_in_use(image, file, relocations)?;
        let [resource_table, relocation_table] = MOVABLE_DIRECTORIES.map(|index| {
            binary
                .data_directory(index)
                .map(|it| it.virtual_address.get(LE))
        });
        let addresses = resource_table.map_or(Some(Vec::new()), |table| {
            resource_addresses(image, binary.data(), table)
        });
        if addresses.is_none() || super::hooks::has_dynamic_relocations(image, binary) {
            highest_used = highest_used.max(resource_table.max(relocation_table).unwrap_or(0));
        }
        let can_move = |section: &&ImageSectionHeader| {
            let address = section.virtual_address.get(LE);
            let is_debug = section.name[0] == b'/'
                && section.characteristics.get(LE).0 & pe::IMAGE_SCN_MEM_DISCARDABLE.0 != 0;
            address > highest_used
                && (is_debug || [resource_table, relocation_table].contains(&Some(address)))
        };
        let start = image.sections.len() - image.sections.iter().rev().take_while(can_move).count();
        let Some(first) = image.sections.get(start) else {
            return Ok(Self {
                start,
                ..Self::default()
            });
        };
        let mut addresses = addresses.unwrap_or_default();
        addresses.retain(|&(_, address)| address >= first.virtual_address.get(LE));
        Ok(Self {
            start,
            section_numbers: section_numbers(image, binary.data(), start),
            addresses,
        })
    }
}

/// The highest address that a pointer, or a table that cannot move, lies at or leads to.
fn highest_address_in_use(image: &PeImage, file: &File, relocations: &[u32]) -> Result<u32> {
    let mut highest = image.sections[image.section].virtual_address.get(LE);
    for (index, directory) in image.directories.iter().enumerate() {
        // The signature's entry has a file offset.
        if index != pe::IMAGE_DIRECTORY_ENTRY_SECURITY && !MOVABLE_DIRECTORIES.contains(&index) {
            highest = highest.max(directory.virtual_address.get(LE));
        }
    }
    for (_, entry) in &image.debug {
        highest = highest.max(entry.address_of_raw_data.get(LE));
    }
    let mut words = Words::new(file);
    for &address in relocations {
        highest = highest.max(address);
        if let Some(pointer) = image.file_range(address, 8) {
            let target = words.get(pointer.start)?.wrapping_sub(image.image_base());
            highest = highest.max(u32::try_from(target).unwrap_or(0));
        }
    }
    Ok(highest)
}

/// The file offset and the value of each resource's address, in the tree at `root`. It gives `None` if that is damaged.
fn resource_addresses<'a>(
    image: &PeImage,
    data: impl ReadRef<'a>,
    root: u32,
) -> Option<Vec<(u64, u32)>> {
    let start = image.file_range(root, 0)?.start;
    let mut addresses = Vec::new();
    let mut to_visit = vec![0];
    let mut seen = BTreeSet::new();
    while let Some(distance) = to_visit.pop() {
        let mut offset = start + u64::from(distance);
        let table = data.read::<ImageResourceDirectory>(&mut offset).ok()?;
        let count = usize::from(table.number_of_named_entries.get(LE))
            + usize::from(table.number_of_id_entries.get(LE));
        for entry in data
            .read_slice_at::<ImageResourceDirectoryEntry>(offset, count)
            .ok()?
        {
            if !seen.insert(entry.data_offset()) {
                continue;
            }
            if entry.is_table() {
                to_visit.push(entry.data_offset());
            } else {
                // A data entry begins with the address.
                let place = start + u64::from(entry.data_offset());
                addresses.push((place, data.read_at::<U32<LE>>(place).ok()?.get(LE)));
            }
        }
    }
    Some(addresses)
}

fn section_numbers<'a>(
    image: &PeImage,
    data: impl ReadRef<'a>,
    first_index: usize,
) -> Vec<(u64, u16)> {
    let table = u64::from(image.nt_headers.file_header.pointer_to_symbol_table.get(LE));
    let mut found = Vec::new();
    for (index, symbol) in image.nt_headers.symbols(data).unwrap_or_default().iter() {
        // Sections are numbered from 1.
        let number = symbol.section_number.get(LE);
        if (first_index + 1..=image.sections.len()).contains(&number.into()) {
            let place =
                index.0 * size_of::<ImageSymbol>() + offset_of!(ImageSymbol, section_number);
            found.push((table + place as u64, number));
        }
    }
    found
}
