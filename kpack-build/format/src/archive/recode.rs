//! Stores the bundles of an archive in another form. Its binary needs no change for that.

use super::{Archive, Compression, Draft, Encoder, Writer, set_identity};
use crate::error::Result;
use crate::object::hash;
use crate::{Marker, ReadAt};
use std::collections::BTreeMap;
use std::io::{BufWriter, Read, Seek, Write};

impl<S: ReadAt> Archive<S> {
    /// Whether [`recode`](Self::recode) would change its form. Only an archive of whole bundles can have another,
    /// since AMD's loader reads the others.
    pub fn differs_from(&self, compression: Compression) -> bool {
        let wants_zstd = compression != Compression::None;
        !self.toc.bundle_headers.is_empty()
            && self
                .entries()
                .any(|(_, _, entry)| self.blob(entry).is_ok_and(|blob| blob.zstd != wants_zstd))
    }

    /// Writes the same code into the empty `output`, with each bundle in the form of `compression`.
    pub fn recode(
        &self,
        mut output: impl Read + Write + Seek,
        compression: Compression,
    ) -> Result<()> {
        let mut encoder = Encoder::new(compression, 1)?;
        let mut writer = Writer::new(BufWriter::new(&mut output), Compression::None)?;
        let mut keys: Vec<(u32, &str)> = self
            .names()
            .map(|key| (Marker::split_key(key).map_or(0, |it| it.1), key))
            .collect();
        keys.sort_unstable();
        for (index, key) in keys {
            writer.declare(key);
            self.recode_bundle(index, key, &mut encoder, compression, &mut writer)?;
        }
        writer.store_empty_bundles(self.toc.bundle_headers.len() as u32)?;
        for target in self.targets() {
            writer.announce(target);
        }
        let label = String::from_utf8_lossy(self.header.processor());
        writer.seal(&label);
        writer.finish(self.group_name(), &label)?;
        set_identity(output, self.header.identity())
    }

    fn recode_bundle(
        &self,
        index: u32,
        key: &str,
        encoder: &mut Encoder,
        compression: Compression,
        writer: &mut Writer<impl Write + Seek>,
    ) -> Result<()> {
        // An object is listed under each target that it serves.
        let objects = BTreeMap::from_iter(
            self.entries_of(key)
                .map(|(_, entry)| (entry.place(), entry)),
        );
        if objects.is_empty() {
            return Ok(());
        }
        let mut sizes = Vec::new();
        for entry in objects.values() {
            sizes.push((
                entry.entry_id().unwrap_or_default(),
                self.object_size(entry)?,
            ));
        }
        let mut draft = Draft::new(&sizes)?;
        let mut stored = Vec::new();
        let mut stored_ordinal = None;
        for entry in objects.values() {
            // The objects of a compressed bundle share one frame.
            if stored_ordinal.replace(entry.ordinal) != Some(entry.ordinal) {
                self.read_into(&entry.whole(), &mut stored)?;
            }
            let code = entry.part(&stored);
            draft.push(code, hash(code), entry.debug_size.unwrap_or(0));
        }
        let bundle = match compression {
            Compression::None => draft.into_plain(),
            _ => draft.into_compressed(encoder)?,
        };
        let places = BTreeMap::from_iter(objects.keys().zip(writer.store_bundle(index, &bundle)?));
        for (target, entry) in self.entries_of(key) {
            let (ordinal, extent) = places[&entry.place()];
            writer.list_part(
                key,
                target,
                ordinal,
                entry.entry_id().unwrap_or_default(),
                extent,
            );
        }
        Ok(())
    }
}
