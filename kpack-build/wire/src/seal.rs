//! What an archive says of itself, in the part of its header that AMD's loader does not read.

use crate::digest::Digest;
use crate::text::take_until;
use core::ops::Range;

/// The size of an archive's header.
pub const HEADER_SIZE: usize = 64;

/// Where each field of the seal begins in the header.
const TAG_OFFSET: usize = 16;
const BUNDLES_OFFSET: usize = 20;
const CHECKSUM_OFFSET: usize = 24;
const IDENTITY_OFFSET: usize = 32;
const PROCESSOR_OFFSET: usize = 40;

/// The part of the header that changes with the identity: the checksum, and the identity itself.
pub const IDENTITY: Range<usize> = CHECKSUM_OFFSET..PROCESSOR_OFFSET;

/// An archive that does not have this tag has no seal.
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
        u64::from_le_bytes(self.field(CHECKSUM_OFFSET))
    }

    /// Whether it has a seal. Archives of AMD's tools and of our first release have none.
    pub fn is_sealed(&self) -> bool {
        self.field(TAG_OFFSET) == TAG
    }

    /// How many bundles the table of contents lists, of all binaries together.
    pub fn bundles(&self) -> u32 {
        u32::from_le_bytes(self.field(BUNDLES_OFFSET))
    }

    /// The identity of the archive's binary, or 0 if the archive serves several binaries.
    pub fn identity(&self) -> u64 {
        u64::from_le_bytes(self.field(IDENTITY_OFFSET))
    }

    /// The start of the name of the archive's processor. It is empty for an archive of all code.
    pub fn processor(&self) -> &[u8] {
        let mut padded = &self.0[PROCESSOR_OFFSET..];
        take_until(&mut padded, 0)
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
        let start = processor
            .get(..HEADER_SIZE - PROCESSOR_OFFSET)
            .unwrap_or(processor);
        if start != self.processor() {
            return Some(Misfit::Processor);
        }
        None
    }

    /// Adds a seal with no identity, for the table of contents `toc`.
    pub fn seal(&mut self, bundles: u32, processor: &[u8], toc: &[u8]) {
        self.set_field(TAG_OFFSET, &TAG);
        self.set_field(BUNDLES_OFFSET, &bundles.to_le_bytes());
        self.set_field(PROCESSOR_OFFSET, processor);
        let checksum = self.checksum(toc);
        self.set_field(CHECKSUM_OFFSET, &checksum.to_le_bytes());
    }

    /// Records in a sealed archive that it belongs to the binary with this `identity`.
    pub fn set_identity(&mut self, identity: u64) {
        if self.is_sealed() {
            let checksum = self.stored_checksum() ^ self.identity() ^ identity;
            self.set_field(CHECKSUM_OFFSET, &checksum.to_le_bytes());
            self.set_field(IDENTITY_OFFSET, &identity.to_le_bytes());
        }
    }

    /// What does not fit in the header is cut off.
    fn set_field(&mut self, offset: usize, bytes: &[u8]) {
        for (to, from) in self.0.iter_mut().skip(offset).zip(bytes) {
            *to = *from;
        }
    }
}
