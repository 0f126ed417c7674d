//! What the C interface reads of its own process.

use crate::error::Error;
use kpack_format::Marker;
use std::ffi::c_void;
use std::io::{self, Read};

struct Memory(*const u8);

impl Read for Memory {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // SAFETY: `read_marker` has a marker at this pointer, and its parser asks for no byte past it.
        unsafe {
            self.0
                .copy_to_nonoverlapping(buffer.as_mut_ptr(), buffer.len());
            self.0 = self.0.add(buffer.len());
        }
        Ok(buffer.len())
    }
}

/// A marker has no length, and may end where its mapping does.
///
/// # Safety
///
/// `pointer` must point at a whole MessagePack value.
pub(crate) unsafe fn read_marker(pointer: *const c_void) -> Result<Marker, Error> {
    Marker::read(Memory(pointer.cast())).map_err(|_| Error::InvalidMetadata)
}

/// The path of the file that is mapped at `address`, and the address's offset in it.
#[cfg(target_os = "linux")]
pub(crate) fn mapped_file(address: usize) -> Result<(Vec<u8>, usize), Error> {
    let maps = std::fs::read("/proc/self/maps").map_err(|_| Error::PathDiscoveryFailed)?;
    let mapping = |line: &[u8]| {
        let hex = |digits: &[u8]| usize::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        // The range, the permissions, the offset, the device, the inode and the path.
        let fields: Vec<&[u8]> = line.splitn(6, |&byte| byte == b' ').collect();
        let mut range = fields[0].split(|&byte| byte == b'-').map(hex);
        let (start, end) = (range.next()??, range.next()??);
        let path = fields
            .get(5)
            .filter(|_| (start..end).contains(&address))?
            .trim_ascii_start();
        path.starts_with(b"/")
            .then_some((path.to_vec(), hex(fields[2])? + (address - start)))
    };
    maps.split(|&byte| byte == b'\n')
        .find_map(mapping)
        .ok_or(Error::PathDiscoveryFailed)
}

/// The ANSI path of the module at `address`, and the address's distance from its base.
#[cfg(windows)]
pub(crate) fn mapped_file(address: usize) -> Result<(Vec<u8>, usize), Error> {
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetModuleHandleExA(flags: u32, address: usize, module: &mut usize) -> i32;
        fn GetModuleFileNameA(module: usize, path: *mut u8, capacity: u32) -> u32;
    }
    const FROM_ADDRESS_WITH_UNCHANGED_REFCOUNT: u32 = 6;
    let (mut module, mut path) = (0, vec![0; 32 << 10]);
    // SAFETY: the address is only compared, and the buffer has the capacity that is passed.
    let length = unsafe {
        match GetModuleHandleExA(FROM_ADDRESS_WITH_UNCHANGED_REFCOUNT, address, &mut module) {
            0 => 0,
            _ => GetModuleFileNameA(module, path.as_mut_ptr(), path.len() as u32),
        }
    };
    path.truncate(length as usize);
    if length == 0 {
        Err(Error::PathDiscoveryFailed)
    } else {
        Ok((path, address - module))
    }
}

#[cfg(not(any(target_os = "linux", windows)))]
pub(crate) fn mapped_file(_: usize) -> Result<(Vec<u8>, usize), Error> {
    Err(Error::NotImplemented)
}
