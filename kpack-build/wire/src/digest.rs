//! FNV-1a, a hash whose code is small enough for the resolver.

/// The hash of the bytes that have been added so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest(pub u64);

impl Digest {
    /// The hash of nothing: FNV's offset basis.
    pub const EMPTY: Self = Self(0xcbf2_9ce4_8422_2325);

    const PRIME: u64 = 0x100_0000_01b3;

    /// Appends `bytes` to what is hashed.
    pub fn add(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(Self::PRIME);
        }
    }
}
