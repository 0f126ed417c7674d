//! What an archive says of itself, in the part of its header that AMD's loader does not read.

use crate::digest::Digest;

/// The size of an archive's header.
pub const HEADER_SIZE: usize = 64;

/// The part of the header that changes with the identity: the checksum, and the identity itself.
pub const IDENTITY: core::ops::Range<usize> = 24..40;

/// An archive that does not have this at offset 16 has no seal.
const TAG: [u8; 4] = *b"SEAL";

/// A header, as its fields lie in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header(pub [u8; HEADER_SIZE]);

impl Default for Header {
    fn default() -> Self {
        Self([0; HEADER_SIZE])
    }
}

/// Why a sealed archive is not the one that a loader looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Misfit {
    /// The archive belongs to another binary, or to another build.
    Identity,
    /// It is for another processor.
    Processor,
}

impl Header {
    fn field<const N: usize>(&self, offset: usize) -> [u8; N] {
        let rest = self.0.get(offset..).unwrap_or_default();
        *rest.first_chunk().unwrap_or(&[0; N])
    }

    fn stored_checksum(&self) -> u64 {
        u64::from_le_bytes(self.field(IDENTITY.start))
    }

    /// Whether it has a seal. Archives of AMD's tools and of our first release have none.
    pub fn is_sealed(&self) -> bool {
        self.field(16) == TAG
    }

    /// How many bundles the table of contents lists, of all binaries together.
    pub fn bundles(&self) -> u32 {
        u32::from_le_bytes(self.field(20))
    }

    /// The identity of the archive's binary, or 0 if the archive serves several binaries.
    pub fn identity(&self) -> u64 {
        u64::from_le_bytes(self.field(32))
    }

    /// The start of the name of the archive's processor. It is empty for an archive of all code.
    pub fn processor(&self) -> &[u8] {
        crate::text::take_until(&mut &self.0[IDENTITY.end..], 0)
    }

    /// FNV-1a over `toc` and the header. The identity joins last, so that it can be set without the table.
    pub fn checksum(&self, toc: &[u8]) -> u64 {
        let mut digest = Digest::EMPTY;
        digest.add(toc);
        digest.add(&self.0[..IDENTITY.start]);
        digest.add(&self.0[IDENTITY.end..]);
        digest.0 ^ self.identity()
    }

    /// Whether the header and the table of contents `toc` are as they were written, if a seal can tell.
    pub fn covers(&self, toc: &[u8]) -> bool {
        self.has_checksum(self.checksum(toc))
    }

    /// Like [`covers`](Self::covers), for a table whose [`checksum`](Self::checksum) is known.
    pub fn has_checksum(&self, checksum: u64) -> bool {
        !self.is_sealed() || checksum == self.stored_checksum()
    }

    /// Compares the seal with the `identity` in a marker and the `processor` in the archive's name.
    pub fn misfit(&self, identity: Option<u64>, processor: &[u8]) -> Option<Misfit> {
        if !self.is_sealed() {
            return None;
        }
        if let Some(identity) = identity
            && identity != self.identity()
        {
            return Some(Misfit::Identity);
        }
        let start = processor.get(..HEADER_SIZE - IDENTITY.end).unwrap_or(processor);
        if start != self.processor() {
            return Some(Misfit::Processor);
        }
        None
    }

    /// Adds a seal with no identity, for the table of contents `toc`.
    pub fn seal(&mut self, bundles: u32, processor: &[u8], toc: &[u8]) {
        self.0[16..20].copy_from_slice(&TAG);
        self.0[20..24].copy_from_slice(&bundles.to_le_bytes());
        for (to, from) in self.0[IDENTITY.end..].iter_mut().zip(processor) {
            *to = *from;
        }
        self.set_words(self.checksum(toc), self.identity());
    }

    /// Records in a sealed archive that it belongs to the binary with this `identity`.
    pub fn set_identity(&mut self, identity: u64) {
        if self.is_sealed() {
            let checksum = self.stored_checksum() ^ self.identity() ^ identity;
            self.set_words(checksum, identity);
        }
    }

    fn set_words(&mut self, checksum: u64, identity: u64) {
        self.0[IDENTITY].copy_from_slice([checksum, identity].map(u64::to_le_bytes).as_flattened());
    }
}
