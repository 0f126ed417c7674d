//! The folders that Cargo gives a build script.

use crate::error::{At, Error, Result};
use crate::paths::parent;
use std::fs;
use std::path::{Path, PathBuf};

pub(super) fn out_dir() -> Result<PathBuf> {
    let folder = std::env::var_os("OUT_DIR").map(PathBuf::from);
    folder.ok_or_else(|| {
        Error::settings("OUT_DIR is not set")
            .with_ways(&["Outside a build script, use `Packer` in place of `Build`."])
    })
}

/// Our own files in `OUT_DIR`.
pub(super) fn state_dir() -> Result<PathBuf> {
    Ok(out_dir()?.join("kpack-build"))
}

pub(super) fn package_dir() -> PathBuf {
    std::env::var_os("CARGO_MANIFEST_DIR")
        .unwrap_or_else(|| ".".into())
        .into()
}

/// Writes one of our own files in `OUT_DIR`. No other process reads it while the build script runs.
pub(super) fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(parent(path)).at(parent(path))?;
    fs::write(path, bytes).at(path)
}
