//! Builds the report: every input and every output is in it once.

use super::item::{Item, Role};
use super::naming::Named;
use super::plan::Plan;
use crate::binary::{Edit, Runtime};
use crate::config::{Coverage, DevicePackage, HOST, PackageName};
use crate::fs::Kind;
use crate::report::{ArchiveReport, FileReport, Outcome, Package, Report};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

/// For each item that is split, the binary's rewrite and the paths of its archives.
type Rewritten<'a> = HashMap<usize, (&'a Edit, Vec<PathBuf>)>;

pub(super) fn account(
    items: &[Item],
    plan: &Plan<'_>,
    named: &Named,
    archive_sizes: &[u64],
    devices: BTreeMap<PackageName, DevicePackage>,
) -> Report {
    let mut packages = Packages::default();
    packages.named(&HOST);
    let mut archives = Vec::new();
    for ((archive, path), &bytes) in plan.archives.iter().zip(&named.archives).zip(archive_sizes) {
        packages.add(&archive.package, path.clone(), bytes);
        archives.push(ArchiveReport {
            path: path.clone(),
            package: archive.package.clone(),
            bytes,
        });
    }

    let mut edits: Rewritten<'_> = plan
        .binaries
        .iter()
        .zip(&named.edits)
        .map(|(it, (_, edit))| (it.item, (edit, Vec::new())))
        .collect();
    for (archive, path) in plan.archives.iter().zip(&named.archives) {
        for &binary in &archive.binaries {
            edits
                .entry(plan.binaries[binary].item)
                .and_modify(|(_, paths)| paths.push(path.clone()));
        }
    }
    let adopted: HashSet<&PathBuf> =
        items.iter().filter_map(Item::already_split).flat_map(|it| it.archives.keys()).collect();
    let (mut files, new) = (Vec::new(), HashSet::from_iter(&named.archives));
    for (index, item) in items
        .iter()
        .enumerate()
        .filter(|(_, it)| it.input.stat.kind != Kind::Folder && !it.is_found)
    {
        let file = file_report(items, index, &edits, &new);
        if !matches!(file.outcome, Outcome::Stale | Outcome::Skipped | Outcome::Dropped) {
            packages.add(&item.package, file.path.clone(), file.bytes_after);
            if adopted.contains(&file.path) {
                let (path, package) = (file.path.clone(), item.package.clone());
                archives.push(ArchiveReport { path, package, bytes: file.bytes_after });
            }
        }
        files.push(file);
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    archives.sort_by(|a, b| a.path.cmp(&b.path));

    let mut dropped: BTreeMap<_, _> =
        plan.dropped.iter().map(|(target, &bytes)| ((*target).clone(), bytes)).collect();
    let mut dropped_families = BTreeMap::new();
    for item in items {
        if let (Role::Dropped, Some(audience)) = (&item.role, &item.audience) {
            *match audience.processor() {
                Some(processor) => dropped.entry(processor.clone().into()).or_default(),
                None => dropped_families.entry(audience.clone()).or_default(),
            } += item.input.stat.size;
        }
    }
    let packages = packages.finish(devices);
    Report {
        bytes_before: files.iter().map(|file| file.bytes_before).sum(),
        bytes_after: packages.iter().map(|package| package.bytes).sum(),
        removed: Vec::new(),
        dropped,
        dropped_families,
        notes: Vec::new(),
        dry_run: false,
        files,
        archives,
        packages,
        runtime: Runtime::Unknown,
        coverage: Coverage::new(),
    }
}

fn file_report(
    items: &[Item],
    index: usize,
    edits: &Rewritten<'_>,
    new: &HashSet<&PathBuf>,
) -> FileReport {
    let item = &items[index];
    let original = if let Role::Link(first) = item.role { first } else { index };
    let size = item.input.stat.size;
    let (outcome, after) = match (&items[original].role, &item.package) {
        (Role::Superseded(_), _) => (Outcome::Stale, 0),
        (Role::Archive(_), _) if new.contains(&item.input.path) => (Outcome::Stale, 0),
        _ if item.input.stat.kind == Kind::Special => (Outcome::Skipped, 0),
        (Role::Dropped, _) => (Outcome::Dropped, 0),
        (_, package) if !package.is_host() => (Outcome::Moved { package: package.clone() }, size),
        (Role::Fat(..), _) => {
            (Outcome::Split { freed: edits[&original].0.freed }, edits[&original].0.size)
        }
        (Role::LeftFat(reason), _) => (Outcome::LeftFat(reason.clone()), size),
        (Role::Split(split), _) => (Outcome::AlreadySplit { archives: split.archives.len() }, size),
        _ => (Outcome::Copied, size),
    };
    let (bytes_before, bytes_after) = if original == index { (size, after) } else { (0, 0) };
    let archives = match &items[original].role {
        Role::Split(split) => split.archives.keys().cloned().collect(),
        _ => edits.get(&original).map(|(_, paths)| paths.clone()).unwrap_or_default(),
    };
    FileReport {
        path: item.input.path.clone(),
        outcome,
        bytes_before,
        bytes_after,
        archives,
        loose: item.loose.clone(),
    }
}

#[derive(Default)]
struct Packages(BTreeMap<PackageName, Package>);

impl Packages {
    fn named(&mut self, name: &PackageName) -> &mut Package {
        self.0.entry(name.clone()).or_insert_with(|| {
            let (processors, depends, files) = Default::default();
            Package {
                name: name.clone(),
                processors,
                depends,
                files,
                bytes: 0,
                installed_bytes: 0,
                is_debug: false,
            }
        })
    }

    fn add(&mut self, package: &PackageName, path: PathBuf, bytes: u64) {
        let package = self.named(package);
        package.files.push(path);
        package.bytes += bytes;
    }

    fn finish(mut self, devices: BTreeMap<PackageName, DevicePackage>) -> Vec<Package> {
        for (name, device) in devices {
            let package = self.named(&name);
            (package.processors, package.depends, package.is_debug) =
                (device.processors, device.depends, device.is_debug);
        }
        let sizes: HashMap<PackageName, u64> =
            self.0.values().map(|it| (it.name.clone(), it.bytes)).collect();
        let mut packages: Vec<Package> = self.0.into_values().collect();
        for package in &mut packages {
            package.files.sort();
            package.installed_bytes =
                package.bytes + package.depends.iter().map(|it| sizes[it]).sum::<u64>();
        }
        packages.sort_by_key(|package| !package.name.is_host());
        packages
    }
}
