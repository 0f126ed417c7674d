//! Refuses, before anything is written, an output that would cost the user a file.
//!
//! The output holds no list of what was written, since it is the user's tree. The split binaries
//! tell instead: a run creates them first and publishes them last, so a file of that run was born
//! between those two times.

use super::Layout;
use super::classify::{Item, Role};
use super::folders::Folders;
use crate::contents::{contains_any, same_entry};
use crate::error::{Error, Result};
use crate::host::Host;
use crate::input::{Input, parent, portable};
use crate::stat::{Kind, Stat, lifetime};
use kpack_format::Marker;
use rayon::prelude::*;
use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

pub(crate) const WOULD_REPLACE: &str = "this file would be replaced by a different one; remove \
                                        it, choose another folder or pass --overwrite";

/// The split forms of this run's binaries that the output already has, by destination.
pub(super) type Earlier = HashMap<PathBuf, Marker>;

/// A file may be replaced if it equals its input, is a split form of it, or is as an earlier run
/// over this tree left it.
pub(super) fn check(
    items: &[Item],
    folders: &Folders<'_>,
    layout: &Layout,
    overwrite: bool,
) -> Result<Earlier> {
    if layout.in_place() {
        return Ok(Earlier::new());
    }
    let existing = existing_folders(folders, layout)?;
    let occupied = |item: &Item| {
        let destination = item.destination(layout);
        let is_written = matches!(item.input.stat.kind, Kind::File | Kind::Symlink)
            && !matches!(item.role, Role::Dropped(_) | Role::Absorbed);
        let metadata = (is_written && existing.contains(parent(&destination)))
            .then(|| fs::symlink_metadata(&destination));
        Some((destination, metadata?.ok()?))
    };
    let occupied: Vec<_> =
        items.par_iter().filter_map(|item| Some((item, occupied(item)?))).collect();
    let files = occupied.par_iter().filter(|(_, (_, metadata))| metadata.is_file());
    let earlier: Earlier = files
        .filter_map(|(item, (path, _))| {
            Some((path.clone(), split_form(item.original(items), path)?))
        })
        .collect();
    let binaries = occupied.iter().filter(|(_, (path, _))| earlier.contains_key(path));
    let runs: Vec<_> = binaries.filter_map(|(_, (_, metadata))| lifetime(metadata)).collect();
    let is_as_left = |metadata: &Metadata| {
        let unedited = |born| metadata.is_symlink() || Stat::new(metadata).modified <= born;
        metadata
            .created()
            .is_ok_and(|born| unedited(born) && runs.iter().any(|run| run.contains(&born)))
    };

    let conflict = occupied.par_iter().find_map_first(|(item, (destination, metadata))| {
        let is_ours = || earlier.contains_key(destination) || is_as_left(metadata);
        let cause = if *destination == item.input.source {
            "this is the input itself; use --in-place for that"
        } else if metadata.is_dir() {
            "the output needs a file here, but this is a folder"
        } else if overwrite || is_ours() || equals_input(item, destination).unwrap_or(false) {
            return None;
        } else {
            WOULD_REPLACE
        };
        Some(Error::at(destination, cause))
    });
    conflict.map_or(Ok(earlier), Err)
}

fn existing_folders<'a>(folders: &'a Folders<'_>, layout: &Layout) -> Result<HashSet<&'a Path>> {
    let mut existing = HashSet::new();
    for folder in folders.paths() {
        if layout.is_in_input(folder) {
            return Err(Error::at(
                folder,
                "the output would be written into the input; choose another folder",
            ));
        }
        match fs::symlink_metadata(folder) {
            Ok(metadata) if metadata.is_dir() => existing.insert(folder),
            Ok(_) => {
                return Err(Error::at(
                    folder,
                    "the output needs a folder here, but this is a file or symlink",
                ));
            }
            Err(_) => false,
        };
    }
    Ok(existing)
}

/// The marker of `destination`, if that is a split or unpacked form of the binary `item`.
fn split_form(item: &Item, destination: &Path) -> Option<Marker> {
    let kernel_name = match &item.role {
        Role::Fat(_) | Role::LeftFat(_) => portable(&item.input.path),
        // Unpacking leaves the marker's bytes behind, and a fat original never had them.
        Role::Split(split) if split.unpack => {
            let found = contains_any(
                &fs::File::open(destination).ok()?,
                &[split.marker.search_paths[0].as_bytes()],
            );
            return found.ok()?.then(|| split.marker.clone());
        }
        Role::Split(split) => split.marker.kernel_name.clone(),
        _ => return None,
    };
    Host::marker_of(destination).filter(|marker| marker.kernel_name == kernel_name)
}

fn equals_input(item: &Item, destination: &Path) -> Result<bool> {
    same_entry(&item.input, &Input::new(destination.to_owned(), PathBuf::new())?)
}
