//! The archives that one command has found and opened.

use crate::error::{At, Result};
use crate::fs::{Input, Reopened, parent};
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
    opened: Mutex<HashMap<PathBuf, Arc<OpenArchive>>>,
}

impl Library {
    /// The archives that `marker` leads to from `binary`.
    pub fn archives(&self, marker: &Marker, binary: &Input) -> Vec<InstalledArchive> {
        self.finder.archives(marker, parent(&binary.source))
    }

    pub fn open(&self, path: &Path) -> Result<Arc<OpenArchive>> {
        if let Some(archive) = self.opened.lock().unwrap().get(path) {
            return Ok(archive.clone());
        }
        let archive = Arc::new(open_archive(path)?);
        Ok(self.opened.lock().unwrap().entry(path.to_owned()).or_insert(archive).clone())
    }
}
