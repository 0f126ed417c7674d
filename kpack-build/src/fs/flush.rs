//! Gets many files onto the disk without waiting for each in turn.

use crate::error::{At, Result};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The files of a batch stay open, since only an open file is sure to learn of a failed write.
const BATCH: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct Flusher {
    pending: Mutex<Vec<(PathBuf, File)>>,
}

impl Flusher {
    /// Starts to write out the finished `file`. An error will name it `path`.
    pub fn add(&self, path: &Path, file: &File) -> Result<()> {
        // Linux takes this advice as the signal to start. It drops only pages that are on the disk already.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
        let mut pending = self.pending.lock().unwrap();
        pending.push((path.to_owned(), file.try_clone().at(path)?));
        if pending.len() < BATCH {
            return Ok(());
        }
        let batch = std::mem::take(&mut *pending);
        drop(pending);
        wait_for(batch)
    }

    /// Waits until every file is on the disk.
    pub fn finish(&mut self) -> Result<()> {
        wait_for(std::mem::take(self.pending.get_mut().unwrap()))
    }
}

fn wait_for(files: Vec<(PathBuf, File)>) -> Result<()> {
    for (path, file) in files {
        file.sync_all().at(path)?;
    }
    Ok(())
}
