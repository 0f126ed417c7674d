//! Looks through whole files in bounded memory.

use crate::error::Result;
use kpack_format::ReadAt;
use memchr::memmem;

const STEP: usize = 256 << 10;

/// The offset and length of each piece of `size` bytes. Neighbours share `overlap` bytes.
fn pieces(size: u64, overlap: usize) -> impl Iterator<Item = (u64, usize)> {
    (0..size)
        .step_by(STEP)
        .map(move |offset| (offset, (size - offset).min((STEP + overlap) as u64) as usize))
}

/// Whether any of the short `needles` occurs in `file`.
pub(crate) fn contains_any(file: &impl ReadAt, needles: &[&[u8]]) -> Result<bool> {
    let overlap = needles.iter().map(|needle| needle.len()).max().unwrap_or(0);
    let mut piece = Vec::new();
    for (offset, length) in pieces(file.size()?, overlap) {
        piece.resize(length, 0);
        file.fill_at(&mut piece, offset)?;
        if needles.iter().any(|needle| memmem::find(&piece, needle).is_some()) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) fn same_contents(a: &impl ReadAt, b: &(impl ReadAt + ?Sized)) -> Result<bool> {
    let size = a.size()?;
    if size != b.size()? {
        return Ok(false);
    }
    let (mut left, mut right) = (Vec::new(), Vec::new());
    for (offset, length) in pieces(size, 0) {
        left.resize(length, 0);
        right.resize(length, 0);
        a.fill_at(&mut left, offset)?;
        b.fill_at(&mut right, offset)?;
        if left != right {
            return Ok(false);
        }
    }
    Ok(true)
}
