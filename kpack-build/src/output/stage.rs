//! Makes the output of one planned file under a temporary name.

use super::layout::{Layout, Placement};
use super::planned::{Action, PlannedFile};
use super::record::Content;
use crate::error::{At, Error, ErrorKind, Result};
use crate::fs::{
    Access, Flusher, Input, KnownPieces, Staged, copy_symlink, digest, digest_of_bytes,
};
use crate::paths::parent;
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

/// What the writer of a file can tell of its contents, so that the file need not be read back for the record.
#[derive(Clone, Copy, Debug)]
pub(super) enum Known<'a> {
    Nothing,
    Pieces(&'a KnownPieces),
    All(&'a [u8]),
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

/// Finishes `staged`, which is open as `file` and will be published at `path`.
pub(super) fn close(
    staged: Staged,
    file: &File,
    known: Known<'_>,
    path: &Path,
    access: Option<&Access>,
    layout: &Layout,
    flusher: &Flusher,
) -> Result<Ready> {
    let mut content = None;
    if layout.record.is_some() {
        content = Some(Content::File(match known {
            Known::Nothing => digest(file, &KnownPieces::default()).at(path)?,
            Known::Pieces(pieces) => digest(file, pieces).at(path)?,
            Known::All(bytes) => digest_of_bytes(bytes),
        }));
    }
    let lost = match access {
        Some(access) => access.apply(file).at(path)?,
        None => Vec::new(),
    };
    if layout.placement == Placement::OnlyCopy {
        flusher.add(path, file)?;
    }
    Ok(Ready {
        staged,
        content,
        lost,
    })
}

pub(super) fn symlink(file: &PlannedFile<'_>, layout: &Layout) -> Result<Ready> {
    let destination = destination(layout, file, file.input);
    let made = Staged::make(parent(&destination), |path| copy_symlink(file.input, path));
    let (staged, ()) = made.map_err(unwritable(&destination))?;
    let content = Some(Content::of_symlink(staged.path()).at(&destination)?);
    Ok(Ready {
        staged,
        content,
        lost: Vec::new(),
    })
}

/// Calls `fill` to make the new file from the old one. The result has a hard link for each further name.
pub(super) fn regular(
    file: &PlannedFile<'_>,
    layout: &Layout,
    flusher: &Flusher,
    fill: impl FnOnce(&File, &File) -> Result<()>,
) -> Result<Vec<Ready>> {
    let input = file.input;
    let path = destination(layout, file, input);
    let old = input.open()?;
    let access = match file.action {
        Action::Copy => Access::of(input)?,
        _ => Access::of_rewritten(input)?,
    };
    let (staged, new) = Staged::private(parent(&path)).map_err(unwritable(&path))?;
    let filled = fill(&old, &new);
    // An input that has changed is the likelier cause of a failure.
    input.check(&old.metadata().at(&input.source)?)?;
    drop(old);
    filled.at(&path)?;
    let first = close(
        staged,
        &new,
        Known::Nothing,
        &path,
        Some(&access),
        layout,
        flusher,
    )?;

    let mut links = Vec::new();
    for link in &file.links {
        let path = destination(layout, file, link);
        links.push(match hard_link(&first.staged, file.action, link, &path)? {
            Some(staged) => Ready {
                staged,
                content: first.content,
                lost: Vec::new(),
            },
            None => {
                let (staged, copy) = Staged::private(parent(&path)).map_err(unwritable(&path))?;
                let original = File::open(first.staged.path()).at(&path)?;
                crate::fs::copy_whole(&original, new.metadata().at(&path)?.len(), &copy)
                    .at(&path)?;
                close(
                    staged,
                    &copy,
                    Known::Nothing,
                    &path,
                    Some(&access),
                    layout,
                    flusher,
                )?
            }
        });
    }
    Ok(std::iter::once(first).chain(links).collect())
}

/// A further name for `first`, which will be published at `path` for the input `link`. `None` where the file
/// system has no hard links.
fn hard_link(first: &Staged, action: Action, link: &Input, path: &Path) -> Result<Option<Staged>> {
    if action == Action::Replace {
        // A later run must be able to find it.
        let name = Staged::name_to_replace(link);
        return match fs::hard_link(first.path(), &name) {
            Ok(()) => Ok(Some(Staged::at(name)?)),
            Err(_) => Ok(None),
        };
    }
    match Staged::make(parent(path), |name| fs::hard_link(first.path(), name)) {
        Ok((staged, ())) => Ok(Some(staged)),
        Err(_) => Ok(None),
    }
}
