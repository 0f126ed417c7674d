//! The archives that one command has found and opened.

use crate::error::{At, Result};
use crate::fs::{Input, Reopened, parent, resolve};
use kpack_format::Marker;
use kpack_format::archive::Archive;
use kpack_format::installed::{Finder, InstalledArchive};
use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// A table of contents in memory. It holds no file open.
pub(crate) type OpenArchive = Archive<Reopened>;

pub(crate) fn open_archive(path: &Path) -> Result<OpenArchive> {
    Ok(Archive::new(File::open(path).at(path)?).at(path)?.with_source(Reopened(path.to_owned())))
}

/// Lists each folder and reads each table of contents once, however many binaries share it.
#[derive(Debug, Default)]
pub(crate) struct Library {
    finder: Finder,
    /// For an output of `split`, the real folders of its packages. They count as laid over each other.
    packages: Vec<PathBuf>,
    opened: Mutex<HashMap<PathBuf, Arc<OpenArchive>>>,
}

impl Library {
    pub fn of_packages(packages: Vec<PathBuf>) -> Self {
        Self { packages, ..Self::default() }
    }

    /// The archives that `marker` leads to from `binary`.
    pub fn archives(&self, marker: &Marker, binary: &Input) -> Vec<InstalledArchive> {
        if self.packages.is_empty() {
            return self.archives_from(marker, parent(&binary.source));
        }
        let in_package = |root: &PathBuf| {
            // A device package may lack the binary's folder, which a search path begins from.
            let real = |path: &String| {
                Some(
                    resolve(&root.join(parent(&binary.path)).join(path))
                        .ok()?
                        .strip_prefix(root)
                        .ok()?
                        .to_str()?
                        .to_owned(),
                )
            };
            let search_paths =
                marker.search_paths.iter().map(|path| real(path).unwrap_or_default()).collect();
            self.archives_from(&Marker { search_paths, ..Marker::default() }, root)
        };
        self.packages.iter().flat_map(in_package).collect()
    }

    pub fn archives_from(&self, marker: &Marker, folder: &Path) -> Vec<InstalledArchive> {
        self.finder.archives(marker, folder)
    }

    pub fn open(&self, path: &Path) -> Result<Arc<OpenArchive>> {
        if let Some(archive) = self.opened.lock().unwrap().get(path) {
            return Ok(archive.clone());
        }
        let archive = Arc::new(open_archive(path)?);
        Ok(self.opened.lock().unwrap().entry(path.to_owned()).or_insert(archive).clone())
    }
}
