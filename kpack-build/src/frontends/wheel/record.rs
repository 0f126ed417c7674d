//! The `RECORD` file.

use crate::frontends::sha256::Digest;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

/// The hash of `digest`, as `RECORD` has it.
pub(super) fn hash_text(digest: Digest) -> String {
    format!("sha256={}", BASE64_URL_SAFE_NO_PAD.encode(digest.hash()))
}

/// The lines for `members`, and for the file itself, which is called `own_name`.
pub(super) fn record(members: Vec<(&str, Digest)>, own_name: &str) -> Vec<u8> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    let row = |(name, digest): (&str, Digest)| {
        let size = digest.size.to_string();
        [name.to_owned(), hash_text(digest), size]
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
