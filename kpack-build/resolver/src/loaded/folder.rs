//! The names in a folder.

use super::sys::{Arena, File};
use crate::catalog::Fault;
use kpack_wire::text::take_until;

/// A `linux_dirent64` has `d_ino` and `d_off`, then `d_reclen` and `d_type`, then the name.
const D_RECLEN: usize = 16;
const D_NAME: usize = 19;

/// Calls `visit` with each name in the folder whose path is made of `parts`.
pub fn for_each_name<'a>(
    arena: &'a Arena,
    parts: &[&[u8]],
    mut visit: impl FnMut(&'a [u8]),
) -> Result<(), Fault> {
    let folder = File::open(arena, parts)?;
    loop {
        let buffer = arena.bytes(16 << 10).ok_or(Fault::NO_MEMORY)?;
        let size = folder.read_entries(buffer)?;
        if size == 0 {
            return Ok(());
        }
        let mut entries = buffer.get(..size).unwrap_or_default();
        while let (Some(&[low, high, ..]), Some(mut name)) =
            (entries.get(D_RECLEN..), entries.get(D_NAME..))
        {
            visit(take_until(&mut name, 0));
            entries =
                entries.get(usize::from(u16::from_le_bytes([low, high]))..).unwrap_or_default();
        }
    }
}
