//! The members of a wheel, zipped or unpacked.

use crate::error::{At, Error, Result};
use crate::fs::Stat;
use crate::paths::portable;
use kpack_format::ReadAt;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use zip::{DateTime, ZipArchive};

/// A wheel counts as a zip bomb if it unpacks to more than this many bytes and this many times its own size.
const BOMB: (u64, u64) = (1 << 30, 100);

const MAX_TEXT_SIZE: u64 = 64 << 20;

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub name: String,
    pub size: u64,
    pub mode: u32,
    pub time: DateTime,
    /// Its place in the zip file.
    index: usize,
}

pub(super) struct Source {
    pub path: PathBuf,
    /// Without the folders.
    pub members: Vec<Member>,
    zip: Option<Zip>,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let (members, zip) = match path.metadata().at(path)? {
            it if it.is_dir() => (walk(path)?, None),
            it if it.is_file() => {
                list(path, it.len()).map(|(members, zip)| (members, Some(zip)))?
            }
            _ => return Err(Error::at(path, "not a regular file")),
        };
        if let Some(member) = members.iter().find(|it| !stays_inside(&it.name)) {
            return Err(Error::at(
                path,
                format!(
                    "the member {:?} is not a plain path inside the wheel",
                    member.name
                ),
            ));
        }
        Ok(Self {
            path: path.to_owned(),
            members,
            zip,
        })
    }

    /// Gives `member` to `work`, and fails unless it is as long as it says.
    pub fn read<T>(
        &self,
        member: &Member,
        work: impl FnOnce(&mut dyn Read) -> Result<T>,
    ) -> Result<T> {
        let read = || match &self.zip {
            Some(zip) => work(&mut Exact(zip.clone().by_index(member.index)?, member.size)),
            None => work(&mut Exact(
                File::open(self.path.join(&member.name))?,
                member.size,
            )),
        };
        read().at(self.path.join(&member.name))
    }

    pub fn text(&self, member: &Member) -> Result<String> {
        self.read(member, |reader| match member.size <= MAX_TEXT_SIZE {
            true => Ok(io::read_to_string(reader)?),
            false => Err(Error::new("it is past the limit of 64 MiB")),
        })
    }

    /// The zip file, and the place of `member` in it.
    pub fn zipped(&self, member: &Member) -> Option<(Zip, usize)> {
        Some((self.zip.clone()?, member.index))
    }
}

fn list(path: &Path, size: u64) -> Result<(Vec<Member>, Zip)> {
    let file = SharedFile {
        file: Arc::new(File::open(path).at(path)?),
        position: 0,
    };
    let mut zip =
        ZipArchive::new(file).map_err(|it| Error::at(path, format!("it is not a wheel: {it}")))?;
    if zip.has_duplicate_names() {
        return Err(Error::at(path, "a member's name is repeated"));
    }
    let mut members = Vec::new();
    for index in 0..zip.len() {
        let entry = zip.by_index_data(index).at(path)?;
        if !entry.is_dir() {
            members.push(Member {
                name: entry.name().at(path)?.into_owned(),
                size: entry.size(),
                mode: entry.unix_mode().unwrap_or(0o644),
                time: entry
                    .last_modified()
                    .filter(DateTime::is_valid)
                    .unwrap_or_default(),
                index,
            });
        }
    }
    let total = members
        .iter()
        .fold(0u64, |sum, it| sum.saturating_add(it.size));
    if zip.has_overlapping_entries().at(path)? || total > BOMB.0.max(size.saturating_mul(BOMB.1)) {
        return Err(Error::at(
            path,
            "it is a zip bomb: its members overlap, or are over 1 GiB and 100 times its size",
        ));
    }
    Ok((members, zip))
}

/// A wheel has no symlinks, so they are followed.
fn walk(root: &Path) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    for entry in walkdir::WalkDir::new(root)
        .follow_links(true)
        .sort_by_file_name()
    {
        let entry = entry.map_err(|error| Error::at(root, error))?;
        if entry.file_type().is_file() {
            let Stat { size, mode, .. } = Stat::new(&entry.path().metadata().at(entry.path())?);
            let name = portable(
                entry
                    .path()
                    .strip_prefix(root)
                    .expect("the walk stays in the root"),
            );
            members.push(Member {
                name,
                size,
                mode,
                time: DateTime::default(),
                index: 0,
            });
        }
    }
    Ok(members)
}

/// Whether `name` stays inside the wheel on every system. The rule also allows only one spelling of each path.
fn stays_inside(name: &str) -> bool {
    let has_drive = name.as_bytes().get(1) == Some(&b':') || (cfg!(windows) && name.contains(':'));
    !has_drive
        && !name.contains(['\\', '\0'])
        && name.split('/').all(|part| !["", ".", ".."].contains(&part))
}

/// A reader that must have just this many bytes left.
struct Exact<R>(R, u64);

impl<R: Read> Read for Exact<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        let left = self
            .1
            .checked_sub(count as u64)
            .filter(|&left| count > 0 || left == 0);
        self.1 = left.ok_or_else(|| io::Error::other("its size is not the one that is listed"))?;
        Ok(count)
    }
}

pub(super) type Zip = ZipArchive<SharedFile>;

/// Each clone has its own position, so that threads can share one open zip file.
#[derive(Clone)]
pub(super) struct SharedFile {
    file: Arc<File>,
    position: u64,
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file
            .read_at(buffer, self.position)
            .inspect(|&count| self.position += count as u64)
    }
}

impl Seek for SharedFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
            SeekFrom::End(distance) => self.file.size()?.checked_add_signed(distance),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
