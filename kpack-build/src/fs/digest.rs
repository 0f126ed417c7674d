//! Hashes of files and of settings.

use super::copy::data_ranges;
use kpack_format::{ReadAt, hash};
use rayon::prelude::*;
use serde::Serialize;
use std::fs::File;
use std::io;

const PIECE: u64 = 256 << 10;

/// A hash of the contents of `file`. Its pieces are read on every core, and holes are not read.
pub(crate) fn digest(file: &File) -> io::Result<u128> {
    let size = file.size()?;
    let data = data_ranges(file, 0..size)
        .into_iter()
        .filter(|range| !range.is_empty());
    let mut pieces: Vec<u64> = data
        .flat_map(|it| it.start / PIECE..it.end.div_ceil(PIECE))
        .collect();
    pieces.dedup();
    let hash_piece = |buffer: &mut Vec<u8>, number: u64| {
        buffer.resize(PIECE.min(size - number * PIECE) as usize, 0);
        file.fill_at(buffer, number * PIECE)?;
        // A piece of zeros counts as the hole that it could be.
        let has_data = buffer.iter().any(|&byte| byte != 0);
        Ok(has_data.then(|| (number, hash(buffer))))
    };
    let hashes = pieces
        .into_par_iter()
        .with_min_len(16)
        .map_init(Vec::new, hash_piece);
    let hashes: Vec<_> = hashes
        .filter_map(Result::transpose)
        .collect::<io::Result<_>>()?;
    Ok(hash_of(&(size, hashes)))
}

fn hash_of(value: &impl Serialize) -> u128 {
    hash(&rmp_serde::to_vec(value).expect("plain data always encodes"))
}

/// Sixteen hex digits that differ whenever `value` does, for a file name or a cache.
pub(crate) fn key(value: &impl Serialize) -> String {
    format!("{:016x}", hash_of(value) as u64)
}
