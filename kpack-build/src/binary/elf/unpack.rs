//! Plans the edit that gives a split binary bundles again, in a new last segment. Their old place may
//! be gone, or too small.

use super::cut::{Cut, page_size, slide};
use super::front::Front;
use super::headers::{Headers, Section, Segment};
use super::image::{BUNDLE_SECTION, ElfImage, UNUSED_SECTION};
use super::rewrite::{Rewrite, add_name};
use crate::binary::edit::Edit;
use crate::binary::wrapper::{self, Wrapper};
use crate::error::{Error, Result};
use kpack_format::bundle::ALIGNMENT;
use object::{LittleEndian as LE, U16, elf};

impl ElfImage {
    /// Makes room for `size` bytes, and aims each wrapper at its distance into them. Returns their
    /// file offset too.
    pub fn unpack(&self, size: u64, wrappers: &[(&Wrapper, u64)]) -> Result<(Edit, u64)> {
        let old = &self.headers;
        let mut new = old.clone();
        let front = Front::plan(self, old.segments.len() + 1);
        match &front {
            Some(front) => slide(old, &mut new, front, old.segments.len() + 1),
            None => give_up_a_note(&mut new)?,
        }

        let (page, end) =
            (page_size(old), old.loads().map(|load| load.address_range().end).max().unwrap_or(0));
        let p_offset = old.content_end().next_multiple_of(ALIGNMENT);
        let p_vaddr = end.next_multiple_of(page) + p_offset % page;
        let mut used = 0;
        for &(index, _) in front.iter().flat_map(|front| &front.evicted) {
            let table = &mut new.sections[index];
            used = u64::next_multiple_of(used, table.sh_addralign.clamp(1, ALIGNMENT));
            (table.sh_offset, table.sh_addr) = (p_offset + used, p_vaddr + used);
            used += table.sh_size;
        }
        let start = used.next_multiple_of(ALIGNMENT);
        let (p_type, p_flags, p_filesz) = (elf::PT_LOAD, elf::PF_R, start + size);
        let load = Segment {
            p_type,
            p_flags,
            p_offset,
            p_vaddr,
            p_paddr: p_vaddr,
            p_filesz,
            p_memsz: p_filesz,
            p_align: page,
        };
        let last_load = new.segments.iter().rposition(|it| it.p_type == elf::PT_LOAD).unwrap_or(0);
        new.segments.insert(last_load + 1, load);
        new.file.e_phnum = U16::new(LE, new.segments.len() as u16);

        // AMD's tool leaves the bundles' section header behind.
        let unused = add_name(&mut new, UNUSED_SECTION);
        for index in (0..old.sections.len()).filter(|&it| {
            it == self.fatbin || old.name(&old.sections[it]) == BUNDLE_SECTION.as_bytes()
        }) {
            new.sections[index].sh_name = unused;
        }
        let sh_name = add_name(&mut new, BUNDLE_SECTION);
        let (sh_type, sh_flags, sh_addr, sh_offset) =
            (elf::SHT_PROGBITS, elf::SHF_ALLOC, p_vaddr + start, p_offset + start);
        new.sections.push(Section {
            sh_name,
            sh_type,
            sh_flags,
            sh_addr,
            sh_offset,
            sh_size: size,
            sh_addralign: ALIGNMENT,
            ..Section::default()
        });

        let mut rewrite = Rewrite::new(self, Cut { headers: new, front, drop: 0 });
        rewrite.copy_contents();
        rewrite.copy_marker();
        rewrite.finish_front();
        let aimed = wrappers.iter().map(|&(it, distance)| {
            (it, sh_addr + distance, wrapper::fat_bytes(sh_addr + distance))
        });
        rewrite.aim_wrappers(aimed.collect());
        rewrite.update_symbols();
        Ok((rewrite.finish(sh_offset + size), sh_offset))
    }
}

/// Where the table cannot grow, as in a static program, a PT_NOTE gives its place. Tools still find
/// the notes through their sections.
fn give_up_a_note(headers: &mut Headers) -> Result<()> {
    let note = headers.segments.iter().position(|segment| segment.p_type == elf::PT_NOTE);
    headers
        .segments
        .remove(note.ok_or_else(|| Error::new("it has no room for another program header"))?);
    Ok(())
}
