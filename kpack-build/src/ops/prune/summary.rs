//! What pruning did, as data and as a person reads it.

use crate::error::OneLine;
use crate::paths::portable;
use crate::report::text::{FileList, count, list, short_table, size};
use crate::report::{Outcome, Report, SideEffects};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// What [`Packer::prune`](crate::Packer::prune) did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// The size of each fat binary or bundle that was pruned, before and after, by its path in the tree.
    pub binaries: BTreeMap<String, (u64, u64)>,
    /// The size of each archive and database file that was left out.
    pub removed: BTreeMap<String, u64>,
    /// The binaries that keep code which should have gone, each with the cause.
    pub left_whole: BTreeMap<String, String>,
    /// The archives among `removed` that no binary needed.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unneeded: BTreeSet<String>,
    /// The code of other GPUs that is still there, by its file's path in the tree.
    pub code_left: BTreeMap<String, CodeLeft>,
    /// Remarks, such as that a target matched no code, or that a binary has no code left.
    pub notes: Vec<String>,
    /// The size of the input.
    pub bytes_before: u64,
    /// The size of the output.
    pub bytes_after: u64,
    /// What else the run did.
    #[serde(flatten)]
    pub effects: SideEffects,
}

/// The code of other GPUs that pruning has left in one file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CodeLeft {
    /// Its size in the file.
    pub bytes: u64,
    /// What it is, or why it stays.
    pub cause: String,
}

impl Pruned {
    pub(super) fn new(
        report: Report,
        code_left: BTreeMap<String, CodeLeft>,
        effects: SideEffects,
    ) -> Self {
        let mut pruned = Self {
            notes: report.notes,
            bytes_before: report.bytes_before,
            bytes_after: report.bytes_after,
            code_left,
            effects,
            ..Self::default()
        };
        for file in report.files {
            let path = portable(&file.path);
            match file.outcome {
                // A further hard link to a file has no size of its own.
                Outcome::Pruned if file.bytes_before > 0 => {
                    pruned
                        .binaries
                        .insert(path, (file.bytes_before, file.bytes_after));
                }
                Outcome::Stale => {
                    pruned.unneeded.insert(path.clone());
                    pruned.removed.insert(path, file.bytes_before);
                }
                Outcome::Dropped => {
                    pruned.removed.insert(path, file.bytes_before);
                }
                Outcome::LeftFat(reason) => {
                    pruned.left_whole.insert(path, reason.to_string());
                }
                _ => {}
            }
        }
        pruned
    }
}

impl Pruned {
    fn fmt_removed(
        &self,
        f: &mut fmt::Formatter<'_>,
        which: &str,
        is_meant: impl Fn(&String) -> bool,
    ) -> fmt::Result {
        let removed: Vec<_> = self
            .removed
            .iter()
            .filter(|(path, _)| is_meant(path))
            .collect();
        if removed.is_empty() {
            return Ok(());
        }
        let verb = self.effects.verb("Removed", "Would remove");
        let bytes = removed.iter().map(|&(_, bytes)| bytes).sum();
        writeln!(
            f,
            "{verb} {} {which}, {}:",
            count(removed.len(), "file"),
            size(bytes)
        )?;
        if self.effects.dry_run {
            return list(f, removed.iter().map(|(path, _)| path));
        }
        let mut files = FileList::default();
        for (path, &bytes) in removed {
            files.add(path, bytes, "");
        }
        write!(f, "{files}")
    }
}

impl fmt::Display for Pruned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = Vec::new();
        for (path, &(before, after)) in &self.binaries {
            rows.push([path.clone(), size(before), "->".into(), size(after)]);
        }
        if !rows.is_empty() {
            let verb = self.effects.verb("Pruned", "Would prune");
            writeln!(f, "{verb} {}:", count(rows.len(), "file"))?;
            short_table(f, &rows, &[1, 3])?;
        }
        self.fmt_removed(f, "for other GPUs", |path| !self.unneeded.contains(path))?;
        self.fmt_removed(f, "that no binary needs", |path| {
            self.unneeded.contains(path)
        })?;
        for (path, cause) in &self.left_whole {
            writeln!(f, "Left whole: {}: {}.", OneLine(path), OneLine(cause))?;
        }
        let mut left = FileList::default();
        for (path, code) in &self.code_left {
            left.add(path, code.bytes, &code.cause);
        }
        if !left.is_empty() {
            writeln!(f, "Code for other GPUs is left, {}:", left.total())?;
            left.fmt(f)?;
        }
        writeln!(
            f,
            "Before: {}. After: {}.",
            size(self.bytes_before),
            size(self.bytes_after)
        )?;
        self.effects.fmt(f)?;
        for note in &self.notes {
            writeln!(f, "Note: {}.", OneLine(note))?;
        }
        Ok(())
    }
}
