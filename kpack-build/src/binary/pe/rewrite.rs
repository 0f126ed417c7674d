//! Plans the edits that split a PE, prune it, and give it bundles again. Wrappers keep their base relocations.

use super::editor::{Editor, NewSection};
use super::image::{BUNDLE_SECTION, MARKER_SECTION, PeImage, UNUSED_SECTION};
use crate::binary::edit::Edit;
use crate::binary::reason::Reason;
use crate::binary::wrapper::{self, Wrapper};
use crate::error::{Error, Result};
use object::LittleEndian as LE;

impl PeImage {
    /// Replaces the bundles with `marker`. `wrappers` holds each with its index.
    pub fn rewrite(&self, marker: &[u8], wrappers: &[(Wrapper, u32)]) -> Edit {
        self.split(marker, wrappers).finish()
    }

    /// Like [`rewrite`](Self::rewrite), and adds the resolver.
    pub fn rewrite_with_resolver(
        &self,
        marker: &[u8],
        wrappers: &[(Wrapper, u32)],
    ) -> Result<Edit, Reason> {
        let mut editor = self.split(marker, wrappers);
        self.attach(&mut editor, marker.len() as u64)?;
        Ok(editor.finish())
    }

    fn split(&self, marker: &[u8], wrappers: &[(Wrapper, u32)]) -> Editor<'_> {
        let region = self.region(self.section);
        let mut editor = Editor::new(self);
        editor.cut(marker.len() as u64);
        editor.sections[self.section].name = *MARKER_SECTION;
        editor.patch(region.offset, marker.to_vec());
        for (wrapper, index) in wrappers {
            editor.patch(wrapper.offset, wrapper::split_bytes(region.address, *index));
        }
        editor
    }

    /// For a split binary, the edit that replaces its marker, and its resolver too if that `is_old`.
    pub fn update(&self, marker: &[u8], is_old: bool) -> Result<Edit, Reason> {
        let region = self.region(self.section);
        let mut editor = Editor::new(self);
        editor.cut(region.size);
        editor.patch(region.offset, marker.to_vec());
        if is_old {
            self.attach(&mut editor, region.size)?;
        }
        Ok(editor.finish())
    }

    /// Keeps the first `size` bytes of the bundle section, which the caller writes. `moved` gives the new
    /// address of each old one in it.
    pub fn shrink(
        &self,
        size: u64,
        wrappers: &[(Wrapper, u32)],
        moved: impl Fn(u64) -> u64,
    ) -> Edit {
        let mut editor = Editor::new(self);
        editor.cut(size);
        for (wrapper, _) in wrappers {
            editor.patch(
                wrapper.offset,
                wrapper::fat_bytes(moved(wrapper.pointer.unwrap_or(0))),
            );
        }
        editor.finish()
    }

    /// Makes room for `size` bytes in a new section, and aims each wrapper at its distance into them. Returns their
    /// file offset too.
    pub fn unpack(&self, size: u64, wrappers: &[(&Wrapper, u64)]) -> Result<(Edit, u64)> {
        let mut editor = Editor::new(self);
        editor.sections[self.section].name = *UNUSED_SECTION;
        let address = editor.add(NewSection {
            name: *BUNDLE_SECTION,
            flags: self.sections[self.section].characteristics.get(LE),
            copy: 0..0,
            bytes: Vec::new(),
            room: size,
        });
        for &(wrapper, distance) in wrappers {
            editor.patch(
                wrapper.offset,
                wrapper::fat_bytes(self.image_base() + address + distance),
            );
        }
        // The resolver's sections stay, since the import directory is in one.
        if let Some(resolver) = self.resolver {
            let header = &mut editor.nt_headers.optional_header;
            header.address_of_entry_point.set(LE, resolver.init as u32);
        }
        editor.check().map_err(Error::new)?;
        let offset = editor.added_offset();
        Ok((editor.finish(), offset))
    }
}
