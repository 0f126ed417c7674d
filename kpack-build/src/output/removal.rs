//! Chooses which files of earlier runs this run removes.

use super::layout::Layout;
use super::record::{Name, Record, Written, is_real};
use super::refusals::Guard;
use crate::binary::InUse;
use crate::config::HOST;
use crate::fs::is_reserved;
use crate::paths::parent;
use rayon::prelude::*;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// What the choice needs to know of this run.
pub(super) struct ThisRun<'a> {
    pub layout: &'a Layout,
    pub record: &'a Record,
    pub guard: Guard<'a>,
    /// The files and folders that it writes, or leaves in place as its own.
    pub outputs: &'a HashSet<Name>,
    /// The archives that the run's already split inputs need.
    pub in_use: &'a InUse,
    /// The files and folders of earlier runs that this run replaces, whatever their source.
    pub superseded: &'a HashSet<PathBuf>,
}

#[derive(Debug, Default)]
pub(super) struct Removals {
    /// What is in a folder comes before it.
    pub paths: Vec<PathBuf>,
    /// Archives that another binary may still need. A later run looks at them again.
    pub spared: HashSet<Name>,
    pub notes: Vec<String>,
}

/// A file or folder of ours that this run does not write.
struct Leftover {
    path: PathBuf,
    is_archive: bool,
    cause: Cause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    /// This run replaces every run that wrote it.
    RunReplaced,
    /// It is an archive, and this run replaces every binary that it was written for.
    BinariesReplaced,
}

impl ThisRun<'_> {
    pub fn removals(&self) -> Removals {
        let leftovers = self.leftovers();
        let mut removals = Removals::default();
        if leftovers.iter().any(|leftover| leftover.is_archive) {
            self.spare_needed_archives(&leftovers, &mut removals);
        }
        for leftover in leftovers {
            let path = leftover.path.display();
            if removals.spared.contains(&self.record.name(&leftover.path)) {
                log::debug!("{path}: stays, because another binary may need it");
                continue;
            }
            match leftover.cause {
                Cause::RunReplaced => {
                    log::debug!("{path}: goes, because only an earlier run wrote it")
                }
                Cause::BinariesReplaced => {
                    log::debug!("{path}: goes, because its binary is replaced")
                }
            }
            removals.paths.push(leftover.path);
        }
        removals
    }

    fn leftovers(&self) -> Vec<Leftover> {
        let mut leftovers = Vec::new();
        for (name, written) in self.record.iter().rev() {
            if self.outputs.contains(name) {
                continue;
            }
            let path = self.record.path(name);
            let is_archive = !written.binaries.is_empty();
            let cause = if self.replaces_runs_of(&path, written) {
                Cause::RunReplaced
            } else if is_archive
                && written
                    .binaries
                    .iter()
                    .all(|binary| self.outputs.contains(binary))
            {
                Cause::BinariesReplaced
            } else {
                continue;
            };
            leftovers.push(Leftover {
                path,
                is_archive,
                cause,
            });
        }
        leftovers
            .into_par_iter()
            .filter(|leftover| self.is_ours(&leftover.path))
            .collect()
    }

    fn replaces_runs_of(&self, path: &Path, written: &Written) -> bool {
        if written.sources.len() == 1 && written.is_from(self.layout.source.as_ref()) {
            return true;
        }
        !self.superseded.is_empty()
            && path
                .ancestors()
                .any(|above| self.superseded.contains(above))
    }

    fn is_ours(&self, path: &Path) -> bool {
        is_real(parent(path)) && !self.guard.is_protected(path) && self.record.lists_unchanged(path)
    }

    fn spare_needed_archives(&self, leftovers: &[Leftover], removals: &mut Removals) {
        let others = self.needs_of_other_binaries(leftovers);
        let outputs: Vec<PathBuf> = self
            .outputs
            .iter()
            .map(|name| self.record.path(name))
            .collect();
        let places: HashSet<&Path> = outputs
            .iter()
            .map(|path| self.layout.path_in_tree(path))
            .collect();
        let file_names: HashSet<_> = outputs.iter().map(|path| path.file_name()).collect();
        for Leftover {
            path,
            is_archive,
            cause,
        } in leftovers
        {
            // An archive that this run puts into another package is not lost to anyone.
            if !is_archive || places.contains(self.layout.path_in_tree(path)) {
                continue;
            }
            let is_needed_by_input = *cause == Cause::BinariesReplaced
                && self.in_use.may_include(path)
                && !file_names.contains(&path.file_name());
            if is_needed_by_input || others.may_include(path) {
                removals.spared.insert(self.record.name(path));
            }
        }
        if let Some(file) = others.unreadable
            && !removals.spared.is_empty()
        {
            removals.notes.push(format!(
                "old archives stay, because {} cannot be read and may need them",
                file.display()
            ));
        }
    }

    /// The archives of the binaries in the output that this run neither writes nor removes.
    fn needs_of_other_binaries(&self, leftovers: &[Leftover]) -> InUse {
        let root = self.layout.root(&HOST);
        let going: HashSet<&Path> = leftovers
            .iter()
            .map(|leftover| leftover.path.as_path())
            .collect();
        let needs = |entry: Result<walkdir::DirEntry, walkdir::Error>| {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => return InUse::unreadable(error.path().unwrap_or(&root)),
            };
            let path = entry.path();
            if !entry.file_type().is_file()
                || going.contains(path)
                || self.outputs.contains(&self.record.name(path))
            {
                return InUse::default();
            }
            InUse::of_file(path)
        };
        let walk = walkdir::WalkDir::new(&root).max_depth(self.search_depth(&root));
        let entries = walk
            .into_iter()
            .filter_entry(|entry| entry.depth() == 0 || !is_reserved(entry.path()));
        entries
            .par_bridge()
            .map(needs)
            .reduce(InUse::default, InUse::union)
    }

    fn search_depth(&self, root: &Path) -> usize {
        if !self.layout.is_prefix {
            return usize::MAX;
        }
        let binaries = self
            .record
            .iter()
            .flat_map(|(_, written)| &written.binaries);
        let mut deepest = 1;
        for name in binaries.chain(self.outputs) {
            if let Ok(path) = self.record.path(name).strip_prefix(root) {
                deepest = deepest.max(path.iter().count());
            }
        }
        deepest
    }
}
