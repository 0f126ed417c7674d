//! Puts the resolver into a binary.

use super::cut::{Cut, slide};
use super::front::Front;
use super::hooks::Hooks;
use super::image::{ElfImage, RESOLVER_SECTION, UNUSED_SECTION};
use super::rewrite::{Rewrite, add_name};
use super::tail;
use crate::binary::edit::Edit;
use crate::binary::reason::Reason;
use crate::binary::wrapper::Wrapper;
use kpack_wire::descriptor::{Descriptor, FINI, INIT, MAGIC, MAY_STAND_ASIDE, READ_ONLY_WRAPPERS};
use object::{LittleEndian as LE, elf};

/// `resolver/build.sh` makes these.
const X86_64: &[u8] = include_bytes!("../../../resolver-images/x86_64.bin");
const AARCH64: &[u8] = include_bytes!("../../../resolver-images/aarch64.bin");

impl ElfImage {
    /// Like [`rewrite`](Self::rewrite), and adds the resolver. If it `may_stand_aside`, it leaves the
    /// work to a runtime that has kpack.
    pub fn rewrite_with_resolver(
        &self,
        marker: &[u8],
        wrappers: &[(Wrapper, u32)],
        may_stand_aside: bool,
    ) -> Result<Edit, Reason> {
        let hooks = self.hooks.as_ref().map_err(Reason::clone)?;
        let (mut cut, marker_index, index) =
            self.make_room(marker.len() as u64).ok_or_else(|| {
                Reason::NoResolver("it has no room for another program header".into())
            })?;
        let mut code =
            if self.headers.file.e_machine.get(LE) == elf::EM_AARCH64 { AARCH64 } else { X86_64 }
                .to_vec();
        let section = tail::reshape(
            &self.headers,
            &mut cut,
            index,
            RESOLVER_SECTION,
            code.len() as u64,
            true,
        );
        // Unpacking needs this name, and would make the file grow.
        add_name(&mut cut.headers, UNUSED_SECTION);

        let Hooks { init, fini, .. } = hooks;
        let flag = |is_set: bool, flag: u64| if is_set { flag } else { 0 };
        let descriptor = Descriptor {
            magic: MAGIC,
            address: section.sh_addr,
            marker: self.headers.sections[marker_index].sh_addr,
            marker_size: marker.len() as u64,
            wrappers: hooks.wrappers.sh_addr,
            wrappers_size: hooks.wrappers.sh_size,
            init: init.function,
            fini: fini.as_ref().map_or(0, |it| it.function),
            flags: flag(may_stand_aside, MAY_STAND_ASIDE)
                | flag(!hooks.are_wrappers_writable, READ_ONLY_WRAPPERS),
        };
        let words = descriptor.to_words().map(u64::to_le_bytes);
        code[..size_of::<Descriptor>()].copy_from_slice(words.as_flattened());

        let mut rewrite = Rewrite::new(self, cut);
        rewrite.split(marker_index, marker, wrappers);
        rewrite.aim_slot(init, section.sh_addr + INIT);
        fini.iter().for_each(|slot| rewrite.aim_slot(slot, section.sh_addr + FINI));
        rewrite.write(section.sh_offset, &code);
        Ok(rewrite.finish())
    }

    /// The new layout, and the indices of the marker's section and the resolver's.
    fn make_room(&self, marker_size: u64) -> Option<(Cut, usize, usize)> {
        let old = &self.headers;
        // A binary that was unpacked already has both sections, so they are reused.
        let earlier_marker = old.sections.iter().position(|it| {
            old.name(it) == UNUSED_SECTION.as_bytes()
                && it.file_size() >= marker_size
                && old.load_of(it).is_some()
        });
        let has_symbols = self
            .references
            .symbols
            .iter()
            .any(|it| usize::from(it.value.st_shndx.get(LE).0) == self.fatbin);
        if let Some(marker) =
            earlier_marker.filter(|_| tail::is_tail(old, self.fatbin) && !has_symbols)
        {
            return Some((Cut::none(self), marker, self.fatbin));
        }
        let cut = Cut::plan(self, marker_size, 1);
        let takes_evicted = cut.is_none();
        let mut cut = cut.or_else(|| self.with_another_header())?;
        let index = tail::append(old, &mut cut, takes_evicted);
        Some((cut, self.fatbin, index))
    }

    /// The layout with nothing cut, and room for one more program header.
    pub(super) fn with_another_header(&self) -> Option<Cut> {
        let (count, mut cut) = (self.headers.segments.len() + 1, Cut::none(self));
        slide(&self.headers, &mut cut.headers, cut.front.insert(Front::plan(self, count)?), count);
        Some(cut)
    }
}
