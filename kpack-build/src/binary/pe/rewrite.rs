//! Plans the edit that turns a fat PE into a host-only one.
//!
//! The bundle section keeps its addresses, since a PE's sections may leave no gap. It only loses its
//! bytes in the file. Wrappers keep their base relocations.

use super::image::{MARKER_SECTION, PeImage, raw_range};
use crate::binary::edit::Edit;
use crate::binary::wrapper::{self, Wrapper};
use object::pe::{ImageNtHeaders64, ImageOptionalHeader64, ImageSectionHeader};
use object::pod::{bytes_of, bytes_of_slice};
use object::{LittleEndian as LE, U32};
use std::mem::offset_of;

const PAGE_SIZE: u32 = 4096;

/// From each offset on, everything in the file moves by that distance.
pub(super) struct Shifts(pub Vec<(u64, i64)>);

impl Shifts {
    pub fn apply(&self, offset: u64) -> u64 {
        offset.wrapping_add_signed(
            self.0
                .iter()
                .filter(|(from, _)| offset >= *from)
                .map(|(_, distance)| distance)
                .sum(),
        )
    }

    fn apply_to(&self, pointer: &mut U32<LE>) {
        pointer.set(LE, self.apply(pointer.get(LE).into()) as u32);
    }
}

impl PeImage {
    /// `wrappers` holds each with its index.
    pub fn rewrite(&self, marker: &[u8], wrappers: &[(Wrapper, u32)]) -> Edit {
        let region = self.region(self.section);
        let bytes = wrappers
            .iter()
            .map(|(it, index)| (it.offset, wrapper::split_bytes(region.address, *index)));
        let mut edit = self.cut(marker.len() as u64, *MARKER_SECTION, bytes);
        edit.write(region.offset, marker);
        edit
    }

    /// Keeps the first `size` bytes of the bundle section, which the caller writes. `moved` gives the new
    /// address of each old one in it.
    pub fn shrink(
        &self,
        size: u64,
        wrappers: &[(Wrapper, u32)],
        moved: impl Fn(u64) -> u64,
    ) -> Edit {
        let bytes = wrappers.iter().map(|(it, _)| {
            (
                it.offset,
                wrapper::fat_bytes(moved(it.pointer.unwrap_or(0))),
            )
        });
        self.cut(size, self.sections[self.section].name, bytes)
    }

    /// Leaves `size` bytes of the bundle section, under `name`. Each of `wrappers` is an offset and new bytes.
    fn cut(
        &self,
        size: u64,
        name: [u8; 8],
        wrappers: impl Iterator<Item = (u64, Vec<u8>)>,
    ) -> Edit {
        let (header, raw) = (
            &self.nt_headers.optional_header,
            raw_range(&self.sections[self.section]),
        );
        let unit = u64::from(header.file_alignment.get(LE));
        // With less than a page of alignment, Windows maps the file as it is.
        let can_cut = header.section_alignment.get(LE) >= PAGE_SIZE;
        let drop = if can_cut {
            (raw.end - raw.start - size) / unit * unit
        } else {
            0
        };
        let shifts = Shifts(vec![(raw.end, -(drop as i64))]);

        let mut edit = Edit::default();
        (edit.size, edit.freed) = (self.file_size - drop, drop > 0);
        edit.copy(0..raw.start, 0);

        // This copy includes any data after the last section.
        edit.copy(raw.end..self.file_size, raw.end - drop);
        wrappers.for_each(|(offset, bytes)| edit.write(shifts.apply(offset), &bytes));

        let (mut nt_headers, mut sections) = (self.nt_headers, self.shifted_sections(&shifts));
        sections[self.section].name = name;
        sections[self.section]
            .size_of_raw_data
            .set(LE, (raw.end - raw.start - drop) as u32);
        let data = &mut nt_headers.optional_header.size_of_initialized_data;
        data.set(LE, data.get(LE).saturating_sub(drop as u32));
        self.write_headers(&mut edit, nt_headers, &sections, &shifts);
        edit
    }

    pub fn update_checksum(&self, edit: &mut Edit) {
        self.write_headers(edit, self.nt_headers, &self.sections, &Shifts(Vec::new()));
    }

    pub(super) fn shifted_sections(&self, shifts: &Shifts) -> Vec<ImageSectionHeader> {
        let mut sections = self.sections.clone();
        for section in &mut sections {
            shifts.apply_to(&mut section.pointer_to_raw_data);
            shifts.apply_to(&mut section.pointer_to_linenumbers);
        }
        sections
    }

    /// Also brings up to date the other places that hold file offsets, and the checksum.
    pub(super) fn write_headers(
        &self,
        edit: &mut Edit,
        mut nt_headers: ImageNtHeaders64,
        sections: &[ImageSectionHeader],
        shifts: &Shifts,
    ) {
        for &(offset, mut entry) in &self.debug {
            shifts.apply_to(&mut entry.pointer_to_raw_data);
            edit.write(shifts.apply(offset), bytes_of(&entry));
        }
        shifts.apply_to(&mut nt_headers.file_header.pointer_to_symbol_table);
        // A checksum of zero means that the file has none.
        if std::mem::take(&mut nt_headers.optional_header.check_sum).get(LE) != 0 {
            let field = offset_of!(ImageNtHeaders64, optional_header)
                + offset_of!(ImageOptionalHeader64, check_sum);
            edit.checksum_at = Some(self.nt_offset + field as u64);
        }
        edit.write(self.nt_offset, bytes_of(&nt_headers));
        edit.write(self.table_range().start, bytes_of_slice(sections));
    }
}
