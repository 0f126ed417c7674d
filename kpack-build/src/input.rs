//! The files that a command works on.

use crate::error::{At, Error, Result};
use crate::stat::{Kind, Stat};
use rayon::prelude::*;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// How the names of our unfinished files begin. They are never input.
pub(crate) const TEMPORARY_PREFIX: &str = ".kpack-tmp-";

/// Windows cannot lock a folder, so a run holds this file in it.
pub(crate) const WINDOWS_LOCK: &str = ".kpack-lock";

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
    /// It does not follow a symlink.
    pub fn new(source: PathBuf, path: PathBuf) -> Result<Self> {
        let stat = Stat::new(&fs::symlink_metadata(&source).at(&source)?);
        Ok(Self { path, source, stat })
    }

    /// A file that has no device code, and that a front end keeps elsewhere. Only for packing in place.
    #[cfg(feature = "cli")]
    pub fn listed(path: PathBuf, size: u64) -> Self {
        Self {
            path,
            source: PathBuf::new(),
            stat: Stat { size, ..Stat::for_data(std::iter::empty()) },
        }
    }

    pub fn is_on_disk(&self) -> bool {
        !self.source.as_os_str().is_empty()
    }

    /// The regular file that `path` leads to, as a tree of its own.
    pub fn single(path: &Path) -> Result<Self> {
        let source = path.canonicalize().at(path)?;
        let name = source.file_name().unwrap_or_default().into();
        let input = Self::new(source, name)?;
        if input.stat.kind == Kind::File {
            Ok(input)
        } else {
            Err(Error::at(path, "not a regular file"))
        }
    }

    /// Opens it, and checks that it is still the file whose headers were read.
    pub fn open(&self) -> Result<File> {
        let file = File::open(&self.source).at(&self.source)?;
        self.check(&file.metadata().at(&self.source)?)?;
        Ok(file)
    }

    /// Makes an installer copy it again, by giving it a time that no source has: 1985.
    pub fn backdate(&self) -> Result<()> {
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(500_000_123);
        let file = File::options().read(true).write(cfg!(windows)).open(&self.source);
        file.and_then(|it| it.set_modified(time)).at(&self.source)
    }

    pub fn check(&self, now: &fs::Metadata) -> Result<()> {
        match self.stat.is_unchanged(&Stat::new(now)) {
            true => Ok(()),
            false => Err(Error::at(&self.source, "it changed while it was read")),
        }
    }
}

/// A tree, or one file as a tree.
#[derive(Debug)]
pub(crate) struct Tree {
    /// The real path of its folder.
    pub root: PathBuf,
    /// The file, if it is only one.
    file: Option<Input>,
}

impl Tree {
    pub fn new(path: &Path) -> Result<Self> {
        let real = path.canonicalize().at(path)?;
        if real.is_dir() {
            return Ok(Self { root: real, file: None });
        }
        if path.extension().is_some_and(|it| it == "whl") {
            return Err(Error::at(
                path,
                "it is a wheel; split it with `kpack-build wheel`, or unzip it first",
            ));
        }
        let file = Input::single(path)?;
        Ok(Self { root: parent(&real).to_owned(), file: Some(file) })
    }

    pub fn is_folder(&self) -> bool {
        self.file.is_none()
    }

    /// Everything in it but `skip`, sorted by path. Symlinks are not followed.
    pub fn inputs(&self, skip: Option<&Path>) -> Result<Vec<Input>> {
        if let Some(file) = &self.file {
            return Ok(vec![file.clone()]);
        }
        let walk = walkdir::WalkDir::new(&self.root).min_depth(1).sort_by_file_name().into_iter();
        let wanted = |entry: &walkdir::DirEntry| {
            let is_lock = cfg!(windows) && entry.file_name() == WINDOWS_LOCK;
            Some(entry.path()) != skip && !is_temporary(entry.path()) && !is_lock
        };
        let unreadable = |error: walkdir::Error| match (error.path(), error.io_error()) {
            (Some(path), Some(cause)) => Error::at(path, cause),
            _ => Error::at(&self.root, error),
        };
        let sources =
            walk.filter_entry(wanted).map(|entry| Ok(entry.map_err(unreadable)?.into_path()));
        let sources = sources.collect::<Result<Vec<PathBuf>>>()?;
        let input = |source: PathBuf| {
            let path =
                source.strip_prefix(&self.root).expect("the walk stays in the root").to_owned();
            Input::new(source, path)
        };
        sources.into_par_iter().map(input).collect()
    }
}

/// Whether it has the name of one of our unfinished files: the prefix, and two numbers.
pub(crate) fn is_temporary(path: &Path) -> bool {
    let numbers = || path.file_name()?.to_str()?.strip_prefix(TEMPORARY_PREFIX)?.split_once('-');
    numbers().is_some_and(|(a, b)| a.parse::<u64>().is_ok() && b.parse::<u64>().is_ok())
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// A relative `path` as text with `/`, as markers and reports have it.
pub(crate) fn portable(path: &Path) -> String {
    let parts: Vec<_> = path.iter().map(|part| part.to_string_lossy()).collect();
    parts.join("/")
}

/// The real path of `path`, whose last parts need not exist yet.
pub(crate) fn resolve(path: &Path) -> Result<PathBuf> {
    kpack_format::installed::resolve(path)
        .map_err(|error| Error::at(path, format!("cannot follow it: {error}")))
}

/// Where `path` is during a staged install.
#[cfg(feature = "cli")]
pub(crate) fn under_destdir(destdir: Option<&Path>, path: &Path) -> PathBuf {
    use std::path::Component;
    let Some(destdir) = destdir else { return path.to_owned() };
    let parts =
        path.components().filter(|it| !matches!(it, Component::Prefix(_) | Component::RootDir));
    destdir.components().chain(parts).collect()
}
