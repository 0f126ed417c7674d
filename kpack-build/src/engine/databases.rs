//! Finds the GPUs that each database file is for.

use super::item::{Fate, Item};
use super::job::Job;
use super::naming::Naming;
use crate::config::{Audience, DatabaseFinder};
use crate::error::Result;
use crate::fs::{Kind, Phase};
use crate::paths::{portable, real_path};
use kpack_format::TargetId;
use rayon::prelude::*;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

/// A symlink that leads to another item.
struct Symlink {
    link: usize,
    target: usize,
}

/// Gives each database file its audience, and drops those that `targets` does not keep.
pub(crate) fn find_databases(items: &mut [Item], job: &Job<'_>) {
    let _phase = Phase::start("finding database files");
    let paths = items
        .iter()
        .map(|item| job.naming.installed_path(&item.input.path));
    let finder = job.settings.databases.in_tree(paths);
    let audiences: Vec<_> = items
        .par_iter()
        .map(|item| audience_by_name(item, &finder, &job.naming))
        .collect();
    for (item, audience) in items.iter_mut().zip(audiences) {
        item.audience = audience;
    }
    if items.iter().all(|item| item.audience.is_none()) {
        return;
    }
    follow_symlinks(items);
    for item in items {
        // A folder appears in every package that has files in it.
        if item.input.stat.kind == Kind::Folder {
            item.audience = None;
        }
        if let Some(audience) = &item.audience
            && !audience.is_wanted_by(&job.settings.targets)
        {
            item.fate = Fate::Drop;
        }
    }
}

fn audience_by_name(item: &Item, finder: &DatabaseFinder<'_>, naming: &Naming) -> Option<Audience> {
    let input = &item.input;
    let mut path = portable(naming.installed_path(&input.path));
    if item.is_excluded || input.stat.kind == Kind::Special || !path.contains("gfx") {
        return None;
    }
    let is_folder = input.stat.kind == Kind::Folder
        || (input.stat.kind == Kind::Symlink && input.source.is_dir());
    if is_folder {
        path += "/any";
    }
    Some(finder.find(&path)?.audience)
}

/// Gives each symlink the audience of what it leads to. If one GPU's symlink leads to another GPU's
/// file, both need that file. So both stay in the host package, which every user has.
fn follow_symlinks(items: &mut [Item]) {
    let symlinks = symlinks(items);
    let mut common = HashSet::new();
    for symlink in &symlinks {
        let audience = &items[symlink.link].audience;
        if audience.is_some() && *audience != items[symlink.target].audience {
            common.insert(items[symlink.target].input.path.clone());
        }
    }
    for item in items.iter_mut() {
        if item.audience.is_some()
            && item
                .input
                .path
                .ancestors()
                .any(|path| common.contains(path))
        {
            log::debug!(
                "{}: stays in host, since another GPU links to it",
                item.input.path.display()
            );
            item.audience = None;
        }
    }
    for symlink in symlinks {
        items[symlink.link].audience = items[symlink.target].audience.clone();
    }
}

fn symlinks(items: &[Item]) -> Vec<Symlink> {
    let mut by_source: HashMap<&Path, usize> = HashMap::new();
    for (index, item) in items.iter().enumerate() {
        by_source.insert(&item.input.source, index);
    }
    let mut symlinks = Vec::new();
    for (link, item) in items.iter().enumerate() {
        if item.input.stat.kind == Kind::Symlink
            && let Ok(real) = real_path(&item.input.source)
            && let Some(&target) = by_source.get(real.as_path())
        {
            symlinks.push(Symlink { link, target });
        }
    }
    symlinks
}

/// Puts the database files that are kept into the packages of their GPUs. A file that several
/// packages get becomes an item in each.
pub(super) fn assign_packages(items: Vec<Item>, job: &Job<'_>) -> Result<Vec<Item>> {
    let mut assigned = Vec::with_capacity(items.len());
    for item in items {
        let (Some(audience), Fate::Keep) = (&item.audience, &item.fate) else {
            assigned.push(item);
            continue;
        };
        for recipient in job.naming.recipients(audience) {
            let mut copy = Item::new(item.input.clone());
            copy.package = job.settings.families.package_of(&recipient)?;
            copy.audience = Some(recipient);
            copy.is_excluded = item.is_excluded;
            assigned.push(copy);
        }
    }
    Ok(assigned)
}

/// The processors that any database file is for, whether it is kept or not.
pub(crate) fn database_targets(items: &[Item]) -> BTreeSet<TargetId> {
    let audiences: BTreeSet<&Audience> = items
        .iter()
        .filter_map(|item| item.audience.as_ref())
        .collect();
    let processors = audiences.into_iter().flat_map(Audience::processors);
    processors.map(TargetId::from).collect()
}
