//! Compares a tree with its fat original.

use super::served::{IntactArchives, Served, StrippedHashes, devices};
use crate::binary::survey::Survey;
use crate::binary::{CodeFile, DeviceCode};
use crate::config::Settings;
use crate::error::{Error, Result};
use crate::fs::{Input, Kind, same_entry};
use crate::paths::portable;
use crate::report::text::count;
use rayon::prelude::*;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

/// The tree that is verified, with what has been read of it.
pub(super) struct CheckedTree<'a> {
    pub path: &'a Path,
    pub survey: &'a Survey,
    /// Its files with device code.
    pub files: &'a [CodeFile],
    pub intact: &'a IntactArchives,
    pub settings: &'a Settings,
}

/// How a file of the tree compares with its original.
pub(super) enum Comparison {
    /// This many pairs of a wrapper and a device get the same code.
    SameCode {
        pairs: usize,
    },
    SameBytes,
    Differs(Error),
    Missing,
}

/// Compares the fat binaries, bundles and database files of `original` with their forms in `tree`, by path.
/// If the original has neither fat binaries nor database files, all its files are compared.
pub(super) fn compare_trees(
    tree: &CheckedTree<'_>,
    original: &Survey,
) -> Result<BTreeMap<PathBuf, Comparison>> {
    let settings = tree.settings;
    // Two single files are compared whatever their names.
    let are_single_files = !tree.survey.is_folder && !original.is_folder;
    let key = |input: &Input| {
        if are_single_files {
            PathBuf::new()
        } else {
            input.path.clone()
        }
    };

    let mut comparisons = BTreeMap::new();
    let databases = settings
        .databases
        .in_tree(original.inputs.iter().map(|input| &*input.path));
    let audience = |input: &Input| {
        if settings.exclude.matches(&input.path) {
            return None;
        }
        Some(databases.find(&portable(&input.path))?.audience)
    };
    let mut originals = code_files(original, settings)?;
    originals.retain(|file| audience(&file.input).is_none());
    let has_gpu_files = originals.iter().any(CodeFile::is_fat)
        || original
            .inputs
            .iter()
            .any(|input| audience(input).is_some());
    let files: HashMap<_, _> = tree
        .files
        .iter()
        .map(|file| (key(&file.input), file))
        .collect();
    for old in &originals {
        let comparison = match files.get(&key(&old.input)) {
            Some(new) => compare_code(new, old, tree).unwrap_or_else(Comparison::Differs),
            None => Comparison::Missing,
        };
        comparisons.insert(old.input.path.clone(), comparison);
    }

    let inputs: HashMap<_, _> = tree
        .survey
        .inputs
        .iter()
        .map(|input| (key(input), input))
        .collect();
    let code_paths: HashSet<_> = originals.iter().map(|file| &file.input.path).collect();
    let is_compared = |input: &&Input| match audience(input) {
        _ if input.stat.kind != Kind::File => false,
        Some(audience) => audience.is_wanted_by(&settings.targets),
        None => !has_gpu_files && !code_paths.contains(&input.path),
    };
    comparisons.par_extend(
        original
            .inputs
            .par_iter()
            .with_max_len(1)
            .filter(is_compared)
            .map(|old| {
                let comparison = match inputs.get(&key(old)) {
                    Some(new) => compare_bytes(new, old).unwrap_or_else(Comparison::Differs),
                    None => Comparison::Missing,
                };
                (old.path.clone(), comparison)
            }),
    );
    Ok(comparisons)
}

/// The fat binaries and the files of bundles.
fn code_files(original: &Survey, settings: &Settings) -> Result<Vec<CodeFile>> {
    let mut files = original
        .code_files(&settings.exclude)
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    if let Some(split) = files.iter().find(|file| file.split().is_some())
        && !files.iter().any(CodeFile::is_fat)
    {
        return Err(Error::at(
            &split.input.source,
            "it is split, so it is not the fat original",
        ));
    }
    files.retain(|file| matches!(file.code, DeviceCode::Fat(_) | DeviceCode::Bundles(_)));
    Ok(files)
}

fn compare_bytes(new: &Input, old: &Input) -> Result<Comparison> {
    if !same_entry(new, old)? {
        return Err(Error::at(&new.source, "it differs from the original"));
    }
    Ok(Comparison::SameBytes)
}

fn compare_code(
    file: &CodeFile,
    original: &CodeFile,
    tree: &CheckedTree<'_>,
) -> Result<Comparison> {
    if file.split().is_none() && same_entry(&file.input, &original.input)? {
        return Ok(Comparison::SameBytes);
    }
    let targets = &tree.settings.targets;
    let mut stripped = StrippedHashes::new();
    let now = Served::of(file, tree.intact, targets, &mut stripped)?;
    let before = Served::of(original, tree.intact, targets, &mut stripped)?;
    if now.wrappers() != before.wrappers() {
        let cause = format!(
            "it has {}, and had {}",
            count(now.wrappers(), "wrapper"),
            before.wrappers()
        );
        return Err(Error::at(&file.input.source, cause));
    }

    let mut all_targets = before.targets();
    all_targets.extend(now.targets());
    let mut pairs = 0;
    let mut faults = Vec::new();
    let mut lacks_only_whole_gpus = true;
    for device in devices(&all_targets, targets)? {
        let hashes = now.hashes(&device);
        let has_any_code = hashes.iter().any(Option::is_some);
        for (wrapper, old_hash) in before.hashes(&device).into_iter().enumerate() {
            pairs += usize::from(old_hash.is_some());
            if let Some(difference) = difference(hashes[wrapper], old_hash, &stripped) {
                faults.push(format!("wrapper {wrapper} {difference} on {device}"));
                lacks_only_whole_gpus &= !has_any_code;
            }
        }
    }
    let cause = match &faults[..] {
        [] => return Ok(Comparison::SameCode { pairs }),
        [only] => only.clone(),
        [first, rest @ ..] => format!("{first}, and {} more like it", rest.len()),
    };
    let mut error = Error::at(&file.input.source, cause);
    if lacks_only_whole_gpus {
        error = error.with_ways(&[
            "If the tree should have only some GPUs' code, name them with {targets}.",
        ]);
    }
    Err(error)
}

/// How the code that a wrapper gets `now` differs from what it got `before`, debug data aside.
fn difference(
    now: Option<u128>,
    before: Option<u128>,
    stripped: &StrippedHashes,
) -> Option<&'static str> {
    match (now, before) {
        (None, None) => None,
        (Some(now), Some(before)) if now == before || stripped.get(&before) == Some(&now) => None,
        (Some(_), Some(_)) => Some("gets other code than the original gave it"),
        (None, Some(_)) => Some("finds no code"),
        (Some(_), None) => Some("gets code where the original had none"),
    }
}
