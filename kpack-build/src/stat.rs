//! What a file is and has besides its contents, in one form for Unix and Windows.

use std::fs::{File, Metadata};
use std::io;
use std::time::SystemTime;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    File,
    Folder,
    Symlink,
    /// A FIFO, socket or device.
    Special,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stat {
    pub kind: Kind,
    pub size: u64,
    pub modified: SystemTime,
    pub mode: u32,
    /// User and group.
    #[cfg_attr(not(unix), expect(dead_code, reason = "Windows has no such numbers"))]
    pub owner: (u32, u32),
    /// Device and inode, where the system has them.
    pub inode: Option<(u64, u64)>,
}

impl Stat {
    pub fn new(metadata: &Metadata) -> Self {
        let kind = match metadata.file_type() {
            it if it.is_file() => Kind::File,
            it if it.is_dir() => Kind::Folder,
            it if it.is_symlink() => Kind::Symlink,
            _ => Kind::Special,
        };
        #[cfg(unix)]
        let (mode, owner, inode) = {
            use std::os::unix::fs::MetadataExt;
            let it = metadata;
            (it.mode() & 0o7777, (it.uid(), it.gid()), Some((it.dev(), it.ino())))
        };
        #[cfg(not(unix))]
        let (mode, owner, inode) = (0o755, (0, 0), None);
        let size = if kind == Kind::File { metadata.len() } else { 0 };
        let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        Self { kind, size, modified, mode, owner, inode }
    }

    /// Whether `other` looks like the same file with the same contents.
    pub fn is_unchanged(&self, other: &Self) -> bool {
        (self.kind, self.size, self.modified, self.inode)
            == (other.kind, other.size, other.modified, other.inode)
    }

    /// For a data file that everyone may read who may read or run one of `users`.
    pub fn for_data(users: impl Iterator<Item = Self>) -> Self {
        let none = Self {
            kind: Kind::File,
            size: 0,
            modified: SystemTime::now(),
            mode: 0o444,
            owner: (u32::MAX, u32::MAX),
            inode: None,
        };
        let all = users
            .reduce(|a, b| Self {
                mode: a.mode | b.mode,
                modified: a.modified.max(b.modified),
                ..a
            })
            .unwrap_or(none);
        Self { mode: 0o600 | all.mode & 0o444 | (all.mode & 0o111) << 2, ..all }
    }

    /// Gives `file` this mode and time, and this owner if the user may.
    pub fn apply(&self, file: &File) -> io::Result<()> {
        file.set_modified(self.modified)?;
        #[cfg(unix)]
        {
            use std::os::unix::fs::{PermissionsExt, fchown};
            let (user, group) = self.owner;
            // A setuid or setgid bit under another owner would grant that owner's rights.
            let mode = match fchown(file, Some(user), Some(group)) {
                Ok(()) => self.mode,
                Err(_) if self.kind == Kind::Folder => self.mode,
                Err(_) => self.mode & !0o6000,
            };
            file.set_permissions(PermissionsExt::from_mode(mode))?;
        }
        Ok(())
    }
}

/// From a file's birth to its last rename or other change, where the system records both.
pub(crate) fn lifetime(metadata: &Metadata) -> Option<std::ops::RangeInclusive<SystemTime>> {
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        SystemTime::UNIX_EPOCH
            + std::time::Duration::new(
                metadata.ctime().try_into().ok()?,
                metadata.ctime_nsec() as u32,
            )
    };
    #[cfg(not(unix))]
    let changed = metadata.accessed().ok()?;
    Some(metadata.created().ok()?..=changed)
}
