//! The fat copy of an installed tree that the crate is linked against.
//!
//! maturin and other packagers copy a linked library out of its folder, and would leave its archives behind.

use crate::config::Settings;
use crate::error::{At, Result};
use crate::fs::{Input, Kind, copy_entry, create_folders, parent};
use crate::ops::unpack::unpack;
use crate::report::{Outcome, Report};
use std::fs;
use std::path::PathBuf;

pub(super) struct LinkedCopy {
    folder: PathBuf,
}

impl LinkedCopy {
    /// Keeps `inputs` as they are now, in place of what `folder` holds. Hard links do, since packing replaces a
    /// file by a rename.
    pub fn keep(folder: PathBuf, inputs: &[Input]) -> Result<Self> {
        if folder.exists() {
            fs::remove_dir_all(&folder).at(&folder)?;
        }
        let copy = Self { folder };
        for input in inputs {
            let path = copy.kept().join(&input.path);
            create_folders(parent(&path))?;
            match input.stat.kind {
                Kind::File if fs::hard_link(&input.source, &path).is_ok() => {}
                Kind::File | Kind::Symlink => copy_entry(input, &path)?,
                _ => {}
            }
        }
        Ok(copy)
    }

    fn kept(&self) -> PathBuf {
        self.folder.join("kept")
    }

    /// The root of the copy. `report` tells whether an earlier run had split some of it already.
    pub fn into_fat(self, report: &Report, settings: &Settings) -> Result<PathBuf> {
        let mut outcomes = report.files.iter().map(|file| &file.outcome);
        if !outcomes.any(|it| matches!(it, Outcome::AlreadySplit { .. })) {
            return Ok(self.kept());
        }
        let unpacked = self.folder.join("unpacked");
        unpack(settings, &self.kept(), &unpacked)?;
        Ok(unpacked)
    }
}
