//! Where each output goes, and what the run may do there. There is one constructor for each purpose.

use super::planned::Action;
use crate::config::{HOST, PackageName};
use crate::error::Result;
use crate::fs::{Input, RECORD, Tree};
use crate::paths::{join, portable};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// The real folder that holds every output.
    pub(super) output: PathBuf,
    roots: Roots,
    pub(super) placement: Placement,
    /// The real folders of the input. Nothing is written into them.
    inputs: Vec<PathBuf>,
    /// The folder whose mode, owner and time each new root gets.
    pub(super) root: Option<Input>,
    /// The file that holds the record. Without one, only an equal file may be replaced.
    pub(super) record: Option<PathBuf>,
    /// A name for the run's input. A rerun removes the files that only earlier runs over the same
    /// source wrote. A run without a source only adds to the output, as an install does.
    pub(super) source: Option<String>,
    /// Whether the run replaces any file in its way, as an install does.
    overwrites: bool,
    /// Whether the output may be as large as `/usr`. The search for binaries that still need an
    /// archive then goes only as deep as the run's own, since a search path leads there from no
    /// other depth.
    pub(super) is_prefix: bool,
}

/// Where the output is, seen from the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Placement {
    /// In another folder.
    Apart,
    /// The input is changed, and holds the only copy of its code. So new files are flushed to
    /// disk before they replace old ones.
    OnlyCopy,
    /// The input is changed, and an installer can copy it again.
    Installed,
    /// The input is changed, and is a private copy. So even a dry run writes there.
    Scratch,
}

#[derive(Clone, Debug)]
enum Roots {
    /// All packages are laid over each other.
    One,
    /// Each package has a folder, with its tree at this path in it.
    ByPackage(PathBuf),
    /// TheRock's `<name>_generic` and `<name>_<processor>`.
    Artifacts(String),
}

impl Layout {
    /// Files that have nothing to do with each other, in the real folder `output`.
    pub fn loose_files(output: &Path) -> Self {
        Self {
            output: output.to_owned(),
            roots: Roots::One,
            placement: Placement::Apart,
            inputs: Vec::new(),
            root: None,
            record: None,
            source: None,
            overwrites: false,
            is_prefix: false,
        }
    }

    /// What all layouts have whose `output` is a new form of `input`.
    fn copy_of(input: &Tree, output: &Path) -> Self {
        let mut root = None;
        if input.is_folder() {
            root = Input::new(input.root.clone(), PathBuf::new()).ok();
        }
        Self {
            inputs: vec![input.root.clone()],
            root,
            source: Some(way_from(output, input.path())),
            ..Self::loose_files(output)
        }
    }

    /// One tree. It may be shipped whole, so its record lies beside it.
    pub fn tree(input: &Tree, output: &Path) -> Self {
        Self {
            record: record_beside(output),
            ..Self::copy_of(input, output)
        }
    }

    /// Like [`tree`](Self::tree), for a run that only adds to the output.
    pub fn added_tree(input: &Tree, output: &Path) -> Self {
        Self {
            inputs: vec![input.root.clone()],
            record: record_beside(output),
            ..Self::loose_files(output)
        }
    }

    /// A folder for each package.
    pub fn packages(input: &Tree, output: &Path) -> Self {
        Self {
            roots: Roots::ByPackage(PathBuf::new()),
            record: Some(output.join(RECORD)),
            ..Self::copy_of(input, output)
        }
    }

    /// A folder for each package, in a private folder that the run has made.
    pub fn scratch_packages(output: &Path) -> Self {
        Self {
            roots: Roots::ByPackage(PathBuf::new()),
            ..Self::loose_files(output)
        }
    }

    /// A folder for each package, joined from shards. `host` is the first shard's host folder.
    pub fn merged(host: PathBuf, output: &Path) -> Result<Self> {
        Ok(Self {
            roots: Roots::ByPackage(PathBuf::new()),
            root: Some(Input::new(host, PathBuf::new())?),
            record: Some(output.join(RECORD)),
            // One merge makes the whole output, whichever shards it joins.
            source: Some("merge".into()),
            ..Self::loose_files(output)
        })
    }

    /// The artifacts `<name>_*`. Other names are written to `output` at the same time.
    pub fn artifacts(input: &Path, output: &Path, name: &str) -> Self {
        Self {
            roots: Roots::Artifacts(name.to_owned()),
            inputs: vec![input.to_owned()],
            record: Some(record_in(output, name)),
            ..Self::loose_files(output)
        }
    }

    /// Changes the real folder `root` itself. The only new files are archives, whose names hold a
    /// digest of their code, so nothing of the user's can be in the way.
    fn changing(root: &Path, placement: Placement) -> Self {
        Self {
            placement,
            overwrites: true,
            ..Self::loose_files(root)
        }
    }

    /// Changes `tree` itself. There is no record, because any place in or near the tree might be
    /// shipped.
    pub fn in_place(tree: &Tree) -> Self {
        Self {
            is_prefix: !tree.is_folder(),
            ..Self::changing(&tree.root, Placement::OnlyCopy)
        }
    }

    /// Changes the files that a build has just installed in `prefix`. The `record` is in the build
    /// folder.
    pub fn installed(prefix: &Path, record: Option<PathBuf>) -> Self {
        Self {
            record,
            is_prefix: true,
            ..Self::changing(prefix, Placement::Installed)
        }
    }

    /// Changes a private copy of the input, such as an unzipped wheel.
    pub fn scratch(root: &Path) -> Self {
        Self::changing(root, Placement::Scratch)
    }

    /// Installs files into `prefix`. The `record` is in the build folder.
    pub fn install(prefix: &Path, record: PathBuf) -> Self {
        Self {
            record: Some(record),
            overwrites: true,
            is_prefix: true,
            ..Self::loose_files(prefix)
        }
    }

    /// Like [`install`](Self::install), with a folder for each package in `output`, and the tree
    /// at `below` in each.
    pub fn install_packages(output: &Path, below: &Path, record: PathBuf, source: String) -> Self {
        Self {
            roots: Roots::ByPackage(below.to_owned()),
            source: Some(source),
            ..Self::install(output, record)
        }
    }

    /// The wheels or downloads of one release, in a folder that may hold those of others too.
    pub fn release(output: &Path, source: Option<String>) -> Self {
        Self {
            record: Some(output.join(RECORD)),
            source,
            ..Self::loose_files(output)
        }
    }

    /// A pruned wheel. With a record of its own, it takes no split wheel of the same name for its
    /// earlier output.
    pub fn pruned_wheel(output: &Path) -> Self {
        Self {
            record: Some(record_in(output, "pruned")),
            ..Self::loose_files(output)
        }
    }

    /// A wheel that takes the place of its own input, in `folder`.
    pub fn wheel_in_place(folder: &Path) -> Self {
        Self {
            overwrites: true,
            ..Self::loose_files(folder)
        }
    }

    /// The lists of the files in `tree`, in a `folder` that other projects may use too. An install
    /// gives a record in its build folder, and replaces what is there.
    pub(super) fn file_lists(folder: &Path, tree: &Path, install_record: Option<PathBuf>) -> Self {
        Self {
            overwrites: install_record.is_some(),
            record: Some(install_record.unwrap_or_else(|| record_in(folder, "lists"))),
            source: Some(way_from(folder, tree) + "/"),
            ..Self::loose_files(folder)
        }
    }
}

impl Layout {
    /// The real folder that holds every output.
    pub fn output(&self) -> &Path {
        &self.output
    }

    /// Whether the run changes its input.
    pub fn is_in_place(&self) -> bool {
        self.placement != Placement::Apart
    }

    /// Whether the run replaces any file in its way, whatever the settings say.
    pub fn overwrites(&self) -> bool {
        self.overwrites
    }

    /// Whether an earlier run has left a record.
    pub fn has_record(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.exists())
    }

    /// Whether each package has a folder of its own, named after it.
    pub fn has_packages(&self) -> bool {
        matches!(self.roots, Roots::ByPackage(_))
    }

    /// A digest of where the files go, and of which earlier runs this one replaces.
    pub fn fingerprint(&self) -> String {
        crate::fs::key(&(self.root(&HOST).as_os_str(), &self.source))
    }

    /// The action for an input that the run leaves as it is.
    pub fn for_unchanged(&self) -> Action {
        if self.is_in_place() {
            Action::Leave
        } else {
            Action::Copy
        }
    }

    /// The action for an input that the run changes.
    pub fn for_changed(&self) -> Action {
        if self.is_in_place() {
            Action::Replace
        } else {
            Action::Rewrite
        }
    }

    /// The action for an input that the run leaves out.
    pub fn for_left_out(&self) -> Action {
        if self.is_in_place() {
            Action::Remove
        } else {
            Action::Omit
        }
    }

    /// The root of the tree that holds the files of `package`.
    pub fn root(&self, package: &PackageName) -> PathBuf {
        match &self.roots {
            Roots::One => self.output.clone(),
            Roots::ByPackage(below) => join(&self.output.join(package), below),
            Roots::Artifacts(name) if package.is_host() => {
                self.output.join(format!("{name}_generic"))
            }
            Roots::Artifacts(name) => self
                .output
                .join(format!("{name}_{}", artifact_key(package))),
        }
    }

    /// The real folders of the input that the output could reach into.
    pub(super) fn protected_folders(&self) -> Vec<PathBuf> {
        let mut folders = self.inputs.clone();
        // An output inside the input is left out of it.
        folders.retain(|input| !self.output.starts_with(input));
        folders
    }

    /// The folder that only one run at a time writes to.
    pub(super) fn locked_folder(&self) -> PathBuf {
        match self.roots {
            Roots::Artifacts(_) => self.root(&HOST),
            Roots::One | Roots::ByPackage(_) => self.output.clone(),
        }
    }

    /// Whether only the holder of the lock makes temporary files in the output folder `path`.
    pub(super) fn is_swept(&self, path: &Path) -> bool {
        !matches!(self.roots, Roots::Artifacts(_)) || path != self.output
    }

    /// The path that the output `file` has once its package is installed.
    pub(super) fn path_in_tree<'a>(&self, file: &'a Path) -> &'a Path {
        let mut parts = file.strip_prefix(&self.output).unwrap_or(file).components();
        if !matches!(self.roots, Roots::One) {
            parts.next();
        }
        parts.as_path()
    }
}

/// A relative path stays the same when the input and the output move together.
fn way_from(output: &Path, input: &Path) -> String {
    let way = pathdiff::diff_paths(input, output);
    portable(way.as_deref().unwrap_or(input))
}

/// The record `name`, of one of several things that share `folder`.
fn record_in(folder: &Path, name: impl AsRef<OsStr>) -> PathBuf {
    let mut file_name = OsString::from(RECORD);
    file_name.push("-");
    file_name.push(name);
    folder.join(file_name)
}

fn record_beside(output: &Path) -> Option<PathBuf> {
    Some(record_in(output.parent()?, output.file_name()?))
}

/// A package's name has `-` where that of a sub-family, such as `gfx12_0`, has `_`.
fn artifact_key(package: &str) -> String {
    match package.rsplit_once('-') {
        Some((family, number)) if number.parse::<u8>().is_ok() => format!("{family}_{number}"),
        _ => package.to_owned(),
    }
}
