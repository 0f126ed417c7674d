//! Takes the place of the bundles out of the file, while every address of code and data stays.

use super::front::Front;
use super::headers::{EHDR_SIZE, Headers, PHDR_SIZE};
use super::image::ElfImage;
use crate::binary::region::overlap;
use object::{LittleEndian as LE, U16, U64, elf};
use std::ops::Range;

pub(super) const MIN_PAGE_SIZE: u64 = 4096;

/// The headers after the cut, and how the bytes move.
pub(super) struct Cut {
    pub headers: Headers,
    pub front: Option<Front>,
    /// How far everything after the bundles drops in the file.
    pub drop: u64,
    /// The old file range of the sections that are not loaded, such as debug data, and their new offset if they
    /// move behind a last segment.
    pub unloaded: Option<(Range<u64>, u64)>,
}

impl Cut {
    /// The layout as it is.
    pub fn none(image: &ElfImage) -> Self {
        Self {
            headers: image.headers.clone(),
            front: None,
            drop: 0,
            unloaded: None,
        }
    }

    /// Cuts the bundles out, and leaves room for `more` program headers. Returns `None` if no page would be
    /// freed, or if the layout does not allow a cut.
    pub fn plan(image: &ElfImage, marker_size: u64, more: usize) -> Option<Self> {
        let old = &image.headers;
        let (fatbin, load) = (&old.sections[image.fatbin], &old.segments[image.load]);
        let overlaps = old.segments.iter().enumerate().any(|(index, other)| {
            index != image.load
                && (overlap(&other.file_range(), &fatbin.file_range())
                    || overlap(&other.address_range(), &fatbin.address_range()))
        });
        if overlaps {
            return None;
        }
        let has_second_half = load.address_range().end > fatbin.address_range().end;
        let count = old.segments.len() + usize::from(has_second_half) + more;
        // A table after the cut would move in the file but not in memory, so it returns to the front.
        let front = match count > old.segments.len()
            || old.program_header_range().start > fatbin.sh_offset
        {
            true => Some(Front::plan(image, count)?),
            false => None,
        };

        let mut new = old.clone();
        let mut kept = marker_size;
        for &index in front.iter().flat_map(|front| &front.evicted) {
            let table = &mut new.sections[index];
            table.sh_addr = (fatbin.sh_addr + kept).next_multiple_of(table.sh_addralign.max(1));
            table.sh_offset = fatbin.sh_offset + (table.sh_addr - fatbin.sh_addr);
            kept = table.address_range().end - fatbin.sh_addr;
            if kept > fatbin.sh_size {
                return None;
            }
        }
        let page = page_size(old);
        let drop = (fatbin.sh_size - kept) / page * page;
        if drop == 0 {
            return None;
        }

        if let Some(front) = &front {
            slide(old, &mut new, front, count);
        }
        cut_load(image, &mut new, kept, has_second_half);
        let offsets = new
            .sections
            .iter_mut()
            .map(|section| &mut section.sh_offset);
        let offsets = offsets.chain(new.segments.iter_mut().map(|segment| &mut segment.p_offset));
        offsets
            .filter(|offset| **offset >= fatbin.file_range().end)
            .for_each(|offset| *offset -= drop);
        Some(Self {
            headers: new,
            front,
            drop,
            unloaded: None,
        })
    }
}

pub(super) fn page_size(headers: &Headers) -> u64 {
    headers
        .loads()
        .map(|load| load.p_align)
        .fold(MIN_PAGE_SIZE, u64::max)
}

/// Puts a table of `count` program headers at the front, and the sections that slide after it.
pub(super) fn slide(old: &Headers, headers: &mut Headers, front: &Front, count: usize) {
    let used = front.used(old, EHDR_SIZE + count as u64 * PHDR_SIZE);
    let load = &mut headers.segments[front.load];
    load.p_filesz = load.p_filesz.max(used);
    load.p_memsz = load.p_memsz.max(used);
    let load = *load;
    for segment in &mut headers.segments {
        if segment.p_type == elf::PT_PHDR {
            (segment.p_offset, segment.p_vaddr, segment.p_paddr) = (0, load.p_vaddr, load.p_paddr);
            segment.advance(EHDR_SIZE);
            segment.p_filesz = count as u64 * PHDR_SIZE;
            segment.p_memsz = segment.p_filesz;
        } else if front.takes_along(old, segment) {
            segment.advance(front.distance);
        }
    }
    for &index in &front.slid {
        headers.sections[index].sh_offset += front.distance;
        headers.sections[index].sh_addr += front.distance;
    }
    headers.file.e_phoff = U64::new(LE, EHDR_SIZE);
    headers.file.e_phnum = U16::new(LE, count as u16);
}

/// Ends the PT_LOAD `kept` bytes into the bundle section, and gives what followed one of its own.
fn cut_load(image: &ElfImage, headers: &mut Headers, kept: u64, has_second_half: bool) {
    let fatbin = &image.headers.sections[image.fatbin];
    let whole = headers.segments[image.load];
    let first = &mut headers.segments[image.load];
    // A plain gap follows: old kernels get a zero-filled tail in the middle of a program wrong.
    first.p_filesz = fatbin.sh_addr + kept - whole.p_vaddr;
    first.p_memsz = first.p_filesz;
    if has_second_half {
        let rest = fatbin.address_range().end..whole.p_vaddr + whole.p_filesz;
        let sections = headers
            .sections
            .iter()
            .filter(|section| section.is_allocated());
        let start = sections
            .map(|section| section.sh_addr)
            .filter(|at| rest.contains(at))
            .min();
        let distance = start.unwrap_or(rest.start) - whole.p_vaddr;
        let mut second = whole;
        second.advance(distance);
        second.p_filesz -= distance;
        second.p_memsz -= distance;
        headers.segments.insert(image.load + 1, second);
    }
}
