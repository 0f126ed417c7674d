//! Creates, lists and removes folders.

use crate::error::{At, Result};
use crate::paths::parent;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub(crate) const DEFAULT_FOLDER_MODE: u32 = 0o755;

#[cfg(unix)]
pub(crate) fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).at(path)
}

#[cfg(not(unix))]
pub(crate) fn set_mode(_: &Path, _: u32) -> Result<()> {
    Ok(())
}

/// Creates the folder `path` with exactly `mode`, and returns whether it was not there before.
pub(crate) fn create_folder(path: &Path, mode: u32) -> Result<bool> {
    // The folder is created with its mode, as far as the umask allows, in case this run is killed before the
    // next call.
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, mode);
    match builder.create(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.is_dir() => Ok(false),
        created => created
            .at(path)
            .and_then(|()| set_mode(path, mode))
            .map(|()| true),
    }
}

/// Creates `folder` and its parents, with a mode that does not depend on the umask.
pub(crate) fn create_folders(folder: &Path) -> Result<()> {
    let missing: Vec<&Path> = folder.ancestors().take_while(|it| !it.exists()).collect();
    fs::create_dir_all(folder).at(folder)?;
    missing
        .into_iter()
        .try_for_each(|it| set_mode(it, DEFAULT_FOLDER_MODE))
}

/// Removes the folders above `file` that are empty now that it is gone, up to one that `stays`.
pub(crate) fn remove_empty_folders(file: &Path, stays: impl Fn(&Path) -> bool) {
    let _ = parent(file)
        .ancestors()
        .take_while(|folder| !stays(folder))
        .try_for_each(fs::remove_dir);
}

/// The sorted paths in `folder`. A folder that is not there has none.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<PathBuf> = match folder.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        entries => entries
            .and_then(|it| it.map(|entry| Ok(entry?.path())).collect())
            .at(folder)?,
    };
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}

/// Windows cannot flush a folder, and journals a rename anyway.
pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    if cfg!(unix) {
        File::open(folder).and_then(|it| it.sync_all()).at(folder)
    } else {
        Ok(())
    }
}
