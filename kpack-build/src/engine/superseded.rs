//! Finds the archives in the input that earlier builds of its fat binaries have left, as when a
//! build is installed over a packed tree. Each archive records the binary that it was written for.

use super::item::{Fate, Item};
use super::job::Job;
use super::naming::{DEBUG_DIR, parse_name, stem};
use crate::binary::{InUse, open_archive};
use crate::error::Result;
use crate::fs::{Input, Kind, entries};
use crate::output::Layout;
use crate::paths::portable;
use kpack_format::Marker;
use rayon::prelude::*;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

/// The binaries that the run splits.
#[derive(Default)]
struct NewBuilds {
    /// Their positions among the items, by their paths.
    positions: HashMap<String, usize>,
    /// How the names of their archives begin.
    stems: HashSet<String>,
    /// The folders of the tree that their archives go in.
    archive_dirs: BTreeSet<PathBuf>,
}

/// Marks those archives as stale. CMake's list of installed files does not have them, so a run in
/// place looks for them and adds them to the items.
pub(super) fn mark(items: &mut Vec<Item>, job: &Job<'_>, layout: &Layout) -> Result<()> {
    if !job.naming.has_digests() {
        return Ok(());
    }
    let builds = NewBuilds::of(items, job)?;
    if builds.positions.is_empty() {
        return Ok(());
    }
    if layout.is_in_place() {
        let unlisted = builds.unlisted_archives(items, job.tree)?;
        items.par_extend(unlisted.into_par_iter().filter_map(|input| {
            let users = vec![builds.owner_of(&input)?];
            Some(Item {
                fate: Fate::Stale,
                users,
                is_found: true,
                ..Item::new(input)
            })
        }));
    }

    if !items.iter().any(is_unclaimed) {
        return Ok(());
    }
    let in_use = items
        .par_iter()
        .map(archives_in_use)
        .reduce(InUse::default, InUse::union);
    items.par_iter_mut().for_each(|item| {
        if is_unclaimed(item)
            && builds.may_own(&item.input.path)
            && !in_use.may_include(&item.input.path)
            && let Some(binary) = builds.owner_of(&item.input)
        {
            item.fate = Fate::Stale;
            item.users = vec![binary];
        }
    });
    Ok(())
}

fn is_unclaimed(item: &Item) -> bool {
    item.is_archive() && item.users.is_empty()
}

fn archives_in_use(item: &Item) -> InUse {
    match (item.split(), &item.fate) {
        (Some(split), _) => InUse::of_marker(&split.marker),
        (None, Fate::LeaveFat(_)) => InUse::of_file(&item.input.source),
        _ => InUse::default(),
    }
}

impl NewBuilds {
    fn of(items: &[Item], job: &Job<'_>) -> Result<Self> {
        let mut builds = Self::default();
        for (index, item) in items.iter().enumerate() {
            let original = item.original(items);
            if matches!(original.fate, Fate::Split(_)) {
                builds.positions.insert(portable(&item.input.path), index);
                builds.stems.insert(stem(&item.input.path));
                let dir = job.naming.archive_dir(&original.input.path)?;
                builds.archive_dirs.insert(dir.join(DEBUG_DIR));
                builds.archive_dirs.insert(dir);
            }
        }
        Ok(builds)
    }

    /// Whether `archive` is named like the archives of one of these binaries.
    fn may_own(&self, archive: &Path) -> bool {
        parse_name(archive).is_some_and(|(stem, _digest)| self.stems.contains(stem))
    }

    /// The files in the archives' folders that may be theirs, and are not among `items`.
    fn unlisted_archives(&self, items: &[Item], tree: &Path) -> Result<Vec<Input>> {
        let mut listed = HashSet::new();
        for item in items {
            if self.may_own(&item.input.source) {
                listed.insert(&item.input.source);
            }
        }
        let mut unlisted = Vec::new();
        for dir in &self.archive_dirs {
            for source in entries(&tree.join(dir))? {
                if self.may_own(&source) && !listed.contains(&source) {
                    let path = dir.join(source.file_name().unwrap_or_default());
                    unlisted.push(Input::new(source, path)?);
                }
            }
        }
        Ok(unlisted)
    }

    /// The one binary that all the code in `archive` belongs to.
    fn owner_of(&self, archive: &Input) -> Option<usize> {
        if archive.stat.kind != Kind::File {
            return None;
        }
        let archive = open_archive(&archive.source).ok()?;
        let mut owner = None;
        for key in archive.names() {
            let (name, _bundle) = Marker::split_key(key)?;
            if *owner.get_or_insert(name) != name {
                return None;
            }
        }
        self.positions.get(owner?).copied()
    }
}
