//! Finds the archives in the input that earlier builds of its fat binaries have left, as when a build
//! is installed over a packed tree. Each archive records the binary that it was written for.

use super::item::{Item, Role};
use super::scheme::{DEBUG_DIR, Scheme, parse_name, stem};
use crate::binary::{InUse, open_archive};
use crate::error::Result;
use crate::fs::{Input, Kind, entries, portable};
use kpack_format::Marker;
use rayon::prelude::*;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

/// Marks those archives as superseded. CMake's list of installed files does not have them, so with `in_place`
/// they are looked for and added to the items.
pub(super) fn mark(
    items: &mut Vec<Item>,
    tree: &Path,
    scheme: &Scheme,
    in_place: bool,
) -> Result<()> {
    let fat = || {
        items.iter().enumerate().filter(|(_, it)| matches!(it.original(items).role, Role::Fat(..)))
    };
    let binaries: HashMap<String, usize> =
        fat().map(|(index, it)| (portable(&it.input.path), index)).collect();
    if binaries.is_empty() || !scheme.has_digests() {
        return Ok(());
    }
    let stems: HashSet<String> = fat().map(|(_, it)| stem(&it.input.path)).collect();
    let may_be_theirs =
        |path: &Path| parse_name(path).is_some_and(|(stem, _)| stems.contains(stem));

    if in_place {
        let dirs = fat().map(|(_, it)| scheme.archive_dir(&it.original(items).input.path));
        let dirs = dirs
            .collect::<Result<BTreeSet<_>>>()?
            .into_iter()
            .flat_map(|dir| [dir.join(DEBUG_DIR), dir]);
        let known: HashSet<&Path> = items
            .iter()
            .map(|it| it.input.source.as_path())
            .filter(|it| may_be_theirs(it))
            .collect();
        let mut found = Vec::new();
        for dir in dirs {
            for source in entries(&tree.join(&dir))?
                .into_iter()
                .filter(|it| may_be_theirs(it) && !known.contains(it.as_path()))
            {
                let path = dir.join(source.file_name().unwrap_or_default());
                found.push(Input::new(source, path)?);
            }
        }
        let superseded = found.into_par_iter().filter_map(|input| {
            let binary = written_for(&input, &binaries)?;
            Some(Item { is_found: true, ..Item::new(input, Role::Superseded(binary)) })
        });
        let superseded: Vec<_> = superseded.collect();
        items.extend(superseded);
    }

    let is_unclaimed = |item: &Item| matches!(&item.role, Role::Archive(users) if users.is_empty());
    if !items.iter().any(is_unclaimed) {
        return Ok(());
    }
    let in_use = items.par_iter().map(|item| match &item.role {
        Role::Split(split) => InUse::of_marker(&split.split.marker),
        Role::LeftFat(_) => InUse::of_file(&item.input.source),
        _ => InUse::default(),
    });
    let in_use = in_use.reduce(InUse::default, InUse::union);
    let unused = |item: &&mut Item| {
        is_unclaimed(item)
            && may_be_theirs(&item.input.path)
            && !in_use.may_include(&item.input.path)
    };
    items.par_iter_mut().filter(unused).for_each(|item| {
        if let Some(binary) = written_for(&item.input, &binaries) {
            item.role = Role::Superseded(binary);
        }
    });
    Ok(())
}

/// The one binary, among `binaries`, that all the code in `archive` belongs to.
fn written_for(archive: &Input, binaries: &HashMap<String, usize>) -> Option<usize> {
    let archive =
        open_archive(Some(&archive.source).filter(|_| archive.stat.kind == Kind::File)?).ok()?;
    let mut owners = archive.names().map(|key| Some(Marker::split_key(key)?.0));
    let first = owners.next()??;
    binaries.get(first).copied().filter(|_| owners.all(|owner| owner == Some(first)))
}
