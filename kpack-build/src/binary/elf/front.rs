//! Makes room for a longer program header table at the front of the file.
//!
//! A table anywhere else breaks strip, patchelf, and kernels that take `AT_PHDR` from its offset.

use super::headers::{EHDR_SIZE, Headers, PHDR_SIZE, Segment, within};
use super::image::ElfImage;
use super::movable::{dynamic_tag, may_move};
use crate::binary::region::overlap;
use object::elf;
use std::ops::Range;

/// patchelf adds up to this many headers. If it has to evict the notes for them, a later strip
/// misplaces what follows.
const SPARE_HEADERS: u64 = 3;

/// The sections that move to make room for the table.
#[derive(Debug)]
pub(super) struct Front {
    /// The index of the PT_LOAD that maps the start of the file.
    pub load: usize,
    /// The notes and `.interp`, which stay in the first page, each with how far it slides.
    pub slid: Vec<(usize, u64)>,
    /// The dynamic tables that go after the marker, each with the offset of its `DT_` entry.
    pub evicted: Vec<(usize, u64)>,
    /// The padding of an earlier rewrite, if it is in the way. It shrinks to the vacant range.
    pub pad: Option<usize>,
    /// What the evicted tables leave free. The first section that stays in place begins at its end.
    pub vacant: Range<u64>,
}

impl Front {
    /// Plans room for `count` headers, or gives `None` if something is in the way that cannot move.
    pub fn plan(image: &ElfImage, count: usize) -> Option<Self> {
        let Headers {
            segments, sections, ..
        } = &image.headers;
        let load = segments
            .iter()
            .position(|s| s.p_type == elf::PT_LOAD && s.p_offset == 0)?;
        let mut order: Vec<usize> = (0..sections.len())
            .filter(|&i| sections[i].file_size() > 0)
            .collect();
        order.sort_by_key(|&index| sections[index].sh_offset);

        let table_end = EHDR_SIZE + (count as u64 + SPARE_HEADERS) * PHDR_SIZE;
        let mut front = Self {
            load,
            slid: Vec::new(),
            evicted: Vec::new(),
            pad: None,
            vacant: 0..0,
        };
        let (mut notes_end, mut interp) = (table_end, None);
        for index in order {
            let section = &sections[index];
            front.vacant.start = notes_end + interp.map_or(0, |it: usize| sections[it].sh_size);
            if section.sh_offset >= front.vacant.start {
                front.vacant.end = section.sh_offset;
                break;
            }
            if image.headers.name(section) == super::image::PAD_SECTION.as_bytes()
                && front.pad.is_none()
            {
                front.pad = Some(index);
                continue;
            }
            let free_to_move = may_move(&image.headers, section)
                && image.headers.load_of(section) == Some(load)
                && !image.references.pinned.contains(&index);
            if !free_to_move {
                return None;
            }
            if let Some(tag) = dynamic_tag(section) {
                front
                    .evicted
                    .push((index, image.dynamic.entry(tag, section.sh_addr)?.offset));
            } else if section.sh_type == elf::SHT_NOTE {
                // One distance for all keeps the notes of a PT_NOTE together.
                let own = table_end
                    .saturating_sub(section.sh_offset)
                    .next_multiple_of(8);
                let distance = front.slid.first().map_or(own, |first| first.1);
                front.slid.push((index, distance));
                notes_end = section.file_range().end + distance;
            } else if interp.replace(index).is_some() {
                return None;
            }
        }
        // `.interp` goes last, because `objcopy --only-keep-debug` cannot handle a gap, then `.interp`, then
        // notes.
        if let Some(index) = interp {
            front
                .slid
                .push((index, notes_end.checked_sub(sections[index].sh_offset)?));
        }
        let aligned = |&(index, distance): &(usize, u64)| {
            distance.is_multiple_of(sections[index].sh_addralign.max(1))
        };
        let fits = front.vacant.start <= front.vacant.end.min(segments[load].p_filesz);
        (fits && front.slid.iter().all(aligned) && front.segments_follow(&image.headers))
            .then_some(front)
    }

    /// How far `segment` slides, if it consists of sections that slide together.
    pub fn distance(&self, headers: &Headers, segment: &Segment) -> Option<u64> {
        let range = |index: usize| headers.sections[index].file_range();
        let mut covered = self
            .slid
            .iter()
            .filter(|(index, _)| overlap(&range(*index), &segment.file_range()));
        let &(first, distance) = covered.next()?;
        let last = covered.try_fold(first, |_, it| (it.1 == distance).then_some(it.0))?;
        let sections = range(first).start..range(last).end;
        (segment.p_type != elf::PT_LOAD && within(&segment.file_range(), &sections))
            .then_some(distance)
    }

    /// Whether each other segment in the changed range can slide with its sections.
    fn segments_follow(&self, headers: &Headers) -> bool {
        // patchelf 0.14 leaves PT_GNU_PROPERTY behind when it moves the note.
        let is_abandoned = |segment: &Segment| {
            segment.p_type == elf::PT_GNU_PROPERTY
                && !headers
                    .sections
                    .iter()
                    .any(|it| it.sh_type == elf::SHT_NOTE && it.sh_offset == segment.p_offset)
        };
        headers.segments.iter().enumerate().all(|(index, segment)| {
            index == self.load
                || is_abandoned(segment)
                || segment.p_type == elf::PT_PHDR
                || !overlap(&segment.file_range(), &(0..self.vacant.end))
                || self.distance(headers, segment).is_some()
        })
    }
}
