//! Builds the report: every input and every output is in it once.

use super::classify::{Item, Role};
use super::naming::Named;
use super::plan::Plan;
use super::stale::Stale;
use crate::config::{Config, HOST};
use crate::error::Result;
use crate::host::Edit;
use crate::packer::Packer;
use crate::probe::Runtime;
use crate::report::{ArchiveReport, FileReport, Outcome, Package, Report};
use crate::stat::Kind;
use kpack_format::target::generic_of;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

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

    let edits: HashMap<usize, &Edit> =
        plan.binaries.iter().map(|it| it.item).zip(&named.edits).collect();
    let adopted: HashSet<&PathBuf> =
        already_split(items).flat_map(|archives| archives.keys()).collect();
    let mut files = Vec::new();
    for (index, item) in
        items.iter().enumerate().filter(|(_, it)| it.input.stat.kind != Kind::Folder)
    {
        let file = file_report(items, index, &edits, stale);
        if !matches!(file.outcome, Outcome::Stale | Outcome::Skipped) {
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

    let old = already_split(items)
        .map(|archives| archives.values().flatten().map(String::as_str).collect());
    let binaries: BTreeSet<BTreeSet<&str>> =
        plan.binaries.iter().map(|it| it.processors.clone()).chain(old).collect();
    let packages = packages.finish(&binaries, &packer.config)?;
    Ok(Report {
        bytes_before: files.iter().map(|file| file.bytes_before).sum(),
        bytes_after: packages.iter().map(|package| package.bytes).sum(),
        removed: stale.files.iter().cloned().collect(),
        dropped: plan.dropped.iter().map(|(target, &bytes)| (target.to_string(), bytes)).collect(),
        notes: notes(items, plan, &packer.config),
        dry_run: packer.dry_run,
        files,
        archives,
        packages,
        runtime,
    })
}

/// The archives of each binary that is already split.
fn already_split(items: &[Item]) -> impl Iterator<Item = &BTreeMap<PathBuf, Option<String>>> {
    items.iter().filter_map(|item| match &item.role {
        Role::Split(split) => Some(&split.archives),
        _ => None,
    })
}

fn file_report(
    items: &[Item],
    index: usize,
    edits: &HashMap<usize, &Edit>,
    stale: &Stale,
) -> FileReport {
    let item = &items[index];
    let original = if let Role::Link(first) = item.role { first } else { index };
    let size = item.input.stat.size;
    let (outcome, after) = match (&items[original].role, &item.package) {
        _ if stale.items.contains(&original) => (Outcome::Stale, 0),
        _ if item.input.stat.kind == Kind::Special => (Outcome::Skipped, 0),
        (_, Some(package)) => (Outcome::Moved { package: package.clone() }, size),
        (Role::Fat(_), _) => {
            (Outcome::Split { freed: edits[&original].freed }, edits[&original].size)
        }
        (Role::LeftFat(reason), _) => (Outcome::LeftFat(reason.clone()), size),
        (Role::Split(split), _) => (Outcome::AlreadySplit { archives: split.archives.len() }, size),
        _ => (Outcome::Copied, size),
    };
    let (bytes_before, bytes_after) = if original == index { (size, after) } else { (0, 0) };
    FileReport { path: item.input.path.clone(), outcome, bytes_before, bytes_after }
}

/// A pattern that matches nothing is usually misspelt.
fn notes(items: &[Item], plan: &Plan<'_>, config: &Config) -> Vec<String> {
    let paths = items.iter().map(|item| item.input.path.as_path());
    let excludes = config
        .exclude
        .unused(paths)
        .into_iter()
        .map(|it| format!("`{it}` in `exclude` matches no file"));
    let kept: BTreeSet<_> = plan.bundles.iter().flat_map(|it| &it.objects).map(|it| it.0).collect();
    let targets =
        config.targets.unused(kept.iter().copied()).into_iter().filter(|_| !kept.is_empty());
    excludes.chain(targets.map(|it| format!("`{it}` in `targets` matches no code"))).collect()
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

    /// `binaries` has, for each, the processors that it has archives for.
    fn finish(
        mut self,
        binaries: &BTreeSet<BTreeSet<&str>>,
        config: &Config,
    ) -> Result<Vec<Package>> {
        let declared = config.families.members().flat_map(|(_, members)| members);
        let chosen =
            declared.filter(|it| it.parse().is_ok_and(|target| config.targets.keeps(&target)));
        let processors: BTreeSet<&str> = binaries.iter().flatten().copied().chain(chosen).collect();
        for processor in processors {
            let name = config.families.package_of(processor)?;
            // A processor's own archive is closed over generic code, so only a binary without one counts.
            let relies_on = |generic: &&str| {
                binaries.iter().any(|it| it.contains(generic) && !it.contains(processor))
            };
            let generic = generic_of(processor)
                .filter(relies_on)
                .map(|it| config.families.package_of(it))
                .transpose()?;
            if generic.is_some() || binaries.iter().any(|it| it.contains(processor)) {
                let package = self.named(&name);
                package.processors.push(processor.to_owned());
                package
                    .depends
                    .extend(generic.filter(|it| *it != name && !package.depends.contains(it)));
            }
        }
        let sizes: HashMap<String, u64> =
            self.0.values().map(|it| (it.name.clone(), it.bytes)).collect();
        let mut packages: Vec<Package> = self.0.into_values().collect();
        for package in &mut packages {
            if package.name != HOST {
                package.depends.insert(0, HOST.to_owned());
            }
            package.files.sort();
            package.installed_bytes =
                package.bytes + package.depends.iter().map(|it| sizes[it]).sum::<u64>();
        }
        packages.sort_by_key(|package| package.name != HOST);
        Ok(packages)
    }
}
