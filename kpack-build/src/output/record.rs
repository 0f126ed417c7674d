//! The record of what we wrote. It alone says which files a run may replace or remove.

use crate::error::{At, Result};
use crate::fs::{Kind, KnownPieces, RECORD, Stat, digest};
use crate::paths::{parent, real_path};
use bstr::{BString, ByteSlice, ByteVec};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

/// What was at a path when a run had written it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Content {
    Folder,
    File(u128),
    Symlink(u128),
    /// A file that no record lists, but whose content has just shown that a run wrote it.
    Proven,
}

impl Content {
    pub fn of_symlink(path: &Path) -> io::Result<Self> {
        Ok(Self::Symlink(kpack_format::hash(
            fs::read_link(path)?.as_os_str().as_encoded_bytes(),
        )))
    }

    /// `None` for a FIFO, socket or device.
    pub fn of(path: &Path) -> io::Result<Option<Self>> {
        Ok(match Stat::new(&path.symlink_metadata()?).kind {
            Kind::Folder => Some(Self::Folder),
            Kind::File => Some(Self::File(digest(
                &File::open(path)?,
                &KnownPieces::default(),
            )?)),
            Kind::Symlink => Some(Self::of_symlink(path)?),
            Kind::Special => None,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Written {
    pub content: Content,
    /// The sources of the runs that wrote the file. An install has no source, and is listed as the empty text.
    pub sources: BTreeSet<String>,
    /// For an archive, the binaries that need it.
    pub binaries: BTreeSet<Name>,
    /// The [`identity`] of the file that was written. Older records have none.
    #[serde(default)]
    pub identity: Option<u128>,
    /// Whether the run made the content, and did not copy or edit an input.
    #[serde(default)]
    pub is_generated: bool,
}

/// The files that `split` has generated in its output. They can have no damage while they are unchanged.
pub(crate) struct Generated(Record);

impl Generated {
    /// There are none if a copy of `output` has dropped the hidden record.
    pub fn in_packages(output: &Path) -> Result<Self> {
        let output = real_path(output).at(output)?;
        Ok(Self(
            Record::read(&output.join(RECORD), &output).unwrap_or_default(),
        ))
    }

    /// Whether the real `path` is such a file, unchanged.
    pub fn has(&self, path: &Path) -> bool {
        let written = self.0.get(path);
        written.is_some_and(|written| written.is_generated && written.is_at(path))
    }
}

/// What tells the file at `path` from any other with the same content, and survives a rename: its inode, and its
/// time of birth, since inodes are used again.
pub(super) fn identity(path: &Path) -> Option<u128> {
    let metadata = path.symlink_metadata().ok()?;
    let inode = Stat::new(&metadata).inode.map(|(_device, inode)| inode);
    Some(kpack_format::hash(
        format!("{inode:?} {:?}", metadata.created().ok()).as_bytes(),
    ))
}

/// A path from the output folder, in bytes, since it need not be UTF-8.
pub(super) type Name = BString;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    #[serde(skip)]
    output: PathBuf,
    written: BTreeMap<Name, Written>,
    /// The folders in which the run makes temporary files.
    pub busy: Vec<Name>,
    /// Whether all that it lists is there, once that has been asked.
    #[serde(skip)]
    is_whole: OnceLock<bool>,
}

impl Record {
    pub fn new(output: &Path) -> Self {
        Self {
            output: output.to_owned(),
            ..Self::default()
        }
    }

    /// A record that is missing or damaged lists nothing, which only makes a run more careful.
    pub fn read(file: &Path, output: &Path) -> Option<Self> {
        let mut record: Self = rmp_serde::from_slice(&fs::read(file).ok()?).ok()?;
        let is_inside = |name: &Name| {
            name.to_path_lossy()
                .components()
                .all(|part| matches!(part, Component::Normal(_)))
        };
        record
            .written
            .retain(|name, written| is_inside(name) && written.content != Content::Proven);
        record.busy.retain(is_inside);
        Some(Self {
            output: output.to_owned(),
            ..record
        })
    }

    pub fn write(&self, file: &Path) -> io::Result<()> {
        let unfinished = with_suffix(file, ".new");
        fs::create_dir_all(parent(file))?;
        // What lies under that name may be a link to another file.
        let _ = fs::remove_file(&unfinished);
        let bytes = rmp_serde::to_vec(self).expect("plain data always encodes");
        let write = || {
            File::create_new(&unfinished)?.write_all(&bytes)?;
            fs::rename(&unfinished, file)
        };
        let result = write();
        if result.is_err() {
            let _ = fs::remove_file(&unfinished);
        }
        result
    }

    /// Removes the `file`, and what a killed run left of a newer one. Most runs have neither.
    pub fn remove(file: &Path) {
        for path in [with_suffix(file, ".new"), file.to_owned()] {
            if path.exists() {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// Replaces [`Content::Proven`] for `path` with the file's hash, so that the entry can be stored.
    pub fn seal(&mut self, path: &Path) {
        let name = self.name(path);
        if let Some(written) = self.written.get_mut(&name)
            && written.content == Content::Proven
            && let Ok(Some(content)) = Content::of(path)
        {
            written.content = content;
        }
    }

    pub fn name(&self, path: &Path) -> Name {
        let path: PathBuf = path
            .strip_prefix(&self.output)
            .unwrap_or(path)
            .components()
            .collect();
        Vec::from_path_lossy(&path).into_owned().into()
    }

    pub fn path(&self, name: &Name) -> PathBuf {
        crate::paths::join(&self.output, &name.to_path_lossy())
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }

    pub fn get(&self, path: &Path) -> Option<&Written> {
        if self.is_empty() {
            None
        } else {
            self.written.get(&self.name(path))
        }
    }

    /// A folder comes before what is in it.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Name, &Written)> {
        self.written.iter()
    }

    /// Whether the record lists `path`, and the file there is still the one that was written.
    ///
    /// An equal file that is another one counts only in a whole copy of the output. Where the output was emptied
    /// or deleted, it is the user's, and may be their only copy. An archive is ours by its content.
    pub fn lists_unchanged(&self, path: &Path) -> bool {
        let Some(written) = self.get(path) else {
            return false;
        };
        if !written.is_at(path) {
            return false;
        }
        let is_archive = !written.binaries.is_empty();
        let is_same_file = written.identity.is_none() || written.identity == identity(path);
        is_archive || is_same_file || self.is_whole()
    }

    fn is_whole(&self) -> bool {
        let exists = |name| self.path(name).symlink_metadata().is_ok();
        *self
            .is_whole
            .get_or_init(|| self.written.keys().all(exists))
    }

    /// Adds `path` to the record. The entry keeps its earlier sources, since their trees need the file too.
    pub fn add(&mut self, path: &Path, mut written: Written) {
        let name = self.name(path);
        if let Some(old) = self.written.remove(&name) {
            written.sources.extend(old.sources);
        }
        self.written.insert(name, written);
    }

    pub fn retain(&mut self, keep: impl FnMut(&Name, &mut Written) -> bool) {
        self.written.retain(keep);
    }

    /// Adds the files of an interrupted run's `journal` that the run really published. With `sweep`, its
    /// temporary files are removed.
    pub fn recover(&mut self, journal: Self, sweep: bool) -> Result<()> {
        for name in &journal.busy {
            let folder = self.path(name);
            // A folder that has become a symlink leads to files that are not ours.
            if sweep && is_real(&folder) {
                crate::fs::sweep(&folder).at(&folder)?;
            }
        }
        for (name, written) in journal.written {
            let path = self.path(&name);
            if written.is_at(&path) {
                self.add(&path, written);
            }
        }
        Ok(())
    }
}

impl Written {
    /// Whether a run over `source` wrote it.
    pub fn is_from(&self, source: Option<&String>) -> bool {
        source.is_some_and(|source| self.sources.contains(source))
    }

    fn is_at(&self, path: &Path) -> bool {
        self.content == Content::Proven
            || Content::of(path).is_ok_and(|content| content == Some(self.content))
    }
}

/// Whether `path` is there, with no symlink on the way.
pub(super) fn is_real(path: &Path) -> bool {
    real_path(path).is_ok_and(|real| real == path)
}

/// Where a run announces what it is about to write, for the record in `file`.
pub(super) fn journal_of(file: &Path) -> PathBuf {
    with_suffix(file, ".journal")
}

fn with_suffix(file: &Path, suffix: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
