//! Paths, as the tree, markers and reports need them.

use crate::error::{Error, ErrorKind, Result};
use std::path::{Path, PathBuf};

pub(crate) use kpack_format::paths::real_path;

/// The name under which the manifest is looked for.
pub(crate) const MANIFEST_NAME: &str = "kpack.toml";

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// A relative `path` as text with `/`, as markers and reports have it.
pub(crate) fn portable(path: &Path) -> String {
    let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
    parts.join("/")
}

/// The real path of `path`, whose last parts need not exist yet.
pub(crate) fn resolve(path: &Path) -> Result<PathBuf> {
    kpack_format::paths::resolve(path).map_err(|error| {
        Error::at(path, format!("cannot follow it: {error}"))
            .of_kind(ErrorKind::Io)
            .caused_by(error)
    })
}

/// Where `path` is during a staged install.
pub(crate) fn under_destdir(destdir: Option<&Path>, path: &Path) -> PathBuf {
    use std::path::Component;
    let Some(destdir) = destdir else {
        return path.to_owned();
    };
    let parts = path
        .components()
        .filter(|it| !matches!(it, Component::Prefix(_) | Component::RootDir));
    destdir.components().chain(parts).collect()
}

/// `path` in `folder`. Unlike `Path::join`, it leaves no separator after an empty `path`.
pub(crate) fn join(folder: &Path, path: &Path) -> PathBuf {
    folder.components().chain(path.components()).collect()
}
