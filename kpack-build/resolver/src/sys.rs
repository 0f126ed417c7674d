//! Linux system calls. The resolver cannot import the C library's.

use core::arch::asm;
use core::ops::Range;

/// The numbers of the calls, on x86-64 and on AArch64.
const fn call(x86_64: usize, aarch64: usize) -> usize {
    if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 }
}

const WRITE: usize = call(1, 64);
const CLOSE: usize = call(3, 57);
const LSEEK: usize = call(8, 62);
const MMAP: usize = call(9, 222);
const MPROTECT: usize = call(10, 226);
const MUNMAP: usize = call(11, 215);
const PREAD64: usize = call(17, 67);
const GETDENTS64: usize = call(217, 61);
const OPENAT: usize = call(257, 56);

const EINTR: isize = 4;
const AT_FDCWD: isize = -100;
/// `O_NONBLOCK` keeps a FIFO from stopping the process.
const O_NONBLOCK_NOCTTY_CLOEXEC: usize = 0o4000 | 0o400 | 0o2000000;
const SEEK_END: usize = 2;
const PROT_READ: usize = 1;
const PROT_WRITE: usize = 2;
const MAP_PRIVATE: usize = 2;
const MAP_FIXED: usize = 0x10;
const MAP_ANONYMOUS_NORESERVE: usize = 0x20 | 0x4000;

/// `None` if the call fails.
///
/// # Safety
///
/// The call must touch only memory that the caller may change.
unsafe fn long_syscall(number: usize, &[a, b, c, d, e, f]: &[usize; 6]) -> Option<usize> {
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
        // A descriptor is closed even if the call was interrupted.
        if result != -EINTR || number == CLOSE {
            return (!(-4095..0).contains(&result)).then_some(result as usize);
        }
    }
}

/// # Safety
///
/// As for [`long_syscall`].
unsafe fn syscall(number: usize, a: usize, b: usize, c: usize, d: usize) -> Option<usize> {
    // SAFETY: the caller's promise. The last two mean "no file" to `mmap`, and the others ignore them.
    unsafe { long_syscall(number, &[a, b, c, d, usize::MAX, 0]) }
}

/// A file or folder that is open for reading.
pub struct File(usize);

impl File {
    /// # Safety
    ///
    /// `path` must be a C string.
    pub unsafe fn open(path: *const u8) -> Option<Self> {
        // SAFETY: it only reads the path.
        unsafe { syscall(OPENAT, AT_FDCWD as usize, path as usize, O_NONBLOCK_NOCTTY_CLOEXEC, 0) }
            .map(Self)
    }

    /// What cannot seek, such as a FIFO, counts as empty.
    pub fn size(&self) -> u64 {
        // SAFETY: it touches no memory.
        unsafe { syscall(LSEEK, self.0, 0, SEEK_END, 0) }.unwrap_or(0) as u64
    }

    /// Reads until the buffer is full or nothing more comes, and returns the count of bytes.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> usize {
        let (start, mut done) = (buffer.as_mut_ptr() as usize, 0);
        // SAFETY: it writes only the rest of the buffer.
        while done < buffer.len()
            && let Some(count @ 1..) = unsafe {
                syscall(PREAD64, self.0, start + done, buffer.len() - done, offset as usize + done)
            }
        {
            done += count;
        }
        done
    }

    pub fn fill_at(&self, buffer: &mut [u8], offset: u64) -> Option<()> {
        (self.read_at(buffer, offset) == buffer.len()).then_some(())
    }

    /// Reads the next entries of a folder, and returns their size.
    pub fn read_entries(&self, buffer: &mut [u8]) -> Option<usize> {
        // SAFETY: it writes only the buffer.
        unsafe { syscall(GETDENTS64, self.0, buffer.as_mut_ptr() as usize, buffer.len(), 0) }
    }

    /// Maps `size` bytes of this file from `offset` over those at `address`, which then can only be read.
    ///
    /// # Safety
    ///
    /// The pages must be the caller's, and nothing may write to them afterwards.
    pub unsafe fn map_over(&self, address: usize, size: usize, offset: u64) -> Option<()> {
        // SAFETY: the caller's promise.
        unsafe {
            long_syscall(
                MMAP,
                &[address, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, self.0, offset as usize],
            )
        }
        .map(drop)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: it touches no memory.
        unsafe { syscall(CLOSE, self.0, 0, 0, 0) };
    }
}

/// Writes to standard error.
pub fn warn(line: &[u8]) {
    // SAFETY: it only reads the line.
    unsafe { syscall(WRITE, 2, line.as_ptr() as usize, line.len(), 0) };
}

/// The address of `size` new bytes of zeros. Only those that are touched take memory.
pub fn map(size: usize) -> Option<usize> {
    // SAFETY: the mapping is new.
    unsafe { syscall(MMAP, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS_NORESERVE) }
}

/// # Safety
///
/// The mapping must come from [`map`], and nothing may use it afterwards.
pub unsafe fn unmap(address: usize, size: usize) {
    // SAFETY: the caller's promise.
    unsafe { syscall(MUNMAP, address, size, 0, 0) };
}

/// # Safety
///
/// The pages must hold no code, and nothing may write to them while they are read-only.
pub unsafe fn set_writable(pages: Range<usize>, is_writable: bool) -> Option<()> {
    let protection = if is_writable { PROT_READ | PROT_WRITE } else { PROT_READ };
    // SAFETY: the caller's promise.
    unsafe { syscall(MPROTECT, pages.start, pages.end - pages.start, protection, 0) }.map(drop)
}
