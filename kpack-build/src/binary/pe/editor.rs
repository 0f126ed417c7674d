//! Plans any change to the sections of a PE: the bundle section can lose its bytes, and sections can be added.
//!
//! Windows allows no gap between sections. So the bundle section keeps its addresses, and new sections come before
//! the [tail](super::tail).

use super::image::{PAGE_SIZE, PeImage, UNUSED_SECTION, raw_range};
use super::tail::MOVABLE_DIRECTORIES;
use crate::binary::edit::Edit;
use object::pe::{
    ImageDataDirectory, ImageNtHeaders64, ImageOptionalHeader64, ImageSectionHeader, SectionFlags,
};
use object::pod::{bytes_of, bytes_of_slice};
use object::{LittleEndian as LE, U32};
use std::mem::offset_of;
use std::ops::Range;

/// The limit of the loader, according to the PE specification.
const MAX_SECTIONS: usize = 96;
const MAX_SIZE: u64 = 1 << 31;

pub(super) struct Editor<'a> {
    old: &'a PeImage,
    pub nt_headers: ImageNtHeaders64,
    directories: Vec<ImageDataDirectory>,
    /// The old sections.
    pub sections: Vec<ImageSectionHeader>,
    /// How many bytes the bundle section loses, if the caller writes the others anew.
    dropped: Option<u64>,
    /// Each with its address.
    added: Vec<(u64, NewSection)>,
    /// Each with its offset in the old file.
    patches: Vec<(u64, Vec<u8>)>,
}

/// It holds a copy of a range of the old file, then `bytes`, and then `room` that the caller fills.
pub(super) struct NewSection {
    pub name: [u8; 8],
    pub flags: SectionFlags,
    pub copy: Range<u64>,
    pub bytes: Vec<u8>,
    pub room: u64,
}

impl NewSection {
    pub fn size(&self) -> u64 {
        self.copy.end - self.copy.start + self.bytes.len() as u64 + self.room
    }
}

/// From each offset on, everything in the file moves by that distance.
struct Shifts([(u64, i64); 3]);

impl Shifts {
    fn apply(&self, offset: u64) -> u64 {
        let mut moved = offset;
        for (from, distance) in self.0 {
            if offset >= from {
                moved = moved.wrapping_add_signed(distance);
            }
        }
        moved
    }

    fn apply_to(&self, pointer: &mut U32<LE>) {
        *pointer = field(self.apply(pointer.get(LE).into()));
    }
}

/// [`Editor::check`] makes sure that every offset, address and size fits.
fn field(value: u64) -> U32<LE> {
    U32::new(LE, value as u32)
}

fn add_to(number: &mut U32<LE>, more: u64) {
    *number = field(u64::from(number.get(LE)) + more);
}

impl<'a> Editor<'a> {
    pub fn new(old: &'a PeImage) -> Self {
        Self {
            old,
            nt_headers: old.nt_headers,
            directories: old.directories.clone(),
            sections: old.sections.clone(),
            dropped: None,
            added: Vec::new(),
            patches: Vec::new(),
        }
    }

    fn file_alignment(&self) -> u64 {
        self.nt_headers
            .optional_header
            .file_alignment
            .get(LE)
            .into()
    }

    fn section_alignment(&self) -> u64 {
        self.nt_headers
            .optional_header
            .section_alignment
            .get(LE)
            .into()
    }

    /// Leaves `size` bytes of the bundle section, which the caller writes.
    pub fn cut(&mut self, size: u64) {
        let old_size = u64::from(self.sections[self.old.section].size_of_raw_data.get(LE));
        let mut dropped = (old_size - size) / self.file_alignment() * self.file_alignment();
        // With less than a page of alignment, Windows maps the file as it is.
        if self.section_alignment() < PAGE_SIZE.into() {
            dropped = 0;
        }
        self.sections[self.old.section].size_of_raw_data = field(old_size - dropped);
        self.dropped = Some(dropped);
    }

    /// Writes `bytes` over what lies at this `offset` of the old file.
    pub fn patch(&mut self, offset: u64, bytes: Vec<u8>) {
        self.patches.push((offset, bytes));
    }

    pub fn set_directory(&mut self, index: usize, address: u64, size: u64) {
        self.directories[index] = ImageDataDirectory {
            virtual_address: field(address),
            size: field(size),
        };
    }

    /// The address that the next new section gets, from the image base.
    pub fn next_address(&self) -> u64 {
        let end = match self.added.last() {
            Some((address, section)) => address + section.size(),
            None => self.old.fixed_end(),
        };
        end.next_multiple_of(self.section_alignment())
    }

    /// Adds `section`, and returns its address. Tools find a section by its name, so an old one gives that up.
    pub fn add(&mut self, section: NewSection) -> u64 {
        for old in self
            .sections
            .iter_mut()
            .filter(|old| old.name == section.name)
        {
            old.name = *UNUSED_SECTION;
        }
        let address = self.next_address();
        self.added.push((address, section));
        address
    }

    /// How many bytes the headers grow by, to list the new sections.
    fn header_growth(&self) -> u64 {
        if self.added.is_empty() {
            return 0;
        }
        let table_end = self.old.table_range().end
            + (self.added.len() * size_of::<ImageSectionHeader>()) as u64;
        table_end
            .saturating_sub(self.old.headers_size())
            .next_multiple_of(self.file_alignment())
    }

    fn added_raw_size(&self) -> u64 {
        let sizes = self.added.iter().map(|(_, section)| section.size());
        sizes
            .map(|size| size.next_multiple_of(self.file_alignment()))
            .sum()
    }

    fn added_virtual_size(&self) -> u64 {
        self.next_address()
            - self
                .old
                .fixed_end()
                .next_multiple_of(self.section_alignment())
    }

    /// Where the first new section begins in the new file.
    pub fn added_offset(&self) -> u64 {
        let end = self.old.fixed_raw_end() + self.header_growth() - self.dropped.unwrap_or(0);
        end.next_multiple_of(self.file_alignment())
    }

    /// Gives the cause, unless the new sections fit.
    pub fn check(&self) -> Result<(), &'static str> {
        let old = self.old;
        let first_address = old
            .sections
            .iter()
            .map(|it| it.virtual_address.get(LE))
            .min();
        if !old.has_free_headers
            || self.section_alignment() < PAGE_SIZE.into()
            || old.headers_size() + self.header_growth() > first_address.unwrap_or(0).into()
            || old.sections.len() + self.added.len() > MAX_SECTIONS
        {
            return Err("it has no room for more section headers");
        }
        let image_size =
            u64::from(old.nt_headers.optional_header.size_of_image.get(LE)).max(old.fixed_end());
        if image_size + self.added_virtual_size() >= MAX_SIZE
            || self.shifts().apply(old.file_size) >= MAX_SIZE
        {
            return Err("it would pass the 2 GiB that a PE can hold");
        }
        Ok(())
    }

    fn shifts(&self) -> Shifts {
        let old = self.old;
        let (growth, dropped) = (self.header_growth(), self.dropped.unwrap_or(0));
        let mut inserted = 0;
        if !self.added.is_empty() {
            inserted = self.added_offset() + self.added_raw_size()
                - (old.fixed_raw_end() + growth - dropped);
        }
        Shifts([
            (old.headers_size(), growth as i64),
            (raw_range(&old.sections[old.section]).end, -(dropped as i64)),
            (old.fixed_raw_end(), inserted as i64),
        ])
    }

    /// The edit. If sections were added, [`check`](Self::check) must have passed.
    pub fn finish(mut self) -> Edit {
        let shifts = self.shifts();
        let mut edit = Edit::default();
        edit.size = shifts.apply(self.old.file_size);
        edit.freed = self.dropped > Some(0);
        self.copy_old(&mut edit, &shifts);
        for (offset, bytes) in &self.patches {
            edit.write(shifts.apply(*offset), bytes);
        }
        self.follow_offsets(&mut edit, &shifts);
        let tail = self.sections.split_off(self.old.tail.start);
        self.append_added(&mut edit);
        self.append_tail(tail, &mut edit, &shifts);
        self.write_headers(&mut edit);
        edit
    }

    fn copy_old(&self, edit: &mut Edit, shifts: &Shifts) {
        let old = self.old;
        let bundles = raw_range(&old.sections[old.section]);
        let headers_end = old.headers_size().min(bundles.start);
        let mut ranges = vec![
            0..headers_end,
            headers_end..bundles.start,
            bundles.end..old.fixed_raw_end(),
            // This includes any data after the last section.
            old.fixed_raw_end()..old.file_size,
        ];
        if self.dropped.is_none() {
            ranges.push(bundles);
        }
        for range in ranges {
            edit.copy(range.clone(), shifts.apply(range.start));
        }
    }

    /// Brings each place that holds a file offset up to date.
    fn follow_offsets(&mut self, edit: &mut Edit, shifts: &Shifts) {
        for section in &mut self.sections {
            shifts.apply_to(&mut section.pointer_to_raw_data);
            shifts.apply_to(&mut section.pointer_to_linenumbers);
        }
        for &(offset, mut entry) in &self.old.debug {
            shifts.apply_to(&mut entry.pointer_to_raw_data);
            edit.write(shifts.apply(offset), bytes_of(&entry));
        }
        shifts.apply_to(&mut self.nt_headers.file_header.pointer_to_symbol_table);
    }

    /// Writes the new sections and lists them.
    fn append_added(&mut self, edit: &mut Edit) {
        let mut offset = self.added_offset();
        for (address, section) in &self.added {
            let raw_size = section.size().next_multiple_of(self.file_alignment());
            edit.copy(section.copy.clone(), offset);
            edit.write(
                offset + section.copy.end - section.copy.start,
                &section.bytes,
            );
            let mut header = ImageSectionHeader {
                name: section.name,
                virtual_size: field(section.size()),
                virtual_address: field(*address),
                size_of_raw_data: field(raw_size),
                pointer_to_raw_data: field(offset),
                ..ImageSectionHeader::default()
            };
            header.characteristics.set(LE, section.flags);
            self.sections.push(header);
            offset += raw_size;
        }
    }

    /// Moves the `tail` up past the new sections, in memory and in number.
    fn append_tail(&mut self, tail: Vec<ImageSectionHeader>, edit: &mut Edit, shifts: &Shifts) {
        let distance = self.added_virtual_size();
        for mut section in tail {
            add_to(&mut section.virtual_address, distance);
            self.sections.push(section);
        }
        for index in MOVABLE_DIRECTORIES {
            if let Some(directory) = self.directories.get_mut(index)
                && u64::from(directory.virtual_address.get(LE)) >= self.old.fixed_end()
            {
                add_to(&mut directory.virtual_address, distance);
            }
        }
        for &(offset, address) in &self.old.tail.addresses {
            edit.write(
                shifts.apply(offset),
                bytes_of(&field(u64::from(address) + distance)),
            );
        }
        for &(offset, number) in &self.old.tail.section_numbers {
            edit.write(
                shifts.apply(offset),
                &number.wrapping_add(self.added.len() as u16).to_le_bytes(),
            );
        }
    }

    fn write_headers(&self, edit: &mut Edit) {
        let mut nt_headers = self.nt_headers;
        nt_headers
            .file_header
            .number_of_sections
            .set(LE, self.sections.len() as u16);
        let header = &mut nt_headers.optional_header;
        add_to(&mut header.size_of_headers, self.header_growth());
        add_to(&mut header.size_of_image, self.added_virtual_size());
        let data_size = u64::from(header.size_of_initialized_data.get(LE)) + self.added_raw_size();
        header.size_of_initialized_data =
            field(data_size.saturating_sub(self.dropped.unwrap_or(0)));
        // A checksum of zero means that the file has none.
        if std::mem::take(&mut header.check_sum).get(LE) != 0 {
            let field = offset_of!(ImageNtHeaders64, optional_header)
                + offset_of!(ImageOptionalHeader64, check_sum);
            edit.checksum_at = Some(self.old.nt_offset + field as u64);
        }
        let bytes = [bytes_of(&nt_headers), bytes_of_slice(&self.directories)];
        edit.write(self.old.nt_offset, &bytes.concat());
        edit.write(self.old.table_range().start, bytes_of_slice(&self.sections));
    }
}
