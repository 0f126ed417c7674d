//! Lists the files of a tree.

use super::input::Input;
use super::phase::Phase;
use super::reserved::is_reserved;
use crate::error::{At, Error, ErrorKind, Result};
use crate::paths::parent;
use crate::paths::real_path;
use rayon::prelude::*;
use std::path::{Path, PathBuf};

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
        let real = real_path(path).at(path)?;
        if real.is_dir() {
            return Ok(Self {
                root: real,
                file: None,
            });
        }
        if path.extension().is_some_and(|it| it == "whl") {
            return Err(Error::at(path, "it is a wheel")
                .with_ways(&["Split it with `kpack-build wheel`, or unzip it first."]));
        }
        let file = Input::single(path)?;
        Ok(Self {
            root: parent(&real).to_owned(),
            file: Some(file),
        })
    }

    pub fn is_folder(&self) -> bool {
        self.file.is_none()
    }

    /// The real path of the folder or the one file.
    pub fn path(&self) -> &Path {
        self.file.as_ref().map_or(&self.root, |file| &file.source)
    }

    /// Everything in the tree except `skip`, sorted by path. Symlinks are not followed.
    pub fn inputs(&self, skip: Option<&Path>) -> Result<Vec<Input>> {
        if let Some(file) = &self.file {
            return Ok(vec![file.clone()]);
        }
        let _phase = Phase::start("listing the files");
        let walk = walkdir::WalkDir::new(&self.root)
            .min_depth(1)
            .sort_by_file_name()
            .into_iter();
        let wanted =
            |entry: &walkdir::DirEntry| Some(entry.path()) != skip && !is_reserved(entry.path());
        let unreadable = |error: walkdir::Error| match (error.path(), error.io_error()) {
            (Some(path), Some(cause)) => Error::at(path, cause)
                .of_kind(ErrorKind::Io)
                .caused_by(error),
            _ => Error::at(&self.root, error).of_kind(ErrorKind::Io),
        };
        let sources = walk
            .filter_entry(wanted)
            .map(|entry| Ok(entry.map_err(unreadable)?.into_path()));
        let sources = sources.collect::<Result<Vec<PathBuf>>>()?;
        let input = |source: PathBuf| {
            let path = source
                .strip_prefix(&self.root)
                .expect("the walk stays in the root")
                .to_owned();
            Input::new(source, path)
        };
        sources.into_par_iter().map(input).collect()
    }
}
