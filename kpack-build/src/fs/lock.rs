//! Makes runs that write to one folder take turns.

use crate::error::{At, Result};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// A lock on a folder. Folders that were created for it go again if they are still empty.
#[derive(Debug)]
pub(crate) struct Lock {
    _file: File,
    /// The locked folder, once it has a scratch folder in it.
    scratch_parent: Option<PathBuf>,
    folder: PathBuf,
    /// The deepest first.
    created: Vec<PathBuf>,
}

impl Lock {
    /// Creates `folder`, and waits until no other run holds it.
    pub fn new(folder: &Path) -> Result<Self> {
        loop {
            let missing = folder.ancestors().take_while(|it| !it.exists());
            let created = missing.map(Path::to_owned).collect();
            fs::create_dir_all(folder).at(folder)?;
            // The run before may have failed, and removed the folder that it had created.
            match hold(folder) {
                Ok(Some(_file)) => {
                    return Ok(Self {
                        _file,
                        scratch_parent: None,
                        folder: folder.to_owned(),
                        created,
                    });
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(error).at(folder);
                }
                _ => {}
            }
        }
    }

    pub fn created(&self) -> &[PathBuf] {
        &self.created
    }

    /// A scratch folder inside the locked one. Those that killed runs have left are removed first.
    pub fn scratch(&mut self) -> Result<super::Scratch> {
        super::staged::sweep(&self.folder)?;
        super::staged::scratch_folder(self.scratch_parent.insert(self.folder.clone()))
    }

    pub fn scratch_parent(&self) -> Option<&Path> {
        self.scratch_parent.as_deref()
    }

    /// Leaves the new folders, even if they are empty.
    pub fn keep_folders(&mut self) {
        self.created.clear();
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = self.created.iter().try_for_each(fs::remove_dir);
    }
}

/// `None` if another folder has this path by the time of the lock.
#[cfg(unix)]
fn hold(folder: &Path) -> io::Result<Option<File>> {
    use super::stat::Stat;
    let file = File::open(folder)?;
    // Some network file systems cannot lock a folder. Packing there is still safe for one run.
    let _ = file.lock();
    let is_same = Stat::new(&file.metadata()?).inode == Stat::new(&folder.metadata()?).inode;
    Ok(is_same.then_some(file))
}

#[cfg(windows)]
fn hold(folder: &Path) -> io::Result<Option<File>> {
    use std::os::windows::fs::OpenOptionsExt;
    const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;
    let mut options = File::options();
    options
        .write(true)
        .create(true)
        .custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    let file = options.open(folder.join(super::reserved::WINDOWS_LOCK))?;
    let _ = file.lock();
    Ok(Some(file))
}
