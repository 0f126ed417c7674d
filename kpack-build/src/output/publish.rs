//! Puts files in place in an order that is safe to interrupt: data and archives, then the binaries
//! that need them, then the index, and only then the removal of what they replaced.

use super::layout::{Layout, Placement};
use super::planned::Part;
use super::record::{Content, Name};
use crate::error::{At, Result};
use crate::fs::{Input, Staged, parent, sync_folder};
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Turn {
    Data,
    Binary,
    Index,
}

impl Turn {
    pub fn of(part: &Part<'_>) -> Self {
        match part {
            Part::Data | Part::Archive(_) => Self::Data,
            Part::Fat | Part::Split(_) => Self::Binary,
            Part::Index => Self::Index,
        }
    }
}

/// One file of the output, under one of its names.
#[derive(Debug)]
pub(super) struct Output {
    pub path: PathBuf,
    /// `None` if it is there already, and in a dry run.
    pub staged: Option<Staged>,
    /// `None` if it does not enter the record.
    pub content: Option<Content>,
    /// For an archive, the binaries that need it.
    pub binaries: BTreeSet<Name>,
    pub turn: Turn,
    /// Whether the file has been checked, and may replace what is at its path.
    pub is_cleared: bool,
    /// The input that the file was rewritten from.
    pub original: Option<Box<Input>>,
}

pub(super) fn publish(mut outputs: Vec<Output>, layout: &Layout) -> Result<()> {
    outputs.retain(|output| output.staged.is_some());
    outputs.sort_by_key(|output| output.turn);
    let mut late = outputs.split_off(outputs.partition_point(|it| it.turn == Turn::Data));
    let indexes = late.split_off(late.partition_point(|it| it.turn == Turn::Binary));
    indexes.iter().try_for_each(|index| remove(&index.path))?;

    let above = outputs
        .iter()
        .filter(|_| layout.placement == Placement::OnlyCopy)
        .flat_map(|it| parent(&it.path).ancestors());
    let folders: BTreeSet<PathBuf> =
        above.filter(|it| it.starts_with(&layout.output)).map(Path::to_owned).collect();
    outputs.into_par_iter().with_min_len(256).try_for_each(rename)?;
    folders.iter().rev().try_for_each(|folder| sync_folder(folder))?;

    // A build or an install may have put a newer binary there meanwhile.
    for input in late.iter().filter_map(|output| output.original.as_deref()) {
        input.check(&fs::symlink_metadata(&input.source).at(&input.source)?)?;
    }
    // Once one hard link of a binary is replaced, only these temporary files can give its other names the same
    // file. So they must survive a failure.
    let is_link = |it: &&mut Output| {
        it.original.as_ref().is_some_and(|input| input.stat.has_links && input.source == it.path)
    };
    late.iter_mut().filter(is_link).filter_map(|it| it.staged.as_mut()).for_each(Staged::keep);
    late.into_iter().chain(indexes).try_for_each(rename)
}

fn rename(Output { staged, path, .. }: Output) -> Result<()> {
    staged.map_or(Ok(()), |staged| staged.publish(&path))
}

/// Removes a file, or a folder if it is empty. What is gone already is no failure.
pub(super) fn remove(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => drop(fs::remove_dir(path)),
        Ok(_) => fs::remove_file(path).at(path)?,
        Err(_) => {}
    }
    Ok(())
}
