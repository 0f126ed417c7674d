//! What a file is and has besides its contents, in one form for Unix and Windows.

use std::fs::Metadata;
use std::time::{Duration, SystemTime};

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
    /// Whether it is a file with more than one name.
    pub has_links: bool,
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
        let (mode, owner, inode, links) = {
            use std::os::unix::fs::MetadataExt;
            let it = metadata;
            (
                it.mode() & 0o7777,
                (it.uid(), it.gid()),
                Some((it.dev(), it.ino())),
                it.nlink(),
            )
        };
        #[cfg(not(unix))]
        let (mode, owner, inode, links) = (0o755, (0, 0), None, 1);
        let size = if kind == Kind::File {
            metadata.len()
        } else {
            0
        };
        let modified = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
        Self {
            kind,
            size,
            modified,
            mode,
            owner,
            inode,
            has_links: kind == Kind::File && links > 1,
        }
    }

    /// Whether `other` looks like the same file with the same contents.
    pub fn is_unchanged(&self, other: &Self) -> bool {
        (self.kind, self.size, self.modified, self.inode)
            == (other.kind, other.size, other.modified, other.inode)
    }

    /// The modification time in a form that can be serialised. Serde refuses a `SystemTime` before 1970.
    pub fn modified_key(&self) -> Option<Duration> {
        self.modified.duration_since(SystemTime::UNIX_EPOCH).ok()
    }

    /// A file that this process creates now, and that everyone may read.
    pub fn new_file() -> Self {
        Self {
            kind: Kind::File,
            size: 0,
            modified: SystemTime::now(),
            mode: 0o644,
            // To `chown`, these mean "leave it".
            owner: (u32::MAX, u32::MAX),
            inode: None,
            has_links: false,
        }
    }
}
