//! The archives that one command has found and opened.

use super::stream;
use crate::error::{At, Result};
use crate::fs::{Input, Reopened};
use crate::paths::{parent, portable, resolve};
use kpack_format::Marker;
use kpack_format::archive::{Archive, Entry};
use kpack_format::installed::{Finder, InstalledArchive};
use rayon::prelude::*;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// A table of contents in memory. It holds no file open.
pub(crate) type OpenArchive = Archive<Reopened>;

pub(crate) fn open_archive(path: &Path) -> Result<OpenArchive> {
    Ok(Archive::new(File::open(path).at(path)?)
        .at(path)?
        .with_source(Reopened(path.to_owned())))
}

/// Whether `archive` has debug data, or is too old to say.
pub(crate) fn may_have_debug_data(archive: &OpenArchive) -> bool {
    archive
        .entries()
        .any(|(_, _, entry)| entry.debug_size != Some(0))
}

/// Calls `visit` on every core with the tag and the code of each of `entries`, from the `archive` at `path`.
/// A frame that several entries share is decoded once.
pub(crate) fn read_entries<'a, T: Copy + Sync, R: Send>(
    archive: &OpenArchive,
    path: &Path,
    entries: impl Iterator<Item = (T, &'a Entry)>,
    visit: impl Fn(T, &[u8]) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut frames = BTreeMap::<_, Vec<_>>::new();
    for (tag, entry) in entries {
        frames
            .entry((entry.ordinal, entry.whole().original_size))
            .or_default()
            .push((tag, entry));
    }
    let frames: Vec<Vec<_>> = frames.into_values().collect();
    let size = |frame: &Vec<(T, &Entry)>| archive.object_size(&frame[0].1.whole()).unwrap_or(0);
    let mut results = Vec::new();
    for batch in stream::batches(&frames, stream::FILE_BUDGET, size) {
        let visited = batch.par_iter().map_init(Vec::new, |scratch, frame| {
            let whole = archive.read_with(&frame[0].1.whole(), scratch).at(path)?;
            frame
                .iter()
                .map(|&(tag, entry)| visit(tag, entry.part(whole)))
                .collect()
        });
        results.extend(
            visited
                .collect::<Result<Vec<Vec<R>>>>()?
                .into_iter()
                .flatten(),
        );
    }
    Ok(results)
}

/// Lists each folder and reads each table of contents once, however many binaries share it.
#[derive(Debug, Default)]
pub(crate) struct Library {
    finder: Finder,
    /// For an output of `split`, the real folders of its packages. They count as laid over each other.
    packages: Vec<PathBuf>,
    /// The real paths of folders in those packages, which need not exist.
    resolved: Mutex<HashMap<PathBuf, Option<PathBuf>>>,
    opened: Mutex<HashMap<PathBuf, Arc<OpenArchive>>>,
}

impl Library {
    pub fn of_packages(packages: Vec<PathBuf>) -> Self {
        Self {
            packages,
            ..Self::default()
        }
    }

    /// The archives that `marker` leads to from `binary`.
    pub fn archives(&self, marker: &Marker, binary: &Input) -> Vec<InstalledArchive> {
        if self.packages.is_empty() {
            return self.archives_from(marker, parent(&binary.source));
        }
        let in_package = |root: &PathBuf| {
            // A device package may lack the binary's folder, which a search path begins from.
            let real = |path: &String| {
                let path = root.join(parent(&binary.path)).join(path);
                let real = self.resolve_folder(parent(&path))?.join(path.file_name()?);
                Some(portable(real.strip_prefix(root).ok()?))
            };
            let search_paths = marker
                .search_paths
                .iter()
                .map(|path| real(path).unwrap_or_default())
                .collect();
            self.archives_from(
                &Marker {
                    search_paths,
                    ..marker.clone()
                },
                root,
            )
        };
        self.packages.iter().flat_map(in_package).collect()
    }

    fn resolve_folder(&self, folder: &Path) -> Option<PathBuf> {
        let mut known = self.resolved.lock().unwrap();
        let entry = known.entry(folder.to_owned());
        entry.or_insert_with(|| resolve(folder).ok()).clone()
    }

    pub fn archives_from(&self, marker: &Marker, folder: &Path) -> Vec<InstalledArchive> {
        self.finder.archives(marker, folder)
    }

    pub fn open(&self, path: &Path) -> Result<Arc<OpenArchive>> {
        if let Some(archive) = self.opened.lock().unwrap().get(path) {
            return Ok(archive.clone());
        }
        let archive = Arc::new(open_archive(path)?);
        Ok(self
            .opened
            .lock()
            .unwrap()
            .entry(path.to_owned())
            .or_insert(archive)
            .clone())
    }
}
