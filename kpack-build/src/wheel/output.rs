//! The output folder: what may be replaced in it, and how the wheels get there.

use super::Convention;
use super::metadata::{Distribution, GENERATOR, escape};
use super::source::Source;
use crate::engine::WOULD_REPLACE;
use crate::error::{At, Error, Result};
use crate::input::resolve;
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};

const SCRATCH_PREFIX: &str = ".kpack-wheel-";

fn entries(folder: &Path) -> impl Iterator<Item = DirEntry> {
    folder.read_dir().into_iter().flatten().flatten()
}

/// In the locked `output`, so that publishing is a rename. What a killed run left there goes.
pub(super) fn scratch(output: Option<&Path>) -> Result<tempfile::TempDir> {
    for entry in output.into_iter().flat_map(entries) {
        if entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX) {
            fs::remove_dir_all(entry.path()).at(entry.path())?;
        }
    }
    let folder = output.map_or_else(|| resolve(&std::env::temp_dir()), |it| Ok(it.to_owned()))?;
    tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(&folder).at(&folder)
}

/// Refuses to replace what no earlier run wrote. It could be the fat original.
pub(super) fn check(
    output: &Path,
    names: &[String],
    convention: &Convention,
    overwrite: bool,
) -> Result<()> {
    let is_host = |path: &Path| {
        Source::open(path)
            .and_then(|it| Distribution::read(&it))
            .is_ok_and(|it| it.is_split(&convention.device_prefix))
    };
    let is_free = |path: &PathBuf| {
        path.symlink_metadata().is_err()
            || (overwrite && path.is_file())
            || is_device(path)
            || is_host(path)
    };
    let taken = names.iter().map(|name| output.join(name)).find(|path| !is_free(path));
    taken.map_or(Ok(()), |path| Err(Error::at(path, WOULD_REPLACE)))
}

fn is_device(path: &Path) -> bool {
    Source::open(path).is_ok_and(|source| {
        let mut files = source.members.iter().filter(|it| it.name.ends_with(".dist-info/WHEEL"));
        files.any(|member| source.text(member).is_ok_and(|it| it.contains(GENERATOR)))
    })
}

/// The device wheels of the host wheel that is being replaced, other than `names`.
pub(super) fn stale(
    output: &Path,
    names: &[String],
    host: &Distribution,
    convention: &Convention,
) -> Vec<PathBuf> {
    let start = escape(&convention.device_prefix) + "_";
    let end = format!("-{}.whl", host.stem.split_once('-').unwrap_or_default().1);
    let is_stale = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        name.starts_with(&start)
            && name.ends_with(&end)
            && !names.contains(&name)
            && is_device(&entry.path())
    };
    // rocm-kpack's callers may collect several builds in one folder.
    entries(output)
        .filter(|it| convention.shared.is_none() && is_stale(it))
        .map(|it| it.path())
        .collect()
}

/// `names` begins with the host's, which moves last, so that it never names a wheel that is not there.
pub(super) fn publish(
    scratch: &Path,
    output: &Path,
    names: &[String],
    stale: &[PathBuf],
) -> Result<()> {
    for name in names.iter().rev() {
        let path = output.join(name);
        if path.is_dir() {
            fs::rename(&path, scratch.join(format!("{name}.old"))).at(&path)?;
        }
        fs::rename(scratch.join(name), &path).at(&path)?;
    }
    stale.iter().try_for_each(|path| fs::remove_file(path).at(path))
}
