//! Files that appear whole or not at all, and the lock under which they are made.

use crate::error::{At, Result};
use crate::input::{Input, TEMPORARY_PREFIX, is_temporary, parent};
use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

/// A temporary name beside a file's destination. Whatever has it is removed unless it is published.
#[derive(Debug)]
pub(crate) struct Staged {
    path: PathBuf,
    kept: bool,
}

impl Staged {
    pub fn new(folder: &Path) -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        let path = folder.join(format!("{TEMPORARY_PREFIX}{}-{number}", std::process::id()));
        Self { path, kept: false }
    }

    /// With a name that only this state of `input` has, by which a later run can know it.
    pub fn to_replace(input: &Input) -> Self {
        let Input { source, stat, .. } = input;
        let state = format!("{:?}", (source.file_name(), stat.inode, stat.size, stat.modified));
        let number = kpack_format::hash(state.as_bytes()) as u64;
        Self { path: parent(source).join(format!("{TEMPORARY_PREFIX}0-{number}")), kept: false }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn folder(&self) -> &Path {
        parent(&self.path)
    }

    /// Leaves it for the next run even if it is never published.
    pub fn keep(&mut self) {
        self.kept = true;
    }

    /// A rename never writes through a link, and leaves a running program its old file.
    pub fn publish(mut self, destination: &Path) -> Result<()> {
        fs::rename(&self.path, destination).at(destination)?;
        self.kept = true;
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.kept {
            // It may never have been created. Otherwise the next run sweeps it up.
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Creates a file that nobody else can read until it has its mode.
pub(crate) fn create(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).write(true).create_new(true).open(path)
}

/// Removes what a killed run left in `folder`. Only the holder of the [`lock`] may.
pub(crate) fn sweep(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder).at(folder)? {
        let path = entry.at(folder)?.path();
        if is_temporary(&path) {
            fs::remove_file(&path).at(&path)?;
        }
    }
    Ok(())
}

/// Creates `folder`, and waits until no other run is writing to it. The lock ends with the file.
pub(crate) fn lock(folder: &Path) -> Result<File> {
    fs::create_dir_all(folder).at(folder)?;
    #[cfg(unix)]
    let file = File::open(folder).at(folder)?;
    #[cfg(windows)]
    let file = {
        use std::os::windows::fs::OpenOptionsExt;
        const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;
        let mut options = OpenOptions::new();
        options.write(true).create(true).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
        options.open(folder.join(crate::input::WINDOWS_LOCK)).at(folder)?
    };
    // Some network file systems cannot lock a folder. Packing there is still safe for one run.
    let _ = file.lock();
    Ok(file)
}

/// Writes a small file whole. It keeps its time if it has these bytes already, so that no build
/// reruns for it.
pub(crate) fn write_if_changed(path: &Path, bytes: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    fs::create_dir_all(parent(path)).at(parent(path))?;
    let staged = Staged::new(parent(path));
    fs::write(staged.path(), bytes).at(path)?;
    staged.publish(path)
}
