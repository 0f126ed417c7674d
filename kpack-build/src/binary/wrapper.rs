//! The 24-byte record that a binary hands to `__hipRegisterFatBinary`.

use super::region::Region;
use super::table;
use crate::error::{Error, Result};
use kpack_wire::wrapper::{FAT, SPLIT};
use object::{LittleEndian as LE, U64};
use std::fs::File;

const SIZE: u64 = 24;

/// The offset of the pointer in a wrapper.
pub(super) const POINTER: u64 = 8;

#[derive(Clone, Debug)]
pub(super) struct Wrapper {
    pub offset: u64,
    pub address: u64,
    pub split: bool,
    /// The address that it holds once loaded, if that is in this binary.
    pub pointer: Option<u64>,
    pub index: u32,
}

/// Reads the wrappers in `section`, with the pointers as stored. Sanitizers put zeros between them.
pub(super) fn read_all(file: &File, section: Region) -> Result<Vec<Wrapper>> {
    let mut wrappers: Vec<Wrapper> = Vec::new();
    let mut words_left = 0;
    table::for_each(file, section.file_range(), |offset, word: &U64<LE>| {
        let word = word.get(LE);
        match (words_left, wrappers.last_mut()) {
            (2, Some(wrapper)) => wrapper.pointer = Some(word),
            (1, Some(wrapper)) => wrapper.index = word as u32,
            _ if word == 0 => return Ok(()),
            _ => {
                if ![FAT, SPLIT].contains(&word) {
                    return Err(Error::new(format!(
                        "the wrapper at offset {offset:#x} is damaged"
                    )));
                }
                let address = section.address + (offset - section.offset);
                let split = word == SPLIT;
                wrappers.push(Wrapper {
                    offset,
                    address,
                    split,
                    pointer: None,
                    index: 0,
                });
                words_left = 3;
            }
        }
        words_left -= 1;
        Ok(())
    })?;
    if words_left > 0 {
        return Err(Error::new("the last wrapper is cut short"));
    }
    Ok(wrappers)
}

/// The split wrappers anywhere in `segment`, for a binary whose section headers are gone.
pub(super) fn find_split(file: &File, segment: Region) -> Result<Vec<Wrapper>> {
    let (mut starts, padding) = (Vec::new(), segment.address.wrapping_neg() % 8);
    let range = segment.offset + padding.min(segment.size)..segment.offset + segment.size;
    table::for_each(file, range, |offset, word: &U64<LE>| {
        let fits = offset + SIZE <= segment.offset + segment.size;
        starts.extend((fits && word.get(LE) == SPLIT).then_some(offset));
        Ok(())
    })?;
    let read = |offset| {
        read_all(
            file,
            Region {
                offset,
                address: segment.address + (offset - segment.offset),
                size: SIZE,
            },
        )
    };
    Ok(starts
        .into_iter()
        .map(read)
        .collect::<Result<Vec<_>>>()?
        .concat())
}

/// A wrapper that tells HIP to load bundle `index` through the marker at `marker_address`.
pub(super) fn split_bytes(marker_address: u64, index: u32) -> Vec<u8> {
    [SPLIT, marker_address, index.into()]
        .map(u64::to_le_bytes)
        .concat()
}

/// A wrapper that hands HIP the bundle at `address`.
pub(super) fn fat_bytes(address: u64) -> Vec<u8> {
    [FAT, address, 0].map(u64::to_le_bytes).concat()
}
