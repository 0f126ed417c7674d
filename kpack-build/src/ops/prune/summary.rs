//! What pruning did, as data and as a person reads it.

use crate::error::OneLine;
use crate::fs::portable;
use crate::report::text::{count, list, short_table, size};
use crate::report::{Outcome, Report, SideEffects};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;

/// What [`Packer::prune`](crate::Packer::prune) did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// The size of each fat binary that was pruned, before and after, by its path in the tree.
    pub binaries: BTreeMap<String, (u64, u64)>,
    /// The size of each archive and database file that was left out.
    pub removed: BTreeMap<String, u64>,
    /// The binaries that keep code which should have gone, each with the cause.
    pub left_whole: BTreeMap<String, String>,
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

impl Pruned {
    pub(super) fn new(report: Report, effects: SideEffects) -> Self {
        let mut pruned = Self {
            notes: report.notes,
            bytes_before: report.bytes_before,
            bytes_after: report.bytes_after,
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
                Outcome::Dropped | Outcome::Stale => {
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

impl fmt::Display for Pruned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = Vec::new();
        for (path, &(before, after)) in &self.binaries {
            rows.push([path.clone(), size(before), "->".into(), size(after)]);
        }
        if !rows.is_empty() {
            let verb = self.effects.verb("Pruned", "Would prune");
            writeln!(f, "{verb} {}:", count(rows.len(), "fat binary"))?;
            short_table(f, &rows, &[1, 3])?;
        }
        if !self.removed.is_empty() {
            let verb = self.effects.verb("Removed", "Would remove");
            let files = count(self.removed.len(), "file");
            writeln!(
                f,
                "{verb} {files} for other GPUs, {}.",
                size(self.removed.values().sum())
            )?;
            if self.effects.dry_run {
                list(f, self.removed.keys())?;
            }
        }
        for (path, cause) in &self.left_whole {
            writeln!(f, "Left whole: {}: {}.", OneLine(path), OneLine(cause))?;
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
