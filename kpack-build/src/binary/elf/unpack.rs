//! Plans the edit that gives a split binary bundles again, in a new last segment. Their old place may
//! be gone, or too small.

use super::cut::Cut;
use super::headers::{Headers, Section};
use super::image::{BUNDLE_SECTION, ElfImage, RESOLVER_SECTION, UNUSED_SECTION};
use super::rewrite::{Rewrite, add_name};
use super::tail;
use crate::binary::edit::Edit;
use crate::binary::wrapper::{self, Wrapper};
use crate::error::{Error, Result};
use object::elf;

impl ElfImage {
    /// Makes room for `size` bytes, and aims each wrapper at its distance into them. Returns their
    /// file offset too.
    pub fn unpack(&self, size: u64, wrappers: &[(&Wrapper, u64)]) -> Result<(Edit, u64)> {
        let old = &self.headers;
        let resolver = old.find(RESOLVER_SECTION);
        let reused = resolver
            .into_iter()
            .chain([self.fatbin])
            .find(|&it| tail::is_tail(old, it));
        let (mut cut, index) = match reused {
            Some(index) => (Cut::none(self), index),
            None => {
                let mut cut = self
                    .with_another_header()
                    .unwrap_or_else(|| Cut::none(self));
                if cut.front.is_none() {
                    give_up_a_note(&mut cut.headers)?;
                }
                let index = tail::append(old, &mut cut, true);
                (cut, index)
            }
        };

        // AMD's tool leaves the bundles' section header behind.
        let left_behind = (0..old.sections.len())
            .filter(|&it| old.name(&old.sections[it]) == BUNDLE_SECTION.as_bytes());
        let unused = add_name(&mut cut.headers, UNUSED_SECTION);
        for index in left_behind.chain(resolver).chain([self.fatbin]) {
            cut.headers.sections[index].sh_name = unused;
        }
        let Section {
            sh_addr, sh_offset, ..
        } = tail::reshape(old, &mut cut, index, BUNDLE_SECTION, size, false);

        let mut rewrite = Rewrite::new(self, cut);
        rewrite.copy_contents(old.loaded_end().min(sh_offset));
        if let Some(descriptor) = self.resolver {
            let hooks = self
                .hooks
                .as_ref()
                .map_err(|it| Error::new(format!("it cannot be unpacked: {it}")))?;
            rewrite.aim_slot(&hooks.init, descriptor.init);
            hooks
                .fini
                .iter()
                .filter(|_| descriptor.fini != 0)
                .for_each(|slot| rewrite.aim_slot(slot, descriptor.fini));
        }
        rewrite.finish_front();
        let aimed = wrappers.iter().map(|&(it, distance)| {
            (
                it,
                sh_addr + distance,
                wrapper::fat_bytes(sh_addr + distance),
            )
        });
        rewrite.aim_wrappers(aimed.collect());
        rewrite.update_symbols(None);
        Ok((rewrite.finish(), sh_offset))
    }
}

/// Where the table cannot grow, as in a static program, a PT_NOTE gives its place. Tools still find
/// the notes through their sections.
fn give_up_a_note(headers: &mut Headers) -> Result<()> {
    let note = headers
        .segments
        .iter()
        .position(|segment| segment.p_type == elf::PT_NOTE);
    headers
        .segments
        .remove(note.ok_or_else(|| Error::new("it has no room for another program header"))?);
    Ok(())
}
