//! Writes a fat binary, or a file that is one bundle, with smaller bundles in the place of its own.

use crate::binary::{CodeFile, DeviceCode, Fat, Format, Reason, stream, strip};
use crate::config::{DebugData, Settings};
use crate::engine::Item;
use crate::error::{At, Error, Result};
use crate::fs::{Input, copy_whole};
use crate::report::Outcome;
use kpack_format::TargetId;
use kpack_format::archive::{Compression, Encoder};
use kpack_format::bundle::{ALIGNMENT, Bundle, Entry, EntryKind, PayloadReader, Shape};
use rayon::prelude::*;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;

/// The highest level of zstd that needs no unusual amount of memory.
const HIGH_LEVEL: i32 = 19;

fn kept_entries<'a>(bundle: &'a Bundle, settings: &Settings) -> Vec<&'a Entry> {
    let is_kept = |entry: &&Entry| {
        entry
            .target()
            .is_some_and(|target| settings.targets.keeps(target))
    };
    bundle.entries.iter().filter(is_kept).collect()
}

/// Whether pruning would leave the code of `bundle` as it is.
pub(super) fn stays(bundle: &Bundle, settings: &Settings) -> bool {
    let objects = bundle.entries.iter().filter(|entry| entry.size > 0).count();
    settings.debug() != DebugData::Strip && kept_entries(bundle, settings).len() == objects
}

/// Fills the empty file `new` with the pruned form of `item`, which is open as `old`.
pub(super) fn write(
    item: &Item,
    settings: &Settings,
    old: &File,
    mut new: &File,
) -> Result<Outcome> {
    let input = &item.input;
    if let Some(bundle) = item.file.as_deref().and_then(loose_bundle) {
        let pruner = Pruner {
            settings,
            level: settings.level,
            old,
        };
        let pruned = pruner.prune(bundle, &mut Vec::new()).at(&input.source)?;
        if pruned.len() as u64 <= input.stat.size {
            new.write_all(&pruned)?;
            return Ok(Outcome::Pruned);
        }
        return copy_unpruned(input, new);
    }
    let Some(
        fat @ Fat {
            rewriter: Ok(rewriter),
            ..
        },
    ) = item.fat()
    else {
        unreachable!("only a binary with a rewriter is pruned");
    };
    let section = rewriter.section();
    // The originals may have been compressed harder. The level matters to no other bundle.
    let mut levels = vec![settings.level];
    if settings.level < HIGH_LEVEL && fat.bundles.iter().any(Bundle::is_compressed) {
        levels.push(HIGH_LEVEL);
    }
    for level in levels {
        let pruner = Pruner {
            settings,
            level,
            old,
        };
        let places = pruner
            .write_bundles(&fat.bundles, section.start, new)
            .at(&input.source)?;
        let last = places
            .last()
            .cloned()
            .unwrap_or(section.start..section.start);
        if last.end <= section.end {
            let mut starts = Vec::new();
            for (bundle, place) in fat.bundles.iter().zip(&places) {
                starts.push((bundle.range.start, place.start));
            }
            // comgr reads 4,096 bytes at the start of any bundle.
            let end = last.end.max(last.start + ALIGNMENT).min(section.end);
            rewriter.shrink(&starts, end).apply_around(old, new)?;
            check(fat, new).at(&input.source)?;
            return Ok(Outcome::Pruned);
        }
        log::debug!(
            "{}: at level {level}, its pruned bundles do not fit",
            input.path.display()
        );
        new.set_len(0)?;
        new.rewind()?;
    }
    copy_unpruned(input, new)
}

fn copy_unpruned(input: &Input, new: &File) -> Result<Outcome> {
    copy_whole(&input.open()?, input.stat.size, new)?;
    Ok(Outcome::LeftFat(Reason::unsupported(
        "its pruned bundles would be larger than its own",
    )))
}

/// The bundle that `file` is, if it has HIP's code for several GPUs and nothing else. Where a file
/// has more than one bundle, its reader may know their offsets.
pub(super) fn loose_bundle(file: &CodeFile) -> Option<&Bundle> {
    let DeviceCode::Bundles(scan) = &file.code else {
        return None;
    };
    let [bundle] = &scan.bundles[..] else {
        return None;
    };
    let is_whole_file = scan.foreign.is_none();
    let is_all_hip = bundle
        .entries
        .iter()
        .all(|entry| entry.kind != EntryKind::Unknown);
    let processors: BTreeSet<_> = bundle
        .entries
        .iter()
        .filter_map(Entry::target)
        .map(TargetId::processor)
        .collect();
    if is_whole_file && is_all_hip && processors.len() > 1 {
        Some(bundle)
    } else {
        None
    }
}

/// Reads the `new` file back, since a broken binary must never replace a working one.
fn check(fat: &Fat, new: &File) -> Result<()> {
    match DeviceCode::of(new, Format::of(new)?) {
        Ok(DeviceCode::Fat(pruned)) if pruned.wrappers == fat.wrappers => Ok(()),
        _ => Err(Error::new(
            "its headers are damaged or unusual, so that the pruned form would not load",
        )),
    }
}

struct Pruner<'a> {
    settings: &'a Settings,
    /// The zstd level for the bundles that were compressed.
    level: i32,
    old: &'a File,
}

impl Pruner<'_> {
    /// Writes the pruned `bundles` one after another from `origin` on, and returns their places.
    fn write_bundles(
        &self,
        bundles: &[Bundle],
        origin: u64,
        mut new: &File,
    ) -> Result<Vec<Range<u64>>> {
        let mut places = Vec::new();
        let mut end = origin;
        for batch in stream::batches(bundles, stream::FILE_BUDGET, |bundle| {
            self.memory_for(bundle)
        }) {
            let pruned = batch
                .par_iter()
                .map_init(Vec::new, |scratch, bundle| self.prune(bundle, scratch));
            let pruned: Vec<Vec<u8>> = pruned.collect::<Result<_>>()?;
            for (bundle, bytes) in batch.iter().zip(pruned) {
                // A bundle keeps the alignment that it had.
                let alignment = 1 << ((bundle.range.start - origin) | ALIGNMENT).trailing_zeros();
                let start = origin + (end - origin).next_multiple_of(alignment);
                end = start + bytes.len() as u64;
                places.push(start..end);
                new.seek(SeekFrom::Start(start))?;
                new.write_all(&bytes)?;
            }
        }
        Ok(places)
    }

    fn memory_for(&self, bundle: &Bundle) -> u64 {
        let kept: u64 = kept_entries(bundle, self.settings)
            .iter()
            .map(|entry| entry.size)
            .sum();
        kept + stream::window(bundle)
    }

    fn prune(&self, bundle: &Bundle, scratch: &mut Vec<u8>) -> Result<Vec<u8>> {
        if stays(bundle, self.settings) {
            return Ok(bundle.read_with_hash(self.old)?);
        }
        let entries = kept_entries(bundle, self.settings);
        let mut sizes: Vec<_> = entries
            .iter()
            .map(|entry| (entry.id.as_str(), entry.size))
            .collect();
        // The bundle grows with the code that is really there, since a header can claim any size.
        let mut plain = vec![0; Shape::new(&sizes).header.len()];
        let mut reader = PayloadReader::new(bundle, self.old);
        for (entry, (_id, size)) in entries.iter().zip(&mut sizes) {
            let whole = reader.read(entry, scratch)?;
            let code = match self.settings.debug() {
                DebugData::Strip => strip(whole),
                _ => Cow::Borrowed(whole),
            };
            let start = plain.len().next_multiple_of(ALIGNMENT as usize);
            let growth = start - plain.len() + code.len();
            plain
                .try_reserve(growth)
                .map_err(kpack_format::Error::from)?;
            plain.resize(start, 0);
            plain.extend_from_slice(&code);
            *size = code.len() as u64;
        }
        reader.finish()?;

        let shape = Shape::new(&sizes);
        plain.resize(shape.size as usize, 0);
        plain[..shape.header.len()].copy_from_slice(&shape.header);
        let mut compression = Compression::None;
        if bundle.is_compressed() {
            compression = Compression::Zstd { level: self.level };
        }
        Ok(bundle.in_same_form(plain, &mut Encoder::new(compression, 1)?)?)
    }
}
