//! Linux system calls. The resolver cannot import the C library's.

use crate::arena::Pages;
use crate::catalog::{Fault, Source};
use crate::loaded::Arena;
use core::arch::asm;
use core::ops::Range;

/// The numbers of the calls, on x86-64 and on AArch64.
const fn call(x86_64: usize, aarch64: usize) -> usize {
    if cfg!(target_arch = "x86_64") {
        x86_64
    } else {
        aarch64
    }
}

const CLOSE: usize = call(3, 57);
const LSEEK: usize = call(8, 62);
const MMAP: usize = call(9, 222);
const MPROTECT: usize = call(10, 226);
const MUNMAP: usize = call(11, 215);
const PREAD64: usize = call(17, 67);
const WRITEV: usize = call(20, 66);
const GETDENTS64: usize = call(217, 61);
const OPENAT: usize = call(257, 56);
const READLINKAT: usize = call(267, 78);

const EPERM: Fault = Fault::new(1);
const ENOENT: Fault = Fault::new(2);
const EINTR: Fault = Fault::new(4);
const EACCES: Fault = Fault::new(13);
const ENOTDIR: Fault = Fault::new(20);
const EISDIR: Fault = Fault::new(21);
const ENFILE: Fault = Fault::new(23);
const EMFILE: Fault = Fault::new(24);
const ESPIPE: Fault = Fault::new(29);

const AT_FDCWD: usize = -100_isize as usize;
const O_NOCTTY: usize = 0o400;
const O_NONBLOCK: usize = 0o4000;
const O_CLOEXEC: usize = 0o2000000;
const O_PATH: usize = 0o10000000;
const SEEK_END: usize = 2;
const PROT_READ: usize = 1;
const PROT_WRITE: usize = 2;
const MAP_PRIVATE: usize = 2;
const MAP_FIXED: usize = 0x10;
const MAP_ANONYMOUS: usize = 0x20;
const MAP_NORESERVE: usize = 0x4000;
const PATH_MAX: usize = 4096;
const STDERR: usize = 2;

/// # Safety
///
/// The call must touch only memory that the caller may change.
unsafe fn long_syscall(number: usize, &[a, b, c, d, e, f]: &[usize; 6]) -> Result<usize, Fault> {
    loop {
        let result: isize;
        // SAFETY: the kernel's calling convention, and the caller's promise.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!(
                "syscall",
                inlateout("rax") number => result,
                in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
                lateout("rcx") _, lateout("r11") _,
                options(nostack),
            );
            #[cfg(target_arch = "aarch64")]
            asm!(
                "svc 0",
                inlateout("x0") a => result,
                in("x1") b, in("x2") c, in("x3") d, in("x4") e, in("x5") f, in("x8") number,
                options(nostack),
            );
        }
        if !(-4095..0).contains(&result) {
            return Ok(result as usize);
        }
        match Fault::new(result.unsigned_abs()) {
            // A descriptor is closed even if the call was interrupted.
            EINTR if number != CLOSE => {}
            // A folder or a FIFO lies in the place of a file.
            EISDIR | ESPIPE => return Err(Fault::DAMAGED),
            fault => return Err(fault),
        }
    }
}

/// # Safety
///
/// As for [`long_syscall`].
unsafe fn syscall(number: usize, a: usize, b: usize, c: usize, d: usize) -> Result<usize, Fault> {
    // SAFETY: the caller's promise. The last two mean "no file" to `mmap`, and the others ignore them.
    unsafe { long_syscall(number, &[a, b, c, d, usize::MAX, 0]) }
}

/// Whether `fault` says that nothing has the path.
pub fn is_absent(fault: Fault) -> bool {
    matches!(fault, ENOENT | ENOTDIR)
}

pub fn is_denied(fault: Fault) -> bool {
    matches!(fault, EACCES | EPERM)
}

pub fn is_out_of_descriptors(fault: Fault) -> bool {
    matches!(fault, EMFILE | ENFILE)
}

/// A file or folder that is open for reading.
pub struct File(usize);

impl File {
    /// Opens the file whose path is made of `parts`.
    pub fn open(arena: &Arena, parts: &[&[u8]]) -> Result<Self, Fault> {
        // Without `O_NONBLOCK`, a FIFO would stop the process.
        Self::open_with(arena, parts, O_NONBLOCK | O_NOCTTY)
    }

    /// Fails unless the path leads somewhere. It needs no right to read what is there.
    pub fn reach(arena: &Arena, parts: &[&[u8]]) -> Result<(), Fault> {
        Self::open_with(arena, parts, O_PATH).map(drop)
    }

    fn open_with(arena: &Arena, parts: &[&[u8]], flags: usize) -> Result<Self, Fault> {
        let path = arena.join(parts).ok_or(Fault::NO_MEMORY)?;
        // SAFETY: it only reads the path, which a zero follows.
        let descriptor = unsafe {
            syscall(
                OPENAT,
                AT_FDCWD,
                path.as_ptr() as usize,
                flags | O_CLOEXEC,
                0,
            )
        }?;
        Ok(Self(descriptor))
    }

    /// Reads until the buffer is full or the file ends, and returns the count of bytes.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize, Fault> {
        let start = buffer.as_mut_ptr() as usize;
        let mut done = 0;
        while done < buffer.len() {
            let rest = buffer.len() - done;
            // SAFETY: it writes only the rest of the buffer.
            let count =
                unsafe { syscall(PREAD64, self.0, start + done, rest, offset as usize + done) }?;
            if count == 0 {
                break;
            }
            done += count;
        }
        Ok(done)
    }

    /// Reads the next entries of a folder, and returns their size.
    pub fn read_entries(&self, buffer: &mut [u8]) -> Result<usize, Fault> {
        // SAFETY: it writes only the buffer.
        unsafe {
            syscall(
                GETDENTS64,
                self.0,
                buffer.as_mut_ptr() as usize,
                buffer.len(),
                0,
            )
        }
    }
}

impl Source for File {
    /// What cannot seek, such as a FIFO, counts as empty.
    fn size(&self) -> u64 {
        // SAFETY: it touches no memory.
        unsafe { syscall(LSEEK, self.0, 0, SEEK_END, 0) }.unwrap_or(0) as u64
    }

    fn fill_at(&self, buffer: &mut [u8], offset: u64) -> Result<(), Fault> {
        if self.read_at(buffer, offset)? != buffer.len() {
            return Err(Fault::DAMAGED);
        }
        Ok(())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: it touches no memory.
        let _ = unsafe { syscall(CLOSE, self.0, 0, 0, 0) };
    }
}

/// The contents of a file of `/proc` or `/sys`, which does not tell its size. Zeros follow them.
pub fn read_all<'a>(arena: &'a Arena, path: &[u8]) -> Result<&'a [u8], Fault> {
    let file = File::open(arena, &[path])?;
    let mut size = 4096;
    loop {
        let buffer = arena.bytes(size).ok_or(Fault::NO_MEMORY)?;
        let count = file.read_at(buffer, 0)?;
        if count < size {
            return buffer.get(..count).ok_or(Fault::DAMAGED);
        }
        size *= 4;
    }
}

/// What the symlink `path` holds, if it is one.
pub fn read_link<'a>(arena: &'a Arena, path: &[u8]) -> Option<&'a [u8]> {
    let path = arena.join(&[path])?.as_ptr() as usize;
    let buffer = arena.bytes(PATH_MAX)?;
    // SAFETY: it reads the path, which a zero follows, and writes only the buffer.
    let size = unsafe {
        syscall(
            READLINKAT,
            AT_FDCWD,
            path,
            buffer.as_mut_ptr() as usize,
            PATH_MAX,
        )
    };
    buffer.get(..size.ok()?)
}

/// Writes `parts` to standard error, in one call so that the line stays whole. It needs no memory.
pub fn warn(parts: &[&[u8]]) {
    let mut iovecs = [[0; 2]; 8];
    for (iovec, part) in iovecs.iter_mut().zip(parts) {
        *iovec = [part.as_ptr() as usize, part.len()];
    }
    // SAFETY: it only reads the parts.
    let _ = unsafe { syscall(WRITEV, STDERR, iovecs.as_ptr() as usize, iovecs.len(), 0) };
}

fn map_zeros(size: usize, protection: usize) -> Result<usize, Fault> {
    // SAFETY: the mapping is new.
    unsafe {
        syscall(
            MMAP,
            0,
            size,
            protection,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
        )
    }
}

/// The range of addresses that holds a binary's bundles. Its pages can be written only while they are filled, so
/// `ulimit -d` counts them no more than it counts a fat binary's bundles.
#[derive(Default)]
pub struct Space {
    pub base: usize,
    pub size: usize,
}

impl Space {
    /// `size` new bytes of zeros.
    pub fn reserve(size: usize) -> Result<Self, Fault> {
        let base = map_zeros(size, PROT_READ)?;
        Ok(Self { base, size })
    }

    /// # Safety
    ///
    /// The pages must lie in this space, and nothing may write to them while they are read-only.
    pub unsafe fn set_writable(
        &mut self,
        pages: Range<usize>,
        is_writable: bool,
    ) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe { set_writable(pages, is_writable) }
    }

    /// Maps `size` bytes of `file` from `offset` at `address`. They can only be read.
    ///
    /// # Safety
    ///
    /// The pages must lie in this space, and nothing may write to them afterwards.
    pub unsafe fn map(
        &mut self,
        file: &File,
        address: usize,
        size: usize,
        offset: u64,
    ) -> Result<(), Fault> {
        let flags = MAP_PRIVATE | MAP_FIXED;
        let arguments = [address, size, PROT_READ, flags, file.0, offset as usize];
        // SAFETY: the caller's promise.
        unsafe { long_syscall(MMAP, &arguments) }.map(drop)
    }

    /// Makes all of it readable, which it is from the start.
    pub fn complete(&mut self) -> Result<(), Fault> {
        Ok(())
    }

    /// The space that was completed with this `base` and `size`.
    pub fn completed(base: usize, size: usize) -> Self {
        Self { base, size }
    }

    /// # Safety
    ///
    /// Nothing may use it afterwards.
    pub unsafe fn free(&self) {
        // SAFETY: the caller's promise.
        unsafe { unmap(self.base, self.size) }
    }
}

/// # Safety
///
/// The mapping must be the resolver's, and nothing may use it afterwards.
unsafe fn unmap(address: usize, size: usize) {
    // SAFETY: the caller's promise.
    let _ = unsafe { syscall(MUNMAP, address, size, 0, 0) };
}

/// # Safety
///
/// The pages must hold no code, and nothing may write to them while they are read-only.
pub unsafe fn set_writable(pages: Range<usize>, is_writable: bool) -> Result<(), Fault> {
    let protection = if is_writable {
        PROT_READ | PROT_WRITE
    } else {
        PROT_READ
    };
    // SAFETY: the caller's promise.
    unsafe {
        syscall(
            MPROTECT,
            pages.start,
            pages.end - pages.start,
            protection,
            0,
        )
    }
    .map(drop)
}

/// Gives an arena its chunks from the kernel.
pub struct Mappings;

impl Pages for Mappings {
    fn allocate(size: usize) -> Option<usize> {
        map_zeros(size, PROT_READ | PROT_WRITE).ok()
    }

    unsafe fn free(address: usize, size: usize) {
        // SAFETY: the caller's promise.
        unsafe { unmap(address, size) }
    }
}
