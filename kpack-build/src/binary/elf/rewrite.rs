//! Plans the edit that turns a fat binary into a host-only one.

use super::cut::Cut;
use super::headers::{Headers, Section};
use super::image::{ElfImage, MARKER_SECTION, PAD_SECTION};
use crate::binary::edit::Edit;
use crate::binary::wrapper::{self, POINTER, Wrapper};
use object::pod::{bytes_of, bytes_of_slice};
use object::{I64, LittleEndian as LE, U16, U64, elf};
use std::ops::Range;

/// The offset of `d_val` in a dynamic entry.
const D_VAL: u64 = 8;

/// The steps that splitting and unpacking share.
pub(super) struct Rewrite<'a> {
    image: &'a ElfImage,
    cut: Cut,
    /// The sections whose address changes.
    moved: Vec<usize>,
    edit: Edit,
}

impl ElfImage {
    /// `wrappers` holds each with its index.
    pub fn rewrite(&self, marker: &[u8], wrappers: &[(Wrapper, u32)]) -> Edit {
        let uncut = || Cut { headers: self.headers.clone(), front: None, drop: 0 };
        let mut rewrite =
            Rewrite::new(self, Cut::plan(self, marker.len() as u64).unwrap_or_else(uncut));
        let end = rewrite.copy_contents();
        rewrite.place_marker(marker);
        rewrite.finish_front();
        let address = rewrite.fatbin().sh_addr;
        rewrite.aim_wrappers(
            wrappers
                .iter()
                .map(|(it, index)| (it, address, wrapper::split_bytes(address, *index)))
                .collect(),
        );
        rewrite.update_symbols();
        rewrite.finish(end)
    }
}

impl<'a> Rewrite<'a> {
    pub fn new(image: &'a ElfImage, cut: Cut) -> Self {
        let moved = cut
            .front
            .iter()
            .flat_map(|front| front.slid.iter().chain(&front.evicted).map(|(index, _)| *index));
        Self { image, moved: moved.collect(), cut, edit: Edit::default() }
    }

    fn fatbin(&self) -> Section {
        self.image.headers.sections[self.image.fatbin]
    }

    /// Copies all but the bundles, and returns where it ends.
    pub fn copy_contents(&mut self) -> u64 {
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

    /// By it a later run knows an unpacked binary.
    pub fn copy_marker(&mut self) {
        let marker = self.fatbin().file_range();
        self.edit.copy(marker.clone(), marker.start);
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

        if self.cut.drop == 0 {
            add_pad(
                headers,
                self.image.load,
                fatbin.sh_offset + sh_size..fatbin.file_range().end,
                None,
            );
        }
    }

    /// Covers what the evicted tables have left, and tells the loader where they are.
    pub fn finish_front(&mut self) {
        let Some(front) = &self.cut.front else { return };
        if !front.evicted.is_empty() || front.pad.is_some() {
            add_pad(&mut self.cut.headers, front.load, front.vacant.clone(), front.pad);
        }
        for (index, entry) in front.evicted.clone() {
            self.patch(entry + D_VAL, &self.cut.headers.sections[index].sh_addr.to_le_bytes());
        }
    }

    /// Takes each wrapper, in order, with its new pointer and bytes. The stored pointer serves RELR
    /// and fixed addresses. A RELA entry overrides it.
    pub fn aim_wrappers(&mut self, wrappers: Vec<(&Wrapper, u64, Vec<u8>)>) {
        for (wrapper, _, bytes) in &wrappers {
            self.patch(wrapper.offset, bytes);
        }
        for &(offset, mut rela) in &self.image.references.relocations {
            let at = wrappers
                .binary_search_by_key(&rela.r_offset.get(LE), |(it, ..)| it.address + POINTER);
            rela.set_r_info(LE, false, 0, self.image.machine.relative);
            rela.r_addend = I64::new(LE, wrappers[at.expect("it is a wrapper's")].1 as i64);
            self.patch(offset, bytes_of(&rela));
        }
    }

    pub fn update_symbols(&mut self) {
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
    pub fn finish(mut self, end: u64) -> Edit {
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
        self.edit
    }
}

pub(super) fn add_name(headers: &mut Headers, name: &str) -> u32 {
    let offset = headers.names.len() as u32;
    headers.names.extend(name.bytes().chain([0]));
    offset
}

/// Covers `range`, as far as it lies in the segment `load`, with a section: tools that lay a file out
/// again take other bytes for free space. Unless it is the `old` one, it comes last, so that no
/// section index changes.
fn add_pad(headers: &mut Headers, load: usize, range: Range<u64>, old: Option<usize>) {
    let load = headers.segments[load];
    let sh_size = range.end.min(load.file_range().end).saturating_sub(range.start);
    let (sh_type, sh_flags, sh_addr) =
        (elf::SHT_PROGBITS, elf::SHF_ALLOC, load.address_of(range.start));
    let pad = Section {
        sh_type,
        sh_flags,
        sh_addr,
        sh_offset: range.start,
        sh_size,
        sh_addralign: 1,
        ..Section::default()
    };
    if let Some(old) = old {
        headers.sections[old] = Section { sh_name: headers.sections[old].sh_name, ..pad };
    } else if sh_size > 0 {
        let sh_name = add_name(headers, PAD_SECTION);
        headers.sections.push(Section { sh_name, ..pad });
    }
}
