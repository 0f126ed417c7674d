//! The names in a folder, and where a symlink leads.

use super::sys::{self, File};
use crate::catalog::Fault;
use crate::loaded::Arena;
use crate::loaded::search::folder_of;
use kpack_wire::text::take_until;

/// The most symlinks that Linux follows in one path.
const MAX_SYMLINKS: usize = 40;

/// A `linux_dirent64` has `d_ino` and `d_off`, then `d_reclen` and `d_type`, then the name.
const D_RECLEN: usize = 16;
const D_NAME: usize = 19;

const BUFFER_SIZE: usize = 16 << 10;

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

/// A path of the same file whose last part is no symlink. The kernel follows those in the other parts.
pub fn follow_links<'a>(arena: &'a Arena, mut path: &'a [u8]) -> &'a [u8] {
    for _ in 0..MAX_SYMLINKS {
        let Some(target) = sys::read_link(arena, path) else {
            break;
        };
        let folder = if target.starts_with(b"/") {
            &[]
        } else {
            folder_of(path)
        };
        path = arena.join(&[folder, target]).unwrap_or(path);
    }
    path
}
