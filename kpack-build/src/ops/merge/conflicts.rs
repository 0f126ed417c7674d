//! The ways in which shards of the same files can still not be joined.

use super::shards::{ShardFile, Shards};
use crate::binary::{Kernels, Split, open_archive};
use crate::engine::parse_name;
use crate::error::{At, Error, ErrorKind, Result};
use crate::fs::c_strings_with;
use kpack_format::target::generic_of;
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

/// With `-fgpu-rdc`, clang makes static kernels and variables external under a name with these and a
/// hash of the command line, which holds the targets.
const EXTERNALISED: [&[u8]; 2] = [b".intern.", b".static."];

pub(crate) fn conflict(path: &Path, a: &Path, b: &Path, cause: &str) -> Error {
    Error::at(
        path,
        format!(
            "the shards {} and {} disagree: {cause}",
            a.display(),
            b.display()
        ),
    )
    .of_kind(ErrorKind::Conflict)
}

/// Fails if a processor needs generic code that only another shard built. Its own archive would
/// lack that code, and some loaders stop at the first archive.
pub(super) fn check_closure(shards: &Shards<'_>) -> Result<()> {
    for (path, archive) in &shards.files {
        let Some(owner) = &archive.owner else {
            continue;
        };
        let Some(marker) = shards.markers.get(owner) else {
            continue;
        };
        let file_stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let (Some(_), Some((start, label))) = (parse_name(path), file_stem.rsplit_once('_')) else {
            continue;
        };
        for processor in marker.processors_in(label) {
            let Some(generic) = generic_of(processor) else {
                continue;
            };
            let name = format!("{start}_{}.kpack", marker.label(generic));
            if let Some(other) = shards.files.get(&path.with_file_name(name))
                && other.shard != archive.shard
                && let Some(key) = key_only_in_generic(archive, processor, other, generic)?
            {
                let cause =
                    format!("only the second has generic code for {key}, which {processor} needs");
                return Err(conflict(path, archive.shard, other.shard, &cause)
                    .with_ways(&["Build the processor and its generic code in one shard."]));
            }
        }
    }
    Ok(())
}

/// A bundle that the archive `other` has `generic` code for, and `own` has none for `processor`.
fn key_only_in_generic(
    own: &ShardFile<'_>,
    processor: &str,
    other: &ShardFile<'_>,
    generic: &str,
) -> Result<Option<String>> {
    let own = open_archive(&own.input.source)?;
    let mut served = HashSet::new();
    for (key, target, _) in own.entries() {
        if target.split(':').next() == Some(processor) {
            served.insert(key);
        }
    }
    for (key, target, _) in open_archive(&other.input.source)?.entries() {
        if target.split(':').next() == Some(generic) && !served.contains(key) {
            return Ok(Some(key.to_owned()));
        }
    }
    Ok(None)
}

/// Checks that the first shard's split binary can run the other's code.
pub(super) fn check_hosts(first: &ShardFile<'_>, other: &ShardFile<'_>) -> Result<()> {
    let refuse = |cause: &str| conflict(&first.input.path, first.shard, other.shard, cause);
    if let (Some(ours), Some(theirs)) = (&first.kernels, &other.kernels)
        && let Some(cause) = ours.mismatch(theirs)
    {
        return Err(refuse(&cause).with_ways(Kernels::WAYS));
    }
    if let (Some(ours), Some(theirs)) = (first.split(), other.split())
        && (ours.marker.kernel_name != theirs.marker.kernel_name
            || search_folders(ours) != search_folders(theirs))
    {
        return Err(refuse("it looks for its archives in different places"));
    }
    if let Some(name) = hashed_names(first)?
        .symmetric_difference(&hashed_names(other)?)
        .next()
    {
        return Err(
            refuse(&format!("only one has the kernel name {name}")).with_ways(&[
                "With -fgpu-rdc, the hash in that name differs per target. Give each source file a \
             fixed -cuid=.",
            ]),
        );
    }
    Ok(())
}

fn search_folders(split: &Split) -> Vec<Option<&Path>> {
    split
        .marker
        .search_paths
        .iter()
        .map(|path| Path::new(path).parent())
        .collect()
}

/// The names in `binary` that end in a hash of its command line.
fn hashed_names(binary: &ShardFile<'_>) -> Result<BTreeSet<String>> {
    let mut names =
        c_strings_with(&binary.input.open()?, &EXTERNALISED).at(&binary.input.source)?;
    names.retain(|name| {
        let ending = name.rsplit('.').next().unwrap_or_default();
        ending.len() >= 8 && ending.bytes().all(|byte| byte.is_ascii_hexdigit())
    });
    Ok(names)
}
