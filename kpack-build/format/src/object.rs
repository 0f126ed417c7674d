//! What holds for every code object.

/// The largest code object that is read or written: 16 GiB.
pub const MAX_OBJECT_SIZE: u64 = 16 << 30;

/// The XXH3-128 hash by which code objects are told apart.
pub fn hash(bytes: &[u8]) -> u128 {
    twox_hash::XxHash3_128::oneshot(bytes)
}
