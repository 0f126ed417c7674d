//! Puts files in place in an order that is safe to interrupt: data and archives, then the binaries
//! that need them, then the index, and only then the removal of what they replaced.

use super::layout::{Layout, Placement};
use super::planned::Part;
use super::record::{Content, Name};
use crate::error::{At, Result};
use crate::fs::{Input, Staged, remove_file, sync_folder};
use crate::paths::parent;
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// When a file is published.
#[derive(Clone, Copy, Debug)]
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
    /// Whether the run has made its content from no one input.
    pub is_generated: bool,
    pub turn: Turn,
    /// Whether the file has been checked, and may replace what is at its path.
    pub is_cleared: bool,
    /// The input that the file was rewritten from.
    pub original: Option<Box<Input>>,
}

pub(super) fn publish(outputs: Vec<Output>, layout: &Layout) -> Result<()> {
    let mut data = Vec::new();
    let mut binaries = Vec::new();
    let mut indexes = Vec::new();
    for output in outputs.into_iter().filter(|output| output.staged.is_some()) {
        match output.turn {
            Turn::Data => data.push(output),
            Turn::Binary => binaries.push(output),
            Turn::Index => indexes.push(output),
        }
    }
    for index in &indexes {
        remove(&index.path)?;
    }
    publish_data(data, layout)?;
    publish_binaries(binaries)?;
    indexes.into_iter().try_for_each(rename)
}

fn publish_data(outputs: Vec<Output>, layout: &Layout) -> Result<()> {
    // The archives must be on the disk before the only other copy of their code goes.
    let mut to_flush = BTreeSet::new();
    if layout.placement == Placement::OnlyCopy {
        for output in &outputs {
            let folders = parent(&output.path).ancestors();
            to_flush.extend(
                folders
                    .filter(|folder| folder.starts_with(&layout.output))
                    .map(PathBuf::from),
            );
        }
    }
    outputs
        .into_par_iter()
        .with_min_len(256)
        .try_for_each(rename)?;
    for folder in to_flush.iter().rev() {
        sync_folder(folder)?;
    }
    Ok(())
}

fn publish_binaries(mut outputs: Vec<Output>) -> Result<()> {
    // A build or an install may have put a newer binary there meanwhile.
    for input in outputs
        .iter()
        .filter_map(|output| output.original.as_deref())
    {
        input.check(&fs::symlink_metadata(&input.source).at(&input.source)?)?;
    }
    // Once one hard link of a binary is replaced, only these temporary files can give its other
    // names the same file. So they must survive a failure.
    for output in &mut outputs {
        if let (Some(input), Some(staged)) = (&output.original, &mut output.staged)
            && input.stat.has_links
            && input.source == output.path
        {
            staged.keep();
        }
    }
    outputs
        .into_par_iter()
        .with_min_len(256)
        .try_for_each(rename)
}

fn rename(output: Output) -> Result<()> {
    match output.staged {
        Some(staged) => staged.publish(&output.path),
        None => Ok(()),
    }
}

/// Removes a file, or a folder if it is empty. What is gone already is no failure.
pub(super) fn remove(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => drop(fs::remove_dir(path)),
        Ok(_) => remove_file(path).at(path)?,
        Err(_) => {}
    }
    Ok(())
}
