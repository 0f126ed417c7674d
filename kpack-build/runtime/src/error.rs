use kpack_format::ErrorKind;
use std::fmt;

/// Why a call failed. The numbers are those of `kpack_error_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A null pointer, an index out of range, or a zero count or capacity.
    InvalidArgument = 1,
    /// There is no such archive file.
    FileNotFound = 2,
    /// The file is not an archive, or is damaged.
    InvalidFormat = 3,
    /// The archive is of another version.
    UnsupportedVersion = 4,
    /// The archives for this target do not know this bundle.
    KernelNotFound = 5,
    /// The code object is damaged.
    DecompressionFailed = 6,
    /// There is not enough memory.
    OutOfMemory = 7,
    /// Loading is turned off, or this system lacks the call.
    NotImplemented = 8,
    /// Reading failed, or the file ends early.
    Io = 9,
    /// The archive's table of contents is damaged.
    MessagePackParseFailed = 10,
    /// The address is in no mapped file.
    PathDiscoveryFailed = 11,
    /// The marker is damaged.
    InvalidMetadata = 12,
    /// None of the archives that the marker leads to can be opened.
    ArchiveNotFound = 13,
    /// The bundle has no code for these targets in any archive.
    ArchNotFound = 14,
}

impl From<kpack_format::Error> for Error {
    fn from(error: kpack_format::Error) -> Self {
        match error.kind() {
            ErrorKind::Io => Self::Io,
            ErrorKind::Unsupported => Self::UnsupportedVersion,
            ErrorKind::MessagePack => Self::MessagePackParseFailed,
            ErrorKind::NotFound => Self::KernelNotFound,
            ErrorKind::Damaged => Self::DecompressionFailed,
            ErrorKind::OutOfMemory => Self::OutOfMemory,
            _ => Self::InvalidFormat,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kpack error {}: {self:?}", *self as u8)
    }
}

impl std::error::Error for Error {}
