//! Files that appear whole or not at all.

use super::digest::key;
use super::folders::{entries, set_mode};
use super::input::Input;
use super::replace::{remove_file, replace};
use super::reserved::{TEMPORARY_PREFIX, TEMPORARY_SUFFIX, is_temporary};
use crate::error::{At, Result};
use crate::paths::parent;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::{Builder, TempPath};

/// A finished file under a temporary name. It is removed unless it is published.
#[derive(Debug)]
pub(crate) struct Staged(TempPath);

fn builder() -> Builder<'static, 'static> {
    let mut builder = Builder::new();
    builder.prefix(TEMPORARY_PREFIX).suffix(TEMPORARY_SUFFIX);
    builder
}

impl Staged {
    /// Calls `make` to create a file or link at a free name in `folder`.
    pub fn make<T>(
        folder: &Path,
        make: impl FnMut(&Path) -> io::Result<T>,
    ) -> io::Result<(Self, T)> {
        let (made, path) = builder().make_in(folder, make)?.into_parts();
        Ok((Self(path), made))
    }

    /// A new file that nobody else can read until it has its mode.
    pub fn private(folder: &Path) -> io::Result<(Self, File)> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        Self::make(folder, |path| {
            options.read(true).write(true).create_new(true).open(path)
        })
    }

    /// A new file that holds `bytes`, with the mode that the umask gives.
    pub fn with_bytes(folder: &Path, bytes: &[u8]) -> io::Result<Self> {
        let (staged, mut file) = Self::make(folder, |path| File::create_new(path))?;
        file.write_all(bytes).map(|()| staged)
    }

    /// Takes over the file at `path`.
    pub fn at(path: PathBuf) -> Result<Self> {
        Ok(Self(TempPath::try_from_path(&path).at(path)?))
    }

    /// A temporary name that only this state of `input` has, so that a later run can find it.
    pub fn name_to_replace(Input { source, stat, .. }: &Input) -> PathBuf {
        let state = key(&(
            source.file_name(),
            stat.inode,
            stat.size,
            stat.modified_key(),
        ));
        parent(source).join(format!("{TEMPORARY_PREFIX}{state}{TEMPORARY_SUFFIX}"))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Opens the file to read and write it.
    pub fn open(&self) -> io::Result<File> {
        File::options().read(true).write(true).open(&self.0)
    }

    /// Keeps the temporary file for the next run, even if this run never publishes it.
    pub fn keep(&mut self) {
        self.0.disable_cleanup(true);
    }

    /// Renames the file to `destination`. A rename never writes through a link, and a running program keeps its
    /// old file.
    pub fn publish(mut self, destination: &Path) -> Result<()> {
        replace(&self.0, destination).at(destination)?;
        self.keep();
        Ok(())
    }
}

/// A scratch folder. It is removed when the value is dropped, or by the next [`sweep`].
#[derive(Debug)]
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = remove_tree(&self.0);
    }
}

pub(crate) fn scratch_folder(folder: &Path) -> Result<Scratch> {
    Ok(Scratch(builder().tempdir_in(folder).at(folder)?.keep()))
}

/// A copy of the user's tree may have folders that are read-only.
fn remove_tree(root: &Path) -> io::Result<()> {
    fs::remove_dir_all(root).or_else(|_| {
        for entry in walkdir::WalkDir::new(root).into_iter().flatten() {
            if entry.file_type().is_dir() {
                let _ = set_mode(entry.path(), 0o700);
            }
        }
        fs::remove_dir_all(root)
    })
}

/// Removes the temporary files that a killed run left in `folder`. The caller must hold the output's lock.
pub(crate) fn sweep(folder: &Path) -> Result<()> {
    for path in entries(folder)?.iter().filter(|path| is_temporary(path)) {
        let is_folder = path.symlink_metadata().at(path)?.is_dir();
        if is_folder {
            remove_tree(path)
        } else {
            remove_file(path)
        }
        .at(path)?;
    }
    Ok(())
}

/// Writes one of our own small files whole. It keeps its time if it has these bytes already, so that
/// no build reruns for it.
pub(crate) fn write_if_changed(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    fs::create_dir_all(parent(path)).at(parent(path))?;
    Staged::with_bytes(parent(path), bytes)
        .at(path)?
        .publish(path)
}
