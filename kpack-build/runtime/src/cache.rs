//! The search for a wrapper's code, and the archives that it has opened.

use crate::error::Error;
use kpack_format::archive::Entry;
use kpack_format::paths::resolve;
use kpack_format::{Marker, lookup};
use kpack_wire::verdict::DAMAGED;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::{env, fmt};

/// An open archive. Only its table of contents is in memory.
pub type Archive = kpack_format::archive::Archive<File>;

/// Opens an archive.
pub fn open(path: &Path) -> Result<Archive, Error> {
    let failure = |error: io::Error| {
        if error.kind() == io::ErrorKind::NotFound {
            Error::FileNotFound
        } else {
            Error::Io
        }
    };
    Ok(Archive::new(File::open(path).map_err(failure)?)?)
}

/// Keeps archives open from one load to the next. Any number of threads may use it at once.
#[derive(Debug, Default)]
pub struct Cache {
    /// Archives that replace the marker's.
    only: Vec<PathBuf>,
    /// Archives that come before the marker's.
    first: Vec<PathBuf>,
    pub(crate) disabled: bool,
    debug: bool,
    /// By real path. A failure is not kept, so an archive that is installed later is found.
    archives: RwLock<HashMap<PathBuf, Arc<Archive>>>,
    /// The binaries and archives that have had their one line on standard error.
    reported: Mutex<HashSet<PathBuf>>,
}

impl Cache {
    /// A cache that follows `ROCM_KPACK_PATH`, `ROCM_KPACK_PATH_PREFIX`, `ROCM_KPACK_DISABLE` and
    /// `ROCM_KPACK_DEBUG` as they are now. The default one ignores them.
    pub fn from_env() -> Self {
        let value = |name| env::var_os(name).unwrap_or_default();
        let list = |name| {
            env::split_paths(&value(name))
                .filter(|it| !it.as_os_str().is_empty())
                .collect()
        };
        let flag = |name| {
            value(name)
                .as_encoded_bytes()
                .first()
                .is_some_and(|&first| first != b'0')
        };
        let (only, first) = (list("ROCM_KPACK_PATH"), list("ROCM_KPACK_PATH_PREFIX"));
        Self {
            only,
            first,
            disabled: flag("ROCM_KPACK_DISABLE"),
            debug: flag("ROCM_KPACK_DEBUG"),
            ..Self::default()
        }
    }

    /// The code for the wrapper that holds `index` in `binary`, for the first of `targets` that has
    /// any. A target may begin with `amdgcn-amd-amdhsa--`.
    pub fn load(
        &self,
        marker: &Marker,
        binary: &Path,
        index: u32,
        targets: &[&str],
    ) -> Result<Vec<u8>, Error> {
        self.load_with(marker, binary, index, targets, |archive, entry| {
            Ok(archive.read(entry)?)
        })
    }

    /// Goes on to the next archive, and the next target, for as long as `fetch` fails.
    pub(crate) fn load_with<T>(
        &self,
        marker: &Marker,
        binary: &Path,
        index: u32,
        targets: &[&str],
        fetch: impl Fn(&Archive, &Entry) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if self.disabled {
            return Err(Error::NotImplemented);
        }
        let key = Marker::key(&marker.kernel_name, index);
        let candidates: Vec<String> = targets
            .iter()
            .flat_map(|target| lookup::candidates(target))
            .collect();
        let opened = self.open_all(marker, binary.parent().unwrap_or(binary), &candidates);
        let archives: Vec<&Archive> = opened.iter().map(|(_, it)| it.as_ref()).collect();
        let mut failure = if archives.is_empty() {
            Error::ArchiveNotFound
        } else {
            Error::ArchNotFound
        };
        for (at, target) in lookup::matches(&archives, &candidates) {
            let Some(entry) = archives[at].entry(&key, target) else {
                // The bundle is listed, but has no code for this processor. With this error code, HIP skips
                // only this device.
                if !archives[at].has_name(&key) {
                    failure = Error::KernelNotFound;
                }
                continue;
            };
            match fetch(archives[at], entry) {
                Ok(code) => {
                    self.log(format_args!("loaded {key} for {target}"));
                    return Ok(code);
                }
                Err(error) => {
                    self.report_damage(&opened[at].0, error);
                    failure = error;
                }
            }
        }
        if archives.is_empty() {
            self.report(binary, || crate::hint::line(marker, binary));
        }
        self.log(format_args!("no code for {key} on {targets:?}: {failure}"));
        Err(failure)
    }

    /// The archives that can be opened, of the environment's and the marker's, in order. Those of the
    /// marker must be the binary's own.
    fn open_all(
        &self,
        marker: &Marker,
        binary_dir: &Path,
        candidates: &[String],
    ) -> Vec<(PathBuf, Arc<Archive>)> {
        let (named, own) = match self.only.is_empty() {
            true => (
                &self.first,
                lookup::archives_for(marker, binary_dir, candidates),
            ),
            false => (&self.only, Vec::new()),
        };
        let named = named.iter().map(|path| (path.clone(), self.open(path)));
        let own = own.into_iter().map(|(path, target)| {
            let archive = self
                .open(&path)
                .and_then(|it| Ok(it.check_owner(marker, target.as_ref()).map(|()| it)?));
            (path, archive)
        });
        let usable = |(path, archive): (PathBuf, Result<_, Error>)| {
            let archive = archive.inspect_err(|&error| {
                self.log(format_args!("{}: {error}", path.display()));
                self.report_damage(&path, error);
            });
            Some((path, archive.ok()?))
        };
        named.chain(own).filter_map(usable).collect()
    }

    fn report_damage(&self, archive: &Path, error: Error) {
        if ![Error::FileNotFound, Error::OutOfMemory].contains(&error) {
            let line = || format!("kpack: {}{DAMAGED}", archive.display());
            self.report(archive, || Some(line().into_bytes()));
        }
    }

    fn report(&self, file: &Path, line: impl FnOnce() -> Option<Vec<u8>>) {
        if self
            .reported
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(file.to_owned())
        {
            let _ = io::stderr().write_all(&line().unwrap_or_default());
        }
    }

    fn open(&self, path: &Path) -> Result<Arc<Archive>, Error> {
        let real = resolve(path).map_err(|_| Error::FileNotFound)?;
        if let Some(archive) = self
            .archives
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(&real)
        {
            return Ok(archive.clone());
        }
        // Opening a FIFO would wait for ever.
        let archive = Arc::new(if real.is_file() {
            open(&real)?
        } else {
            return Err(Error::FileNotFound);
        });
        self.log(format_args!("opened {}", real.display()));
        Ok(self
            .archives
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(real)
            .or_insert(archive)
            .clone())
    }

    fn log(&self, message: fmt::Arguments<'_>) {
        if self.debug {
            let _ = io::stderr().write_all(format!("kpack: {message}\n").as_bytes());
        }
    }
}
