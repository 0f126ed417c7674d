//! Builds the report: every input and every output is in it once.

use super::archives::Stored;
use super::item::{Fate, Item};
use super::markers::Markers;
use super::packages::Packages;
use super::plan::Plan;
use super::write::Rewrites;
use crate::config::{HOST, PackageName};
use crate::fs::Kind;
use crate::report::{ArchiveReport, FileReport, Outcome, Package, Report};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

/// The report of a run that writes no archive.
pub(crate) fn account_for_items(items: &[Item], rewrites: &Rewrites) -> Report {
    let mut account = Account::new(items, rewrites);
    account.add_items();
    let mut report = account.finish(Packages::default());
    report.notes = super::already_split::notes(items);
    report
}

pub(super) fn account_for_packing(
    items: &[Item],
    rewrites: &Rewrites,
    plan: &Plan<'_>,
    markers: &Markers,
    stored: &Stored,
    packages: Packages,
) -> Report {
    let mut account = Account::new(items, rewrites);
    account.add_new_archives(plan, &markers.archive_paths, &stored.sizes);
    account.add_items();
    account.finish(packages)
}

struct Account<'a> {
    items: &'a [Item],
    rewrites: &'a Rewrites,
    /// The paths of the archives that the run writes.
    new_archives: HashSet<&'a PathBuf>,
    /// The same, by the position of each item whose code they hold.
    new_archives_of: HashMap<usize, Vec<PathBuf>>,
    packages: BTreeMap<PackageName, Package>,
    report: Report,
}

impl<'a> Account<'a> {
    fn new(items: &'a [Item], rewrites: &'a Rewrites) -> Self {
        Self {
            items,
            rewrites,
            new_archives: HashSet::new(),
            new_archives_of: HashMap::new(),
            packages: BTreeMap::from([(HOST.clone(), Package::empty(HOST.clone()))]),
            report: Report::empty(),
        }
    }

    fn package(&mut self, name: &PackageName) -> &mut Package {
        self.packages
            .entry(name.clone())
            .or_insert_with(|| Package::empty(name.clone()))
    }

    fn add_to_package(&mut self, name: &PackageName, path: PathBuf, bytes: u64) {
        let package = self.package(name);
        package.files.push(path);
        package.bytes += bytes;
    }

    fn add_new_archives(&mut self, plan: &Plan<'_>, paths: &'a [PathBuf], sizes: &[u64]) {
        for (position, archive) in plan.archives.iter().enumerate() {
            let path = &paths[position];
            let bytes = sizes[position];
            self.new_archives.insert(path);
            for &binary in &archive.contents.binaries {
                self.new_archives_of
                    .entry(plan.binaries[binary].item)
                    .or_default()
                    .push(path.clone());
            }
            self.add_to_package(&archive.package, path.clone(), bytes);
            self.report.archives.push(ArchiveReport {
                path: path.clone(),
                package: archive.package.clone(),
                bytes,
            });
        }
        for (&target, &bytes) in &plan.dropped {
            self.report.dropped.insert(target.clone(), bytes);
        }
    }

    fn add_items(&mut self) {
        let mut inodes = HashSet::new();
        for (position, item) in self.items.iter().enumerate() {
            let stat = item.input.stat;
            if stat.kind == Kind::Folder || item.is_found {
                continue;
            }
            let mut file = self.file_report(position);
            // Hard links take room once in each package.
            if stat.has_links && !inodes.insert((stat.inode, &item.package, item.is_excluded)) {
                file.bytes_before = 0;
                file.bytes_after = 0;
            }
            if file.outcome == Outcome::Dropped {
                self.add_dropped(item);
            }
            if file.outcome.is_in_output() {
                self.add_to_package(&item.package, file.path.clone(), file.bytes_after);
                if !item.users.is_empty() {
                    self.report.archives.push(ArchiveReport {
                        path: file.path.clone(),
                        package: item.package.clone(),
                        bytes: file.bytes_after,
                    });
                }
            }
            self.report.files.push(file);
        }
    }

    fn add_dropped(&mut self, item: &Item) {
        let Some(audience) = &item.audience else {
            return;
        };
        let bytes = match audience.processor() {
            Some(processor) => self
                .report
                .dropped
                .entry(processor.clone().into())
                .or_default(),
            None => self
                .report
                .dropped_families
                .entry(audience.clone())
                .or_default(),
        };
        *bytes += item.input.stat.size;
    }

    fn file_report(&self, position: usize) -> FileReport {
        let item = &self.items[position];
        let original = match item.fate {
            Fate::Follow(first) => first,
            _ => position,
        };
        let bytes_before = item.input.stat.size;
        let (outcome, size) = match self.rewrites.get(&original) {
            Some(rewrite) => (rewrite.outcome.clone(), rewrite.size),
            None => (self.outcome_without_rewrite(item), bytes_before),
        };
        let mut archives = self
            .new_archives_of
            .get(&original)
            .cloned()
            .unwrap_or_default();
        archives.extend(self.items[original].archives.keys().cloned());
        FileReport {
            path: item.input.path.clone(),
            bytes_before,
            bytes_after: if outcome.is_in_output() { size } else { 0 },
            size,
            outcome,
            archives,
            loose: item.loose.clone(),
        }
    }

    fn outcome_without_rewrite(&self, item: &Item) -> Outcome {
        let original = item.original(self.items);
        match &original.fate {
            Fate::Stale => Outcome::Stale,
            Fate::Drop => Outcome::Dropped,
            Fate::Absorb => Outcome::Absorbed,
            Fate::LeaveFat(reason) => Outcome::LeftFat(reason.clone()),
            _ if original.is_archive() && self.new_archives.contains(&item.input.path) => {
                Outcome::Stale
            }
            _ if item.input.stat.kind == Kind::Special => Outcome::Skipped,
            _ if !item.package.is_host() => Outcome::Moved {
                package: item.package.clone(),
            },
            _ if original.split().is_some() => Outcome::AlreadySplit {
                archives: original.archives.len(),
            },
            _ => Outcome::Copied,
        }
    }

    fn finish(mut self, packages: Packages) -> Report {
        for (name, device) in packages.devices {
            let package = self.package(&name);
            package.processors = device.processors;
            package.depends = device.depends;
            package.is_debug = device.is_debug;
        }
        let mut sizes = HashMap::new();
        for package in self.packages.values() {
            sizes.insert(package.name.clone(), package.bytes);
        }

        let mut report = self.report;
        for mut package in self.packages.into_values() {
            let needed: u64 = package
                .depends
                .iter()
                .map(|dependency| sizes[dependency])
                .sum();
            package.installed_bytes = package.bytes + needed;
            package.files.sort();
            report.packages.push(package);
        }
        report
            .packages
            .sort_by_key(|package| !package.name.is_host());
        report.files.sort_by(|a, b| a.path.cmp(&b.path));
        report.archives.sort_by(|a, b| a.path.cmp(&b.path));
        report.bytes_before = report.files.iter().map(|file| file.bytes_before).sum();
        report.bytes_after = sizes.values().sum();
        report.coverage = packages.coverage;
        report
    }
}
