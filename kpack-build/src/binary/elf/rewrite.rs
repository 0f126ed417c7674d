//! Plans the edit that turns a fat binary into a host-only one.

use super::cut::Cut;
use super::front::Front;
use super::headers::{Headers, Section};
use super::hooks::Slot;
use super::image::{ElfImage, MARKER_SECTION, PAD_SECTION};
use super::movable::entry_of;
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
    /// The old range of what is not loaded, and its new offset.
    unloaded: (Range<u64>, u64),
    edit: Edit,
}

impl ElfImage {
    /// `wrappers` holds each with its index.
    pub fn rewrite(&self, marker: &[u8], wrappers: &[(Wrapper, u32)]) -> Edit {
        let cut = Cut::plan(self, marker.len() as u64, 0).unwrap_or_else(|| Cut::none(self));

        let mut rewrite = Rewrite::new(self, cut);
        rewrite.split(self.fatbin, marker, wrappers);
        rewrite.finish()
    }

    /// Keeps the first `size` bytes of the bundle section, which the caller writes. `moved` gives the new
    /// address of each old one in it.
    pub fn shrink(
        &self,
        size: u64,
        wrappers: &[(Wrapper, u32)],
        moved: impl Fn(u64) -> u64,
    ) -> Edit {
        let mut rewrite = Rewrite::new(
            self,
            Cut::plan(self, size, 0).unwrap_or_else(|| Cut::none(self)),
        );
        rewrite.copy_contents(self.headers.loaded_end());
        rewrite.resize(self.fatbin, size);
        rewrite.finish_front();
        let addresses = wrappers
            .iter()
            .map(|(it, _)| (it, moved(it.pointer.unwrap_or(0))));
        rewrite.aim_wrappers(
            addresses
                .map(|(it, address)| (it, address, wrapper::fat_bytes(address)))
                .collect(),
        );
        rewrite.update_symbols(Some(&moved));
        rewrite.finish()
    }
}

impl<'a> Rewrite<'a> {
    pub fn new(image: &'a ElfImage, cut: Cut) -> Self {
        let moved = cut.front.as_ref().map(Front::moved).unwrap_or_default();
        let (start, end) = (image.headers.loaded_end(), image.headers.content_end());
        let unloaded = cut
            .unloaded
            .clone()
            .unwrap_or((start..end, start - cut.drop));
        Self {
            image,
            moved,
            unloaded,
            cut,
            edit: Edit::default(),
        }
    }

    fn fatbin(&self) -> Section {
        self.image.headers.sections[self.image.fatbin]
    }

    /// Replaces the bundles with `marker`, which goes in the section `index`.
    pub fn split(&mut self, index: usize, marker: &[u8], wrappers: &[(Wrapper, u32)]) {
        self.copy_contents(self.image.headers.loaded_end());
        self.place_marker(index, marker);
        self.finish_front();
        let address = self.image.headers.sections[index].sh_addr;
        self.aim_wrappers(
            wrappers
                .iter()
                .map(|(it, index)| (it, address, wrapper::split_bytes(address, *index)))
                .collect(),
        );
        self.update_symbols(None);
    }

    /// Copies what is loaded before `end` but the bundles, and what is not loaded.
    pub fn copy_contents(&mut self, end: u64) {
        let (old, bundles) = (&self.image.headers, self.fatbin().file_range());
        let start = self.cut.front.as_ref().map_or(0, |front| front.end);
        self.edit.copy(start..bundles.start, start);
        for &index in &self.moved {
            self.edit.copy(
                old.sections[index].file_range(),
                self.cut.headers.sections[index].sh_offset,
            );
        }
        self.edit
            .copy(bundles.end..end, bundles.end - self.cut.drop);
        let (unloaded, to) = self.unloaded.clone();
        self.edit.copy(unloaded, to);
        self.edit.freed = self.cut.drop > 0;
    }

    /// Writes `bytes` at `offset` in the new file.
    pub fn write(&mut self, offset: u64, bytes: &[u8]) {
        self.edit.write(offset, bytes);
    }

    /// Makes `slot` hold the address of `function`.
    pub fn aim_slot(&mut self, slot: &Slot, function: u64) {
        self.patch(slot.offset, &function.to_le_bytes());
        slot.relocation
            .iter()
            .for_each(|&relocation| self.aim_relocation(relocation, function));
    }

    fn aim_relocation(&mut self, (offset, mut rela): (u64, elf::Rela64<LE>), target: u64) {
        rela.set_r_info(LE, false, 0, self.image.machine.relative);
        rela.r_addend = I64::new(LE, target as i64);
        self.patch(offset, bytes_of(&rela));
    }

    /// Writes `bytes` over what was at `offset` in the old file.
    fn patch(&mut self, offset: u64, bytes: &[u8]) {
        let old = &self.image.headers.sections;
        let new_offset = match self
            .moved
            .iter()
            .find(|&&index| old[index].file_range().contains(&offset))
        {
            Some(&index) => {
                self.cut.headers.sections[index].sh_offset + (offset - old[index].sh_offset)
            }
            None if offset >= self.unloaded.0.start => {
                self.unloaded.1 + (offset - self.unloaded.0.start)
            }
            None if offset >= self.fatbin().file_range().end => offset - self.cut.drop,
            None => offset,
        };
        self.edit.write(new_offset, bytes);
    }

    fn place_marker(&mut self, index: usize, marker: &[u8]) {
        self.edit
            .write(self.image.headers.sections[index].sh_offset, marker);
        let sh_name = add_name(&mut self.cut.headers, MARKER_SECTION);
        let section = &mut self.cut.headers.sections[index];
        (section.sh_name, section.sh_addralign) = (sh_name, 1);
        self.resize(index, marker.len() as u64);
    }

    fn resize(&mut self, index: usize, size: u64) {
        let old = self.image.headers.sections[index];
        self.cut.headers.sections[index].sh_size = size;
        if self.cut.drop == 0 && index == self.image.fatbin {
            add_pad(
                &mut self.cut.headers,
                self.image.load,
                old.sh_offset + size..old.file_range().end,
            );
        }
    }

    /// Tells the dynamic loader where the tables have moved.
    pub fn finish_front(&mut self) {
        for index in self.moved.clone() {
            let table = &self.image.headers.sections[index];
            if let Some(entry) = entry_of(&self.image.dynamic, table) {
                let address = self.cut.headers.sections[index].sh_addr;
                self.patch(entry + D_VAL, &address.to_le_bytes());
            }
        }
    }

    /// Takes each wrapper, in order, with its new pointer and bytes. The stored pointer serves RELR
    /// and fixed addresses. A RELA entry overrides it.
    pub fn aim_wrappers(&mut self, wrappers: Vec<(&Wrapper, u64, Vec<u8>)>) {
        for (wrapper, _, bytes) in &wrappers {
            self.patch(wrapper.offset, bytes);
        }
        for &(offset, rela) in &self.image.references.relocations {
            let at = wrappers
                .binary_search_by_key(&rela.r_offset.get(LE), |(it, ..)| it.address + POINTER);
            self.aim_relocation((offset, rela), wrappers[at.expect("it is a wrapper's")].1);
        }
    }

    /// Symbols among the bundles go where these have `moved`, or else to the start of their section.
    pub fn update_symbols(&mut self, moved: Option<&dyn Fn(u64) -> u64>) {
        for symbol in &self.image.references.symbols {
            let mut new = symbol.value;
            let (index, value) = (usize::from(new.st_shndx.get(LE).0), new.st_value.get(LE));
            let (from, to) = (
                &self.image.headers.sections[index],
                &self.cut.headers.sections[index],
            );
            if index == self.image.fatbin {
                let value = moved.map_or(to.sh_addr, |moved| moved(value));
                new.st_value = U64::new(LE, value);
                new.st_size = U64::new(LE, new.st_size.get(LE).min(to.address_range().end - value));
                // The symbol becomes hidden, or a fat library with the same symbol would bind to the marker.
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

    /// The section names and headers have grown, so they go to the end of the file.
    pub fn finish(mut self) -> Edit {
        let (unloaded, to) = self.unloaded;
        let end = to + (unloaded.end - unloaded.start);
        let Headers {
            file,
            segments,
            sections,
            shstrndx,
            names,
        } = &mut self.cut.headers;
        sections[*shstrndx].sh_offset = end;
        sections[*shstrndx].sh_size = names.len() as u64;
        let e_shoff = (end + names.len() as u64).next_multiple_of(8);
        file.e_shoff = U64::new(LE, e_shoff);
        file.e_shnum = U16::new(LE, sections.len() as u16);

        let segments: Vec<_> = segments.iter().map(|segment| segment.encode()).collect();
        let sections: Vec<_> = sections.iter().map(Section::encode).collect();
        self.edit.write(0, bytes_of(file));
        self.edit
            .write(file.e_phoff.get(LE), bytes_of_slice(&segments));
        self.edit.write(end, names);
        self.edit.write(e_shoff, bytes_of_slice(&sections));
        self.edit.size = self.cut.headers.section_header_range().end;
        self.edit
    }
}

pub(super) fn add_name(headers: &mut Headers, name: &str) -> u32 {
    let name = [name.as_bytes(), &[0]].concat();
    let offset = memchr::memmem::find(&headers.names, &name).unwrap_or_else(|| {
        headers.names.extend(&name);
        headers.names.len() - name.len()
    });
    offset as u32
}

/// Covers `range`, as far as it lies in the segment `load`, with a section: tools that lay a file out
/// again take other bytes for free space. It comes last, so that no section index changes.
fn add_pad(headers: &mut Headers, load: usize, range: Range<u64>) {
    let load = headers.segments[load];
    let sh_size = range
        .end
        .min(load.file_range().end)
        .saturating_sub(range.start);
    let (sh_type, sh_flags, sh_addr) = (
        elf::SHT_PROGBITS,
        elf::SHF_ALLOC,
        load.address_of(range.start),
    );
    let pad = Section {
        sh_type,
        sh_flags,
        sh_addr,
        sh_offset: range.start,
        sh_size,
        sh_addralign: 1,
        ..Section::default()
    };
    if sh_size > 0 {
        let sh_name = add_name(headers, PAD_SECTION);
        headers.sections.push(Section { sh_name, ..pad });
    }
}
