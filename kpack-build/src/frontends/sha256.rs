//! The SHA-256 hashes that wheels and downloads list.

use sha2::{Digest as _, Sha256};
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::Path;

/// The hash and size of what it has been given.
#[derive(Clone, Default)]
pub(super) struct Digest {
    hasher: Sha256,
    pub size: u64,
}

impl Digest {
    pub fn of_file(path: &Path) -> io::Result<Self> {
        let mut file = BufReader::with_capacity(256 << 10, File::open(path)?);
        let mut hashing = Hashing(io::sink(), Self::default());
        io::copy(&mut file, &mut hashing)?;
        Ok(hashing.1)
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
    }

    pub fn hash(self) -> [u8; 32] {
        self.hasher.finalize().into()
    }

    pub fn hex(self) -> String {
        self.hash().map(|byte| format!("{byte:02x}")).concat()
    }
}

/// Hashes what passes through it.
pub(super) struct Hashing<W>(pub W, pub Digest);

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .write(bytes)
            .inspect(|&count| self.1.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
