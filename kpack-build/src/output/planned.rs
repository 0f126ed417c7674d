//! What a run means to do with each of its inputs.

use crate::config::PackageName;
use crate::fs::{Input, Kind};
use kpack_format::Marker;
use std::collections::HashMap;
use std::path::Path;

/// What is done with one input. The first three write a new tree, and the others change one in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Copy,
    /// The output gets a changed form of it.
    Rewrite,
    Omit,
    Leave,
    /// A changed form takes its place.
    Replace,
    Remove,
}

impl Action {
    pub fn writes(self) -> bool {
        matches!(self, Self::Copy | Self::Rewrite | Self::Replace)
    }
}

/// The role of a file in the output. It decides when the file is published, and when it may be removed.
#[derive(Clone, Debug)]
pub(crate) enum Part<'a> {
    Data,
    /// An archive that only the binaries at these paths of the tree need.
    Archive(Vec<&'a Path>),
    /// A fat binary, which may become a split one.
    Fat,
    Split(&'a Marker),
    /// A file whose presence tells other tools that the output is whole.
    Index,
}

#[derive(Clone, Debug)]
pub(crate) struct PlannedFile<'a> {
    pub package: &'a PackageName,
    pub input: &'a Input,
    pub action: Action,
    pub part: Part<'a>,
    /// Its other names in the same package.
    pub(super) links: Vec<&'a Input>,
}

impl<'a> PlannedFile<'a> {
    pub fn new(package: &'a PackageName, input: &'a Input, action: Action, part: Part<'a>) -> Self {
        Self {
            package,
            input,
            action,
            part,
            links: Vec::new(),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &'a Input> + use<'a, '_> {
        std::iter::once(self.input).chain(self.links.iter().copied())
    }
}

/// Joins the written `files` that are hard links to each other into one file with several names.
pub(super) fn join_hard_links(files: Vec<PlannedFile<'_>>) -> Vec<PlannedFile<'_>> {
    let mut joined: Vec<PlannedFile<'_>> = Vec::with_capacity(files.len());
    let mut firsts = HashMap::new();
    for file in files {
        let stat = &file.input.stat;
        if stat.kind == Kind::File && stat.has_links && file.action.writes() {
            let key = (stat.inode, file.package, file.action);
            let first = *firsts.entry(key).or_insert(joined.len());
            if first < joined.len() {
                joined[first].links.push(file.input);
                continue;
            }
        }
        joined.push(file);
    }
    joined
}
