//! Chooses which files of earlier runs this run removes.

use super::layout::Layout;
use super::record::{Content, Name, Record, Written, is_real};
use crate::binary::InUse;
use crate::config::HOST;
use crate::fs::{is_reserved, parent};
use rayon::prelude::*;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// What the choice needs to know of this run.
pub(super) struct ThisRun<'a> {
    pub layout: &'a Layout,
    pub protected: &'a [PathBuf],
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

impl ThisRun<'_> {
    /// Whether this run replaces every run that wrote `path`.
    fn replaces(&self, path: &Path, written: &Written) -> bool {
        let is_rerun = |source| written.sources.len() == 1 && written.sources.contains(source);
        self.layout.source.as_ref().is_some_and(is_rerun)
            || (!self.superseded.is_empty()
                && path.ancestors().any(|it| self.superseded.contains(it)))
    }

    pub fn removals(&self, record: &Record) -> Removals {
        let mut candidates = Vec::new();
        for (name, written) in record.iter().rev().filter(|(name, _)| !self.outputs.contains(*name))
        {
            let path = record.path(name);
            let is_replaced = self.replaces(&path, written);
            let is_orphan = !written.binaries.is_empty()
                && written.binaries.iter().all(|it| self.outputs.contains(it));
            if is_replaced || is_orphan {
                candidates.push((path, written, is_replaced));
            }
        }
        let is_ours = |path: &Path| {
            is_real(parent(path))
                && !self.protected.iter().any(|it| path.starts_with(it))
                && record.lists_unchanged(path)
        };
        let candidates: Vec<_> =
            candidates.into_par_iter().filter(|(path, ..)| is_ours(path)).collect();

        let mut removals = Removals::default();
        if candidates.iter().all(|(_, written, _)| written.binaries.is_empty()) {
            removals.paths = candidates.into_iter().map(|(path, ..)| path).collect();
            return removals;
        }
        let doomed: HashSet<&Path> = candidates.iter().map(|(path, ..)| path.as_path()).collect();
        let others = self.other_binaries(record, &doomed);
        let outputs: Vec<PathBuf> = self.outputs.iter().map(|name| record.path(name)).collect();
        let places: HashSet<&Path> =
            outputs.iter().map(|it| self.layout.path_in_tree(it)).collect();
        let file_names: HashSet<_> = outputs.iter().map(|it| it.file_name()).collect();
        for (path, written, is_replaced) in &candidates {
            // An archive that this run puts into another package is not lost to anyone.
            let is_needed = !written.binaries.is_empty()
                && !places.contains(self.layout.path_in_tree(path))
                && (others.may_include(path)
                    || (!is_replaced
                        && self.in_use.may_include(path)
                        && !file_names.contains(&path.file_name())));
            if is_needed {
                removals.spared.insert(record.name(path));
            } else {
                removals.paths.push(path.clone());
            }
        }
        if let Some(file) = others.unreadable.filter(|_| !removals.spared.is_empty()) {
            removals.notes.push(format!(
                "old archives stay, because {} cannot be read and may need them",
                file.display()
            ));
        }
        removals
    }

    /// The archives that other binaries in the output need, which this run neither writes nor removes.
    fn other_binaries(&self, record: &Record, doomed: &HashSet<&Path>) -> InUse {
        let root = self.layout.root(&HOST);
        let mut walk = walkdir::WalkDir::new(&root);
        if self.layout.is_prefix {
            let binaries = record
                .iter()
                .filter(|(_, it)| it.content != Content::Folder)
                .flat_map(|(_, it)| &it.binaries);
            let depth = |name: &Name| {
                record.path(name).strip_prefix(&root).map_or(0, |it| it.iter().count())
            };
            walk = walk.max_depth(binaries.chain(self.outputs).map(depth).max().unwrap_or(1));
        }
        let examine = |entry: walkdir::Result<walkdir::DirEntry>| match entry {
            Ok(it) if !it.file_type().is_file() || doomed.contains(it.path()) => InUse::default(),
            Ok(it) if self.outputs.contains(&record.name(it.path())) => InUse::default(),
            Ok(it) => InUse::of_file(it.path()),
            Err(error) => InUse::unreadable(error.path().unwrap_or(&root)),
        };
        let entries =
            walk.into_iter().filter_entry(|it| it.depth() == 0 || !is_reserved(it.path()));
        entries.par_bridge().map(examine).reduce(InUse::default, InUse::union)
    }
}
