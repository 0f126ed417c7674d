//! A report as a person reads it.

use super::data::{FileReport, Outcome, Report};
use super::text::{FileList, count, joined, list, short_table, size, table};
use crate::binary::Runtime;
use crate::error::OneLine;
use crate::paths::portable;
use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

impl Report {
    fn fmt_split(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut split: Vec<_> = self
            .files
            .iter()
            .filter(|it| matches!(it.outcome, Outcome::Split { .. }))
            .collect();
        split.sort_by_key(|file| std::cmp::Reverse(file.bytes_before));
        if split.is_empty() {
            let is_split = |it: &FileReport| matches!(it.outcome, Outcome::AlreadySplit { .. });
            return match self.files.iter().any(is_split) {
                true => Ok(()),
                false => writeln!(f, "No binary to split."),
            };
        }
        let verb = if self.dry_run { "Would split" } else { "Split" };
        writeln!(f, "{verb} {}:", count(split.len(), "binary"))?;
        let rows = split.iter().map(|file| {
            let remark = match file.outcome {
                _ if file.bytes_before == 0 => "a hard link",
                Outcome::Split { freed: false } => "nothing freed: the bundles are zeroed in place",
                _ => "",
            };
            [
                file.path.display().to_string(),
                size(file.bytes_before),
                "->".into(),
                size(file.bytes_after),
                remark.into(),
            ]
        });
        short_table(f, &rows.collect::<Vec<_>>(), &[1, 3])
    }

    /// Lists under `title` the files for whose outcome there is a `cause`.
    fn fmt_section(
        &self,
        f: &mut Formatter<'_>,
        title: &str,
        cause: impl Fn(&Outcome) -> Option<String>,
    ) -> fmt::Result {
        let mut rows = Vec::new();
        for file in &self.files {
            if let Some(cause) = cause(&file.outcome) {
                rows.push([file.path.display().to_string(), cause]);
            }
        }
        if rows.is_empty() {
            return Ok(());
        }
        writeln!(f, "{title} ({}):", rows.len())?;
        short_table(f, &rows, &[])
    }

    fn fmt_exceptions(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.fmt_section(f, "Left fat", |outcome| match outcome {
            Outcome::LeftFat(reason) => Some(reason.to_string()),
            _ => None,
        })?;
        self.fmt_section(
            f,
            "Already split, but its archives are missing",
            |outcome| match outcome {
                Outcome::AlreadySplit { archives: 0 } => Some("it cannot load its kernels".into()),
                _ => None,
            },
        )?;
        self.fmt_section(f, "Not copied", |outcome| match outcome {
            Outcome::Skipped => Some("a FIFO, socket or device".into()),
            _ => None,
        })
    }

    fn fmt_other_code(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let archives: HashSet<_> = self.archives.iter().map(|archive| &archive.path).collect();
        let mut loose = FileList::default();
        let mut moved = FileList::default();
        let mut already_split = 0;
        for file in &self.files {
            if let Some(code) = &file.loose {
                loose.add(&portable(&file.path), code.bytes(), &code.kind.to_string());
            }
            match file.outcome {
                Outcome::Moved { .. } if !archives.contains(&file.path) => {
                    moved.add(&portable(&file.path), file.bytes_after, "")
                }
                Outcome::AlreadySplit { archives: 1.. } => already_split += 1,
                _ => {}
            }
        }
        if !moved.is_empty() {
            write!(
                f,
                "Database files go to the packages of their GPUs, {}:\n{moved}",
                moved.total()
            )?;
        }
        if !loose.is_empty() {
            write!(
                f,
                "Other GPU code stays in host, {}:\n{loose}",
                loose.total()
            )?;
        }
        if already_split > 0 {
            writeln!(f, "Already split: {}.", count(already_split, "binary"))?;
        }
        Ok(())
    }

    fn fmt_dropped(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut targets: Vec<String> = self.dropped.keys().map(ToString::to_string).collect();
        targets.extend(self.dropped_families.keys().map(ToString::to_string));
        if targets.is_empty() {
            return Ok(());
        }
        let bytes = size(
            self.dropped
                .values()
                .chain(self.dropped_families.values())
                .sum(),
        );
        writeln!(
            f,
            "Dropped by `targets`: {bytes} for {}.",
            targets.join(", ")
        )?;
        if self.dry_run {
            let dropped = self
                .files
                .iter()
                .filter(|file| file.outcome == Outcome::Dropped);
            list(f, dropped.map(|file| file.path.display()))?;
        }
        Ok(())
    }

    fn fmt_removed(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let verb = if self.dry_run {
            "Would remove"
        } else {
            "Removed"
        };
        let is_archive = |path: &&PathBuf| {
            path.extension()
                .is_some_and(|extension| extension == "kpack")
        };
        let (archives, others): (Vec<_>, Vec<_>) = self.removed.iter().partition(is_archive);
        if !archives.is_empty() {
            writeln!(f, "{verb} {}.", count(archives.len(), "stale archive"))?;
            if self.dry_run {
                list(f, archives.iter().map(|path| path.display()))?;
            }
        }
        if !others.is_empty() {
            writeln!(
                f,
                "{verb} {} that only an earlier run wrote:",
                count(others.len(), "file")
            )?;
            let rows: Vec<_> = others
                .iter()
                .map(|path| [path.display().to_string()])
                .collect();
            if self.dry_run {
                table(f, &rows, &[])?;
            } else {
                short_table(f, &rows, &[])?;
            }
        }
        Ok(())
    }

    fn fmt_sizes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (before, after) = (size(self.bytes_before), size(self.bytes_after));
        let archives = size(self.archives.iter().map(|archive| archive.bytes).sum());
        let number = count(self.archives.len(), "archive");
        writeln!(
            f,
            "\nBefore: {before}. After: {after} in all, with {archives} in {number}."
        )?;
        let devices = self
            .packages
            .iter()
            .filter(|package| !package.name.is_host());
        let rows = devices.map(|package| {
            let percent = 100.0 * package.installed_bytes as f64 / self.bytes_before.max(1) as f64;
            let parts = format!(
                "{} + {} ({})",
                joined(&package.depends, " + "),
                package.name,
                size(package.bytes)
            );
            let members = Some(joined(&package.processors, " "))
                .filter(|it| package.name != **it)
                .unwrap_or_default();
            [
                package.name.to_string(),
                size(package.installed_bytes),
                format!("{percent:.0}%"),
                parts,
                members,
            ]
        });
        let rows: Vec<_> = rows.collect();
        if !rows.is_empty() {
            writeln!(f, "A user of each family now installs:")?;
        }
        table(f, &rows, &[1, 2])
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.fmt_files(f)?;
        self.fmt_sizes(f)?;
        self.fmt_notes(f)
    }
}

impl Report {
    pub(crate) fn fmt_files(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.fmt_split(f)?;
        self.fmt_exceptions(f)?;
        self.fmt_other_code(f)?;
        self.fmt_dropped(f)?;
        self.fmt_removed(f)
    }

    pub(crate) fn fmt_notes(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let any_split = self
            .files
            .iter()
            .any(|file| matches!(file.outcome, Outcome::Split { .. }));
        match &self.runtime {
            Runtime::Unknown if any_split => writeln!(
                f,
                "Note: split binaries need a HIP runtime built with kpack."
            )?,
            Runtime::No(reason) => writeln!(
                f,
                "Note: {}, so the split binaries will not run there.",
                OneLine(reason)
            )?,
            _ => {}
        }
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "Note: {}.", OneLine(note)))
    }
}
