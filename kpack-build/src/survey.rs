//! Finds the files with device code in a tree.

use crate::code_file::{CodeFile, Content};
use crate::error::Result;
use crate::input::Tree;
use crate::installed::Finder;
use rayon::prelude::*;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// The files with device code, or that cannot be read, in the tree or file at `path`.
pub(crate) fn survey(path: &Path, skip: Option<&Path>) -> Result<Vec<Result<CodeFile>>> {
    let finder = Finder::default();
    let inputs = Tree::new(path)?.inputs(skip)?.into_par_iter().filter(|input| input.stat.size > 0);
    let files = inputs.map(|input| CodeFile::new(input, &finder));
    Ok(files.filter(|file| !matches!(file, Ok(CodeFile { content: Content::None, .. }))).collect())
}

/// Like [`survey`], but each piece of code is in it once: hard links are left out, and so are the
/// archives that a split binary stands for.
pub(crate) fn distinct(path: &Path, skip: Option<&Path>) -> Result<Vec<CodeFile>> {
    let mut files = survey(path, skip)?.into_iter().collect::<Result<Vec<_>>>()?;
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
