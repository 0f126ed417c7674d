//! Checks a whole tree.

use super::compare::{CheckedTree, Comparison, compare_trees};
use super::served::{self, IntactArchives};
use crate::binary::survey::Survey;
use crate::binary::{ArchiveOwners, CodeFile, installation};
use crate::config::{Config, Given, Settings};
use crate::error::{Error, OneLine, Result};
use crate::fs::Phase;
use crate::ops::databases::{Gap, InstalledDatabases};
use crate::paths::{portable, resolve};
use crate::report::text::{count, short_table, size};
use crate::report::{Problem, ProblemKind};
use kpack_format::Processor;
use kpack_format::target::is_generic;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

/// The result of [`verify`].
#[derive(Clone, Debug, Default, Serialize)]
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
    /// The size of each archive that no binary of the tree needs, by its path in the tree.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unneeded_archives: BTreeMap<String, u64>,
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
    path: &Path,
    against: Option<&Path>,
) -> Result<Verification> {
    let mut verification = Verification::default();
    let survey = Survey::new(path, None)?;
    let files = verification.read_headers(&survey, settings)?;
    let intact = verification.read_archives(&files);
    let tree = CheckedTree {
        path,
        survey: &survey,
        files: &files,
        intact: &intact,
        settings,
    };

    verification.check_packages(&tree);
    verification.check_hashes(&tree);
    verification.check_wrappers(&tree);
    verification.check_owners(&tree);
    match against {
        // The comparison covers the database files, and asks for none that the original lacks.
        Some(original) => verification.compare(&tree, original)?,
        None => verification.check_databases(&tree)?,
    }
    verification.refuse_empty_check(&tree);
    verification.sort_problems();
    Ok(verification)
}

impl Verification {
    /// Adds the result for another tree, which was compared with no original.
    pub(crate) fn absorb(&mut self, other: Self) {
        self.binaries += other.binaries;
        self.fat_binaries += other.fat_binaries;
        self.wrappers += other.wrappers;
        self.archives += other.archives;
        self.unneeded_archives.extend(other.unneeded_archives);
        self.problems.extend(other.problems);
    }

    pub(crate) fn add(&mut self, kind: ProblemKind, error: Error) {
        self.problems.push(Problem::new(kind, error));
    }

    fn read_headers(&mut self, survey: &Survey, settings: &Settings) -> Result<Vec<CodeFile>> {
        let _phase = Phase::start("reading headers");
        let (files, unreadable) = Problem::sift(survey.installed(&settings.exclude)?);
        self.problems.extend(unreadable);
        for file in &files {
            if let Some(split) = file.split() {
                self.binaries += 1;
                self.wrappers += split.wrappers.len();
            } else if file.is_fat() {
                self.fat_binaries += 1;
            }
        }
        Ok(files)
    }

    fn read_archives(&mut self, files: &[CodeFile]) -> IntactArchives {
        let (intact, faults) = IntactArchives::read(files);
        self.archives = intact.len();
        self.problems
            .extend(faults.into_iter().map(Problem::of_archive));
        intact
    }

    /// Each package must be installed whole or not at all.
    fn check_packages(&mut self, tree: &CheckedTree<'_>) {
        let installations: Vec<_> = tree
            .files
            .par_iter()
            .filter_map(CodeFile::installation)
            .collect();
        for fault in installation::faults(&installations, &tree.settings.targets) {
            self.problems.push(Problem::of_archive(fault));
        }
    }

    fn check_hashes(&mut self, tree: &CheckedTree<'_>) {
        for file in tree.files {
            if let Some(cause) = file.missing_hash() {
                self.add(ProblemKind::NoHash, Error::at(&file.input.source, cause));
            }
        }
    }

    fn check_wrappers(&mut self, tree: &CheckedTree<'_>) {
        let _phase = Phase::start("following wrappers");
        let check = |file| served::check(file, tree.intact, &tree.settings.targets);
        let mut has_code = false;
        for result in tree
            .files
            .par_iter()
            .with_max_len(1)
            .map(check)
            .collect::<Vec<_>>()
        {
            match result {
                Ok(serves_any) => has_code |= serves_any,
                Err(error) => self.add(ProblemKind::NoCode, error),
            }
        }
        if self.binaries > 0 && !has_code && self.problems.is_empty() {
            let error = Error::at(tree.path, "no chosen device finds code in its archives");
            self.add(ProblemKind::NoCode, error);
        }
    }

    fn compare(&mut self, tree: &CheckedTree<'_>, original: &Path) -> Result<()> {
        let _phase = Phase::start("comparing with the original");
        let comparisons = compare_trees(tree, &Survey::new(original, Some(&resolve(tree.path)?))?)?;
        if comparisons.is_empty() {
            let error = Error::at(original, "it has nothing to compare the tree with");
            self.add(ProblemKind::NothingChecked, error);
        } else if tree.survey.is_folder {
            for file in tree.files {
                if file.split().is_some() && !comparisons.contains_key(&file.input.path) {
                    self.not_compared.push(portable(&file.input.path));
                }
            }
        }
        for (path, comparison) in comparisons {
            match comparison {
                Comparison::SameCode { pairs } => self.compared += pairs,
                Comparison::SameBytes => self.same_files += 1,
                Comparison::Differs(error) => self.add(ProblemKind::Differs, error),
                Comparison::Missing => {
                    let cause = "it is missing, or has lost its wrappers";
                    self.add(ProblemKind::Differs, Error::at(tree.path.join(path), cause));
                }
            }
        }
        Ok(())
    }

    /// Each archive should have a binary that leads to it.
    fn check_owners(&mut self, tree: &CheckedTree<'_>) {
        let unreadable = self
            .problems
            .iter()
            .find(|problem| problem.kind() == ProblemKind::Unreadable);
        let unreadable = unreadable.and_then(Problem::path);
        let owners = ArchiveOwners::new(tree.survey.inputs.iter(), tree.files.iter(), unreadable);
        for archive in owners.unneeded_archives() {
            self.unneeded_archives
                .insert(portable(&archive.input.path), archive.input.stat.size);
        }
        // A new version may have given up a GPU. That is a fault only for one who asks for that GPU.
        let targets = &tree.settings.targets;
        if !targets.0.is_empty() {
            for error in owners.replaced_binaries(targets) {
                self.add(ProblemKind::ReplacedBinary, error);
            }
        }
    }

    /// Each chosen GPU must have its database files.
    fn check_databases(&mut self, tree: &CheckedTree<'_>) -> Result<()> {
        let gpus = chosen_gpus(tree);
        if gpus.is_empty() {
            return Ok(());
        }
        let databases = InstalledDatabases::of(tree.survey)?;
        for gpu in gpus {
            for Gap { path, cause } in databases.gaps(&gpu) {
                self.add(
                    ProblemKind::NoDatabase,
                    Error::at(tree.path.join(path), cause),
                );
            }
        }
        Ok(())
    }

    /// A check of nothing must not pass for a success.
    fn refuse_empty_check(&mut self, tree: &CheckedTree<'_>) {
        // A device package has only archives.
        let has_only_archives = self.archives > 0 && self.fat_binaries == 0;
        let has_checked = self.binaries + self.compared + self.same_files > 0 || has_only_archives;
        if has_checked || !self.problems.is_empty() {
            return;
        }
        let mut error = Error::at(tree.path, "it has no split binary to check");
        if tree
            .survey
            .inputs
            .iter()
            .any(|input| input.path.extension() == Some("whl".as_ref()))
        {
            error = error.with_ways(&[
                "To check wheels, name one host wheel. Its device wheels are read too.",
            ]);
        }
        self.add(ProblemKind::NothingChecked, error);
    }

    fn sort_problems(&mut self) {
        self.problems.sort_by_cached_key(Problem::to_string);
        self.problems.dedup_by_key(|problem| problem.to_string());
    }
}

/// The real GPUs that `targets` names, and those that it matches and a binary was built for.
fn chosen_gpus(tree: &CheckedTree<'_>) -> BTreeSet<Processor> {
    let targets = &tree.settings.targets;
    if targets.0.is_empty() {
        return BTreeSet::new();
    }
    let mut gpus: BTreeSet<Processor> = targets
        .named()
        .map(|target| target.processor().clone())
        .collect();
    for file in tree.files {
        let mut built: BTreeSet<&str> = BTreeSet::new();
        if let Some(fat) = file.fat() {
            built.extend(fat.targets().map(|target| target.processor().as_str()));
        }
        if let Some(marker) = file.marker() {
            built.extend(marker.packages.keys().map(String::as_str));
        }
        for processor in built
            .into_iter()
            .filter_map(|name| name.parse::<Processor>().ok())
        {
            if targets.includes(&processor.clone().into()) {
                gpus.insert(processor);
            }
        }
    }
    gpus.retain(|gpu| !is_generic(gpu) && *gpu != Processor::SPIRV);
    gpus
}

impl fmt::Display for Verification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for path in &self.not_compared {
            writeln!(
                f,
                "Not compared: {}: the original has no such fat binary.",
                OneLine(path)
            )?;
        }
        if !self.unneeded_archives.is_empty() {
            let archives = count(self.unneeded_archives.len(), "archive");
            let bytes = size(self.unneeded_archives.values().sum());
            writeln!(
                f,
                "No binary here needs {archives} of {bytes}; see `kpack-build prune`:"
            )?;
            let rows: Vec<_> = self
                .unneeded_archives
                .keys()
                .map(|path| [path.clone()])
                .collect();
            short_table(f, &rows, &[])?;
        }
        let is_split = self.binaries + self.archives > 0;
        if is_split {
            let binaries = count(self.binaries, "split binary");
            let wrappers = count(self.wrappers, "wrapper");
            let archives = count(self.archives, "archive");
            write!(f, "Checked {binaries} with {wrappers}, and {archives}")?;
        } else {
            write!(f, "Checked {}", count(self.fat_binaries, "fat binary"))?;
        }
        if self.compared > 0 {
            let pairs = count(self.compared, "pair");
            write!(
                f,
                "; the code matches the original for {pairs} of wrapper and GPU"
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
