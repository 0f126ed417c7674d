//! Finds the files with device code in a tree.

use super::code_file::{CodeFile, Holding};
use super::format::Format;
use super::library::open_archive;
use crate::config::Excludes;
use crate::error::Result;
use crate::fs::{Input, Tree};
use rayon::prelude::*;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Reads the headers of `inputs` on every core. Those without device code are left out.
pub(crate) fn examine(inputs: &[Input]) -> Vec<(&Input, Result<CodeFile>)> {
    let library = Arc::default();
    let files = inputs
        .par_iter()
        .filter(|input| input.stat.size > 0)
        .map(|it| (it, CodeFile::new(it.clone(), &library)));
    files.filter(|(_, file)| !matches!(file, Ok(CodeFile { content: Holding::None, .. }))).collect()
}

/// The files with device code, or that cannot be read, in the tree or file at `path`.
/// Those that cannot be read are passed over if `exclude` matches them.
pub(crate) fn survey(
    path: &Path,
    skip: Option<&Path>,
    exclude: &Excludes,
) -> Result<Vec<Result<CodeFile>>> {
    let tree = Tree::new(path)?;
    let keep = |(input, file): (&Input, Result<CodeFile>)| {
        // In a tree, four bytes that happen to be a magic do not make a damaged bundle or archive.
        let is_mere_magic = |input: &Input| {
            let format = input.open().and_then(|file| Format::of(&file));
            let is_named = input.path.extension().is_some_and(|it| it == "kpack");
            tree.is_folder() && !is_named && matches!(format, Ok(Format::Bundle | Format::Archive))
        };

        match &file {
            Ok(CodeFile { content: Holding::Archive, .. })
                if is_mere_magic(input) && open_archive(&input.source).is_err() =>
            {
                None
            }
            Err(_) if exclude.matches(&input.path) || is_mere_magic(input) => None,
            _ => Some(file),
        }
    };
    Ok(examine(&tree.inputs(skip)?).into_par_iter().filter_map(keep).collect())
}

/// Like [`survey`], but each piece of code is in it once: hard links are left out, and so are the
/// archives that a split binary stands for.
pub(crate) fn distinct(path: &Path, skip: Option<&Path>) -> Result<Vec<CodeFile>> {
    let mut files =
        survey(path, skip, &Excludes::default())?.into_iter().collect::<Result<Vec<_>>>()?;
    let split = files.iter().filter(|file| file.marker().is_some());
    let claimed: HashSet<PathBuf> =
        split.flat_map(CodeFile::archives).map(Path::to_owned).collect();
    let mut inodes = HashSet::new();
    files.retain(|file| {
        !claimed.contains(&file.input.source)
            && file.input.stat.inode.is_none_or(|it| inodes.insert(it))
    });
    Ok(files)
}
