//! Hashes of files and of settings.

use super::copy::data_ranges;
use kpack_format::{ReadAt, hash};
use rayon::prelude::*;
use serde::Serialize;
use std::collections::HashMap;
use std::fs::File;
use std::io;

const PIECE: u64 = 256 << 10;

/// The hashes of the pieces of a file that were written in one go. [`digest`] need not read those back.
#[derive(Debug, Default)]
pub(crate) struct KnownPieces(HashMap<u64, Option<u128>>);

impl KnownPieces {
    /// Takes note that the file now has `bytes` at `offset`.
    pub fn write(&mut self, offset: u64, bytes: &[u8]) {
        let end = offset + bytes.len() as u64;
        for number in offset / PIECE..end.div_ceil(PIECE) {
            let start = number * PIECE;
            if offset <= start && start + PIECE <= end {
                let piece = &bytes[(start - offset) as usize..][..PIECE as usize];
                self.0.insert(number, hash_piece(piece));
            } else {
                self.0.remove(&number);
            }
        }
    }
}

/// A piece of zeros has no hash, like the hole that it could be.
fn hash_piece(piece: &[u8]) -> Option<u128> {
    piece.iter().any(|&byte| byte != 0).then(|| hash(piece))
}

/// A hash of the contents of `file`. Its pieces are read on every core, except for holes and the `known` ones.
pub(crate) fn digest(file: &File, known: &KnownPieces) -> io::Result<u128> {
    let size = file.size()?;
    let data = data_ranges(file, 0..size)
        .into_iter()
        .filter(|range| !range.is_empty());
    let mut pieces: Vec<u64> = data
        .flat_map(|it| it.start / PIECE..it.end.div_ceil(PIECE))
        .collect();
    pieces.dedup();
    let numbered_hash = |buffer: &mut Vec<u8>, number: u64| {
        let hash = match known.0.get(&number) {
            Some(&hash) => hash,
            None => {
                buffer.resize(PIECE.min(size - number * PIECE) as usize, 0);
                file.fill_at(buffer, number * PIECE)?;
                hash_piece(buffer)
            }
        };
        Ok(hash.map(|hash| (number, hash)))
    };
    let hashes = pieces
        .into_par_iter()
        .with_min_len(16)
        .map_init(Vec::new, numbered_hash);
    let hashes: Vec<_> = hashes
        .filter_map(Result::transpose)
        .collect::<io::Result<_>>()?;
    Ok(hash_of(&(size, hashes)))
}

/// The [`digest`] of a file that holds `bytes`.
pub(crate) fn digest_of_bytes(bytes: &[u8]) -> u128 {
    let mut hashes = Vec::new();
    for (number, piece) in bytes.chunks(PIECE as usize).enumerate() {
        if let Some(hash) = hash_piece(piece) {
            hashes.push((number as u64, hash));
        }
    }
    hash_of(&(bytes.len() as u64, hashes))
}

fn hash_of(value: &impl Serialize) -> u128 {
    hash(&rmp_serde::to_vec(value).expect("plain data always encodes"))
}

/// Sixteen hex digits that differ whenever `value` does, for a file name or a cache.
pub(crate) fn key(value: &impl Serialize) -> String {
    format!("{:016x}", hash_of(value) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{Seek, SeekFrom, Write};

    #[test]
    fn a_digest_depends_only_on_the_contents() {
        let piece = PIECE as usize;
        // Whole pieces, a hole, written zeros, and a change to a piece that was known.
        let writes = [
            (100, vec![1; 3 * piece]),
            (5 * piece, vec![0; piece]),
            (6 * piece, vec![2; piece + 7]),
            (piece + 5, vec![3; 1]),
        ];
        let mut file = tempfile::tempfile().unwrap();
        let mut known = KnownPieces::default();
        let mut contents = vec![0; 7 * piece + 7];
        for (offset, bytes) in writes {
            file.seek(SeekFrom::Start(offset as u64)).unwrap();
            file.write_all(&bytes).unwrap();
            known.write(offset as u64, &bytes);
            contents[offset..][..bytes.len()].copy_from_slice(&bytes);
        }
        assert_eq!(known.0.len(), 3);
        let read_back = digest(&file, &KnownPieces::default()).unwrap();
        assert_eq!(digest(&file, &known).unwrap(), read_back);
        assert_eq!(digest_of_bytes(&contents), read_back);
    }
}
