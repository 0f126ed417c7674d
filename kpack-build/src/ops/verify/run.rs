//! Checks a whole tree, and compares it with its fat original.

use crate::binary::survey::survey;
use crate::binary::{CodeFile, Holding};
use crate::config::{Config, Targets};
use crate::error::{Error, Result};
use crate::ops::inspect::chosen_objects;
use crate::report::text::count;

use super::served::{self, Served, Shelf, devices};
use rayon::prelude::*;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

/// The result of [`verify`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verification {
    /// How many split binaries were checked.
    pub binaries: usize,
    /// How many binaries are still fat.
    pub fat_binaries: usize,
    /// How many wrappers the split ones have.
    pub wrappers: usize,
    /// How many archives were read.
    pub archives: usize,
    /// How many pairs of a wrapper and a device were compared with the fat original.
    pub compared: usize,
    /// One line for each fault, which names the file. Empty if all is well.
    pub problems: Vec<String>,
}

/// Checks that every wrapper of every split binary in `tree` finds intact code, the way that the
/// strictest loader looks for it.
///
/// With `against`, the fat original, each wrapper must also get the same bytes as before on each
/// device that the `targets` of `config` choose. Both may be single files.
pub fn verify(
    tree: impl AsRef<Path>,
    against: Option<&Path>,
    config: &Config,
) -> Result<Verification> {
    let targets = config.targets();
    let mut problems = Vec::new();
    let mut files = Vec::new();
    for file in survey(tree.as_ref(), None, &config.exclude)? {
        file.map(|file| files.push(file)).unwrap_or_else(|error| problems.push(error));
    }
    let (shelf, unreadable) = Shelf::read(&files);
    problems.extend(unreadable);

    let split: Vec<&CodeFile> = files.iter().filter(|file| file.marker().is_some()).collect();
    problems
        .par_extend(split.par_iter().filter_map(|file| served::check(file, &shelf, targets).err()));

    let fat = || files.iter().filter(|file| file.is_fat());
    if split.is_empty() && problems.is_empty() {
        let is_kept =
            |file: &CodeFile| chosen_objects(file, targets).is_ok_and(|it| !it.is_empty());
        let should_be_split = |it: &&CodeFile| {
            it.obstacle().is_none() && !config.exclude.matches(&it.input.path) && is_kept(it)
        };
        if files.is_empty() || fat().any(|it| should_be_split(&it)) {
            problems.push(Error::at(&tree, "it has no split binary to check"));
        }
    }

    let mut compared = 0;
    if let Some(against) = against {
        let is_single = against.is_file() && tree.as_ref().is_file();
        let key =
            |file: &CodeFile| if is_single { PathBuf::new() } else { file.input.path.clone() };
        let by_path: BTreeMap<PathBuf, &CodeFile> =
            files.iter().map(|file| (key(file), file)).collect();
        let mut originals =
            survey(against, Some(&crate::fs::resolve(tree.as_ref())?), &config.exclude)?;
        originals.retain(|file| !matches!(file, Ok(it) if !it.is_fat()));
        if originals.is_empty() {
            return Err(Error::at(against, "it has no fat binary to compare with"));
        }
        for original in originals {
            let original = original?;
            let missing = || {
                Error::at(
                    tree.as_ref().join(&original.input.path),
                    "it is missing, or has lost its wrappers",
                )
            };
            let file = by_path.get(&key(&original)).ok_or_else(missing);
            match file.and_then(|file| compare(file, &original, &shelf, targets)) {
                Ok(pairs) => compared += pairs,
                Err(problem) => problems.push(problem),
            }
        }
    }
    let wrappers = |file: &&CodeFile| {
        if let Holding::Split(it, _) = &file.content { it.wrappers.len() } else { 0 }
    };
    let mut problems: Vec<String> = problems.iter().map(Error::to_string).collect();
    problems.sort();
    problems.dedup();
    Ok(Verification {
        binaries: split.len(),
        fat_binaries: fat().count(),
        wrappers: split.iter().map(wrappers).sum(),
        archives: shelf.len(),
        compared,
        problems,
    })
}

/// Returns how many pairs of wrapper and device agree.
fn compare(
    file: &CodeFile,
    original: &CodeFile,
    shelf: &Shelf,
    targets: &Targets,
) -> Result<usize> {
    let fault = |cause: String| Error::at(&file.input.source, cause);
    if file.is_fat() && crate::fs::same_contents(&file.input.open()?, &original.input.open()?)? {
        return Ok(0);
    }
    let (now, before) = (Served::of(file, shelf, targets)?, Served::of(original, shelf, targets)?);
    if now.wrappers() != before.wrappers() {
        return Err(fault(format!(
            "it has {}, and had {}",
            count(now.wrappers(), "wrapper"),
            before.wrappers()
        )));
    }
    let mut pairs = 0;
    let mut faults = Vec::new();
    for device in devices(&before.targets().into_iter().chain(now.targets()).collect(), targets)? {
        let differences =
            now.hashes(&device).into_iter().zip(before.hashes(&device)).enumerate().filter_map(
                |(wrapper, pair)| {
                    pairs += usize::from(pair.1.is_some());
                    let what = match pair {
                        (now, before) if now == before => return None,
                        (None, _) => "finds no code",
                        (_, None) => "gets code where the original had none",
                        _ => "gets other code than the original gave it",
                    };
                    Some(format!("wrapper {wrapper} {what} on {device}"))
                },
            );
        faults.extend(differences);
    }
    match faults.len() {
        0 => Ok(pairs),
        1 => Err(fault(faults.remove(0))),
        all => Err(fault(format!("{}, and {} more like it", faults[0], all - 1))),
    }
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (binaries, archives) =
            (count(self.binaries, "split binary"), count(self.archives, "archive"));
        write!(f, "Checked {binaries} with {}, and {archives}", count(self.wrappers, "wrapper"))?;
        if self.compared > 0 {
            write!(
                f,
                "; {} of wrapper and device match the original",
                count(self.compared, "pair")
            )?;
        }
        if self.fat_binaries > 0 {
            write!(f, "; {} still fat", self.fat_binaries)?;
        }
        match self.problems.len() {
            0 => writeln!(f, ". No problems."),
            number => writeln!(f, ". {}.", count(number, "problem")),
        }
    }
}
