//! What packing does for the binaries of its input that are split already.

use super::item::{Fate, Item};
use super::job::{Delivery, Job};
use crate::binary::installation;
use crate::config::{Families, HOST, PackageName};
use crate::error::{At, Error, Result};
use crate::fs::Input;
use crate::output::Layout;
use crate::paths::portable;
use crate::report::text::count;
use crate::targets::Targets;
use kpack_format::installed::InstalledArchive;
use kpack_format::{Marker, Processor};
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

/// An archive of a binary that is split already.
#[derive(Debug)]
pub(super) struct Adopted {
    /// Empty for an archive of all code.
    pub processors: Vec<Processor>,
    pub package: PackageName,
    /// For a debug archive, the package of its stripped code.
    pub debug_of: Option<PackageName>,
}

impl Adopted {
    fn new(marker: &Marker, archive: &InstalledArchive, families: &Families) -> Result<Self> {
        let Some(label) = archive.processor() else {
            return Ok(Self {
                processors: Vec::new(),
                package: HOST.clone(),
                debug_of: None,
            });
        };
        let processors = processors_in(marker, label)?;
        let package = package_of(marker, label, families)?;
        if archive.search_path < marker.debug_paths {
            return Ok(Self {
                processors,
                package: package.debug(),
                debug_of: Some(package),
            });
        }
        Ok(Self {
            processors,
            package,
            debug_of: None,
        })
    }
}

fn processors_in(marker: &Marker, label: &str) -> Result<Vec<Processor>> {
    let mut processors = Vec::new();
    for name in marker.processors_in(label) {
        processors.push(name.parse()?);
    }
    Ok(processors)
}

/// The package of the archive with this `label`. If the families put a shared archive's processors
/// into different packages, the archive becomes a package of its own, on which those depend.
fn package_of(marker: &Marker, label: &str, families: &Families) -> Result<PackageName> {
    let mut packages = BTreeSet::new();
    for processor in processors_in(marker, label)? {
        packages.insert(families.package_of(&processor.into())?);
    }
    match packages.pop_first() {
        Some(package) if packages.is_empty() => Ok(package),
        _ => PackageName::try_from(label.to_owned()).map_err(Error::new),
    }
}

/// Puts the archives of those binaries into their packages. CMake's list of installed files does
/// not have them, so they are added to the items if need be.
pub(super) fn adopt_archives(items: &mut Vec<Item>, job: &Job<'_>) -> Result<()> {
    let mut users = BTreeMap::<PathBuf, Vec<usize>>::new();
    for (index, item) in items.iter_mut().enumerate() {
        let Some(file) = &item.file else { continue };
        let Some(marker) = file.marker() else {
            continue;
        };
        for archive in &file.installed {
            if let Ok(path) = archive.real.strip_prefix(job.tree) {
                let adopted = Adopted::new(marker, archive, &job.settings.families);
                item.archives
                    .insert(path.to_owned(), adopted.at(&item.input.source)?);
                users.entry(path.to_owned()).or_default().push(index);
            }
        }
    }
    if users.is_empty() {
        return Ok(());
    }

    let mut positions = HashMap::new();
    for (index, item) in items.iter().enumerate() {
        positions.insert(item.input.path.clone(), index);
    }
    for (path, binaries) in users {
        let package = items[binaries[0]].archives[&path].package.clone();
        let position = match positions.get(&path) {
            Some(&position) => position,
            None => {
                items.push(Item::new(Input::new(job.tree.join(&path), path)?));
                items.len() - 1
            }
        };
        let archive = &mut items[position];
        archive.fate = Fate::Keep;
        archive.package = package;
        archive.users = binaries;
    }
    Ok(())
}

/// The faults that keep those binaries from finding their code. With `strict`, one is a failure.
pub(super) fn check(items: &[Item], job: &Job<'_>) -> Result<Vec<Error>> {
    let installations: Vec<_> = items.par_iter().filter_map(Item::installation).collect();
    let faults = installation::faults(&installations, &Targets::default());
    match faults.first() {
        Some(fault) if job.settings.strict => Err(fault.clone()),
        _ => Ok(faults),
    }
}

/// Plans the edits that renew each binary's resolver. If the run makes packages, its marker then
/// also names those that its archives go in.
pub(super) fn plan_updates(items: &mut [Item], job: &Job<'_>, layout: &Layout) -> Result<()> {
    let makes_packages = layout.has_packages() || job.delivery != Delivery::Folders;
    items.par_iter_mut().try_for_each(|item| {
        let Some(split) = item.split() else {
            return Ok(());
        };
        let old = &split.marker;
        let mut marker = old.clone();
        if makes_packages {
            for (processor, package) in &mut marker.packages {
                let new = package_of(old, old.label(processor), &job.settings.families);
                *package = new.at(&item.input.source)?.into();
            }
            job.delivery.describe(&mut marker);
        }
        if let Some(edit) = split.plan_update(&item.input, marker)? {
            item.fate = Fate::Update(Box::new(edit));
        }
        Ok(())
    })
}

/// Says which binaries have got a new resolver, and which should have and cannot.
pub(super) fn notes(items: &[Item]) -> Vec<String> {
    let mut notes = Vec::new();
    let mut renewed = 0;
    for item in items {
        if !item
            .split()
            .is_some_and(|split| split.needs.has_old_resolver())
        {
            continue;
        }
        match item.fate {
            Fate::Update(_) => renewed += 1,
            Fate::Keep => notes.push(format!(
                "{} cannot be changed, so it keeps an earlier release's resolver; pack its fat \
                 original again",
                portable(&item.input.path)
            )),
            _ => {}
        }
    }
    if renewed > 0 {
        notes.push(format!(
            "the resolver is renewed in {}",
            count(renewed, "binary")
        ));
    }
    notes
}
