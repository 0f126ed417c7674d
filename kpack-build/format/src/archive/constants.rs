//! The fixed values of the format.

/// The first bytes of an archive.
pub const MAGIC: &[u8; 4] = b"KPAK";

pub(super) const VERSION: u32 = 1;
pub(super) const HEADER_SIZE: u64 = 64;

/// Limits of AMD's loader on the `zstd-per-kernel` scheme.
pub(super) const MAX_ZSTD_SIZE: u64 = 4 << 30;
pub(super) const MAX_FRAMES: u32 = 1 << 20;
