//! Gets many files onto the disk without waiting for each in turn.

use crate::error::{At, Result};
use std::collections::VecDeque;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// This many files are on their way to the disk, and stay open, since only an open file is sure to learn of a failed write.
pub(super) const MOST_PENDING: usize = 16;

#[derive(Debug, Default)]
pub(crate) struct Flusher {
    pending: Mutex<VecDeque<(PathBuf, File)>>,
}

impl Flusher {
    /// Starts to write out the finished `file`. An error will name it `path`.
    pub fn add(&self, path: &Path, file: &File) -> Result<()> {
        // Linux takes this advice as the signal to start. It drops only pages that are on the disk already.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
        let mut pending = self.pending.lock().unwrap();
        pending.push_back((path.to_owned(), file.try_clone().at(path)?));
        if pending.len() <= MOST_PENDING {
            return Ok(());
        }
        let (path, oldest) = pending.pop_front().expect("one was just added");
        drop(pending);
        oldest.sync_all().at(path)
    }

    /// Waits until every file is on the disk.
    pub fn finish(&mut self) -> Result<()> {
        for (path, file) in self.pending.get_mut().unwrap().drain(..) {
            file.sync_all().at(path)?;
        }
        Ok(())
    }
}
