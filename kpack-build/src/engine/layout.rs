//! Where each output goes.

use super::Shared;
use crate::config::HOST;
use crate::error::{Error, Result};
use crate::input::{parent, portable, resolve};
use camino::Utf8Path;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// The real folder that the inputs' paths start from.
    pub tree: PathBuf,
    /// The mode, owner and time that new roots get.
    pub root_stat: Option<crate::stat::Stat>,
    /// The real folder that holds every output.
    pub output: PathBuf,
    pub placement: Placement,
    /// The archives' folder in the tree, free of symlinks.
    pub archive_dir: PathBuf,
    /// Folders that will be installed apart from the rest, each with its own archives' folder.
    pub subtrees: Vec<(PathBuf, PathBuf)>,
    /// Without this, each binary has archives of its own.
    pub shared: Option<Shared>,
    /// The inputs whose device package the front end knows, by path.
    pub assigned: HashMap<PathBuf, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    /// Binaries are replaced where they are. `durable` is for when they hold the only copy of their
    /// code: the archives are then flushed to disk first.
    InPlace { durable: bool },
    /// One new tree.
    Together,
    /// One new tree per package, at `below` in the package's folder.
    ByPackage { below: PathBuf },
    /// TheRock's `<name>_generic` and `<name>_<processor>`. The front end holds the lock.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "it has only a command"))]
    Artifacts(String),
}

impl Layout {
    pub fn new(tree: &Path, output: &Path, placement: Placement, archive_dir: PathBuf) -> Self {
        let (tree, output) = (tree.to_owned(), output.to_owned());
        Self {
            tree,
            root_stat: None,
            output,
            placement,
            archive_dir,
            subtrees: Vec::new(),
            shared: None,
            assigned: HashMap::new(),
        }
    }

    /// In place in the real folder `tree`, whose binaries are copies: nothing needs flushing.
    pub fn scratch(tree: &Path, archive_dir: PathBuf) -> Self {
        Self::new(tree, tree, Placement::InPlace { durable: false }, archive_dir)
    }

    pub fn in_place(&self) -> bool {
        matches!(self.placement, Placement::InPlace { .. })
    }

    pub fn is_durable(&self) -> bool {
        self.placement == Placement::InPlace { durable: true }
    }

    /// Whether the output path `path` lies in the input, as it can if the output folder holds that.
    pub fn is_in_input(&self, path: &Path) -> bool {
        path.starts_with(&self.tree) && !self.output.starts_with(&self.tree)
    }

    /// The root of the tree that holds the files of `package`.
    pub fn root(&self, package: &str) -> PathBuf {
        match &self.placement {
            Placement::ByPackage { below } => {
                self.output.join(package).components().chain(below.components()).collect()
            }
            Placement::Artifacts(name) if package == HOST => {
                self.output.join(format!("{name}_generic"))
            }
            Placement::Artifacts(name) => {
                self.output.join(format!("{name}_{}", artifact_key(package)))
            }
            _ => self.output.clone(),
        }
    }

    /// The roots that earlier runs may have left.
    pub fn existing_roots(&self) -> Vec<PathBuf> {
        let Placement::ByPackage { below } = &self.placement else {
            return vec![self.root(HOST)];
        };
        let entries = self.output.read_dir().into_iter().flatten().flatten();
        entries
            .filter(|it| it.file_type().is_ok_and(|it| it.is_dir()))
            .map(|it| it.path().join(below))
            .collect()
    }

    /// `path` from the root that it will have once it is installed.
    pub fn in_prefix<'a>(&self, path: &'a Path) -> &'a Path {
        self.shared
            .as_ref()
            .and_then(|it| path.strip_prefix(it.prefix_of(path)).ok())
            .unwrap_or(path)
    }

    pub fn archive_dir_of(&self, binary: &Path) -> &Path {
        self.subtrees
            .iter()
            .find(|(root, _)| binary.starts_with(root))
            .map_or(&self.archive_dir, |it| &it.1)
    }

    /// The way from the folder of `binary` to the archives, ending in `/` unless it is empty.
    pub fn way_to_archives(&self, binary: &Path) -> String {
        let way = pathdiff::diff_paths(self.archive_dir_of(binary), parent(self.in_prefix(binary)))
            .expect("both are in the tree");
        if way.as_os_str().is_empty() { String::new() } else { portable(&way) + "/" }
    }

    /// Resolves the symlinks in `dir` of `tree`, since loaders start from a binary's real path.
    pub fn real_archive_dir(tree: &Path, dir: &Utf8Path) -> Result<PathBuf> {
        let real = resolve(&tree.join(dir))?;
        let refuse = |path: &Path, cause: &str| {
            Error::at(
                path,
                format!(
                    "the archive folder {dir} {cause}; choose another with --archive-dir (KPACK_ARCHIVE_DIR in a build)"
                ),
            )
        };
        if let Some(file) = real.ancestors().find(|it| it.exists()).filter(|it| !it.is_dir()) {
            return Err(refuse(file, "is blocked by this file"));
        }
        match real.strip_prefix(tree) {
            Ok(inside) if inside.to_str().is_some() => Ok(inside.to_owned()),
            Ok(_) => Err(refuse(&real, "leads to a name that is not UTF-8")),
            Err(_) => Err(refuse(&tree.join(dir), "leads out of the tree through a symlink")),
        }
    }
}

/// A package's name has `-` where that of a sub-family, such as `gfx12_0`, has `_`.
fn artifact_key(package: &str) -> String {
    match package.rsplit_once('-') {
        Some((family, number)) if number.parse::<u8>().is_ok() => format!("{family}_{number}"),
        _ => package.to_owned(),
    }
}
