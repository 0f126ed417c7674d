use crate::cache::Cache;
use crate::error::Error;
use crate::gpus::Gpus;
use crate::process::{mapped_file, read_marker};
use kpack_format::Marker;
use kpack_format::bundle::Shape;
use kpack_format::target::generic_of;
use std::collections::HashMap;
use std::ffi::{CStr, OsString, c_char, c_void};
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::panic::catch_unwind;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

const FAT_MAGIC: [u8; 4] = *b"FPIH";
const SPLIT_MAGIC: [u8; 4] = *b"HIPK";

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Wrapper {
    magic: [u8; 4],
    version: u32,
    data: *const c_void,
    index: u64,
}

/// `__hipRegisterFatBinary`.
pub(super) type Register = unsafe extern "C" fn(*const Wrapper) -> *mut *mut c_void;

struct State {
    cache: Cache,
    gpus: Gpus,
    /// By marker address: that marker and its binary. A library's wrappers all ask for the same.
    binaries: Mutex<HashMap<usize, (Marker, PathBuf)>>,
}

static STATE: LazyLock<State> = LazyLock::new(|| State {
    cache: Cache::from_env(),
    gpus: Gpus::detect(),
    binaries: Mutex::default(),
});

/// # Safety
///
/// `wrapper` must be what the compiler passes to `real`.
pub(super) unsafe fn register(wrapper: *const Wrapper, real: Register) -> *mut *mut c_void {
    // SAFETY: the caller's promise.
    let original = unsafe { *wrapper };
    if original.magic != SPLIT_MAGIC || has_kpack(real) {
        // SAFETY: the call that the compiler meant.
        return unsafe { real(wrapper) };
    }
    // SAFETY: a split wrapper points at its marker.
    let bundle = catch_unwind(|| unsafe { STATE.bundle(original) }).unwrap_or(Err(Error::Io));
    // With no code, HIP fails when a kernel is launched, and not while the program is loaded.
    let bundle = bundle.unwrap_or_else(|error| {
        warn(format_args!("cannot load GPU code: {error}"));
        let Shape { mut header, size, .. } = Shape::new(&[]);
        header.resize(size as usize, 0);
        header.leak()
    });
    // HIP reads both for as long as the binary is loaded, so neither is freed.
    let fat = Box::leak(Box::new(Wrapper {
        magic: FAT_MAGIC,
        data: bundle.as_ptr().cast(),
        index: 0,
        ..original
    }));
    // SAFETY: it is an ordinary fat wrapper.
    unsafe { real(fat) }
}

pub(super) fn warn(message: std::fmt::Arguments<'_>) {
    let _ = writeln!(std::io::stderr(), "kpack: {message}");
}

/// The name under which the library that holds `address` was loaded. It is null if there is none.
pub(super) fn library_of(address: *const c_void) -> *const c_char {
    // SAFETY: `dladdr` only compares the address, and zeros are a valid `Dl_info`.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address, &mut info);
        info.dli_fname
    }
}

/// Looks up `symbol` in the loaded library that holds `address`, and in those that it needs.
pub(super) fn symbol_near(address: *const c_void, symbol: &CStr) -> *mut c_void {
    // SAFETY: the handle only adds a reference to a library that is loaded.
    unsafe {
        let handle = libc::dlopen(library_of(address), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if handle.is_null() {
            return handle;
        }
        let found = libc::dlsym(handle, symbol.as_ptr());
        libc::dlclose(handle);
        found
    }
}

fn has_kpack(real: Register) -> bool {
    !symbol_near(real as *const c_void, c"kpack_load_code_object").is_null()
}

impl State {
    unsafe fn bundle(&self, wrapper: Wrapper) -> Result<&'static [u8], Error> {
        // SAFETY: the caller's promise.
        let marker = unsafe { read_marker(wrapper.data)? };
        let mut binaries = self.binaries.lock().map_err(|_| Error::Io)?;
        // Another library may have been loaded at the same address since.
        if binaries.get(&wrapper.data.addr()).is_none_or(|(known, _)| *known != marker) {
            let binary = PathBuf::from(OsString::from_vec(mapped_file(wrapper.data.addr())?.0));
            self.warn_of_missing_packages(&marker, &binary);
            binaries.insert(wrapper.data.addr(), (marker.clone(), binary));
        }
        let binary = binaries[&wrapper.data.addr()].1.clone();
        drop(binaries);

        let decode = || {
            let bundle = self.cache.rebundle(&marker, &binary, wrapper.index as u32, &self.gpus)?;
            let buffer = super::arena::allocate(bundle.size()).ok_or(Error::OutOfMemory)?;
            bundle.write(buffer).map(|()| &*buffer)
        };
        decode()
            .inspect_err(|_| warn(format_args!("run `kpack-build verify {}`", binary.display())))
    }

    /// HIP itself would say only that there is no code for the GPU.
    fn warn_of_missing_packages(&self, marker: &Marker, binary: &std::path::Path) {
        let Gpus::Known(processors) = &self.gpus else { return };
        for processor in processors {
            let Some((name, package)) = [Some(processor.as_str()), generic_of(processor)]
                .into_iter()
                .flatten()
                .find_map(|it| marker.packages.get_key_value(it))
            else {
                continue;
            };
            let paths = || {
                kpack_format::lookup::archive_paths(
                    marker,
                    binary.parent().unwrap_or(binary),
                    std::slice::from_ref(name),
                )
            };
            if self.cache.open_all(paths).is_empty() {
                warn(format_args!(
                    "{} has no code for {processor}; install or reinstall its device package for `{package}`",
                    binary.display()
                ));
            }
        }
    }
}
