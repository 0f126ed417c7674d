//! Files and folders.

use super::kernel32::*;
use super::text::{ask, narrow, plain_path, verbatim_path};
use crate::catalog::{Fault, Source};
use crate::loaded::Arena;

/// One call of `ReadFile` takes a size of 32 bits.
const MAX_READ_SIZE: usize = 1 << 30;

/// Whether `fault` says that nothing has the path.
pub fn is_absent(fault: Fault) -> bool {
    matches!(fault, ERROR_FILE_NOT_FOUND | ERROR_PATH_NOT_FOUND)
}

pub fn is_denied(fault: Fault) -> bool {
    fault == ERROR_ACCESS_DENIED
}

pub fn is_out_of_descriptors(fault: Fault) -> bool {
    fault == ERROR_TOO_MANY_OPEN_FILES
}

/// A file that is open for reading.
pub struct File(pub(super) Handle);

impl File {
    /// Opens the file whose path is made of `parts`. An installer can still rename it, as it can a loaded DLL.
    pub fn open(arena: &Arena, parts: &[&[u8]]) -> Result<Self, Fault> {
        let path = verbatim_path(arena, parts).ok_or(Fault::NO_MEMORY)?;
        let sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
        // SAFETY: it only reads the path, which a zero follows.
        let handle =
            unsafe { CreateFileW(path.as_ptr(), GENERIC_READ, sharing, 0, OPEN_EXISTING, 0, 0) };
        check(handle != INVALID_HANDLE_VALUE)?;
        Ok(Self(handle))
    }

    /// Fails unless the path leads somewhere. It needs no right to read what is there.
    pub fn reach(arena: &Arena, parts: &[&[u8]]) -> Result<(), Fault> {
        let path = verbatim_path(arena, parts).ok_or(Fault::NO_MEMORY)?;
        // SAFETY: it only reads the path, which a zero follows.
        check(unsafe { GetFileAttributesW(path.as_ptr()) } != INVALID_FILE_ATTRIBUTES)
    }
}

impl Source for File {
    fn size(&self) -> u64 {
        let mut size = 0;
        // SAFETY: it writes only the size.
        unsafe { GetFileSizeEx(self.0, &mut size) };
        size
    }

    fn fill_at(&self, buffer: &mut [u8], mut offset: u64) -> Result<(), Fault> {
        for part in buffer.chunks_mut(MAX_READ_SIZE) {
            let size = part.len() as u32;
            let mut place = Overlapped {
                offset,
                ..Overlapped::default()
            };
            let mut done = 0;
            // SAFETY: it writes only this part. The handle is synchronous, so the read ends with the call.
            check(
                unsafe { ReadFile(self.0, part.as_mut_ptr(), size, &mut done, &mut place) } != 0,
            )?;
            if done != size {
                return Err(Fault::DAMAGED);
            }
            offset += u64::from(size);
        }
        Ok(())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own.
        unsafe { CloseHandle(self.0) };
    }
}

/// Calls `visit` with each name in the folder whose path is made of `parts`.
pub fn for_each_name<'a>(
    arena: &'a Arena,
    parts: &[&[u8]],
    mut visit: impl FnMut(&'a [u8]),
) -> Result<(), Fault> {
    let folder = arena.join(parts).ok_or(Fault::NO_MEMORY)?;
    let pattern = verbatim_path(arena, &[folder, br"\*"]).ok_or(Fault::NO_MEMORY)?;
    let mut found = FindData {
        attributes_times_and_sizes: [0; _],
        file_name: [0; _],
        alternate_file_name: [0; _],
    };
    // SAFETY, here and below: a zero follows the pattern, and they write only `found`.
    let search = unsafe { FindFirstFileW(pattern.as_ptr(), &mut found) };
    check(search != INVALID_HANDLE_VALUE)?;
    loop {
        let name = found.file_name.split(|&unit| unit == 0).next();
        if let Some(name) = narrow(arena, name.unwrap_or_default()) {
            visit(name);
        }
        if unsafe { FindNextFileW(search, &mut found) } == 0 {
            break;
        }
    }
    unsafe { FindClose(search) };
    Ok(())
}

/// A path of the same file without symlinks and junctions. Windows takes `..` out of a path before it follows them.
pub fn follow_links<'a>(arena: &'a Arena, path: &'a [u8]) -> &'a [u8] {
    let Ok(file) = File::open(arena, &[path]) else {
        return path;
    };
    // SAFETY: it writes only the buffer.
    let real = ask(arena, |buffer, capacity| unsafe {
        GetFinalPathNameByHandleW(file.0, buffer, capacity, 0)
    });
    real.and_then(|real| plain_path(arena, real))
        .unwrap_or(path)
}
