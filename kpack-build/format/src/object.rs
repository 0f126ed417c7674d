//! The size limit and the hash of code objects.

pub use kpack_wire::archive::MAX_OBJECT_SIZE;

/// The XXH3-128 hash by which code objects are told apart.
#[cfg(not(hash_in_c))]
pub fn hash(bytes: &[u8]) -> u128 {
    twox_hash::XxHash3_128::oneshot(bytes)
}

/// The XXH3-128 hash by which code objects are told apart.
#[cfg(hash_in_c)]
#[expect(unsafe_code, reason = "this is a C boundary; `build.rs` says why there is one")]
pub fn hash(bytes: &[u8]) -> u128 {
    unsafe extern "C" {
        fn kpack_xxh3_128(bytes: *const u8, size: usize, halves: &mut [u64; 2]);
    }
    let mut halves = [0; 2];
    // SAFETY: the function reads `size` bytes, and writes only the two halves.
    unsafe { kpack_xxh3_128(bytes.as_ptr(), bytes.len(), &mut halves) };
    u128::from(halves[1]) << 64 | u128::from(halves[0])
}
