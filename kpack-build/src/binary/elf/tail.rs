//! The last segment, which holds one section of ours: the resolver, or the bundles of an unpacked binary.

use super::cut::{Cut, page_size};
use super::headers::{Headers, Section, Segment};
use super::movable::is_dynamic_table;
use super::rewrite::add_name;
use crate::binary::region::overlap;
use kpack_format::bundle::ALIGNMENT;
use object::{LittleEndian as LE, U16, elf};

fn last_load(headers: &Headers) -> usize {
    headers
        .segments
        .iter()
        .rposition(|it| it.p_type == elf::PT_LOAD)
        .unwrap_or(0)
}

/// Whether the section `index` ends both the loaded contents and such a segment, so that another can
/// take its place. That keeps a binary from growing when it is packed and unpacked in turn.
pub(super) fn is_tail(headers: &Headers, index: usize) -> bool {
    let (section, last) = (&headers.sections[index], last_load(headers));
    let load = &headers.segments[last];
    let is_beside = |&(at, it): &(usize, &Section)| {
        at != index && it.is_allocated() && overlap(&it.address_range(), &load.address_range())
    };
    let is_before =
        |(at, it): (usize, &Segment)| at == last || it.address_range().end <= section.sh_addr;
    headers.load_of(section) == Some(last)
        && load.p_flags.0 & elf::PF_W.0 == 0
        && section.sh_addr.is_multiple_of(ALIGNMENT)
        && section.file_range().end == headers.loaded_end()
        && headers
            .segments
            .iter()
            .enumerate()
            .filter(|(_, it)| it.p_type != elf::PT_GNU_STACK)
            .all(is_before)
        && headers
            .sections
            .iter()
            .enumerate()
            .filter(is_beside)
            .all(|(_, it)| is_dynamic_table(it))
}

/// Adds the segment, for whose header there must be room, and returns the index of its section. If it
/// `takes_evicted`, the tables that gave way to the headers come first in it.
pub(super) fn append(old: &Headers, cut: &mut Cut, takes_evicted: bool) -> usize {
    let (page, end) = (
        page_size(old),
        old.loads()
            .map(|load| load.address_range().end)
            .max()
            .unwrap_or(0),
    );
    let p_offset = (old.loaded_end() - cut.drop).next_multiple_of(ALIGNMENT);
    let p_vaddr = end.next_multiple_of(page) + p_offset % page;
    let (new, mut used) = (&mut cut.headers, 0);
    for &index in cut
        .front
        .iter()
        .filter(|_| takes_evicted)
        .flat_map(|front| &front.evicted)
    {
        let table = &mut new.sections[index];
        used = u64::next_multiple_of(used, table.sh_addralign.clamp(1, ALIGNMENT));
        (table.sh_offset, table.sh_addr) = (p_offset + used, p_vaddr + used);
        used += table.sh_size;
    }
    let (p_type, p_flags, start) = (elf::PT_LOAD, elf::PF_R, used.next_multiple_of(ALIGNMENT));
    let load = Segment {
        p_type,
        p_flags,
        p_offset,
        p_vaddr,
        p_paddr: p_vaddr,
        p_filesz: start,
        p_memsz: start,
        p_align: page,
    };
    new.segments.insert(last_load(new) + 1, load);
    new.file.e_phnum = U16::new(LE, new.segments.len() as u16);
    new.sections.push(Section {
        sh_addr: p_vaddr + start,
        sh_offset: p_offset + start,
        ..Section::default()
    });
    new.sections.len() - 1
}

/// Gives the tail's section `index`, and its segment, the shape for new contents. What is not loaded
/// moves to after it: dwz and strip expect that order.
pub(super) fn reshape(
    old: &Headers,
    cut: &mut Cut,
    index: usize,
    name: &str,
    sh_size: u64,
    is_code: bool,
) -> Section {
    let headers = &mut cut.headers;
    let (p_flags, sh_flags) = match is_code {
        true => (elf::PF_R | elf::PF_X, elf::SHF_ALLOC | elf::SHF_EXECINSTR),
        false => (elf::PF_R, elf::SHF_ALLOC),
    };
    let (sh_name, sh_type, last) = (
        add_name(headers, name),
        elf::SHT_PROGBITS,
        last_load(headers),
    );
    let (section, load) = (&mut headers.sections[index], &mut headers.segments[last]);
    *section = Section {
        sh_name,
        sh_type,
        sh_flags,
        sh_size,
        sh_addralign: ALIGNMENT,
        ..*section
    };
    load.p_filesz = section.file_range().end - load.p_offset;
    (load.p_memsz, load.p_flags) = (load.p_filesz, p_flags);
    let (section, loaded_end) = (*section, old.loaded_end());

    let unloaded = || old.contents().filter(|it| it.sh_offset >= loaded_end);
    let from = unloaded()
        .map(|it| it.sh_offset)
        .min()
        .unwrap_or(loaded_end);
    let alignment = unloaded()
        .map(|it| it.sh_addralign.min(ALIGNMENT).next_power_of_two())
        .fold(1, u64::max);
    let end = section.file_range().end;
    let to = end + from.wrapping_sub(end) % alignment;
    for (old, new) in old
        .sections
        .iter()
        .zip(&mut headers.sections)
        .filter(|(it, _)| !it.is_allocated() && it.sh_offset >= from)
    {
        new.sh_offset = to + (old.sh_offset - from);
    }
    cut.unloaded = Some((from..old.content_end(), to));
    section
}
