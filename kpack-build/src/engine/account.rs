//! Builds the report: every input and every output is in it once.

use super::Layout;
use super::classify::{Item, Role};
use super::naming::Named;
use super::plan::Plan;
use super::stale::Stale;
use crate::config::{Config, Coverage, HOST};
use crate::error::Result;
use crate::host::Edit;
use crate::packer::Packer;
use crate::probe::Runtime;
use crate::report::{ArchiveReport, FileReport, Outcome, Package, Report};
use crate::stat::Kind;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

/// By item: the rewrite of a binary, and its archives.
type Rewritten<'a> = HashMap<usize, (&'a Edit, Vec<PathBuf>)>;

pub(super) fn account(
    packer: &Packer,
    items: &[Item],
    plan: &Plan<'_>,
    named: &Named,
    archive_sizes: &[u64],
    stale: &Stale,
    runtime: Runtime,
) -> Result<Report> {
    let mut packages = Packages::default();
    packages.named(HOST);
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
        already_split(items).flat_map(|archives| archives.keys()).collect();
    let mut files = Vec::new();
    for (index, item) in
        items.iter().enumerate().filter(|(_, it)| it.input.stat.kind != Kind::Folder)
    {
        let file = file_report(items, index, &edits, stale);
        if !matches!(file.outcome, Outcome::Stale | Outcome::Skipped | Outcome::Dropped) {
            packages.add(item.package(), file.path.clone(), file.bytes_after);
            if adopted.contains(&file.path) {
                let (path, package) = (file.path.clone(), item.package().to_owned());
                archives.push(ArchiveReport { path, package, bytes: file.bytes_after });
            }
        }
        files.push(file);
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    archives.sort_by(|a, b| a.path.cmp(&b.path));

    let old = already_split(items).map(|archives| archives.values().flatten().cloned().collect());
    let mut new = vec![BTreeSet::new(); plan.binaries.len()];
    for archive in plan.archives.iter().filter(|archive| archive.package != HOST) {
        for &binary in &archive.binaries {
            new[binary].insert(archive.processor.clone());
        }
    }
    let databases = items
        .iter()
        .filter(|item| item.package.is_some())
        .filter_map(|item| Some([item.key.clone()?].into()));
    let coverage: Coverage = new.into_iter().chain(old).chain(databases).collect();
    let mut dropped: BTreeMap<_, _> =
        plan.dropped.iter().map(|(target, &bytes)| (target.to_string(), bytes)).collect();
    for item in items {
        if let Role::Dropped(key) = &item.role {
            *dropped.entry(key.clone()).or_default() += item.input.stat.size;
        }
    }
    let packages = packages.finish(&coverage, &packer.config)?;
    Ok(Report {
        bytes_before: files.iter().map(|file| file.bytes_before).sum(),
        bytes_after: packages.iter().map(|package| package.bytes).sum(),
        removed: stale.files.iter().cloned().collect(),
        dropped,
        notes: notes(items, plan, &packer.config),
        dry_run: packer.dry_run,
        files,
        archives,
        packages,
        runtime,
        coverage,
    })
}

/// The archives of each binary that is already split.
fn already_split(items: &[Item]) -> impl Iterator<Item = &BTreeMap<PathBuf, Option<String>>> {
    items.iter().filter_map(|item| match &item.role {
        Role::Split(split) => Some(&split.archives),
        _ => None,
    })
}

fn file_report(items: &[Item], index: usize, edits: &Rewritten<'_>, stale: &Stale) -> FileReport {
    let item = &items[index];
    let original = if let Role::Link(first) = item.role { first } else { index };
    let size = item.input.stat.size;
    let (outcome, after) = match (&items[original].role, &item.package) {
        _ if stale.items.contains(&original) => (Outcome::Stale, 0),
        _ if item.input.stat.kind == Kind::Special => (Outcome::Skipped, 0),
        (Role::Dropped(_) | Role::Absorbed, _) => (Outcome::Dropped, 0),
        (_, Some(package)) => (Outcome::Moved { package: package.clone() }, size),
        (Role::Fat(_), _) => {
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
    FileReport { path: item.input.path.clone(), outcome, bytes_before, bytes_after, archives }
}

/// A pattern that matches nothing is usually misspelt.
fn notes(items: &[Item], plan: &Plan<'_>, config: &Config) -> Vec<String> {
    let paths = items.iter().map(|item| item.input.path.as_path());
    let excludes = config
        .exclude
        .unused(paths)
        .into_iter()
        .map(|it| format!("`{it}` in `exclude` matches no file"));
    let mut notes: Vec<String> = excludes.collect();

    let files =
        items.iter().filter(|item| item.key.is_none() && item.input.stat.kind == Kind::File);
    for (preset, number) in
        config.databases.unused().tally(files.map(|item| item.input.path.as_path()))
    {
        let files = crate::summary::count(number, "file");
        notes.push(format!(
            "the [[databases]] preset `{preset}` would move {files} to the packages of their GPUs"
        ));
    }

    let old: BTreeSet<&String> =
        already_split(items).flat_map(|it| it.values().flatten()).collect();
    if old.iter().any(|it| it.parse().is_ok_and(|target| !config.targets.keeps(&target))) {
        notes.push("`targets` does not apply to binaries that are already split; `split` sorts their archives by package".into());
    }
    if old.is_empty() && items.iter().any(Item::is_hip) {
        let kept: BTreeSet<_> =
            plan.bundles.iter().flat_map(|it| &it.objects).map(|it| it.0).collect();
        let unused = config.targets.unused(kept.iter().copied());
        notes.extend(unused.into_iter().map(|it| format!("`{it}` in `targets` matches no code")));
    }
    notes
}

/// A note on the files of the output's packages that this run has no input for.
pub(super) fn leftovers(report: &Report, layout: &Layout) -> Option<String> {
    let roots: BTreeSet<PathBuf> =
        report.packages.iter().map(|package| layout.root(&package.name)).collect();
    let ours = report
        .packages
        .iter()
        .flat_map(|it| it.files.iter().map(|file| layout.root(&it.name).join(file)));
    let ours: HashSet<PathBuf> = ours.collect();
    let entries =
        roots.iter().flat_map(|root| walkdir::WalkDir::new(root).sort_by_file_name()).flatten();
    let mut others =
        entries.filter(|entry| !entry.file_type().is_dir() && !ours.contains(entry.path()));
    let first = others.next()?.into_path();
    let files = crate::summary::count(1 + others.count(), "other file");
    Some(format!(
        "the output also holds {files}, such as {}, which the sizes leave out",
        first.display()
    ))
}

#[derive(Default)]
struct Packages(BTreeMap<String, Package>);

impl Packages {
    fn named(&mut self, name: &str) -> &mut Package {
        self.0
            .entry(name.to_owned())
            .or_insert_with(|| Package { name: name.to_owned(), ..Package::default() })
    }

    fn add(&mut self, package: &str, path: PathBuf, bytes: u64) {
        let package = self.named(package);
        package.files.push(path);
        package.bytes += bytes;
    }

    fn finish(mut self, coverage: &Coverage, config: &Config) -> Result<Vec<Package>> {
        for (name, device) in config.packages(coverage, &[])? {
            let package = self.named(&name);
            (package.processors, package.depends) = (device.processors, device.depends);
        }
        let sizes: HashMap<String, u64> =
            self.0.values().map(|it| (it.name.clone(), it.bytes)).collect();
        let mut packages: Vec<Package> = self.0.into_values().collect();
        for package in &mut packages {
            package.files.sort();
            package.installed_bytes =
                package.bytes + package.depends.iter().map(|it| sizes[it]).sum::<u64>();
        }
        packages.sort_by_key(|package| package.name != HOST);
        Ok(packages)
    }
}
