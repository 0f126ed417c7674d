//! Copies that stay in the kernel where the system allows, and that leave holes as holes.

use super::allocate::allocate;
use super::input::Input;
use crate::error::{Error, Result};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

/// A hole in a shorter range is not worth two system calls.
const MIN_SPARSE: u64 = 64 << 10;

/// The parts of `range` in `file` that are not holes.
pub(super) fn data_ranges(file: &File, range: Range<u64>) -> Vec<Range<u64>> {
    let (mut ranges, mut rest) = (Vec::new(), range);
    while !rest.is_empty() {
        let found = (rest.end - rest.start >= MIN_SPARSE).then(|| next_data(file, rest.start));
        let data = found.flatten().unwrap_or(rest.clone());
        ranges.push(data.start.min(rest.end)..data.end.min(rest.end));
        rest.start = data.end;
    }
    ranges
}

/// `None` if the system does not say.
#[cfg(any(target_os = "linux", target_os = "macos", target_os = "freebsd"))]
fn next_data(file: &File, offset: u64) -> Option<Range<u64>> {
    use rustix::fs::{SeekFrom, seek};
    match seek(file, SeekFrom::Data(offset)) {
        Err(rustix::io::Errno::NXIO) => Some(u64::MAX..u64::MAX),
        start => Some(start.ok()?..seek(file, SeekFrom::Hole(start.ok()?)).ok()?)
            .filter(|it| !it.is_empty()),
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos", target_os = "freebsd")))]
fn next_data(_: &File, _: u64) -> Option<Range<u64>> {
    None
}

/// Copies `from` of `old` to the offset `to` of `new`, which must be empty there. The caller sets
/// the length of `new`, since a hole at the end writes nothing.
pub(crate) fn copy_range(mut old: &File, from: Range<u64>, mut new: &File, to: u64) -> Result<()> {
    for data in data_ranges(old, from.clone()) {
        let start = to + (data.start - from.start);
        let size = data.end - data.start;
        allocate(new, start..start + size);
        old.seek(SeekFrom::Start(data.start))?;
        new.seek(SeekFrom::Start(start))?;
        if io::copy(&mut old.take(size), &mut new)? < size {
            return Err(Error::new("it shrank while it was read"));
        }
    }
    Ok(())
}

/// Copies `old`, which has `size` bytes and has not been read yet, into the empty file `new`.
pub(crate) fn copy_whole(mut old: &File, size: u64, mut new: &File) -> Result<()> {
    if size < MIN_SPARSE {
        return Ok(io::copy(&mut old, &mut new).map(drop)?);
    }
    copy_range(old, 0..size, new, 0)?;
    Ok(new.set_len(size)?)
}

pub(crate) fn copy_symlink(from: &Input, to: &Path) -> io::Result<()> {
    let target = std::fs::read_link(&from.source)?;
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(target, to)?;
        // Only root may give a file away.
        let _ = std::os::unix::fs::lchown(to, Some(from.stat.owner.0), Some(from.stat.owner.1));
        Ok(())
    }
    #[cfg(windows)]
    match from.source.is_dir() {
        true => std::os::windows::fs::symlink_dir(target, to),
        false => std::os::windows::fs::symlink_file(target, to),
    }
}

/// Copies the file or symlink `from` to the free path `to`, with its access.
pub(crate) fn copy_entry(from: &Input, to: &Path) -> Result<()> {
    use crate::error::At;
    if from.stat.kind == super::stat::Kind::Symlink {
        return copy_symlink(from, to).at(to);
    }
    let new = File::create_new(to).at(to)?;
    copy_whole(&from.open()?, from.stat.size, &new).at(to)?;
    super::access::Access::of(from)?
        .apply(&new)
        .map(drop)
        .at(to)
}
