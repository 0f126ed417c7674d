//! Gives a new file its disk space before the file is written.

use std::fs::File;
use std::ops::Range;

/// Allocates `range` of `file`, if that makes writing it faster. The caller must have the bytes to fill it.
///
/// ext4 otherwise reserves each block as it is written, which takes longer than copying its bytes. Other file
/// systems gain little, and btrfs would not compress the file.
#[cfg(target_os = "linux")]
pub(crate) fn allocate(file: &File, range: Range<u64>) {
    use rustix::fs::{FallocateFlags, fallocate, fstatfs};
    const EXT4_SUPER_MAGIC: rustix::fs::FsWord = 0xef53;
    /// A smaller range would gain little, and would scatter the file over the disk.
    const MIN_SIZE: u64 = 1 << 20;

    let size = range.end - range.start;
    if size >= MIN_SIZE && fstatfs(file).is_ok_and(|system| system.f_type == EXT4_SUPER_MAGIC) {
        // If the disk is full, the write says so.
        let _ = fallocate(file, FallocateFlags::KEEP_SIZE, range.start, size);
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn allocate(_: &File, _: Range<u64>) {}
