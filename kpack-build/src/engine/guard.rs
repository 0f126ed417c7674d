//! Refuses, before anything is written, an output that would cost the user a file.

use super::Layout;
use super::classify::{Item, Role};
use super::folders::Folders;
use crate::contents::same_contents;
use crate::error::{At, Error, Result};
use crate::host::{Format, Host};
use crate::input::{parent, portable};
use crate::stat::{Kind, Stat};
use rayon::prelude::*;
use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

pub(crate) const WOULD_REPLACE: &str = "this file would be replaced by a different one; remove \
                                        it, choose another folder or pass --overwrite";

/// A file may be replaced if it equals its input, or if the folder is an earlier output of this tree
/// and the file has not been changed since. Returns whether the folder is such an output.
pub(super) fn check(
    items: &[Item],
    folders: &Folders<'_>,
    layout: &Layout,
    overwrite: bool,
) -> Result<bool> {
    if layout.in_place() {
        return Ok(false);
    }
    let mut existing = HashSet::new();
    for folder in folders.paths() {
        if folder.starts_with(&layout.tree) && !layout.output.starts_with(&layout.tree) {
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
    let occupied = |item: &Item| {
        let destination = item.destination(layout);
        if !matches!(item.input.stat.kind, Kind::File | Kind::Symlink)
            || !existing.contains(parent(&destination))
        {
            return None;
        }
        Some(Stat::new(&fs::symlink_metadata(destination).ok()?))
    };
    let occupied: Vec<(&Item, Stat)> =
        items.par_iter().filter_map(|item| Some((item, occupied(item)?))).collect();
    let files = occupied.par_iter().filter(|(_, stat)| stat.kind == Kind::File);
    let packed_at = files
        .filter_map(|(item, _)| packed_at(item.original(items), &item.destination(layout)))
        .max();

    let conflict = occupied.par_iter().find_map_first(|(item, stat)| {
        let destination = item.destination(layout);
        let is_ours = || {
            packed_at.is_some_and(|time| stat.modified <= time)
                || (stat.kind == Kind::File
                    && self::packed_at(item.original(items), &destination).is_some())
        };
        let cause = if destination == item.input.source {
            "this is the input itself; use --in-place for that"
        } else if stat.kind == Kind::Folder {
            "the output needs a file here, but this is a folder"
        } else if overwrite || is_ours() || equals_input(item, stat, &destination).unwrap_or(false)
        {
            return None;
        } else {
            WOULD_REPLACE
        };
        Some(Error::at(destination, cause))
    });
    conflict.map_or(Ok(packed_at.is_some()), Err)
}

/// When `destination` was written, if it is a split form of the binary `item`.
fn packed_at(item: &Item, destination: &Path) -> Option<SystemTime> {
    let kernel_name = match &item.role {
        Role::Fat(_) | Role::LeftFat(_) => portable(&item.input.path),
        Role::Split(split) => split.marker.kernel_name.clone(),
        _ => return None,
    };
    let file = File::open(destination).ok()?;
    match Host::examine(&file, Format::of(&file).ok()?) {
        Ok(Some(Host::Split(split))) if split.marker.kernel_name == kernel_name => {
            Some(file.metadata().ok()?.created().unwrap_or_else(|_| SystemTime::now()))
        }
        _ => None,
    }
}

fn equals_input(item: &Item, stat: &Stat, destination: &Path) -> Result<bool> {
    Ok(match (item.input.stat.kind, stat.kind) {
        (Kind::File, Kind::File) => {
            same_contents(&item.input.open()?, &File::open(destination).at(destination)?)?
        }
        (Kind::Symlink, Kind::Symlink) => {
            fs::read_link(&item.input.source)? == fs::read_link(destination)?
        }
        _ => false,
    })
}
