//! Looks through whole files in bounded memory.

use super::input::Input;
use super::stat::Kind;
use crate::error::Result;
use kpack_format::ReadAt;
use memchr::memmem;

const STEP: usize = 256 << 10;

/// The offset and length of each piece of `size` bytes. Neighbours share `overlap` bytes.
fn pieces(size: u64, overlap: usize) -> impl Iterator<Item = (u64, usize)> {
    (0..size).step_by(STEP).map(move |offset| {
        (
            offset,
            (size - offset).min((STEP + overlap) as u64) as usize,
        )
    })
}

/// Whether any of the short `needles` occurs in `file`.
pub(crate) fn contains_any(file: &impl ReadAt, needles: &[&[u8]]) -> Result<bool> {
    let overlap = needles.iter().map(|needle| needle.len()).max().unwrap_or(0);
    let mut piece = Vec::new();
    for (offset, length) in pieces(file.size()?, overlap) {
        piece.resize(length, 0);
        file.fill_at(&mut piece, offset)?;
        if needles
            .iter()
            .any(|needle| memmem::find(&piece, needle).is_some())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) fn same_contents(a: &impl ReadAt, b: &(impl ReadAt + ?Sized)) -> Result<bool> {
    same_contents_from(a, b, 0)
}

pub(crate) fn same_contents_from(
    a: &impl ReadAt,
    b: &(impl ReadAt + ?Sized),
    start: u64,
) -> Result<bool> {
    let size = a.size()?;
    if size != b.size()? {
        return Ok(false);
    }
    let (mut left, mut right) = (Vec::new(), Vec::new());
    for (offset, length) in pieces(size.saturating_sub(start), 0) {
        left.resize(length, 0);
        right.resize(length, 0);
        a.fill_at(&mut left, start + offset)?;
        b.fill_at(&mut right, start + offset)?;
        if left != right {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether two inputs are equal files, or symlinks with the same text.
pub(crate) fn same_entry(a: &Input, b: &Input) -> Result<bool> {
    Ok(match (a.stat.kind, b.stat.kind) {
        (Kind::File, Kind::File) => same_contents(&a.open()?, &b.open()?)?,
        (Kind::Symlink, Kind::Symlink) => {
            fs_err::read_link(&a.source)? == fs_err::read_link(&b.source)?
        }
        _ => false,
    })
}

/// The NUL-terminated strings in `file` that hold one of `needles`. Of a long one it keeps the end.
pub(crate) fn c_strings_with(
    file: &impl ReadAt,
    needles: &[&[u8]],
) -> Result<std::collections::BTreeSet<String>> {
    const REACH: u64 = 200;
    let (size, mut piece, mut found) =
        (file.size()?, Vec::new(), std::collections::BTreeSet::new());
    for (offset, length) in pieces(size, REACH as usize) {
        piece.resize(length, 0);
        file.fill_at(&mut piece, offset)?;
        for at in needles
            .iter()
            .flat_map(|needle| memmem::find_iter(&piece, needle))
            .map(|at| offset + at as u64)
        {
            let start = at.saturating_sub(REACH);
            let mut around = vec![0; (size.min(at + REACH) - start) as usize];
            file.fill_at(&mut around, start)?;
            let (before, after) = around.split_at((at - start) as usize);
            let is_end = |byte: &u8| !byte.is_ascii_graphic();
            let parts = [before.rsplit(is_end).next(), after.split(is_end).next()]
                .map(Option::unwrap_or_default);
            found.insert(String::from_utf8_lossy(&parts.concat()).into_owned());
        }
    }
    Ok(found)
}
