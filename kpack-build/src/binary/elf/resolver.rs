//! Puts the resolver into a binary.

use super::cut::{Cut, slide};
use super::front::Front;
use super::headers::{Headers, Section};
use super::hooks::Hooks;
use super::image::{ElfImage, RESOLVER_SECTION, UNUSED_SECTION};
use super::rewrite::{Rewrite, add_name};
use super::tail;
use crate::binary::edit::Edit;
use crate::binary::reason::Reason;
use crate::binary::runtime::ResolverAge;
use crate::binary::wrapper::Wrapper;
use kpack_format::ReadAt;
use kpack_wire::descriptor::{Descriptor, FINI, GLIBC, INIT, MAGIC, MAGIC_1, READ_ONLY_WRAPPERS};
use object::{LittleEndian as LE, elf};
use std::fs::File;

/// `resolver/build.sh` makes these.
const X86_64: &[u8] = include_bytes!("../../../resolver-images/x86_64.bin");
const AARCH64: &[u8] = include_bytes!("../../../resolver-images/aarch64.bin");

fn image_for(headers: &Headers) -> &'static [u8] {
    if headers.file.e_machine.get(LE) == elf::EM_AARCH64 {
        AARCH64
    } else {
        X86_64
    }
}

/// Compares the resolver that has this `descriptor` in `file` with ours.
pub(super) fn age(file: &File, headers: &Headers, descriptor: &Descriptor) -> ResolverAge {
    if descriptor.magic == MAGIC_1 {
        return ResolverAge::Unhashed;
    }
    let ours = &image_for(headers)[INIT as usize..];
    let mut theirs = vec![0; ours.len()];
    let offset = headers.offset_of(descriptor.address + INIT);
    let is_read = offset.is_some_and(|offset| file.fill_at(&mut theirs, offset).is_ok());
    if is_read && theirs == ours {
        ResolverAge::Current
    } else {
        ResolverAge::Other
    }
}

fn no_room() -> Reason {
    Reason::NoResolver("it has no room for another program header".into())
}

impl ElfImage {
    /// Like [`rewrite`](Self::rewrite), and adds the resolver.
    pub fn rewrite_with_resolver(
        &self,
        marker: &[u8],
        wrappers: &[(Wrapper, u32)],
    ) -> Result<Edit, Reason> {
        let hooks = self.hooks.as_ref().map_err(Reason::clone)?;
        let (mut cut, marker_index, index) =
            self.make_room(marker.len() as u64).ok_or_else(no_room)?;
        let section = self.shape_resolver(&mut cut, index);
        let mut rewrite = Rewrite::new(self, cut);
        rewrite.split(marker_index, marker, wrappers);
        let marker = Section {
            sh_size: marker.len() as u64,
            ..self.headers.sections[marker_index]
        };
        self.attach(&mut rewrite, hooks, &section, &marker);
        Ok(rewrite.finish())
    }

    /// For a split binary, the edit that replaces its resolver with ours, and its marker with `marker`.
    pub fn renew_resolver(&self, marker: &[u8]) -> Result<Edit, Reason> {
        let hooks = self.hooks.as_ref().map_err(Reason::clone)?;
        let old = &self.headers;
        let (mut cut, index) = match old.find(RESOLVER_SECTION) {
            Some(index) if tail::is_tail(old, index) => (Cut::none(self), index),
            // Another tool has added a segment after it, so its place cannot grow.
            left_behind => {
                let mut cut = self.with_another_header().ok_or_else(no_room)?;
                if let Some(index) = left_behind {
                    cut.headers.sections[index].sh_name =
                        add_name(&mut cut.headers, UNUSED_SECTION);
                }
                let index = tail::append(old, &mut cut, true);
                (cut, index)
            }
        };
        let section = self.shape_resolver(&mut cut, index);
        let mut rewrite = Rewrite::new(self, cut);
        rewrite.copy_contents(old.loaded_end().min(section.sh_offset));
        rewrite.write(old.sections[self.fatbin].sh_offset, marker);
        rewrite.finish_front();
        rewrite.update_symbols(None);
        self.attach(&mut rewrite, hooks, &section, &old.sections[self.fatbin]);
        Ok(rewrite.finish())
    }

    /// Makes the tail's section `index` the resolver's.
    fn shape_resolver(&self, cut: &mut Cut, index: usize) -> Section {
        let size = image_for(&self.headers).len() as u64;
        let section = tail::reshape(&self.headers, cut, index, RESOLVER_SECTION, size, true);
        // Unpacking needs this name, and would make the file grow.
        add_name(&mut cut.headers, UNUSED_SECTION);
        section
    }

    /// Writes the resolver into its `section`, and gives it the first constructor's and destructor's slots.
    fn attach(
        &self,
        rewrite: &mut Rewrite<'_>,
        hooks: &Hooks,
        section: &Section,
        marker: &Section,
    ) {
        let mut descriptor = Descriptor {
            magic: MAGIC,
            address: section.sh_addr,
            marker: marker.sh_addr,
            marker_size: marker.sh_size,
            wrappers: hooks.wrappers.sh_addr,
            wrappers_size: hooks.wrappers.sh_size,
            init: hooks.init.function,
            fini: hooks.fini.as_ref().map_or(0, |slot| slot.function),
            flags: 0,
        };
        if let Some(earlier) = self.resolver {
            // The slots hold the earlier resolver, which knows what they held before.
            descriptor.init = earlier.init;
            if earlier.fini != 0 {
                descriptor.fini = earlier.fini;
            }
        }
        if hooks.needs_glibc {
            descriptor.flags |= GLIBC;
        }
        if !hooks.are_wrappers_writable {
            descriptor.flags |= READ_ONLY_WRAPPERS;
        }
        let mut code = image_for(&self.headers).to_vec();
        let words = descriptor.to_words().map(u64::to_le_bytes);
        code[..size_of::<Descriptor>()].copy_from_slice(words.as_flattened());
        rewrite.aim_slot(&hooks.init, section.sh_addr + INIT);
        if let Some(slot) = &hooks.fini {
            rewrite.aim_slot(slot, section.sh_addr + FINI);
        }
        rewrite.write(section.sh_offset, &code);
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
        slide(
            &self.headers,
            &mut cut.headers,
            cut.front.insert(Front::plan(self, count)?),
            count,
        );
        Some(cut)
    }
}
