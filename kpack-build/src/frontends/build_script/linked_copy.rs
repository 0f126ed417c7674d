//! The fat copy of an installed tree that the crate is linked against.
//!
//! maturin and other packagers copy a linked library out of its folder, and would leave its archives behind.

use crate::config::Settings;
use crate::error::{At, Result};
use crate::fs::{Input, Kind, copy_entry, create_folders};
use crate::ops::unpack::unpack;
use crate::paths::{join, parent};
use crate::report::{Outcome, Report};
use std::fs;
use std::path::{Path, PathBuf};

pub(super) struct LinkedCopy {
    /// It has one folder that stands for `out_dir` with the files as they were, and perhaps another with them
    /// unpacked.
    folder: PathBuf,
    out_dir: PathBuf,
    /// The tree's path in `out_dir`.
    prefix: PathBuf,
}

impl LinkedCopy {
    /// Keeps the `inputs` of the tree at `root` as they are now, in place of what `folder` holds. Hard links do,
    /// since packing replaces a file by a rename.
    pub fn keep(folder: PathBuf, out_dir: PathBuf, root: &Path, inputs: &[Input]) -> Result<Self> {
        if folder.exists() {
            fs::remove_dir_all(&folder).at(&folder)?;
        }
        let prefix = root.strip_prefix(&out_dir).unwrap_or(root).to_owned();
        let copy = Self {
            folder,
            out_dir,
            prefix,
        };
        for input in inputs {
            let path = copy.root("kept").join(&input.path);
            create_folders(parent(&path))?;
            match input.stat.kind {
                Kind::File if fs::hard_link(&input.source, &path).is_ok() => {}
                Kind::File | Kind::Symlink => copy_entry(input, &path)?,
                _ => {}
            }
        }
        Ok(copy)
    }

    fn root(&self, form: &str) -> PathBuf {
        join(&self.folder.join(form), &self.prefix)
    }

    /// The root of the copy. `report` tells whether an earlier run had split some of it already.
    pub fn into_fat(self, report: &Report, settings: &Settings) -> Result<PathBuf> {
        let mut form = "kept";
        let mut outcomes = report.files.iter().map(|file| &file.outcome);
        if outcomes.any(|it| matches!(it, Outcome::AlreadySplit { .. })) {
            form = "unpacked";
            unpack(settings, &self.root("kept"), &self.root(form))?;
        }
        let stand_in = self.folder.join(form);
        create_folders(&self.root(form))?;
        self.complete(&stand_in, Path::new(""))?;
        Ok(self.root(form))
    }

    /// Makes the paths from `folder` of `stand_in` work as those from the same folder of `out_dir`, for the sake of
    /// `$ORIGIN`. What is missing becomes a symlink, and an absolute symlink leads to the copy.
    #[cfg(unix)]
    fn complete(&self, stand_in: &Path, folder: &Path) -> Result<()> {
        use std::os::unix::fs::symlink;
        for original in crate::fs::entries(&self.out_dir.join(folder))? {
            let path = folder.join(original.file_name().unwrap_or_default());
            let copy = stand_in.join(&path);
            if let Ok(target) = copy.read_link() {
                if let Ok(inside) = target.strip_prefix(&self.out_dir) {
                    fs::remove_file(&copy).at(&copy)?;
                    symlink(stand_in.join(inside), &copy).at(&copy)?;
                }
            } else if copy.is_dir() {
                self.complete(stand_in, &path)?;
            } else if !copy.exists() {
                symlink(&original, &copy).at(&copy)?;
            }
        }
        Ok(())
    }

    /// Windows has no `$ORIGIN`.
    #[cfg(not(unix))]
    fn complete(&self, _: &Path, _: &Path) -> Result<()> {
        let _ = &self.out_dir;
        Ok(())
    }
}
