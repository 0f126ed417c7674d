//! One fault that a check has found in a tree.

use crate::error::{Error, ErrorKind};
use serde::{Serialize, Serializer};
use std::fmt;
use std::path::Path;

/// One fault of a tree. It prints, and serialises, as one line that names the file and the cause.
#[derive(Clone, Debug)]
pub struct Problem {
    kind: ProblemKind,
    pub(crate) error: Error,
}

/// What kind of fault a [`Problem`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ProblemKind {
    /// A release lacks a wheel, or has one that PyPI would refuse.
    Release,
    /// A binary cannot be read.
    Unreadable,
    /// An archive is damaged, or belongs to another binary, build or processor.
    DamagedArchive,
    /// An archive that a binary needs is not installed.
    MissingArchive,
    /// A wrapper does not lead to its code.
    NoCode,
    /// A file, or the code that a GPU gets, is not what the fat original had.
    Differs,
    /// HIP would get a compressed bundle without a hash, and could run another bundle's kernels.
    NoHash,
    /// A library's database has no files for a chosen GPU.
    NoDatabase,
    /// A binary has code in an installed archive, but another file has taken its place.
    ReplacedBinary,
    /// The tree has nothing that could be checked.
    NothingChecked,
}

impl Problem {
    pub(crate) fn new(kind: ProblemKind, error: Error) -> Self {
        Self { kind, error }
    }

    /// The `files` that could be read, and a problem for each other one.
    pub(crate) fn sift<T>(files: Vec<Result<T, Error>>) -> (Vec<T>, Vec<Self>) {
        let (mut read, mut problems) = (Vec::new(), Vec::new());
        for file in files {
            match file {
                Ok(file) => read.push(file),
                Err(error) => problems.push(Self::new(ProblemKind::Unreadable, error)),
            }
        }
        (read, problems)
    }

    pub(crate) fn of_archive(error: Error) -> Self {
        match error.kind() {
            ErrorKind::MissingArchive => Self::new(ProblemKind::MissingArchive, error),
            _ => Self::new(ProblemKind::DamagedArchive, error),
        }
    }

    /// What kind of fault this is.
    pub fn kind(&self) -> ProblemKind {
        self.kind
    }

    /// The file or folder at fault.
    pub fn path(&self) -> Option<&Path> {
        self.error.path()
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl Serialize for Problem {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}
