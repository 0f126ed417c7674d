//! The size limit and the hash of code objects.

pub use kpack_wire::archive::MAX_OBJECT_SIZE;

/// The XXH3-128 hash by which code objects are told apart.
pub fn hash(bytes: &[u8]) -> u128 {
    twox_hash::XxHash3_128::oneshot(bytes)
}
