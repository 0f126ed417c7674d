//! Makes room for a longer program header table at the front of the file.
//!
//! A table anywhere else breaks strip, patchelf, and kernels that take `AT_PHDR` from its offset.
//! The sections after it slide down together, to where a linker would have put them. patchelf moves
//! whatever lies just behind the table, so it then does to this binary what it does to the fat one.

use super::cut::MIN_PAGE_SIZE;
use super::headers::{EHDR_SIZE, Headers, PHDR_SIZE, Section, Segment, within};
use super::image::ElfImage;
use super::movable::{entry_of, is_dynamic_table, may_move};
use crate::binary::region::overlap;
use object::elf;

/// Notes and dynamic tables need no more than this.
const ALIGNMENT: u64 = 8;

/// The sections that move to make room for the table.
#[derive(Debug)]
pub(super) struct Front {
    /// The index of the PT_LOAD that maps the start of the file.
    pub load: usize,
    /// The sections that slide, in the order of the file, and how far they do.
    pub slid: Vec<usize>,
    pub distance: u64,
    /// The dynamic tables that the others push out. They go to another segment.
    pub evicted: Vec<usize>,
    /// The offset from which everything stays in place.
    pub end: u64,
}

impl Front {
    /// Plans room for `count` headers, or gives `None` if something is in the way that cannot move.
    pub fn plan(image: &ElfImage, count: usize) -> Option<Self> {
        let headers = &image.headers;
        let load = headers
            .segments
            .iter()
            .position(|it| it.p_type == elf::PT_LOAD && it.p_offset == 0)?;
        let mut order: Vec<(usize, &Section)> = headers.sections.iter().enumerate().collect();
        order.retain(|(_, section)| section.file_size() > 0);
        order.sort_by_key(|(_, section)| section.sh_offset);

        let table_end = EHDR_SIZE + count as u64 * PHDR_SIZE;
        let (_, first) = order.first()?;
        let shortfall = table_end.saturating_sub(first.sh_offset);
        let mut front = Self {
            load,
            slid: Vec::new(),
            distance: shortfall.next_multiple_of(ALIGNMENT),
            evicted: Vec::new(),
            end: room_of(headers, load),
        };
        for (index, section) in order {
            let is_in_the_way = section.sh_offset < front.used(headers, table_end);
            if !is_in_the_way || !front.can_slide(image, index) {
                front.end = front.end.min(section.sh_offset);
                break;
            }
            front.slid.push(index);
        }
        while front.used(headers, table_end) > front.end {
            front.take_last(headers)?;
        }
        front.segments_follow(headers).then_some(front)
    }

    /// Where the table, which ends at `table_end`, and the sections that slide will end.
    pub fn used(&self, headers: &Headers, table_end: u64) -> u64 {
        match self.slid.last() {
            Some(&last) => headers.sections[last].file_range().end + self.distance,
            None => table_end,
        }
    }

    fn can_slide(&self, image: &ElfImage, index: usize) -> bool {
        let section = &image.headers.sections[index];
        let is_found_again =
            !is_dynamic_table(section) || entry_of(&image.dynamic, section).is_some();
        may_move(&image.headers, section)
            && is_found_again
            && image.headers.load_of(section) == Some(self.load)
            && !image.references.pinned.contains(&index)
            && self.distance.is_multiple_of(section.sh_addralign.max(1))
    }

    /// Takes the last section out of those that slide. Gives `None` if there is none.
    fn take_last(&mut self, headers: &Headers) -> Option<()> {
        let index = self.slid.pop()?;
        let section = &headers.sections[index];
        if is_dynamic_table(section) && section.sh_type != elf::SHT_STRTAB {
            self.evicted.insert(0, index);
        } else {
            // A core dump keeps only the first page, with the notes. In a program, patchelf rewrites all
            // that comes before `.dynstr`. So these stay, and with them all that follows.
            self.end = section.sh_offset;
            self.evicted.clear();
        }
        Some(())
    }

    /// The sections whose address changes.
    pub fn moved(&self) -> Vec<usize> {
        [self.slid.as_slice(), &self.evicted].concat()
    }

    /// Whether `segment` consists of sections that slide.
    pub fn takes_along(&self, headers: &Headers, segment: &Segment) -> bool {
        let (Some(&first), Some(&last)) = (self.slid.first(), self.slid.last()) else {
            return false;
        };
        let slid = headers.sections[first].sh_offset..headers.sections[last].file_range().end;
        segment.p_type != elf::PT_LOAD && within(&segment.file_range(), &slid)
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
                || !overlap(&segment.file_range(), &(0..self.end))
                || self.takes_along(headers, segment)
        })
    }
}

/// The offset to which the PT_LOAD `index`, at the start of the file, can grow within its last page.
fn room_of(headers: &Headers, index: usize) -> u64 {
    let load = &headers.segments[index];
    if load.p_memsz != load.p_filesz {
        return load.p_filesz;
    }
    let mut end = load.p_filesz.next_multiple_of(MIN_PAGE_SIZE);
    for later in headers.loads().filter(|it| it.p_vaddr > load.p_vaddr) {
        end = end.min(later.p_offset).min(later.p_vaddr - load.p_vaddr);
    }
    end.max(load.p_filesz)
}
