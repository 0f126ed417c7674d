//! The 14 functions of `include/rocm_kpack/kpack.h`, which also states what each pointer must be.
//!
//! A null pointer arrives as `None`. Outputs are written last, so a failure leaves them untouched.

use crate::cache::{Archive, Cache};
use crate::error::Error;
use crate::process::{mapped_file, read_marker};
use kpack_format::archive::Entry;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::ptr::NonNull;
use std::slice;
use std::sync::OnceLock;

type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// An archive, and the C strings that it has handed out.
pub struct Handle {
    archive: Archive,
    targets: OnceLock<Vec<CString>>,
    names: OnceLock<Vec<CString>>,
}

impl Handle {
    fn new(archive: Archive) -> Self {
        Self {
            archive,
            targets: OnceLock::new(),
            names: OnceLock::new(),
        }
    }

    fn targets(&self) -> &[CString] {
        self.targets.get_or_init(|| {
            self.archive
                .targets()
                .iter()
                .map(|it| c_string(it))
                .collect()
        })
    }

    fn names(&self) -> &[CString] {
        self.names
            .get_or_init(|| self.archive.names().map(c_string).collect())
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}

/// Turns a result into an error code, and lets no panic into C.
fn boundary(call: impl FnOnce() -> Result<(), Error>) -> c_int {
    catch_unwind(AssertUnwindSafe(call))
        .unwrap_or(Err(Error::Io))
        .err()
        .map_or(0, |error| error as c_int)
}

fn given<T>(argument: Option<T>) -> Result<T, Error> {
    argument.ok_or(Error::InvalidArgument)
}

/// A pointer that the caller promises to be null or a C string.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Text(Option<NonNull<c_char>>);

impl Text {
    fn get(&self) -> Result<&CStr, Error> {
        // SAFETY: only C makes a `Text`, and its promise lasts for the call.
        Ok(unsafe { CStr::from_ptr(given(self.0)?.as_ptr()) })
    }

    fn path(&self) -> Result<PathBuf, Error> {
        #[cfg(unix)]
        return Ok(
            <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(self.get()?.to_bytes())
                .into(),
        );
        #[cfg(not(unix))]
        return Ok(self.get()?.to_string_lossy().into_owned().into());
    }
}

/// Decodes straight into a block that the caller can `free`.
fn fetch(archive: &Archive, entry: &Entry) -> Result<(*mut c_void, usize), Error> {
    let size = usize::try_from(archive.object_size(entry)?).map_err(|_| Error::OutOfMemory)?;
    // SAFETY: the block has `size` initialised bytes, and nothing else has it yet.
    unsafe {
        let block = NonNull::new(libc::calloc(size.max(1), 1))
            .ok_or(Error::OutOfMemory)?
            .as_ptr();
        let result = archive.read_exact(entry, slice::from_raw_parts_mut(block.cast(), size));
        result.inspect_err(|_| libc::free(block))?;
        Ok((block, size))
    }
}

fn count(list: Option<&[CString]>, count: Out<'_, usize>) -> Result<(), Error> {
    given(count)?.write(given(list)?.len());
    Ok(())
}

fn item(list: Option<&[CString]>, index: usize, item: Out<'_, *const c_char>) -> Result<(), Error> {
    given(item)?.write(given(given(list)?.get(index))?.as_ptr());
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn kpack_open(path: Text, archive: Out<'_, Box<Handle>>) -> c_int {
    boundary(|| {
        given(archive)?.write(Box::new(Handle::new(crate::cache::open(&path.path()?)?)));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn kpack_close(_archive: Option<Box<Handle>>) {}

#[unsafe(no_mangle)]
extern "C" fn kpack_get_architecture_count(archive: Option<&Handle>, out: Out<'_, usize>) -> c_int {
    boundary(|| count(archive.map(Handle::targets), out))
}

#[unsafe(no_mangle)]
extern "C" fn kpack_get_architecture(
    archive: Option<&Handle>,
    index: usize,
    out: Out<'_, *const c_char>,
) -> c_int {
    boundary(|| item(archive.map(Handle::targets), index, out))
}

#[unsafe(no_mangle)]
extern "C" fn kpack_get_binary_count(archive: Option<&Handle>, out: Out<'_, usize>) -> c_int {
    boundary(|| count(archive.map(Handle::names), out))
}

#[unsafe(no_mangle)]
extern "C" fn kpack_get_binary(
    archive: Option<&Handle>,
    index: usize,
    out: Out<'_, *const c_char>,
) -> c_int {
    boundary(|| item(archive.map(Handle::names), index, out))
}

#[unsafe(no_mangle)]
extern "C" fn kpack_get_kernel(
    handle: Option<&Handle>,
    name: Text,
    target: Text,
    data: Out<'_, *mut c_void>,
    size: Out<'_, usize>,
) -> c_int {
    boundary(|| {
        let (archive, data, size) = (&given(handle)?.archive, given(data)?, given(size)?);
        let entry = archive.entry(
            &name.get()?.to_string_lossy(),
            &target.get()?.to_string_lossy(),
        );
        let code = fetch(archive, entry.ok_or(Error::KernelNotFound)?)?;
        data.write(code.0);
        size.write(code.1);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_free_kernel(data: *mut c_void) {
    // SAFETY: it is null, or a block from `fetch`.
    unsafe { libc::free(data) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_free_code_object(data: *mut c_void) {
    // SAFETY: it is null, or a block from `fetch`.
    unsafe { libc::free(data) }
}

#[unsafe(no_mangle)]
extern "C" fn kpack_cache_create(cache: Out<'_, Box<Cache>>) -> c_int {
    boundary(|| {
        given(cache)?.write(Box::new(Cache::from_env()));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn kpack_cache_destroy(_cache: Option<Box<Cache>>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_discover_binary_path(
    address: *const c_void,
    buffer: *mut u8,
    capacity: usize,
    offset: Out<'_, usize>,
) -> c_int {
    boundary(|| {
        if address.is_null() || buffer.is_null() || capacity == 0 {
            return Err(Error::InvalidArgument);
        }
        let (mut path, distance) = mapped_file(address.addr())?;
        path.push(0);
        if path.len() > capacity {
            return Err(Error::InvalidArgument);
        }
        // SAFETY: the buffer has `capacity` bytes.
        unsafe { buffer.copy_from_nonoverlapping(path.as_ptr(), path.len()) };
        offset.map(|offset| offset.write(distance));
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kpack_load_code_object(
    cache: Option<&Cache>,
    marker: *const c_void,
    binary: Text,
    index: u32,
    targets: *const Text,
    count: usize,
    data: Out<'_, *mut c_void>,
    size: Out<'_, usize>,
) -> c_int {
    boundary(|| {
        let (cache, binary, data, size) =
            (given(cache)?, binary.path()?, given(data)?, given(size)?);
        if marker.is_null() || targets.is_null() || count == 0 {
            return Err(Error::InvalidArgument);
        }
        if cache.disabled {
            return Err(Error::NotImplemented);
        }
        // SAFETY: there is a marker at the one pointer, and `count` strings at the other.
        let (marker, targets) =
            unsafe { (read_marker(marker)?, slice::from_raw_parts(targets, count)) };
        let targets: Vec<&str> = targets
            .iter()
            .filter_map(|target| target.get().ok()?.to_str().ok())
            .collect();
        let code = cache.load_with(&marker, &binary, index, &targets, fetch)?;
        data.write(code.0);
        size.write(code.1);
        Ok(())
    })
}

type Callback = extern "C" fn(*const c_char, *mut c_void) -> bool;

#[unsafe(no_mangle)]
extern "C" fn kpack_enumerate_architectures(
    path: Text,
    callback: Option<Callback>,
    user_data: *mut c_void,
) -> c_int {
    boundary(|| {
        let callback = given(callback)?;
        for target in Handle::new(crate::cache::open(&path.path()?)?).targets() {
            if !callback(target.as_ptr(), user_data) {
                break;
            }
        }
        Ok(())
    })
}
