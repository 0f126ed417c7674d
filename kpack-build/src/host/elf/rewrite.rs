//! Plans the edit that turns a fat binary into a host-only one.

use super::cut::Cut;
use super::headers::{Headers, Section};
use super::{Image, MARKER_SECTION, PAD_SECTION};
use crate::host::{Edit, wrapper};
use object::pod::{bytes_of, bytes_of_slice};
use object::{I64, LittleEndian as LE, U16, U64, elf};
use std::ops::Range;

/// The offset of `d_val` in a dynamic entry.
const D_VAL: u64 = 8;

struct Rewrite<'a> {
    image: &'a Image,
    cut: Cut,
    /// The sections whose address changes.
    moved: Vec<usize>,
    edit: Edit,
}

impl Image {
    /// `wrappers` holds the file offset and the index of each.
    pub fn rewrite(&self, marker: &[u8], wrappers: &[(u64, u32)]) -> Edit {
        let uncut = || Cut { headers: self.headers.clone(), front: None, drop: 0 };
        let cut = Cut::plan(self, marker.len() as u64).unwrap_or_else(uncut);
        let moved = cut
            .front
            .iter()
            .flat_map(|front| front.slid.iter().chain(&front.evicted).map(|(index, _)| *index));
        let mut rewrite =
            Rewrite { image: self, moved: moved.collect(), cut, edit: Edit::default() };
        let end = rewrite.copy_contents();
        rewrite.place_marker(marker);
        rewrite.aim_wrappers(wrappers);
        rewrite.update_symbols();
        rewrite.write_headers(end);
        rewrite.edit
    }
}

impl Rewrite<'_> {
    fn fatbin(&self) -> Section {
        self.image.headers.sections[self.image.fatbin]
    }

    /// Copies all but the bundles, and returns where it ends.
    fn copy_contents(&mut self) -> u64 {
        let (old, bundles) = (&self.image.headers, self.fatbin().file_range());
        let start = self.cut.front.as_ref().map_or(0, |front| front.vacant.end);
        self.edit.copy(start..bundles.start, start);
        for &index in &self.moved {
            self.edit
                .copy(old.sections[index].file_range(), self.cut.headers.sections[index].sh_offset);
        }
        self.edit.copy(bundles.end..old.content_end(), bundles.end - self.cut.drop);
        self.edit.freed = self.cut.drop > 0;
        old.content_end() - self.cut.drop
    }

    /// Writes `bytes` over what was at `offset` in the old file.
    fn patch(&mut self, offset: u64, bytes: &[u8]) {
        let old = &self.image.headers.sections;
        let new_offset =
            match self.moved.iter().find(|&&index| old[index].file_range().contains(&offset)) {
                Some(&index) => {
                    self.cut.headers.sections[index].sh_offset + (offset - old[index].sh_offset)
                }
                None if offset >= self.fatbin().file_range().end => offset - self.cut.drop,
                None => offset,
            };
        self.edit.write(new_offset, bytes);
    }

    fn place_marker(&mut self, marker: &[u8]) {
        let fatbin = self.fatbin();
        self.edit.write(fatbin.sh_offset, marker);
        let headers = &mut self.cut.headers;
        let sh_name = add_name(headers, MARKER_SECTION);
        let sh_size = marker.len() as u64;
        headers.sections[self.image.fatbin] =
            Section { sh_name, sh_size, sh_addralign: 1, ..fatbin };

        // Tools that lay a file out again take bytes that no section covers for free space.
        match &self.cut.front {
            Some(front) if !front.evicted.is_empty() => {
                add_pad(headers, front.load, front.vacant.clone())
            }
            _ if self.cut.drop == 0 => {
                add_pad(
                    headers,
                    self.image.load,
                    fatbin.sh_offset + sh_size..fatbin.file_range().end,
                );
            }
            _ => {}
        }
        let evicted = self.cut.front.as_ref().map(|front| front.evicted.clone());
        for (index, entry) in evicted.unwrap_or_default() {
            self.patch(entry + D_VAL, &self.cut.headers.sections[index].sh_addr.to_le_bytes());
        }
    }

    /// The stored pointer serves RELR and fixed addresses. A RELA entry overrides it.
    fn aim_wrappers(&mut self, wrappers: &[(u64, u32)]) {
        let marker = self.fatbin().sh_addr;
        for &(offset, index) in wrappers {
            self.patch(offset, &wrapper::split_bytes(marker, index));
        }
        for &(offset, mut rela) in &self.image.references.relocations {
            rela.set_r_info(LE, false, 0, self.image.machine.relative);
            rela.r_addend = I64::new(LE, marker as i64);
            self.patch(offset, bytes_of(&rela));
        }
    }

    fn update_symbols(&mut self) {
        for symbol in &self.image.references.symbols {
            let mut new = symbol.value;
            let (index, value) = (usize::from(new.st_shndx.get(LE).0), new.st_value.get(LE));
            let (from, to) =
                (&self.image.headers.sections[index], &self.cut.headers.sections[index]);
            if index == self.image.fatbin {
                new.st_value = U64::new(LE, to.sh_addr);
                new.st_size = U64::new(LE, new.st_size.get(LE).min(to.sh_size));
                // Or a fat library with the same symbol would bind to the marker.
                if symbol.dynamic {
                    new.st_other = new.st_other.with_visibility(elf::STV_HIDDEN);
                }
            } else if self.moved.contains(&index)
                && (from.sh_addr..=from.address_range().end).contains(&value)
            {
                new.st_value = U64::new(LE, to.sh_addr + (value - from.sh_addr));
            } else {
                continue;
            }
            self.patch(symbol.offset, bytes_of(&new));
        }
    }

    /// The section names and headers have grown, so they go to the `end` of the file.
    fn write_headers(&mut self, end: u64) {
        let Headers { file, segments, sections, shstrndx, names } = &mut self.cut.headers;
        sections[*shstrndx].sh_offset = end;
        sections[*shstrndx].sh_size = names.len() as u64;
        let e_shoff = (end + names.len() as u64).next_multiple_of(8);
        file.e_shoff = U64::new(LE, e_shoff);
        file.e_shnum = U16::new(LE, sections.len() as u16);

        let segments: Vec<_> = segments.iter().map(|segment| segment.encode()).collect();
        let sections: Vec<_> = sections.iter().map(Section::encode).collect();
        self.edit.write(0, bytes_of(file));
        self.edit.write(file.e_phoff.get(LE), bytes_of_slice(&segments));
        self.edit.write(end, names);
        self.edit.write(e_shoff, bytes_of_slice(&sections));
        self.edit.size = self.cut.headers.section_header_range().end;
    }
}

fn add_name(headers: &mut Headers, name: &str) -> u32 {
    let offset = headers.names.len() as u32;
    headers.names.extend(name.bytes().chain([0]));
    offset
}

/// Covers `range`, as far as it lies in the segment `load`, with a section. It is the last, so that
/// no section index changes.
fn add_pad(headers: &mut Headers, load: usize, range: Range<u64>) {
    let load = headers.segments[load];
    let sh_size = range.end.min(load.file_range().end).saturating_sub(range.start);
    if sh_size > 0 {
        let sh_name = add_name(headers, PAD_SECTION);
        headers.sections.push(Section {
            sh_name,
            sh_type: elf::SHT_PROGBITS,
            sh_flags: elf::SHF_ALLOC,
            sh_addr: load.address_of(range.start),
            sh_offset: range.start,
            sh_size,
            sh_addralign: 1,
            ..Section::default()
        });
    }
}
