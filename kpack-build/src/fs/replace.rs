//! Replaces and removes files that a running program may have loaded.
//!
//! Windows refuses to delete such a file, but lets it be renamed. So there it gets a temporary name, under which a
//! later run removes it.

use super::reserved::REPLACED_SUFFIX;
use super::staged::Staged;
use crate::paths::parent;
use std::path::Path;
use std::time::Duration;
use std::{fs, io, thread};

/// A virus scanner holds a new file for a moment, so a refused rename is tried again after each of these pauses.
const PAUSES_IN_MS: [u64; 6] = [10, 50, 100, 200, 400, 800];

/// Whether `error` can mean that a file is in use.
fn is_refusal(error: &io::Error) -> bool {
    const ERROR_SHARING_VIOLATION: i32 = 32;
    cfg!(windows)
        && (error.kind() == io::ErrorKind::PermissionDenied
            || error.raw_os_error() == Some(ERROR_SHARING_VIOLATION))
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    for pause in PAUSES_IN_MS {
        match fs::rename(from, to) {
            Err(error) if is_refusal(&error) => thread::sleep(Duration::from_millis(pause)),
            result => return result,
        }
    }
    fs::rename(from, to)
}

/// Renames `from` over `to`.
pub(super) fn replace(from: &Path, to: &Path) -> io::Result<()> {
    match fs::rename(from, to) {
        Err(error) if is_refusal(&error) && to.is_file() => {}
        Err(error) if is_refusal(&error) => return rename(from, to),
        result => return result,
    }
    // No run removes this name, so the old file outlives a kill between the two renames.
    let mut old = to.as_os_str().to_owned();
    old.push(REPLACED_SUFFIX);
    let old = Path::new(&old);
    rename(to, old)?;
    if let Err(error) = rename(from, to) {
        rename(old, to)?;
        return Err(error);
    }
    // The new file is in place, whatever becomes of the old one.
    let _ = remove_file(old);
    Ok(())
}

pub(crate) fn remove_file(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if is_refusal(&error) => {
            Staged::make(parent(path), |temporary| rename(path, temporary)).map(drop)
        }
        result => result,
    }
}
