//! The `.kpack` archive, version 1: a header, the stored code objects, and a table of contents.

mod encode;
mod read;
mod toc;
mod write;

pub use encode::{Compression, Encoded, Encoder};
pub use read::Archive;
pub use toc::Entry;
pub use write::Writer;

/// The first bytes of an archive.
pub const MAGIC: &[u8; 4] = b"KPAK";

const VERSION: u32 = 1;
const HEADER_SIZE: u64 = 64;

/// Limits of AMD's loader on the `zstd-per-kernel` scheme.
const MAX_ZSTD_SIZE: u64 = 4 << 30;
const MAX_FRAMES: u32 = 1 << 20;
