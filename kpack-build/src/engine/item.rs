//! An input, what it holds, and what is to become of it.

use super::already_split::Adopted;
use crate::binary::{CodeFile, Edit, Fat, Format, Installation, Loader, Loose, Reason, Split};
use crate::config::{Audience, HOST, PackageName};
use crate::error::Error;
use crate::fs::Input;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// One file, folder or link of a run. Items name each other by their positions in the run's list.
#[derive(Debug)]
pub(crate) struct Item {
    pub input: Input,
    pub fate: Fate,
    pub package: PackageName,
    pub is_excluded: bool,
    /// For a database file, the GPUs that it is for.
    pub audience: Option<Audience>,
    /// `None` if the file has not been examined.
    pub format: Option<Format>,
    /// The file's headers, if it holds device code.
    pub file: Option<Box<CodeFile>>,
    /// Why the headers of a binary cannot be read.
    pub damage: Option<Error>,
    pub loose: Option<Loose>,
    /// The later items that are hard links to this one.
    pub links: Vec<usize>,
    /// For a binary that is split already, its archives by their paths in the tree.
    pub(super) archives: BTreeMap<PathBuf, Adopted>,
    /// For an archive, the binaries that it was written for.
    pub(super) users: Vec<usize>,
    /// Whether the file was found beside the inputs, and is not one of them.
    pub(super) is_found: bool,
}

/// What a run does with an item.
#[derive(Debug)]
pub(crate) enum Fate {
    Keep,
    /// It is a hard link to this earlier item, and has that item's fate.
    Follow(usize),
    /// Its code moves to archives.
    Split(Loader),
    /// The run would change it, and cannot.
    LeaveFat(Reason),
    /// It is split already, and gets a new resolver or marker.
    Update(Box<Edit>),
    /// It loses the code of other GPUs.
    Prune,
    /// It gets its code back from its archives.
    Unpack,
    /// It is only for GPUs that `targets` does not keep.
    Drop,
    /// It is an archive that no binary needs any more.
    Stale,
    /// It is an archive whose code goes back into its binary.
    Absorb,
}

impl Item {
    pub(super) fn new(input: Input) -> Self {
        Self {
            input,
            fate: Fate::Keep,
            package: HOST.clone(),
            is_excluded: false,
            audience: None,
            format: None,
            file: None,
            damage: None,
            loose: None,
            links: Vec::new(),
            archives: BTreeMap::new(),
            users: Vec::new(),
            is_found: false,
        }
    }

    pub fn fat(&self) -> Option<&Fat> {
        self.file.as_ref()?.fat()
    }

    /// The binary's marker and wrappers, if it is split already.
    pub fn split(&self) -> Option<&Split> {
        self.file.as_ref()?.split()
    }

    /// What is installed of the binary's code, if it is split already.
    pub fn installation(&self) -> Option<&Installation> {
        self.file.as_ref()?.installation()
    }

    /// Whether the item is a fat or split binary, as far as that can be told.
    pub fn is_hip(&self) -> bool {
        self.fat().is_some() || self.split().is_some() || self.damage.is_some()
    }

    pub fn is_archive(&self) -> bool {
        self.format == Some(Format::Archive) || !self.users.is_empty()
    }

    /// Its path, and those of its hard links among `items`.
    pub fn names<'a>(&'a self, items: &'a [Item]) -> Vec<&'a Path> {
        let mut names = vec![self.input.path.as_path()];
        for &link in &self.links {
            names.push(&items[link].input.path);
        }
        names
    }

    /// The item that says what this one is and becomes: the item itself, unless it is a hard link.
    pub fn original<'a>(&'a self, items: &'a [Item]) -> &'a Item {
        match self.fate {
            Fate::Follow(first) => &items[first],
            _ => self,
        }
    }
}
