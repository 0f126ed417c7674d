//! Plans the edit that gives a split PE bundles again, in a new last section.

use super::image::{BUNDLE_SECTION, PeImage, raw_range};
use super::rewrite::Shifts;
use crate::binary::edit::Edit;
use crate::binary::wrapper::{self, Wrapper};
use crate::error::{Error, Result};
use object::pe::ImageSectionHeader;
use object::{LittleEndian as LE, U32};

const UNUSED_SECTION: &[u8; 8] = b".kpackun";

impl PeImage {
    /// Makes room for `size` bytes, and aims each wrapper at its distance into them. Returns their
    /// file offset too.
    pub fn unpack(&self, size: u64, wrappers: &[(&Wrapper, u64)]) -> Result<(Edit, u64)> {
        let mut nt_headers = self.nt_headers;
        let header = &mut nt_headers.optional_header;
        let [unit, page, headers_end, address] = [
            header.file_alignment,
            header.section_alignment,
            header.size_of_headers,
            header.size_of_image,
        ]
        .map(|it| u64::from(it.get(LE)));
        let (address, raw_size) = (address.next_multiple_of(page), size.next_multiple_of(unit));
        let table_end = self.table_range().end + size_of::<ImageSectionHeader>() as u64;
        let growth = table_end.saturating_sub(headers_end).next_multiple_of(unit);
        let first = self
            .sections
            .iter()
            .map(|it| u64::from(it.virtual_address.get(LE)))
            .min()
            .unwrap_or(0);
        let end = self
            .sections
            .iter()
            .map(|it| raw_range(it).end)
            .max()
            .unwrap_or(0);
        if page < 4096
            || headers_end + growth > first
            || headers_end > raw_range(&self.sections[self.section]).start
        {
            return Err(Error::new("it has no room for another section header"));
        }
        if (address + size).max(self.file_size + raw_size) >= 1 << 31 {
            return Err(Error::new(
                "its code would pass the 2 GiB that a PE can hold",
            ));
        }

        // Data after the last section stays after it.
        let offset = end.next_multiple_of(unit) + growth;
        let shifts = Shifts(vec![
            (headers_end, growth as i64),
            (end, (offset - growth - end + raw_size) as i64),
        ]);
        let mut edit = Edit::default();
        for range in [0..headers_end, headers_end..end, end..self.file_size] {
            edit.copy(range.clone(), shifts.apply(range.start));
        }
        edit.size = shifts.apply(self.file_size);
        for &(wrapper, distance) in wrappers {
            edit.write(
                shifts.apply(wrapper.offset),
                &wrapper::fat_bytes(self.image_base() + address + distance),
            );
        }

        let number = |value: u64| U32::new(LE, value as u32);
        let mut sections = self.shifted_sections(&shifts);
        let old = sections[self.section];
        sections[self.section].name = *UNUSED_SECTION;
        sections.push(ImageSectionHeader {
            name: *BUNDLE_SECTION,
            virtual_size: number(size),
            virtual_address: number(address),
            size_of_raw_data: number(raw_size),
            pointer_to_raw_data: number(offset),
            ..old
        });
        header.size_of_headers = number(headers_end + growth);
        header.size_of_image = number((address + size).next_multiple_of(page));
        header.size_of_initialized_data =
            number(u64::from(header.size_of_initialized_data.get(LE)) + raw_size);
        nt_headers
            .file_header
            .number_of_sections
            .set(LE, sections.len() as u16);
        self.write_headers(&mut edit, nt_headers, &sections, &shifts);
        Ok((edit, offset))
    }
}
