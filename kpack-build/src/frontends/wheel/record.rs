//! The `RECORD` file.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest as _, Sha256};
use std::io::{self, Write};

/// The hash and size of what has been written to it.
#[derive(Clone, Default)]
pub(super) struct Digest(Sha256, u64);

impl Digest {
    /// The hash, as `RECORD` has it.
    pub fn text(self) -> String {
        format!(
            "sha256={}",
            BASE64_URL_SAFE_NO_PAD.encode(self.0.finalize())
        )
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
        self.1 += bytes.len() as u64;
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

/// The lines for `members`, and for the file itself, which is called `own_name`.
pub(super) fn record(members: Vec<(&str, Digest)>, own_name: &str) -> Vec<u8> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    let row = |(name, digest): (&str, Digest)| {
        let size = digest.1.to_string();
        [name.to_owned(), digest.text(), size]
    };
    for row in members
        .into_iter()
        .map(row)
        .chain([[own_name, "", ""].map(str::to_owned)])
    {
        csv.write_record(row).expect("a vector takes any write");
    }
    csv.into_inner().expect("a vector takes any write")
}
