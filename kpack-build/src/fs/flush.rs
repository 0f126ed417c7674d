//! Gets many files onto the disk without waiting for each in turn.

use crate::error::{At, Result};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

/// This many files are on their way to the disk, each with a thread that waits for it. They stay open, since only
/// an open file is sure to learn of a failed write.
pub(super) const MOST_PENDING: usize = 16;

/// A finished file, and its name for an error.
type Pending = (PathBuf, File);

#[derive(Debug)]
pub(crate) struct Flusher {
    /// `None` once the threads have been told to end.
    sender: Option<SyncSender<Pending>>,
    receiver: Arc<Mutex<Receiver<Pending>>>,
    threads: Mutex<Vec<JoinHandle<Result<()>>>>,
}

impl Default for Flusher {
    fn default() -> Self {
        let (sender, receiver) = sync_channel(0);
        Self {
            sender: Some(sender),
            receiver: Arc::new(Mutex::new(receiver)),
            threads: Mutex::default(),
        }
    }
}

impl Flusher {
    /// Starts to write out the finished `file`. An error will name it `path`.
    pub fn add(&self, path: &Path, file: &File) -> Result<()> {
        let mut threads = self.threads.lock().unwrap();
        if threads.len() < MOST_PENDING {
            let receiver = self.receiver.clone();
            // Under a limit on threads, fewer must do.
            threads.extend(thread::Builder::new().spawn(move || flush_all(&receiver)));
        }
        if threads.is_empty() {
            return file.sync_all().at(path);
        }
        let sender = self.sender.as_ref().expect("no file comes after `finish`");
        let pending = (path.to_owned(), file.try_clone().at(path)?);
        sender
            .send(pending)
            .expect("the receiver lives as long as this");
        Ok(())
    }

    /// Waits until every file is on the disk.
    pub fn finish(&mut self) -> Result<()> {
        self.sender = None;
        let mut result = Ok(());
        for thread in self.threads.get_mut().unwrap().drain(..) {
            result = result.and(thread.join().expect("flushing does not panic"));
        }
        result
    }
}

impl Drop for Flusher {
    fn drop(&mut self) {
        let _ = self.finish();
    }
}

/// Flushes files until there are no more, and returns the first failure. It goes on after one, so that `add`
/// never waits in vain.
fn flush_all(receiver: &Mutex<Receiver<Pending>>) -> Result<()> {
    let mut result = Ok(());
    loop {
        let Ok((path, file)) = receiver.lock().unwrap().recv() else {
            return result;
        };
        result = result.and(file.sync_all().at(path));
    }
}
