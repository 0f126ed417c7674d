//! Writes a fat binary with smaller bundles in the place of its own.

use crate::binary::{DeviceCode, Fat, Format, Rewriter, strip};
use crate::config::{DebugData, Settings};
use crate::error::{At, Error, Result};
use crate::fs::{Input, copy_whole};
use kpack_format::archive::{Compression, Encoder};
use kpack_format::bundle::{ALIGNMENT, Bundle, Entry, PayloadReader, Shape};
use rayon::prelude::*;
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};

/// Each round reads bundles on every core until it has about this much code, and then writes them.
const ROUND_SIZE: u64 = 32 << 20;

/// The highest level of zstd that needs no unusual amount of memory.
const HIGH_LEVEL: i32 = 19;

pub(super) fn kept<'a>(bundle: &'a Bundle, settings: &Settings) -> impl Iterator<Item = &'a Entry> {
    bundle
        .entries
        .iter()
        .filter(|entry| entry.target().is_some_and(|it| settings.targets.keeps(it)))
}

/// Whether pruning would leave the code of `bundle` as it is.
pub(super) fn stays(bundle: &Bundle, settings: &Settings) -> bool {
    settings.debug != DebugData::Strip
        && kept(bundle, settings).count() == bundle.entries.iter().filter(|it| it.size > 0).count()
}

fn prune_bundle(
    old: &File,
    bundle: &Bundle,
    settings: &Settings,
    scratch: &mut Vec<u8>,
) -> Result<Vec<u8>> {
    if stays(bundle, settings) {
        return Ok(bundle.read_with_hash(old)?);
    }
    let (entries, mut reader) =
        (Vec::from_iter(kept(bundle, settings)), PayloadReader::new(bundle, old));
    let shape = |sizes: &[u64]| {
        Shape::new(
            &entries
                .iter()
                .zip(sizes)
                .map(|(it, &size)| (it.id.as_str(), size))
                .collect::<Vec<_>>(),
        )
    };
    let mut sizes: Vec<u64> = entries.iter().map(|it| it.size).collect();
    // The bundle grows with the code that is really there, since a header can claim any size.
    let mut plain = vec![0; shape(&sizes).header.len()];
    for (entry, size) in entries.iter().zip(&mut sizes) {
        let code = reader.read(entry, scratch)?;
        let code = if settings.debug == DebugData::Strip { strip(code) } else { code.into() };
        let start = plain.len().next_multiple_of(ALIGNMENT as usize);
        plain.try_reserve(start - plain.len() + code.len()).map_err(kpack_format::Error::from)?;
        plain.resize(start, 0);
        plain.extend(&*code);
        *size = code.len() as u64;
    }
    reader.finish()?;
    let Shape { header, size, .. } = shape(&sizes);
    plain.resize(size as usize, 0);
    plain[..header.len()].copy_from_slice(&header);
    let compression = if bundle.is_compressed() {
        Compression::Zstd { level: settings.level }
    } else {
        Compression::None
    };
    Ok(bundle.in_same_form(plain, &mut Encoder::new(compression, 1)?)?)
}

/// What became of a binary.
pub(super) enum Rewritten {
    Pruned,
    /// It is an unchanged copy, since its pruned bundles would be larger than its own.
    Copied,
}

/// Fills the empty file `new` with the binary `input`, which is open as `old`.
pub(super) fn write(
    input: &Input,
    binary: (&Fat, &Rewriter),
    settings: &Settings,
    old: &File,
    mut new: &File,
) -> Result<Rewritten> {
    // The originals may have been compressed harder. The level matters to no other bundle.
    let mut hardest = settings.clone();
    hardest.level = HIGH_LEVEL;
    let mut attempts = vec![settings];
    if settings.level < HIGH_LEVEL && binary.0.bundles.iter().any(Bundle::is_compressed) {
        attempts.push(&hardest);
    }
    for settings in attempts {
        if write_if_it_fits(input, binary, settings, old, new)? {
            return Ok(Rewritten::Pruned);
        }
        new.set_len(0)?;
        new.rewind()?;
    }
    copy_whole(&input.open()?, input.stat.size, new)?;
    Ok(Rewritten::Copied)
}

/// Returns whether the pruned bundles fit the section of the old ones.
fn write_if_it_fits(
    input: &Input,
    (fat, rewriter): (&Fat, &Rewriter),
    settings: &Settings,
    old: &File,
    mut new: &File,
) -> Result<bool> {
    let (section, mut rest) = (rewriter.section(), fat.bundles.as_slice());
    let (mut starts, mut end) = (Vec::new(), section.start);
    while !rest.is_empty() {
        let sizes = rest.iter().scan(0, |sum, it| {
            Some(std::mem::replace(sum, *sum + kept(it, settings).map(|it| it.size).sum::<u64>()))
        });
        let count = sizes
            .take_while(|&sum| sum < ROUND_SIZE)
            .count()
            .max(rayon::current_num_threads())
            .min(rest.len());
        let round = rest.split_off(..count).expect("there are that many");
        let pruned = round
            .par_iter()
            .map_init(Vec::new, |scratch, it| prune_bundle(old, it, settings, scratch));
        for (bundle, bytes) in
            round.iter().zip(pruned.collect::<Result<Vec<_>>>().at(&input.source)?)
        {
            // A bundle keeps the alignment that it had.
            let alignment =
                1 << ((bundle.range.start - section.start) | ALIGNMENT).trailing_zeros();
            let start = section.start + (end - section.start).next_multiple_of(alignment);
            starts.push((bundle.range.start, start));
            end = start + bytes.len() as u64;
            new.seek(SeekFrom::Start(start))?;
            new.write_all(&bytes)?;
        }
    }
    if end > section.end {
        return Ok(false);
    }
    // comgr reads 4,096 bytes at the start of any bundle.
    let end = starts.last().map_or(end, |last| end.max(last.1 + ALIGNMENT).min(section.end));
    rewriter.shrink(&starts, end).apply(old, new)?;
    match DeviceCode::of(new, Format::of(new)?) {
        Ok(DeviceCode::Fat(pruned)) if pruned.wrappers == fat.wrappers => Ok(true),
        _ => Err(Error::at(
            &input.source,
            "its headers are damaged or unusual, so that the pruned form would not load",
        )),
    }
}
