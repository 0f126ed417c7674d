//! The folder of a path, and the names in a folder.

use super::sys::{Arena, File};
use crate::catalog::Fault;
use kpack_wire::text::{split_after_last, take_until};

/// A `linux_dirent64` has `d_ino` and `d_off`, then `d_reclen` and `d_type`, then the name.
const D_RECLEN: usize = 16;
const D_NAME: usize = 19;

const BUFFER_SIZE: usize = 16 << 10;

/// All of `path` before its last part. That is empty, or ends in a slash.
pub fn folder_of(path: &[u8]) -> &[u8] {
    let (folder, _) = split_after_last(path, b'/');
    folder
}

/// Calls `visit` with each name in the folder whose path is made of `parts`.
pub fn for_each_name<'a>(
    arena: &'a Arena,
    parts: &[&[u8]],
    mut visit: impl FnMut(&'a [u8]),
) -> Result<(), Fault> {
    let folder = File::open(arena, parts)?;
    loop {
        let buffer = arena.bytes(BUFFER_SIZE).ok_or(Fault::NO_MEMORY)?;
        let size = folder.read_entries(buffer)?;
        if size == 0 {
            return Ok(());
        }
        let mut entries = buffer.get(..size).unwrap_or_default();
        while let Some(mut name) = entries.get(D_NAME..) {
            visit(take_until(&mut name, 0));
            entries = after_first(entries).unwrap_or_default();
        }
    }
}

/// The entries that follow the first of `entries`.
fn after_first(entries: &[u8]) -> Option<&[u8]> {
    let d_reclen = u16::from_le_bytes(*entries.get(D_RECLEN..)?.first_chunk()?);
    entries.get(usize::from(d_reclen)..)
}
