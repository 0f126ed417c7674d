//! Turns a code object into what an archive stores. This is the slow step, so it stands apart from
//! the writer and runs on any thread.

use crate::error::Result;
use std::fmt;
use zstd::zstd_safe::{CParameter, compress_bound};

/// The largest window that every zstd decoder accepts by default. Kernels that come from one
/// template repeat over many megabytes.
const WINDOW_LOG: u32 = 27;

/// A larger object is compressed in pieces on several threads, since a library may have only one.
/// The choice depends on nothing but the size, so the bytes do not depend on the number of threads.
const MAX_WHOLE: usize = 64 << 20;
const PIECE_SIZE: u32 = 16 << 20;
/// Each piece looks back over 1/32 of the window.
const OVERLAP_LOG: u32 = 4;

/// How an archive stores its objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// As they are.
    None,
    /// Each as one zstd frame, with its content size and a checksum.
    Zstd {
        /// The zstd level.
        level: i32,
    },
}

/// A code object, ready to store.
#[derive(Clone, Debug)]
pub struct Encoded {
    pub(crate) stored: Vec<u8>,
    pub(crate) size: u64,
    pub(crate) hash: u128,
}

impl Encoded {
    /// How many bytes an archive stores for it.
    pub fn stored_size(&self) -> u64 {
        self.stored.len() as u64
    }

    /// What an archive stores.
    pub fn bytes(&self) -> &[u8] {
        &self.stored
    }

    /// The [`hash`](crate::hash) of the code object.
    pub fn hash(&self) -> u128 {
        self.hash
    }
}

/// Encodes code objects, and keeps its tables from one to the next.
pub struct Encoder {
    zstd: Option<zstd::bulk::Compressor<'static>>,
    threads: u32,
}

impl Encoder {
    /// An encoder for archives of this `compression`, which may use `threads` for a huge object.
    pub fn new(compression: Compression, threads: usize) -> Result<Self> {
        let threads = threads.clamp(1, 64) as u32;
        let Compression::Zstd { level } = compression else {
            return Ok(Self {
                zstd: None,
                threads,
            });
        };
        let mut zstd = zstd::bulk::Compressor::new(level)?;
        zstd.set_parameter(CParameter::ChecksumFlag(true))?;
        zstd.set_parameter(CParameter::WindowLog(WINDOW_LOG))?;
        zstd.set_parameter(CParameter::JobSize(PIECE_SIZE))?;
        zstd.set_parameter(CParameter::OverlapSizeLog(OVERLAP_LOG))?;
        Ok(Self {
            zstd: Some(zstd),
            threads,
        })
    }

    /// Hashes and compresses `object`.
    pub fn encode(&mut self, object: &[u8]) -> Result<Encoded> {
        let stored = self.compress(object, false)?;
        Ok(Encoded {
            stored,
            size: object.len() as u64,
            hash: crate::object::hash(object),
        })
    }

    /// `bytes` as a zstd frame, or a copy of them if this encoder does not compress.
    pub(crate) fn compress(&mut self, bytes: &[u8], has_far_repeats: bool) -> Result<Vec<u8>> {
        let mut stored = Vec::new();
        match &mut self.zstd {
            None => {
                stored.try_reserve_exact(bytes.len())?;
                stored.extend_from_slice(bytes);
            }
            Some(zstd) => {
                let workers = if bytes.len() > MAX_WHOLE {
                    self.threads
                } else {
                    0
                };
                zstd.set_parameter(CParameter::NbWorkers(workers))?;
                zstd.set_parameter(CParameter::EnableLongDistanceMatching(has_far_repeats))?;
                // Only the pages that the frame fills are ever touched.
                stored.try_reserve_exact(compress_bound(bytes.len()))?;
                zstd.compress_to_buffer(bytes, &mut stored)?;
                stored.shrink_to_fit();
            }
        }
        Ok(stored)
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder").finish_non_exhaustive()
    }
}
