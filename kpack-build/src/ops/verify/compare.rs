//! Compares a tree with its fat original.

use super::served::{IntactArchives, Served, devices};
use crate::binary::CodeFile;
use crate::binary::survey::Survey;
use crate::config::{Settings, Targets};
use crate::error::{Error, Result};
use crate::fs::{Input, Kind, portable, same_entry};
use crate::report::text::count;
use rayon::prelude::*;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

/// How a file matches its original.
pub(super) enum Match {
    /// This many pairs of a wrapper and a device get the same code.
    Code(usize),
    Bytes,
}

/// A path of the original, and how the tree's file compares if there is one.
type Comparison = (PathBuf, Option<Result<Match>>);

/// Compares the fat binaries and database files of `original` with their forms in `tree`, whose code
/// is in `files`. If the original has no fat binary, all its files count as database files.
pub(super) fn compare_trees(
    tree: &Survey,
    files: &[CodeFile],
    original: &Survey,
    intact: &IntactArchives,
    settings: &Settings,
) -> Result<Vec<Comparison>> {
    let is_single = !tree.is_folder && !original.is_folder;
    let key = |input: &Input| if is_single { PathBuf::new() } else { input.path.clone() };
    let audience = |input: &Input| {
        Some(
            settings
                .databases
                .find(&portable(&input.path))
                .filter(|_| !settings.exclude.matches(&input.path))?
                .0,
        )
    };
    let mut binaries =
        original.code_files(&settings.exclude).into_iter().collect::<Result<Vec<_>>>()?;
    if let Some(split) = binaries.iter().find(|it| it.marker().is_some())
        && !binaries.iter().any(CodeFile::is_fat)
    {
        return Err(Error::at(&split.input.source, "it is split, so it is not the fat original"));
    }
    binaries.retain(|it| it.is_fat() && audience(&it.input).is_none());
    let by_path: HashMap<PathBuf, &CodeFile> =
        files.iter().map(|file| (key(&file.input), file)).collect();
    let code = binaries.iter().map(|old| {
        (
            old.input.path.clone(),
            by_path.get(&key(&old.input)).map(|new| compare(new, old, intact, &settings.targets)),
        )
    });
    let mut comparisons: Vec<_> = code.collect();

    let by_path: HashMap<PathBuf, &Input> =
        tree.inputs.iter().map(|input| (key(input), input)).collect();
    let is_data = |input: &&Input| {
        input.stat.kind == Kind::File
            && audience(input)
                .map_or(binaries.is_empty(), |it| settings.targets.keeps_files_for(&it))
    };
    let same = |new: &Input, old: &Input| match same_entry(new, old)? {
        true => Ok(Match::Bytes),
        false => Err(Error::at(&new.source, "it differs from the original")),
    };
    let data = original.inputs.par_iter().filter(is_data);
    comparisons.par_extend(
        data.map(|old| (old.path.clone(), by_path.get(&key(old)).map(|new| same(new, old)))),
    );
    Ok(comparisons)
}

fn compare(
    file: &CodeFile,
    original: &CodeFile,
    intact: &IntactArchives,
    targets: &Targets,
) -> Result<Match> {
    let fault = |cause: String| Error::at(&file.input.source, cause);
    if file.is_fat() && crate::fs::same_contents(&file.input.open()?, &original.input.open()?)? {
        return Ok(Match::Bytes);
    }
    let stripped = Mutex::default();
    let (now, before) = (
        Served::of(file, intact, targets, &stripped)?,
        Served::of(original, intact, targets, &stripped)?,
    );
    let stripped = stripped.into_inner().unwrap();
    if now.wrappers() != before.wrappers() {
        return Err(fault(format!(
            "it has {}, and had {}",
            count(now.wrappers(), "wrapper"),
            before.wrappers()
        )));
    }
    let mut pairs = 0;
    let (mut faults, mut lacks_only_whole_gpus) = (Vec::new(), true);
    for device in devices(&before.targets().into_iter().chain(now.targets()).collect(), targets)? {
        let differences =
            now.hashes(&device).into_iter().zip(before.hashes(&device)).enumerate().filter_map(
                |(wrapper, pair)| {
                    pairs += usize::from(pair.1.is_some());
                    let what = match pair {
                        (now, before) if now == before => return None,
                        (Some(now), Some(before)) if stripped.get(&before) == Some(&now) => {
                            return None;
                        }
                        (None, _) => "finds no code",
                        (_, None) => "gets code where the original had none",
                        _ => "gets other code than the original gave it",
                    };
                    Some(format!("wrapper {wrapper} {what} on {device}"))
                },
            );
        let known = faults.len();
        faults.extend(differences);
        lacks_only_whole_gpus &=
            faults.len() == known || now.hashes(&device).iter().all(Option::is_none);
    }
    let ways: &[&str] = match lacks_only_whole_gpus {
        true => &["If the tree should have only some GPUs' code, name them with {targets}."],
        false => &[],
    };
    match faults.len() {
        0 => Ok(Match::Code(pairs)),
        1 => Err(fault(faults.remove(0)).with_ways(ways)),
        all => Err(fault(format!("{}, and {} more like it", faults[0], all - 1)).with_ways(ways)),
    }
}
