//! Replaces and removes files that a running program may have loaded.
//!
//! Windows refuses to delete such a file, but lets it be renamed. So there it gets a temporary name, under which a
//! later run removes it.

use super::paths::parent;
use super::staged::Staged;
use std::path::Path;
use std::{fs, io};

/// Whether `error` can mean that the file at `path` is in use.
fn may_be_in_use(error: &io::Error, path: &Path) -> bool {
    const ERROR_SHARING_VIOLATION: i32 = 32;
    let is_refused = error.kind() == io::ErrorKind::PermissionDenied
        || error.raw_os_error() == Some(ERROR_SHARING_VIOLATION);
    cfg!(windows) && is_refused && path.is_file()
}

/// Renames `from` over `to`.
pub(super) fn replace(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if may_be_in_use(&error, to) => {}
        result => return result,
    }
    // No run removes this name, so the old file outlives a kill between the two renames.
    let mut old = to.as_os_str().to_owned();
    old.push(".kpack-old");
    fs::rename(to, &old)?;
    if let Err(error) = fs::rename(from, to) {
        fs::rename(&old, to)?;
        return Err(error);
    }
    remove_file(old.as_ref())
}

pub(crate) fn remove_file(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if may_be_in_use(&error, path) => {
            Staged::make(parent(path), |temporary| fs::rename(path, temporary)).map(drop)
        }
        result => result,
    }
}
