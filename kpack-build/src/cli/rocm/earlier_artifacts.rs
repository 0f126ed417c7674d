//! Tells the earlier outputs of `split_artifacts` from other folders with such names.
//!
//! These archive names carry no digest, and a leftover such as `<name>_gfx90a:xnack+` would outrank a
//! new one. But a shard's fat input is called `<name>_<bundle>` too, so only content decides.

use crate::binary::survey::examine;
use crate::binary::{CodeFile, Format};
use crate::config::{HOST, Settings};
use crate::engine::Group;
use crate::error::Result;
use crate::fs::{Input, Kind, Tree, entries};
use crate::output::{Part, TreeWriter};
use crate::paths::{parent, portable};
use kpack_format::Marker;
use std::collections::HashSet;
use std::path::Path;

pub(super) const MANIFEST: &str = "artifact_manifest.txt";

/// Tells `writer` which artifacts of `name` it may replace, and which it must not touch. With `is_first`, the
/// run replaces the output of all earlier ones.
pub(super) fn take_in(
    writer: &mut TreeWriter,
    name: &str,
    settings: &Settings,
    is_first: bool,
) -> Result<()> {
    let generic = writer.layout.root(&HOST);
    let is_named = |path: &Path| {
        let rest = path
            .file_name()
            .and_then(|it| it.to_str()?.strip_prefix(name)?.strip_prefix('_'));
        path == generic
            || (rest.is_some_and(|it| it.starts_with("gfx")) && !path.is_symlink() && path.is_dir())
    };
    for folder in entries(writer.layout.output())?
        .into_iter()
        .filter(|path| is_named(path))
    {
        if !writer.is_recorded(&folder.join(MANIFEST)) {
            // A run for another prefix may be writing in this folder.
            let Ok(inputs) = Tree::new(&folder).and_then(|tree| tree.inputs(None)) else {
                continue;
            };
            match own_files(&inputs, name, settings, folder == generic) {
                Some(files) => files
                    .iter()
                    .for_each(|it| writer.adopt(&it.source, &Part::Data)),
                None => writer.protect(folder.clone()),
            }
        }
        if is_first {
            writer.supersede(folder);
        }
    }
    Ok(())
}

/// The files of an artifact that its content proves a split of `name` to have written. `None` for
/// an artifact that has not been split.
fn own_files<'a>(
    inputs: &'a [Input],
    name: &str,
    settings: &Settings,
    is_generic: bool,
) -> Option<Vec<&'a Input>> {
    let databases = settings
        .databases
        .in_tree(inputs.iter().map(|input| &*input.path));
    let is_database = |input: &Input| databases.find(&portable(&input.path)).is_some();
    let code: Vec<CodeFile> = examine(inputs)
        .into_iter()
        .filter_map(|(_, file)| file.ok())
        .collect();
    if code
        .iter()
        .any(|it| it.is_fat() && it.obstacle().is_none() && !is_database(&it.input))
    {
        return None;
    }
    if is_generic {
        let group = Group {
            name: name.to_owned(),
            ..Group::default()
        };
        let pattern = format!("{}/{}", Group::DIR, group.file_name(Marker::PLACEHOLDER));
        let is_proven = code
            .iter()
            .filter_map(CodeFile::marker)
            .any(|it| it.search_paths[0].ends_with(&pattern));
        return Some(inputs.iter().filter(|_| is_proven).collect());
    }
    let is_own = |file: &&CodeFile| {
        file.format() == Format::Archive
            && parent(&file.input.path).ends_with(Group::DIR)
            && file
                .library
                .open(&file.input.source)
                .is_ok_and(|it| it.group_name() == name)
    };
    let archives: HashSet<&Path> = code
        .iter()
        .filter(is_own)
        .map(|it| it.input.path.as_path())
        .collect();
    let is_written = |input: &&Input| {
        archives.contains(input.path.as_path())
            || input.path == Path::new(MANIFEST)
            || (input.stat.kind != Kind::Folder && is_database(input))
    };
    Some(
        inputs
            .iter()
            .filter(|_| !archives.is_empty())
            .filter(is_written)
            .collect(),
    )
}
