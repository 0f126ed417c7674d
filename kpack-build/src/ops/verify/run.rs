//! Checks a whole tree.

use super::compare::{Match, compare_trees};
use super::served::{self, IntactArchives};
use crate::binary::survey::Survey;
use crate::binary::{CodeFile, DeviceCode, installation};
use crate::config::{Config, Given, Settings};
use crate::error::{Error, OneLine, Result};
use crate::fs::portable;
use crate::report::text::count;
use crate::report::{Problem, ProblemKind};
use rayon::prelude::*;
use serde::Serialize;
use std::collections::HashSet;
use std::fmt;
use std::path::Path;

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
    /// How many database files and fat binaries have the bytes of the original.
    pub same_files: usize,
    /// The split binaries that the fat original does not have, by their paths in the tree.
    pub not_compared: Vec<String>,
    /// The faults, sorted by their text. Empty if all is well.
    pub problems: Vec<Problem>,
}

/// Checks that every wrapper of every split binary in `tree` finds intact code. A binary with the resolver is
/// judged by the resolver's own code, and any other by the way that the strictest loader looks.
///
/// With `against`, the fat original, each wrapper must also get the same bytes as before on each
/// device that the `targets` of `config` choose. Both may be single files.
pub fn verify(
    tree: impl AsRef<Path>,
    against: Option<&Path>,
    config: &Config,
) -> Result<Verification> {
    let settings = Settings::resolve(&Given::new(config.clone()))?;
    verify_with(&settings, tree.as_ref(), against)
}

pub(crate) fn verify_with(
    settings: &Settings,
    tree: &Path,
    against: Option<&Path>,
) -> Result<Verification> {
    let targets = &settings.targets;
    let survey = Survey::new(tree, None)?;
    let (files, mut problems) = Problem::sift(survey.installed(&settings.exclude)?);
    let (intact, unreadable) = IntactArchives::read(&files);
    problems.extend(unreadable.into_iter().map(Problem::of_archive));
    let installed: Vec<_> = files.par_iter().filter_map(CodeFile::installation).collect();
    problems.extend(installation::faults(&installed, targets).into_iter().map(Problem::of_archive));
    for file in &files {
        if let Some(cause) = file.missing_hash() {
            problems.push(Problem::new(ProblemKind::NoHash, Error::at(&file.input.source, cause)));
        }
    }
    let mut has_code = false;
    for checked in
        files.par_iter().map(|file| served::check(file, &intact, targets)).collect::<Vec<_>>()
    {
        checked
            .map(|it| has_code |= it)
            .unwrap_or_else(|error| problems.push(Problem::new(ProblemKind::NoCode, error)));
    }
    if !installed.is_empty() && !has_code && problems.is_empty() {
        problems.push(Problem::new(
            ProblemKind::NoCode,
            Error::at(tree, "no chosen device finds code in its archives"),
        ));
    }

    let (mut compared, mut same_files, mut not_compared) = (0, 0, Vec::new());
    if let Some(against) = against {
        let originals = Survey::new(against, Some(&crate::fs::resolve(tree)?))?;
        let comparisons = compare_trees(&survey, &files, &originals, &intact, settings)?;
        if comparisons.is_empty() {
            problems.push(Problem::new(
                ProblemKind::NothingChecked,
                Error::at(against, "it has nothing to compare the tree with"),
            ));
        } else if survey.is_folder {
            let paths: HashSet<_> = comparisons.iter().map(|(path, _)| path).collect();
            let split = files.iter().filter(|it| it.marker().is_some()).map(|it| &it.input.path);
            not_compared.extend(split.filter(|it| !paths.contains(it)).map(|it| portable(it)));
        }
        for (path, result) in comparisons {
            match result.unwrap_or_else(|| {
                Err(Error::at(tree.join(path), "it is missing, or has lost its wrappers"))
            }) {
                Ok(Match::Code(pairs)) => compared += pairs,
                Ok(Match::Bytes) => same_files += 1,
                Err(problem) => problems.push(Problem::new(ProblemKind::Differs, problem)),
            }
        }
    }
    let fat_binaries = files.iter().filter(|file| file.is_fat()).count();
    // A device package has only archives.
    let has_only_archives = intact.len() > 0 && fat_binaries == 0;
    if installed.is_empty()
        && !has_only_archives
        && compared + same_files == 0
        && problems.is_empty()
    {
        let has_wheels = survey.inputs.iter().any(|it| it.path.extension() == Some("whl".as_ref()));
        let ways: &[&str] = match has_wheels {
            true => &["To check wheels, name one host wheel. Its device wheels are read too."],
            false => &[],
        };
        let error = Error::at(tree, "it has no split binary to check").with_ways(ways);
        problems.push(Problem::new(ProblemKind::NothingChecked, error));
    }

    let wrappers = |file: &CodeFile| {
        if let DeviceCode::Split(it) = &file.code { it.wrappers.len() } else { 0 }
    };
    problems.sort_by_cached_key(Problem::to_string);
    problems.dedup_by_key(|it| it.to_string());
    let (binaries, wrappers) = (installed.len(), files.iter().map(wrappers).sum());
    Ok(Verification {
        binaries,
        fat_binaries,
        wrappers,
        archives: intact.len(),
        compared,
        same_files,
        not_compared,
        problems,
    })
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for path in &self.not_compared {
            writeln!(f, "Not compared: {}: the original has no such fat binary.", OneLine(path))?;
        }
        let (binaries, archives) =
            (count(self.binaries, "split binary"), count(self.archives, "archive"));
        let is_split = self.binaries + self.archives > 0;
        match is_split {
            true => write!(
                f,
                "Checked {binaries} with {}, and {archives}",
                count(self.wrappers, "wrapper")
            )?,
            false => write!(f, "Checked {}", count(self.fat_binaries, "fat binary"))?,
        }
        if self.compared > 0 {
            write!(
                f,
                "; the code matches the original for {} of wrapper and GPU",
                count(self.compared, "pair")
            )?;
        }
        if self.same_files > 0 {
            write!(f, "; {} unchanged", count(self.same_files, "file"))?;
        }
        if self.fat_binaries > 0 && is_split {
            write!(f, "; {} still fat", self.fat_binaries)?;
        }
        match self.problems.len() {
            0 => writeln!(f, ". No problems."),
            number => writeln!(f, ". {}.", count(number, "problem")),
        }
    }
}
