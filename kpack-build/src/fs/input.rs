//! The files that a command works on.

use super::stat::{Kind, Stat};
use crate::error::{At, Error, Result};
use crate::paths::real_path;
use kpack_format::ReadAt;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// A file, folder or link of a tree.
#[derive(Clone, Debug)]
pub(crate) struct Input {
    /// Its path in the tree.
    pub path: PathBuf,
    /// Where to read it.
    pub source: PathBuf,
    pub stat: Stat,
}

impl Input {
    /// Reads the metadata of `source`. A symlink is not followed.
    pub fn new(source: PathBuf, path: PathBuf) -> Result<Self> {
        let stat = Stat::new(&fs::symlink_metadata(&source).at(&source)?);
        Ok(Self { path, source, stat })
    }

    /// A file that has no device code, and that a front end keeps elsewhere. Only for packing in place.
    pub fn listed(path: PathBuf, size: u64) -> Self {
        Self {
            path,
            source: PathBuf::new(),
            stat: Stat {
                size,
                ..Stat::new_file()
            },
        }
    }

    pub fn is_on_disk(&self) -> bool {
        !self.source.as_os_str().is_empty()
    }

    /// The regular file that `path` leads to, as a tree of its own.
    pub fn single(path: &Path) -> Result<Self> {
        let source = real_path(path).at(path)?;
        let name = source.file_name().unwrap_or_default().into();
        let input = Self::new(source, name)?;
        if input.stat.kind == Kind::File {
            Ok(input)
        } else {
            Err(Error::at(path, "not a regular file"))
        }
    }

    /// Opens the file, and checks that it is still the one whose headers were read.
    pub fn open(&self) -> Result<File> {
        let file = File::open(&self.source).at(&self.source)?;
        self.check(&file.metadata().at(&self.source)?)?;
        Ok(file)
    }

    /// Makes an installer copy the file again, by giving it a time in 1985 that no source file has.
    pub fn backdate(&self) -> Result<()> {
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(500_000_123);
        let file = File::options()
            .read(true)
            .write(cfg!(windows))
            .open(&self.source);
        file.and_then(|it| it.set_modified(time)).at(&self.source)
    }

    pub fn check(&self, now: &fs::Metadata) -> Result<()> {
        match self.stat.is_unchanged(&Stat::new(now)) {
            true => Ok(()),
            false => Err(Error::at(&self.source, "it changed while it was read")),
        }
    }
}

/// A file that is open only during a read, so that any number of them can be in use.
#[derive(Debug)]
pub(crate) struct Reopened(pub PathBuf);

impl ReadAt for Reopened {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        File::open(&self.0)?.read_at(buffer, offset)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }
}
