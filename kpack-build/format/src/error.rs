use std::{fmt, io};

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// What kind of thing went wrong. The kinds follow the error codes of the runtime's C ABI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Reading or writing failed, or the data ends early.
    Io,
    /// The data breaks its format.
    Invalid,
    /// The data is of a version or size that is not supported.
    Unsupported,
    /// A table of contents or a marker is not the MessagePack that it should be.
    MessagePack,
    /// An archive lacks the code object that its table of contents names.
    NotFound,
    /// Stored code does not decode to what was stored.
    Damaged,
    /// There is not enough memory for a code object.
    OutOfMemory,
}

/// An error whose message names the cause. The caller knows the file.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::new(ErrorKind::Io, "the data ends early"),
            _ => Self::new(ErrorKind::Io, error.to_string()),
        }
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(_: std::collections::TryReserveError) -> Self {
        Self::new(
            ErrorKind::OutOfMemory,
            "not enough memory for a code object",
        )
    }
}
