//! The functions, types and constants of `kernel32.dll` that the resolver uses, under Microsoft's names.

use crate::catalog::Fault;

pub type Handle = usize;
pub type Bool = i32;

pub const INVALID_HANDLE_VALUE: Handle = usize::MAX;
pub const INVALID_FILE_ATTRIBUTES: u32 = u32::MAX;
pub const STD_ERROR_HANDLE: u32 = -12_i32 as u32;
pub const CP_UTF8: u32 = 65001;

pub const GENERIC_READ: u32 = 0x8000_0000;
pub const FILE_SHARE_READ: u32 = 1;
pub const FILE_SHARE_WRITE: u32 = 2;
pub const FILE_SHARE_DELETE: u32 = 4;
pub const OPEN_EXISTING: u32 = 3;
pub const FILE_MAP_READ: u32 = 4;

pub const MEM_COMMIT: u32 = 0x1000;
pub const MEM_RESERVE: u32 = 0x2000;
pub const MEM_RELEASE: u32 = 0x8000;
pub const MEM_MAPPED: u32 = 0x4_0000;
pub const MEM_TOP_DOWN: u32 = 0x10_0000;
pub const PAGE_NOACCESS: u32 = 1;
pub const PAGE_READONLY: u32 = 2;
pub const PAGE_READWRITE: u32 = 4;

pub const GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT: u32 = 2;
pub const GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS: u32 = 4;

pub const ERROR_FILE_NOT_FOUND: Fault = Fault::new(2);
pub const ERROR_PATH_NOT_FOUND: Fault = Fault::new(3);
pub const ERROR_TOO_MANY_OPEN_FILES: Fault = Fault::new(4);
pub const ERROR_ACCESS_DENIED: Fault = Fault::new(5);
const ERROR_NOT_ENOUGH_MEMORY: Fault = Fault::new(8);
const ERROR_OUTOFMEMORY: Fault = Fault::new(14);
const ERROR_HANDLE_EOF: Fault = Fault::new(38);
const ERROR_INVALID_ADDRESS: Fault = Fault::new(487);
const ERROR_COMMITMENT_LIMIT: Fault = Fault::new(1455);

#[derive(Default)]
#[repr(C)]
pub struct Overlapped {
    pub internal: [usize; 2],
    /// `Offset` and `OffsetHigh`.
    pub offset: u64,
    pub event: Handle,
}

#[derive(Default)]
#[repr(C)]
pub struct MemoryBasicInformation {
    pub base_address: usize,
    pub allocation_base: usize,
    pub allocation_protect: u32,
    pub partition_id: u16,
    pub region_size: usize,
    pub state: u32,
    pub protect: u32,
    pub kind: u32,
}

/// `WIN32_FIND_DATAW`.
#[repr(C)]
pub struct FindData {
    pub attributes_times_and_sizes: [u32; 11],
    pub file_name: [u16; 260],
    pub alternate_file_name: [u16; 14],
}

#[link(name = "kernel32", kind = "raw-dylib")]
unsafe extern "system" {
    pub safe fn GetLastError() -> u32;
    pub safe fn GetStdHandle(which: u32) -> Handle;
    pub fn CloseHandle(handle: Handle) -> Bool;

    pub fn CreateFileW(
        name: *const u16,
        access: u32,
        sharing: u32,
        security: usize,
        disposition: u32,
        flags: u32,
        template: Handle,
    ) -> Handle;
    pub fn GetFileAttributesW(name: *const u16) -> u32;
    pub fn GetFileSizeEx(file: Handle, size: &mut u64) -> Bool;
    pub fn ReadFile(
        file: Handle,
        buffer: *mut u8,
        size: u32,
        done: &mut u32,
        place: &mut Overlapped,
    ) -> Bool;
    pub fn WriteFile(
        file: Handle,
        buffer: *const u8,
        size: u32,
        done: &mut u32,
        place: usize,
    ) -> Bool;
    pub fn WriteConsoleW(
        console: Handle,
        text: *const u16,
        count: u32,
        done: &mut u32,
        reserved: usize,
    ) -> Bool;
    pub fn FindFirstFileW(pattern: *const u16, found: &mut FindData) -> Handle;
    pub fn FindNextFileW(search: Handle, found: &mut FindData) -> Bool;
    pub fn FindClose(search: Handle) -> Bool;

    pub fn GetFullPathNameW(
        name: *const u16,
        capacity: u32,
        buffer: *mut u16,
        file_part: usize,
    ) -> u32;
    pub fn GetFinalPathNameByHandleW(
        file: Handle,
        buffer: *mut u16,
        capacity: u32,
        flags: u32,
    ) -> u32;
    pub fn GetEnvironmentVariableW(name: *const u16, buffer: *mut u16, capacity: u32) -> u32;
    pub fn GetModuleFileNameW(module: Handle, buffer: *mut u16, capacity: u32) -> u32;
    pub fn GetModuleHandleExW(flags: u32, address: usize, module: &mut Handle) -> Bool;
    pub fn GetProcAddress(module: Handle, name: *const core::ffi::c_char) -> usize;

    pub fn MultiByteToWideChar(
        code_page: u32,
        flags: u32,
        from: *const u8,
        count: i32,
        to: *mut u16,
        capacity: i32,
    ) -> i32;
    pub fn WideCharToMultiByte(
        code_page: u32,
        flags: u32,
        from: *const u16,
        count: i32,
        to: *mut u8,
        capacity: i32,
        default: usize,
        used_default: usize,
    ) -> i32;

    pub fn VirtualAlloc(address: usize, size: usize, kind: u32, protection: u32) -> usize;
    pub fn VirtualFree(address: usize, size: usize, kind: u32) -> Bool;
    pub fn VirtualProtect(address: usize, size: usize, protection: u32, earlier: &mut u32) -> Bool;
    pub fn VirtualQuery(
        address: usize,
        information: &mut MemoryBasicInformation,
        size: usize,
    ) -> usize;
    pub fn CreateFileMappingW(
        file: Handle,
        security: usize,
        protection: u32,
        size_high: u32,
        size_low: u32,
        name: usize,
    ) -> Handle;
    pub fn MapViewOfFileEx(
        mapping: Handle,
        access: u32,
        offset_high: u32,
        offset_low: u32,
        size: usize,
        address: usize,
    ) -> usize;
    pub fn UnmapViewOfFile(address: usize) -> Bool;
}

/// Gives the cause of the last call's failure, unless it `has_succeeded`.
pub fn check(has_succeeded: bool) -> Result<(), Fault> {
    if has_succeeded {
        return Ok(());
    }
    Err(match Fault::new(GetLastError() as usize) {
        ERROR_NOT_ENOUGH_MEMORY
        | ERROR_OUTOFMEMORY
        | ERROR_COMMITMENT_LIMIT
        | ERROR_INVALID_ADDRESS => Fault::NO_MEMORY,
        ERROR_HANDLE_EOF => Fault::DAMAGED,
        fault => fault,
    })
}
