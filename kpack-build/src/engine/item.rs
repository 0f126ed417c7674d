//! An input, and what is to become of it.

use crate::binary::{Edit, Fat, Installation, Loader, Loose, Reason, Split};
use crate::config::{Audience, HOST, PackageName, Settings};
use crate::error::{Error, Result};
use crate::fs::Input;
use crate::output::{Layout, Part, PlannedFile};
use kpack_format::installed::InstalledArchive;
use kpack_format::{Marker, Processor};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub(super) struct Item {
    pub input: Input,
    pub role: Role,
    pub package: PackageName,
    /// For a database file, the GPUs that it is for.
    pub audience: Option<Audience>,
    /// The later items that are hard links to this one.
    pub links: Vec<usize>,
    /// Whether the file was found beside the inputs, and is not one of them.
    pub is_found: bool,
    pub loose: Option<Loose>,
}

#[derive(Debug)]
pub(super) enum Role {
    /// Anything that has nothing to do with device code.
    Plain,
    /// A hard link to this earlier item.
    Link(usize),
    /// A binary that is to be split.
    Fat(Box<Fat>, Loader),
    LeftFat(Reason),
    Split(Box<AlreadySplit>),
    /// An archive, with the items that lead to it.
    Archive(Vec<usize>),
    /// An archive of an earlier build of this item.
    Superseded(usize),

    /// A database file for GPUs that `targets` does not keep.
    Dropped,
}

#[derive(Debug)]
pub(super) struct AlreadySplit {
    pub split: Split,
    pub installed: Installation,
    /// The edit that renews its resolver or puts this run's packages into its marker, if it needs either.
    pub edit: Option<Edit>,
    /// Its archives, by their paths in the tree.
    pub archives: BTreeMap<PathBuf, Adopted>,
}

/// An archive of a binary that is already split.
#[derive(Debug)]
pub(super) struct Adopted {
    /// Empty for an archive of all code.
    pub processors: Vec<Processor>,
    pub package: PackageName,
    /// For a debug archive, the package of its stripped code.
    pub debug_of: Option<PackageName>,
}

impl Adopted {
    pub fn new(marker: &Marker, archive: &InstalledArchive, settings: &Settings) -> Result<Self> {
        let Some(label) = archive.processor() else {
            return Ok(Self { processors: Vec::new(), package: HOST.clone(), debug_of: None });
        };
        let processors =
            marker.processors_in(label).into_iter().map(str::parse).collect::<Result<_, _>>()?;
        let (package, is_debug) =
            (Self::package_of(marker, label, settings)?, archive.search_path < marker.debug_paths);
        Ok(Self {
            processors,
            package: if is_debug { package.debug() } else { package.clone() },
            debug_of: is_debug.then_some(package),
        })
    }

    /// The package of the archive with this `label`. If the families put a shared archive's processors into
    /// different packages, the archive becomes a package of its own, and those packages depend on it.
    pub fn package_of(marker: &Marker, label: &str, settings: &Settings) -> Result<PackageName> {
        let package = |name: &str| settings.families.package_of(&name.parse::<Processor>()?.into());
        let mut packages = marker
            .processors_in(label)
            .into_iter()
            .map(package)
            .collect::<Result<BTreeSet<_>>>()?;
        match packages.pop_first() {
            Some(package) if packages.is_empty() => Ok(package),
            _ => PackageName::try_from(label.to_owned()).map_err(Error::new),
        }
    }
}

impl Item {
    pub fn new(input: Input, role: Role) -> Self {
        Self {
            input,
            role,
            package: HOST.clone(),
            audience: None,
            links: Vec::new(),
            is_found: false,
            loose: None,
        }
    }

    /// Whether the item is a fat or split binary.
    pub fn is_hip(&self) -> bool {
        matches!(self.role, Role::Fat(..) | Role::LeftFat(_) | Role::Split(_))
    }

    pub fn already_split(&self) -> Option<&AlreadySplit> {
        if let Role::Split(split) = &self.role { Some(split) } else { None }
    }

    /// Its path, and those of its hard links among `items`.
    pub fn names<'a>(&'a self, items: &'a [Item]) -> Vec<&'a Path> {
        let links = self.links.iter().map(|&link| &items[link]);
        std::iter::once(self).chain(links).map(|item| item.input.path.as_path()).collect()
    }

    /// The item whose role applies to this one. That is the item itself, unless it is a hard link.
    pub fn original<'a>(&'a self, items: &'a [Item]) -> &'a Item {
        if let Role::Link(first) = self.role { &items[first] } else { self }
    }

    /// What the tree writer does with the item.
    pub fn planned<'a>(&'a self, items: &'a [Item], layout: &Layout) -> PlannedFile<'a> {
        let archive_of = |binaries: &[usize]| {
            Part::Archive(binaries.iter().flat_map(|&it| items[it].names(items)).collect())
        };

        let (action, part) = match &self.original(items).role {
            Role::Plain | Role::Link(_) => (layout.for_unchanged(), Part::Data),
            Role::Fat(..) => (layout.for_changed(), Part::Fat),
            Role::LeftFat(_) => (layout.for_unchanged(), Part::Fat),
            Role::Split(it) if it.edit.is_some() => {
                (layout.for_changed(), Part::Split(&it.split.marker))
            }
            Role::Split(it) => (layout.for_unchanged(), Part::Split(&it.split.marker)),
            Role::Archive(binaries) if binaries.is_empty() => (layout.for_unchanged(), Part::Data),
            Role::Archive(binaries) => (layout.for_unchanged(), archive_of(binaries)),
            Role::Superseded(binary) => (layout.for_left_out(), archive_of(&[*binary])),

            Role::Dropped => (layout.for_left_out(), Part::Data),
        };
        PlannedFile::new(&self.package, &self.input, action, part)
    }
}
