//! The folders that Cargo gives a build script.

use crate::error::{Error, Result};
use std::path::PathBuf;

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
