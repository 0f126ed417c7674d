//! The form that is linked into a binary, with `-Wl,--wrap=__hipRegisterFatBinary`.

use super::register::Wrapper;
use std::ffi::c_void;

unsafe extern "C" {
    fn __real___hipRegisterFatBinary(wrapper: *const Wrapper) -> *mut *mut c_void;
}

/// Tells kpack-build that the binary can load its own code. A section survives a strip.
#[unsafe(link_section = ".kpack_compat")]
static SIGN: u8 = 1;

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap___hipRegisterFatBinary(wrapper: *const Wrapper) -> *mut *mut c_void {
    // A use keeps the section from being collected.
    std::hint::black_box(&SIGN);
    // SAFETY: the linker has sent the compiler's call here.
    unsafe { super::register::register(wrapper, __real___hipRegisterFatBinary) }
}
