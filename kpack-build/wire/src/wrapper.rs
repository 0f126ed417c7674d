//! The record that a binary hands to `__hipRegisterFatBinary`: three little-endian words.

/// The first word of a wrapper whose second points at a bundle: the magic, and version 1.
pub const FAT: u64 = u64::from_le_bytes(*b"FPIH\x01\0\0\0");

/// The first word of a wrapper whose second points at the marker, and whose third is an index.
pub const SPLIT: u64 = u64::from_le_bytes(*b"HIPK\x01\0\0\0");
