//! Makes the output of one planned file under a temporary name.

use super::layout::{Layout, Placement};
use super::planned::{Action, PlannedFile};
use super::record::Content;
use crate::error::{At, Error, ErrorKind, Result};
use crate::fs::{Access, Input, Staged, copy_symlink, digest, parent};
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// A finished file that waits to be published.
#[derive(Debug)]
pub(super) struct Ready {
    pub staged: Staged,
    /// `None` if there is no record to put it in.
    pub content: Option<Content>,
    /// The extended attributes that could not be set on the file.
    pub lost: Vec<OsString>,
}

pub(super) fn destination(layout: &Layout, file: &PlannedFile<'_>, name: &Input) -> PathBuf {
    layout.root(file.package).join(&name.path)
}

fn unwritable(destination: &Path) -> impl FnOnce(std::io::Error) -> Error {
    move |error| {
        Error::at(destination, format!("cannot write in its folder: {error}"))
            .of_kind(ErrorKind::Io)
            .caused_by(error)
    }
}

/// Finishes `staged`, which is open as `file`.
pub(super) fn close(
    staged: Staged,
    file: &File,
    access: Option<&Access>,
    layout: &Layout,
) -> Result<Ready> {
    let content = layout.record.as_ref().map(|_| digest(file)).transpose()?.map(Content::File);
    let lost = access.map(|it| it.apply(file)).transpose()?.unwrap_or_default();
    if layout.placement == Placement::OnlyCopy {
        file.sync_all()?;
    }
    Ok(Ready { staged, content, lost })
}

pub(super) fn symlink(file: &PlannedFile<'_>, layout: &Layout) -> Result<Ready> {
    let destination = destination(layout, file, file.input);
    let made = Staged::make(parent(&destination), |path| copy_symlink(file.input, path));
    let (staged, ()) = made.map_err(unwritable(&destination))?;
    let content = Some(Content::of_symlink(staged.path()).at(&destination)?);
    Ok(Ready { staged, content, lost: Vec::new() })
}

/// Calls `fill` to make the new file from the old one. The result has a hard link for each further name.
pub(super) fn regular(
    file: &PlannedFile<'_>,
    layout: &Layout,
    fill: impl FnOnce(&File, &File) -> Result<()>,
) -> Result<Vec<Ready>> {
    let (input, path) = (file.input, destination(layout, file, file.input));
    let old = input.open()?;
    let access =
        if file.action == Action::Copy { Access::of(input) } else { Access::of_rewritten(input) }?;
    let (staged, new) = Staged::private(parent(&path)).map_err(unwritable(&path))?;
    let filled = fill(&old, &new);
    input.check(&old.metadata().at(&input.source)?)?;
    drop(old);
    let mut ready =
        vec![filled.and_then(|()| close(staged, &new, Some(&access), layout)).at(&path)?];

    for link in &file.links {
        let (first, path) = (ready[0].staged.path(), destination(layout, file, link));
        let linked = match file.action {
            Action::Replace => {
                let name = Staged::name_to_replace(link);
                fs::hard_link(first, &name).ok().map(|()| Staged::at(name)).transpose()?
            }
            _ => Staged::make(parent(&path), |name| fs::hard_link(first, name)).ok().map(|it| it.0),
        };
        let next = match linked {
            Some(staged) => Ready { staged, content: ready[0].content, lost: Vec::new() },
            // Not every file system has hard links.
            None => {
                let (staged, copy) = Staged::private(parent(&path)).map_err(unwritable(&path))?;
                let size = new.metadata().at(&path)?.len();
                crate::fs::copy_whole(&File::open(first).at(&path)?, size, &copy).at(&path)?;
                close(staged, &copy, Some(&access), layout).at(&path)?
            }
        };
        ready.push(next);
    }
    Ok(ready)
}
