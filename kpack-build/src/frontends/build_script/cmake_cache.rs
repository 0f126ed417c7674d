//! What the `cmake` crate has left of a build.

use crate::error::{At, Result};
use crate::hip_library::runtime_near;
use crate::paths::{parent, resolve};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Where the `cmake` crate builds: inside the prefix.
const BUILD_TREE: &str = "build";

/// A path in the cache of the CMake build that installed into `prefix`.
pub(super) fn cached(prefix: &Path, name: &str) -> Option<PathBuf> {
    let cache = fs::read(prefix.join(BUILD_TREE).join("CMakeCache.txt")).ok()?;
    let value = |line: &str| {
        Some(
            line.strip_prefix(name)?
                .strip_prefix(':')?
                .split_once('=')?
                .1
                .into(),
        )
    };
    String::from_utf8_lossy(&cache).lines().find_map(value)
}

/// The HIP runtime that such a build has found.
pub(super) fn runtime_library(prefix: &Path) -> Option<PathBuf> {
    ["hip_DIR", "hip-lang_DIR"]
        .iter()
        .find_map(|name| runtime_near(&cached(prefix, name)?))
}

/// The paths in `prefix` that such a build has installed. A walk of the prefix would take in its build tree.
pub(super) fn installed_files(prefix: &Path) -> Result<Option<BTreeSet<PathBuf>>> {
    if cached(prefix, "CMAKE_HOME_DIRECTORY").is_none() {
        return Ok(None);
    }
    let manifest = prefix.join(BUILD_TREE).join("install_manifest.txt");
    let mut paths = BTreeSet::new();
    for entry in fs::read_to_string(&manifest)
        .at(&manifest)?
        .lines()
        .map(Path::new)
    {
        let source = resolve(parent(entry))?.join(entry.file_name().unwrap_or_default());
        if let (Ok(path), Ok(_)) = (source.strip_prefix(prefix), source.symlink_metadata()) {
            paths.insert(path.to_owned());
        }
    }
    Ok(Some(paths))
}
