//! Makes room for a longer program header table at the front of the file.
//!
//! A table anywhere else breaks strip, patchelf, and kernels that take `AT_PHDR` from its offset.

use super::Image;
use super::headers::{EHDR_SIZE, Headers, PHDR_SIZE, Section, overlap, within};
use object::elf::{self, DynamicTag};
use std::ops::Range;

/// patchelf 0.14 adds this many headers without checking that they fit.
const SPARE_HEADERS: u64 = 3;

/// What gives way to the table.
#[derive(Debug)]
pub(super) struct Front {
    /// The index of the PT_LOAD that maps the start of the file.
    pub load: usize,
    /// `.interp` and notes, which stay in the first page, `shift` bytes later.
    pub slid: Vec<usize>,
    pub shift: u64,
    /// The dynamic tables that go after the marker, each with the offset of its `DT_` entry.
    pub evicted: Vec<(usize, u64)>,
    /// What the evicted tables leave free. The first section that stays in place begins at its end.
    pub vacant: Range<u64>,
}

fn slides(headers: &Headers, section: &Section) -> bool {
    section.sh_type == elf::SHT_NOTE || headers.name(section) == b".interp"
}

/// The dynamic entry that alone leads to a section of this type.
fn dynamic_tag(section: &Section) -> Option<DynamicTag> {
    Some(match section.sh_type {
        elf::SHT_GNU_HASH => elf::DT_GNU_HASH,
        elf::SHT_HASH => elf::DT_HASH,
        elf::SHT_DYNSYM => elf::DT_SYMTAB,
        elf::SHT_STRTAB => elf::DT_STRTAB,
        elf::SHT_GNU_VERSYM => elf::DT_VERSYM,
        elf::SHT_GNU_VERDEF => elf::DT_VERDEF,
        elf::SHT_GNU_VERNEED => elf::DT_VERNEED,
        _ => return None,
    })
}

/// Whether `section` is of a kind that can give way.
pub(super) fn may_move(headers: &Headers, section: &Section) -> bool {
    section.is_allocated() && (slides(headers, section) || dynamic_tag(section).is_some())
}

impl Front {
    /// Plans room for `count` headers, or gives `None` if something is in the way that cannot move.
    pub fn plan(image: &Image, count: usize) -> Option<Self> {
        let Headers { segments, sections, .. } = &image.headers;
        let load = segments.iter().position(|s| s.p_type == elf::PT_LOAD && s.p_offset == 0)?;
        let mut order: Vec<usize> =
            (0..sections.len()).filter(|&i| sections[i].file_size() > 0).collect();
        order.sort_by_key(|&index| sections[index].sh_offset);

        let table_end = EHDR_SIZE + (count as u64 + SPARE_HEADERS) * PHDR_SIZE;
        let mut front =
            Self { load, slid: Vec::new(), shift: 0, evicted: Vec::new(), vacant: table_end..0 };
        for index in order {
            let section = &sections[index];
            if section.sh_offset >= front.vacant.start {
                front.vacant.end = section.sh_offset;
                break;
            }
            let free_to_move = may_move(&image.headers, section)
                && image.headers.load_of(section) == Some(load)
                && !image.references.pinned.contains(&index);
            if !free_to_move {
                return None;
            }
            if let Some(tag) = dynamic_tag(section) {
                front.evicted.push((index, image.dynamic.entry(tag, section.sh_addr)?.offset));
                continue;
            }
            // One shift for all keeps the notes of a PT_NOTE together.
            if front.slid.is_empty() {
                front.shift = (table_end - section.sh_offset).next_multiple_of(8);
            }
            if !front.shift.is_multiple_of(section.sh_addralign.max(1)) {
                return None;
            }
            front.slid.push(index);
            front.vacant.start = section.file_range().end + front.shift;
        }
        (front.vacant.start <= front.vacant.end.min(segments[load].p_filesz)
            && front.segments_follow(image))
        .then_some(front)
    }

    /// The old place of the sections that slide.
    pub fn slid_range(&self, headers: &Headers) -> Range<u64> {
        let range = |index: &usize| headers.sections[*index].file_range();
        self.slid.first().map_or(0, |first| range(first).start)
            ..self.slid.last().map_or(0, |last| range(last).end)
    }

    /// Whether each other segment in the changed range can slide with its sections.
    fn segments_follow(&self, image: &Image) -> bool {
        let slid = self.slid_range(&image.headers);
        image.headers.segments.iter().enumerate().all(|(index, segment)| {
            index == self.load
                || segment.p_type == elf::PT_PHDR
                || !overlap(&segment.file_range(), &(0..self.vacant.end))
                || (segment.p_type != elf::PT_LOAD && within(&segment.file_range(), &slid))
        })
    }
}
