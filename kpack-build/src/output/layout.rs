//! Where each output goes, and what the run may do there. A front end decides this once.

use super::planned::Action;
use crate::config::{HOST, PackageName};
use crate::fs::{Input, RECORD, Tree, join, portable};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// The real folder that holds every output.
    pub output: PathBuf,
    roots: Roots,
    pub actions: Actions,
    /// The real folders of the input. Nothing is written into them.
    pub inputs: Vec<PathBuf>,
    /// The folder whose mode, owner and time each new root gets.
    pub root: Option<Input>,
    /// The file that holds the record. Without one, only content shows what may be replaced.
    pub record: Option<PathBuf>,
    /// A name for the run's input. A rerun removes the files that only earlier runs over the same source wrote.
    /// A run without a source only adds to the output, as an install does.
    pub source: Option<String>,
    /// Whether binaries that hold the only copy of their code are replaced. Their archives are then
    /// flushed to disk first.
    pub is_durable: bool,
    /// Whether the output may be as large as `/usr`. The search for binaries that still need an archive
    /// then goes only as deep as the run's own, since a search path leads there from no other depth.
    pub is_prefix: bool,
}

/// The action for an input that the run leaves as it is, changes, or leaves out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Actions {
    pub unchanged: Action,
    pub changed: Action,
    pub left_out: Action,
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

/// A name for the record `name` of one of several things that share `folder`.
pub(super) fn record_in(folder: &Path, name: impl AsRef<std::ffi::OsStr>) -> PathBuf {
    folder.join(OsString::from_iter([RECORD.as_ref(), "-".as_ref(), name.as_ref()]))
}

impl Layout {
    /// Files in `output`, with no record.
    pub fn folder(output: &Path) -> Self {
        Self {
            output: output.to_owned(),
            roots: Roots::One,
            actions: Actions {
                unchanged: Action::Copy,
                changed: Action::Rewrite,
                left_out: Action::Omit,
            },
            inputs: Vec::new(),
            root: None,
            record: None,
            source: None,
            is_durable: false,
            is_prefix: false,
        }
    }

    /// One tree. It may be shipped whole, so its record lies beside it.
    pub fn tree(output: &Path) -> Self {
        let beside = output.parent().zip(output.file_name());
        Self {
            record: beside.map(|(folder, name)| record_in(folder, name)),
            ..Self::folder(output)
        }
    }

    /// A folder for each package, with the tree at `below` in it.
    pub fn packages(output: &Path, below: &Path) -> Self {
        let roots = Roots::ByPackage(below.to_owned());
        Self { roots, record: Some(output.join(RECORD)), ..Self::folder(output) }
    }

    /// The artifacts `<name>_*`. Other names are written to `output` at the same time.
    pub fn artifacts(output: &Path, name: &str) -> Self {
        let roots = Roots::Artifacts(name.to_owned());
        Self { roots, record: Some(record_in(output, name)), ..Self::folder(output) }
    }

    /// Changes the real folder `tree` itself. There is no record, because any place in or near the tree might
    /// be shipped.
    pub fn in_place(tree: &Path) -> Self {
        let actions = Actions {
            unchanged: Action::Leave,
            changed: Action::Replace,
            left_out: Action::Remove,
        };
        Self { actions, ..Self::folder(tree) }
    }

    /// Makes this the layout of a run over `tree`.
    pub fn of(mut self, tree: &Tree) -> Self {
        // A relative path stays the same when the input and the output move together.
        let way = pathdiff::diff_paths(tree.path(), &self.output);
        self.source = Some(portable(way.as_deref().unwrap_or(tree.path())));
        self.inputs.push(tree.root.clone());
        self.root =
            tree.is_folder().then(|| Input::new(tree.root.clone(), PathBuf::new()).ok()).flatten();
        self
    }

    /// Whether the output path `path` lies in the input, as it can if the output folder holds that.
    pub(super) fn is_in_input(&self, path: &Path) -> bool {
        self.inputs.iter().any(|input| path.starts_with(input) && !self.output.starts_with(input))
    }

    /// The folder that only one run at a time writes to.
    pub(super) fn locked_folder(&self) -> PathBuf {
        if matches!(self.roots, Roots::Artifacts(_)) {
            self.root(&HOST)
        } else {
            self.output.clone()
        }
    }

    /// Whether only the holder of the lock makes temporary files in the output folder `path`.
    pub(super) fn is_swept(&self, path: &Path) -> bool {
        !matches!(self.roots, Roots::Artifacts(_)) || path != self.output
    }

    /// Whether each package has a folder of its own, named after it.
    pub fn has_packages(&self) -> bool {
        matches!(self.roots, Roots::ByPackage(_))
    }

    /// The root of the tree that holds the files of `package`.
    pub fn root(&self, package: &PackageName) -> PathBuf {
        match &self.roots {
            Roots::One => self.output.clone(),
            Roots::ByPackage(below) => join(&self.output.join(package), below),
            Roots::Artifacts(name) if package.is_host() => {
                self.output.join(format!("{name}_generic"))
            }
            Roots::Artifacts(name) => self.output.join(format!("{name}_{}", artifact_key(package))),
        }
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

/// A package's name has `-` where that of a sub-family, such as `gfx12_0`, has `_`.
fn artifact_key(package: &str) -> String {
    match package.rsplit_once('-') {
        Some((family, number)) if number.parse::<u8>().is_ok() => format!("{family}_{number}"),
        _ => package.to_owned(),
    }
}
