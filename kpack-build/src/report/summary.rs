//! A report as a person reads it.

use super::data::{FileReport, Outcome, Report};
use super::text::{count, joined, list, short_table, size, table};
use crate::binary::Runtime;
use crate::error::OneLine;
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

    fn fmt_exceptions(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut section = |title: &str, cause: &dyn Fn(&Outcome) -> Option<String>| {
            let rows = self
                .files
                .iter()
                .filter_map(|it| Some([it.path.display().to_string(), cause(&it.outcome)?]));
            let rows: Vec<_> = rows.collect();
            if rows.is_empty() {
                return Ok(());
            }
            writeln!(f, "{title} ({}):", rows.len())?;
            short_table(f, &rows, &[])
        };
        section("Left fat", &|outcome| match outcome {
            Outcome::LeftFat(reason) => Some(reason.to_string()),
            _ => None,
        })?;
        section("Already split, but its archives are missing", &|outcome| {
            (*outcome == Outcome::AlreadySplit { archives: 0 })
                .then(|| "it cannot load its kernels".into())
        })?;
        section("Not copied", &|outcome| {
            (*outcome == Outcome::Skipped).then(|| "a FIFO, socket or device".into())
        })?;

        let mut loose: Vec<_> = self
            .files
            .iter()
            .filter_map(|it| Some((it, it.loose.as_ref()?)))
            .collect();
        loose.sort_by_key(|(_, code)| std::cmp::Reverse(code.bytes()));
        if !loose.is_empty() {
            let bytes = size(loose.iter().map(|(_, code)| code.bytes()).sum());
            writeln!(
                f,
                "Other GPU code stays in host, {bytes} in {}:",
                count(loose.len(), "file")
            )?;
            let rows = loose.iter().map(|(file, code)| {
                [
                    file.path.display().to_string(),
                    size(code.bytes()),
                    code.kind.to_string(),
                ]
            });
            short_table(f, &rows.collect::<Vec<_>>(), &[1])?;
        }
        let already = self
            .files
            .iter()
            .filter(|it| matches!(it.outcome, Outcome::AlreadySplit { archives: 1.. }));
        if let number @ 1.. = already.count() {
            writeln!(f, "Already split: {}.", count(number, "binary"))?;
        }
        let moved = self
            .files
            .iter()
            .filter(|it| matches!(it.outcome, Outcome::Moved { .. }));
        if let number @ 1.. = moved
            .filter(|it| it.path.extension().is_none_or(|it| it != "kpack"))
            .count()
        {
            writeln!(
                f,
                "Moved {} to the packages of their GPUs.",
                count(number, "database file")
            )?;
        }
        let dropped = self
            .dropped
            .iter()
            .map(|(target, bytes)| (target.to_string(), bytes));
        let dropped = dropped.chain(
            self.dropped_families
                .iter()
                .map(|(family, bytes)| (family.to_string(), bytes)),
        );
        let (targets, sizes): (Vec<_>, Vec<u64>) = dropped.unzip();
        if !targets.is_empty() {
            writeln!(
                f,
                "Dropped by `targets`: {} for {}.",
                size(sizes.iter().sum()),
                targets.join(", ")
            )?;
        }
        if self.dry_run {
            let dropped = self
                .files
                .iter()
                .filter(|file| file.outcome == Outcome::Dropped);
            list(f, dropped.map(|file| file.path.display()))?;
        }
        self.fmt_removed(f)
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
        self.fmt_exceptions(f)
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
