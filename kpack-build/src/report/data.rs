//! What a run did, as data.

use super::effects::SideEffects;
use crate::binary::{Loose, Reason, Runtime};
use crate::config::{Audience, PackageName};
use crate::paths::portable;
use kpack_format::TargetId;
use serde::{Serialize, Serializer};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The account of one run. Its `Display` is the summary that the command line prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Every input that is not a folder, sorted by path.
    pub files: Vec<FileReport>,
    /// The archives that the split binaries use, new or already there.
    pub archives: Vec<ArchiveReport>,
    /// `host` first, then the device packages by name.
    pub packages: Vec<Package>,
    /// What an earlier run had left in the output, and this one removed.
    #[serde(serialize_with = "paths")]
    pub removed: Vec<PathBuf>,
    /// The bytes of code that `targets` dropped, by target.
    pub dropped: BTreeMap<TargetId, u64>,
    /// The same for the database files of whole families, such as `gfx11`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub dropped_families: BTreeMap<Audience, u64>,
    /// The size of the input.
    pub bytes_before: u64,
    /// The size of all packages together.
    pub bytes_after: u64,
    /// Whether the HIP runtime can load the split binaries.
    pub runtime: Runtime,
    /// What the user should know, such as a pattern that matched nothing.
    pub notes: Vec<String>,
    /// Whether nothing was written.
    pub dry_run: bool,
    #[serde(skip)]
    pub(crate) coverage: crate::config::Coverage,
}

/// What became of one input.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FileReport {
    /// Its path in the tree.
    #[serde(serialize_with = "path")]
    pub path: PathBuf,
    /// What was done with it.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// Its size as input. Further hard links to one file count as 0.
    pub bytes_before: u64,
    /// Its size as output.
    pub bytes_after: u64,
    /// The same, even for a further hard link.
    #[serde(skip)]
    pub(crate) size: u64,
    /// For a split binary, the paths of its archives in the tree.
    #[serde(
        rename = "archive_paths",
        serialize_with = "paths",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub archives: Vec<PathBuf>,
    /// The GPU code in it that no wrapper registers, and that therefore stays in `host`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loose: Option<Loose>,
}

/// What was done with an input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "outcome")]
#[non_exhaustive]
pub enum Outcome {
    /// The binary's GPU code has moved to archives.
    Split {
        /// Whether the file shrank. Otherwise the bundles are zeroed where they were.
        freed: bool,
    },
    /// The binary was already split, and is unchanged.
    AlreadySplit {
        /// How many of the binary's archives are there. With none, it cannot run.
        archives: usize,
    },
    /// The binary keeps its GPU code, and is unchanged.
    LeftFat(Reason),
    /// The file is in the `host` package, unchanged.
    Copied,
    /// The file is in a device package, unchanged.
    Moved {
        /// The package's name.
        package: PackageName,
    },
    /// The file is a database file for a target that `targets` does not keep, so it is left out.
    Dropped,
    /// The file is an archive of an earlier build of one of these binaries, so it is left out.
    Stale,
    /// The file is a FIFO, socket or device, which is neither opened nor copied.
    Skipped,
    /// The file has lost the code of other GPUs.
    Pruned,
    /// The binary is fat again.
    Unpacked,
    /// The file is an archive whose code is back in its binary, so it is left out.
    Absorbed,
}

impl Outcome {
    /// Whether the output has the file, in any form.
    pub(crate) fn is_in_output(&self) -> bool {
        !matches!(
            self,
            Self::Dropped | Self::Stale | Self::Skipped | Self::Absorbed
        )
    }
}

/// One archive of the output.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ArchiveReport {
    /// Its path in the tree.
    #[serde(serialize_with = "path")]
    pub path: PathBuf,
    /// The package that holds it.
    pub package: PackageName,
    /// Its size.
    pub bytes: u64,
}

/// The host's files, or those of one family of GPUs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Package {
    /// `host`, a family's name, or a processor's.
    pub name: PackageName,
    /// The GPUs that the package serves once its dependencies are installed too.
    pub processors: Vec<Audience>,
    /// The packages that its users need too.
    pub depends: Vec<PackageName>,
    /// Its files and symlinks, as sorted paths in the tree.
    #[serde(serialize_with = "paths")]
    pub files: Vec<PathBuf>,
    /// Its own size.
    pub bytes: u64,
    /// Its size with the packages that it depends on.
    pub installed_bytes: u64,
    /// Whether this is a debug package. It holds another package's code with the debug data, and is not needed
    /// to run that code.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_debug: bool,
}

pub(crate) fn path<S: Serializer>(path: &Path, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&text(path))
}

pub(super) fn paths<S: Serializer>(paths: &[PathBuf], to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(paths.iter().map(|path| text(path)))
}

fn text(path: &Path) -> String {
    if path.is_relative() {
        portable(path)
    } else {
        path.display().to_string()
    }
}

impl Package {
    pub(crate) fn empty(name: PackageName) -> Self {
        Self {
            name,
            processors: Vec::new(),
            depends: Vec::new(),
            files: Vec::new(),
            bytes: 0,
            installed_bytes: 0,
            is_debug: false,
        }
    }
}

impl Report {
    pub(crate) fn empty() -> Self {
        Self {
            files: Vec::new(),
            archives: Vec::new(),
            packages: Vec::new(),
            removed: Vec::new(),
            dropped: BTreeMap::new(),
            dropped_families: BTreeMap::new(),
            bytes_before: 0,
            bytes_after: 0,
            runtime: Runtime::Unknown,
            notes: Vec::new(),
            dry_run: false,
            coverage: Default::default(),
        }
    }

    /// Adds what the tree writer has done besides writing the files.
    pub(crate) fn with_effects(mut self, effects: SideEffects) -> Self {
        self.removed = effects.stale;
        self.notes.extend(effects.warnings);
        self.dry_run = effects.dry_run;
        self
    }

    /// Makes its notes name `original` where they named its `copy`, which the user does not know.
    pub(crate) fn relocate(&mut self, copy: &Path, original: &Path) {
        let reason = if let Runtime::No(reason) = &mut self.runtime {
            Some(reason)
        } else {
            None
        };
        for text in self.notes.iter_mut().chain(reason) {
            *text = text.replace(&copy.display().to_string(), &original.display().to_string());
        }
    }
}
