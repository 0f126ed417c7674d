//! The names of our own working files. A tree's listing leaves them out, so they never ship.

use std::path::Path;

/// A temporary file's name is this prefix, random letters, and this suffix.
pub(super) const TEMPORARY_PREFIX: &str = ".kpack-tmp-";
pub(super) const TEMPORARY_SUFFIX: &str = ".part";

/// The name of a record of written files begins with this.
pub(crate) const RECORD: &str = ".kpack-record";

/// The index beside the packages of `split`. It is hidden, so that `DIR/*` gives only packages.
pub(crate) const INDEX: &str = ".kpack-index.json";

/// Windows cannot lock a folder, so a run holds this file in it.
pub(super) const WINDOWS_LOCK: &str = ".kpack-lock";

/// On Windows, a file that is in use has this after its name while it is replaced.
pub(super) const REPLACED_SUFFIX: &str = ".kpack-old";

fn name(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_encoded_bytes()
}

pub(super) fn is_temporary(path: &Path) -> bool {
    let name = name(path);
    name.starts_with(TEMPORARY_PREFIX.as_bytes()) && name.ends_with(TEMPORARY_SUFFIX.as_bytes())
}

pub(crate) fn is_reserved(path: &Path) -> bool {
    is_temporary(path)
        || name(path).starts_with(RECORD.as_bytes())
        || (cfg!(windows)
            && (path.ends_with(WINDOWS_LOCK) || name(path).ends_with(REPLACED_SUFFIX.as_bytes())))
}
