//! Finds the files with device code in a tree.

use super::code_file::{CodeFile, DeviceCode};
use super::format::Format;
use super::library::{Library, open_archive};
use super::loose::Loose;
use super::split::Split;
use crate::config::{Excludes, HOST};
use crate::error::{At, Result};
use crate::fs::{INDEX, Input, Kind, Tree, entries, is_reserved};
use crate::paths::real_path;
use rayon::prelude::*;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// Reads the headers of `inputs` on every core. Those without device code are left out.
pub(crate) fn examine(inputs: &[Input]) -> Vec<(&Input, Result<CodeFile>)> {
    examine_in(inputs, &Arc::default())
}

fn examine_in<'a>(
    inputs: &'a [Input],
    library: &Arc<Library>,
) -> Vec<(&'a Input, Result<CodeFile>)> {
    let files = inputs
        .par_iter()
        .with_max_len(1)
        .filter(|input| input.stat.size > 0)
        .map(|it| (it, CodeFile::new(it.clone(), library)));
    files
        .filter(|(_, file)| {
            !matches!(
                file,
                Ok(CodeFile {
                    code: DeviceCode::None,
                    ..
                })
            )
        })
        .collect()
}

/// An output of `split` has an index, unless a copy has dropped that hidden file. The markers under `host` then
/// tell: each names its binary from there, and names the other folders as packages.
fn is_output_of_split(folder: &Path) -> bool {
    if folder.join(INDEX).is_file() {
        return true;
    }
    let host = folder.join(&HOST);
    let names_a_folder = |entry: walkdir::DirEntry| {
        let Some(marker) = Split::marker_of(entry.path()) else {
            return false;
        };
        host.join(&marker.kernel_name) == entry.path()
            && marker
                .packages
                .values()
                .any(|package| folder.join(package).is_dir())
    };
    walkdir::WalkDir::new(&host)
        .into_iter()
        .flatten()
        .any(names_a_folder)
}

/// The files of a tree, of one file, or of an output of `split` as if all its packages were installed.
pub(crate) struct Survey {
    pub inputs: Vec<Input>,
    pub is_folder: bool,
    path: PathBuf,
    library: Arc<Library>,
    candidates: OnceLock<Vec<Input>>,
}

impl Survey {
    pub fn new(path: &Path, skip: Option<&Path>) -> Result<Self> {
        if is_output_of_split(path) {
            return Self::of_packages(path);
        }
        let tree = Tree::new(path)?;
        Ok(Self {
            inputs: tree.inputs(skip)?,
            is_folder: tree.is_folder(),
            path: path.to_owned(),
            library: Arc::default(),
            candidates: OnceLock::new(),
        })
    }

    pub fn of_packages(path: &Path) -> Result<Self> {
        let folders = entries(path)?
            .into_iter()
            .filter(|it| it.is_dir() && !is_reserved(it));
        let mut trees = folders
            .map(|it| Tree::new(&it))
            .collect::<Result<Vec<_>>>()?;
        trees.sort_by(|a, b| a.root.cmp(&b.root));
        let inputs = trees
            .iter()
            .map(|it| it.inputs(None))
            .collect::<Result<Vec<_>>>()?
            .concat();
        let library = Arc::new(Library::of_packages(
            trees.into_iter().map(|it| it.root).collect(),
        ));
        Ok(Self {
            inputs,
            is_folder: true,
            path: path.to_owned(),
            library,
            candidates: OnceLock::new(),
        })
    }

    /// The files that may have GPU code by their first bytes, or that cannot be read. Most files of a tree are neither,
    /// and are opened only here.
    fn candidates(&self) -> &[Input] {
        let is_candidate = |input: &&Input| {
            let format = || input.open().and_then(|file| Format::of(&file));
            input.stat.size > 0 && !matches!(format(), Ok(Format::Other))
        };
        self.candidates.get_or_init(|| {
            self.inputs
                .par_iter()
                .filter(is_candidate)
                .cloned()
                .collect()
        })
    }

    /// The files of the package in `folder`.
    pub fn inputs_in(&self, folder: &Path) -> Result<Vec<Input>> {
        let root = real_path(folder).at(folder)?;
        let inputs = self.inputs.iter().filter(|it| it.source.starts_with(&root));
        Ok(inputs.cloned().collect())
    }

    /// Like [`code_files`](Self::code_files), with the binaries that are installed as symlinks to files
    /// elsewhere, as uv can install them.
    pub fn installed(&self, exclude: &Excludes) -> Result<Vec<Result<CodeFile>>> {
        let (mut files, root) = (
            self.code_files(exclude),
            real_path(&self.path).at(&self.path)?,
        );
        if !self.is_folder && self.path.is_symlink() {
            files
                .iter_mut()
                .flatten()
                .for_each(|file| file.follow(&self.path));
        }
        let linked = |link: &Input| {
            let real = Input::single(&link.source)
                .ok()
                .filter(|it| !it.source.starts_with(&root))?;
            let mut file = CodeFile::new(
                Input {
                    path: link.path.clone(),
                    ..real
                },
                &self.library,
            )
            .ok()?;
            file.follow(&link.source);
            (file.is_fat() || file.marker().is_some()).then_some(file)
        };
        let links = self
            .inputs
            .par_iter()
            .filter(|it| it.stat.kind == Kind::Symlink);
        let mut seen = HashSet::new();
        files.extend(
            links
                .filter_map(linked)
                .collect::<Vec<_>>()
                .into_iter()
                .filter(|it| seen.insert(it.input.source.clone()))
                .map(Ok),
        );
        Ok(files)
    }

    /// The files with device code, or that cannot be read. Those that cannot be read are passed over if
    /// `exclude` matches them.
    pub fn code_files(&self, exclude: &Excludes) -> Vec<Result<CodeFile>> {
        let keep = |(input, file): (&Input, Result<CodeFile>)| {
            // In a tree, a file that merely begins with the right four bytes is not reported as a damaged
            // bundle or archive.
            let is_mere_magic = |input: &Input| {
                let format = input.open().and_then(|file| Format::of(&file));
                let is_named = input.path.extension().is_some_and(|it| it == "kpack");
                self.is_folder
                    && !is_named
                    && matches!(format, Ok(Format::Bundle | Format::Archive))
            };

            match &file {
                Ok(CodeFile {
                    code: DeviceCode::Archive,
                    ..
                }) if is_mere_magic(input) && open_archive(&input.source).is_err() => None,
                Err(_) if exclude.matches(&input.path) || is_mere_magic(input) => None,
                _ => Some(file),
            }
        };
        examine_in(self.candidates(), &self.library)
            .into_par_iter()
            .filter_map(keep)
            .collect()
    }

    /// The files with GPU code that no wrapper registers. Hard links are left out.
    pub fn loose(&self) -> Result<Vec<(&Input, Format, Loose)>> {
        let find = |input: &Input| -> Result<_> {
            let file = input.open()?;
            let format = Format::of(&file)?;
            Ok(Loose::find(&file, format)?.map(|loose| (format, loose)))
        };
        let mut inodes = HashSet::new();
        let files: Vec<_> = self
            .candidates()
            .iter()
            .filter(|it| it.stat.inode.is_none_or(|it| inodes.insert(it)))
            .collect();
        files
            .into_par_iter()
            .with_max_len(1)
            .filter_map(|input| {
                Some(
                    find(input)
                        .at(&input.source)
                        .transpose()?
                        .map(|(format, loose)| (input, format, loose)),
                )
            })
            .collect()
    }

    /// Like [`code_files`](Self::code_files), but each piece of code is in it once: hard links are left out,
    /// and so are the archives that a split binary stands for.
    pub fn distinct(&self) -> Result<Vec<CodeFile>> {
        let mut files = self
            .code_files(&Excludes::default())
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let split = files.iter().filter(|file| file.marker().is_some());
        let claimed: HashSet<PathBuf> = split
            .flat_map(CodeFile::archives)
            .map(Path::to_owned)
            .collect();
        let mut inodes = HashSet::new();
        files.retain(|file| {
            !claimed.contains(&file.input.source)
                && file.input.stat.inode.is_none_or(|it| inodes.insert(it))
        });
        Ok(files)
    }
}
