//! Hands the wheels to the tree writer.

use super::convention::Convention;
use super::metadata::Distribution;
use super::report::WheelFile;
use crate::config::{HOST, Settings};
use crate::error::Result;
use crate::fs::{Input, Kind, Staged, Tree};
use crate::output::{Layout, Part, TreeWriter};
use crate::paths::{join, parent};
use crate::report::text::joined;
use std::path::{Path, PathBuf};

/// A writer for the real folder `output`, in which the wheels of other releases may lie too.
pub(super) fn open(
    output: &Path,
    hosts: &[&Distribution],
    convention: &Convention,
    settings: &Settings,
) -> Result<TreeWriter> {
    let source = convention
        .replaces_earlier
        .then(|| joined(hosts.iter().map(|it| &it.stem), " "));
    TreeWriter::open(Layout::release(output, source), settings)
}

/// A zipped wheel, or the files of an unpacked one, with paths from the wheel's own.
fn files_of(wheel: &Path) -> Result<Vec<Input>> {
    let input = Input::new(wheel.to_owned(), PathBuf::new())?;
    let all = if input.stat.kind == Kind::Folder {
        Tree::new(wheel)?.inputs(None)?
    } else {
        vec![input]
    };
    Ok(all
        .into_iter()
        .filter(|input| input.stat.kind == Kind::File)
        .collect())
}

/// Adds the `wheels` from `scratch`. A host wheel is published last, so that it never
/// names a wheel that is not there.
pub(super) fn add(writer: &mut TreeWriter, scratch: &Path, wheels: &[WheelFile]) -> Result<()> {
    let mut files = Vec::new();
    for WheelFile {
        file: name,
        package,
        ..
    } in wheels
    {
        // A member that is left over would not be in the wheel's RECORD.
        writer.supersede(writer.layout.output().join(name));
        let members = files_of(&scratch.join(name))?.into_iter();
        files.extend(members.map(|it| {
            (
                join(name.as_ref(), &it.path),
                it.source,
                package.as_ref() == Some(&HOST),
            )
        }));
    }
    let folders: Vec<_> = files
        .iter()
        .map(|(path, ..)| (&HOST, parent(path)))
        .collect();
    writer.plan(Vec::new(), &folders)?;
    files.iter().try_for_each(|(path, source, is_host)| {
        let part = if *is_host { Part::Index } else { Part::Data };
        writer.add(
            writer.layout.output().join(path),
            &part,
            Some(Staged::at(source.clone())?),
        )
    })
}
