//! The form for `LD_PRELOAD`.

use super::register::{Register, Wrapper};
use std::ffi::{CStr, c_void};

const NAME: &CStr = c"__hipRegisterFatBinary";

#[unsafe(no_mangle)]
unsafe extern "C" fn __hipRegisterFatBinary(wrapper: *const Wrapper) -> *mut *mut c_void {
    // SAFETY: a lookup of a name.
    let mut real = unsafe { libc::dlsym(libc::RTLD_NEXT, NAME.as_ptr()) };
    // Under a local `dlopen`, as in Python, HIP is only among the libraries that the caller needs.
    if real.is_null() {
        real = super::register::symbol_near(wrapper.cast(), NAME);
    }
    if real.is_null()
        || super::register::library_of(real) == super::register::library_of(NAME.as_ptr().cast())
    {
        super::register::warn(format_args!("no HIP runtime is loaded"));
        return std::ptr::null_mut();
    }
    // SAFETY: HIP's function has this type, and the wrapper is the compiler's.
    unsafe {
        super::register::register(wrapper, std::mem::transmute::<*mut c_void, Register>(real))
    }
}
