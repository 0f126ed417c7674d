//! Tells files apart by their magic.

use crate::error::Result;
use kpack_format::{ReadAt, bundle};
use serde::Serialize;
use std::fs::File;

/// What a file is, by its first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// An ELF program, library or object file.
    Elf,
    /// A Windows program or DLL.
    Pe,
    /// A static library.
    StaticLibrary,
    /// One or more offload bundles, as in a `.co` file.
    Bundle,
    /// A `.kpack` archive.
    Archive,
    /// Anything else.
    Other,
}

impl Format {
    pub(crate) fn of(file: &File) -> Result<Self> {
        let mut buffer = [0; 32];
        let count = file.read_at(&mut buffer, 0)?;
        Ok(Self::of_bytes(&buffer[..count]))
    }

    /// `start` has the first bytes of a file.
    pub(crate) fn of_bytes(start: &[u8]) -> Self {
        match start {
            [0x7f, b'E', b'L', b'F', ..] => Self::Elf,
            [b'M', b'Z', ..] => Self::Pe,
            bytes if bytes.starts_with(&object::archive::MAGIC) => Self::StaticLibrary,
            bytes if bytes.starts_with(kpack_format::archive::MAGIC) => Self::Archive,
            bytes if bundle::has_magic(bytes) => Self::Bundle,
            _ => Self::Other,
        }
    }
}
