//! Refuses an output that would cost the user a file.

use super::record::Record;
use crate::error::{Error, ErrorKind, Result};
use std::path::{Path, PathBuf};

pub(super) struct Guard<'a> {
    pub protected: &'a [PathBuf],
    pub record: &'a Record,
    pub overwrite: bool,
}

pub(super) fn occupied(path: &Path, cause: &str) -> Error {
    Error::at(path, cause).of_kind(ErrorKind::Occupied)
}

impl Guard<'_> {
    /// Checks that a file may be put at `path`. `is_lossless` says whether the one that is there equals
    /// the new one or its input. Returns the paths of our own that must go first.
    pub fn check_file(
        &self,
        path: &Path,
        is_lossless: impl FnOnce() -> bool,
    ) -> Result<Vec<PathBuf>> {
        let Ok(metadata) = path.symlink_metadata() else {
            return Ok(Vec::new());
        };
        if metadata.is_dir() {
            return self.own_folder(path);
        }
        let reason = if self.overwrite {
            Some("the run overwrites")
        } else if self.record.lists_unchanged(path) {
            Some("an earlier run wrote it")
        } else if is_lossless() {
            Some("it equals the new file or its input")
        } else {
            None
        };
        if let Some(reason) = reason {
            log::debug!("{}: may be replaced, because {reason}", path.display());
            return Ok(Vec::new());
        }
        let why = match self.record.get(path) {
            Some(_) => "it has changed since an earlier run wrote it",
            None => "no earlier run is known to have written it",
        };
        let ways = &[
            "Remove the file, or choose another output folder.",
            "To replace it, use {overwrite}.",
        ];
        Err(occupied(path, &format!("this file would be replaced, and {why}")).with_ways(ways))
    }

    /// All that is in the folder `path`, and then itself. It fails unless all of that is ours.
    fn own_folder(&self, path: &Path) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for entry in walkdir::WalkDir::new(path).contents_first(true) {
            match entry {
                Ok(entry) if self.record.lists_unchanged(entry.path()) => {
                    paths.push(entry.into_path())
                }
                _ => {
                    return Err(occupied(
                        path,
                        "the output needs a file here, but this is a folder",
                    ));
                }
            }
        }
        Ok(paths)
    }

    pub fn is_protected(&self, path: &Path) -> bool {
        self.protected.iter().any(|folder| path.starts_with(folder))
    }

    /// Checks that a folder may be made at `path`. Returns whether a file of our own must be removed first.
    pub fn check_folder(&self, path: &Path) -> Result<bool> {
        if self.is_protected(path) {
            return Err(occupied(path, "the output would be written into the input")
                .with_ways(&["Choose another output folder."]));
        }
        match path.symlink_metadata() {
            Ok(metadata) if !metadata.is_dir() && self.record.lists_unchanged(path) => Ok(true),
            Ok(metadata) if !metadata.is_dir() => Err(occupied(
                path,
                "the output needs a folder here, but this is a file or symlink",
            )),
            _ => Ok(false),
        }
    }
}
