//! Scaled vector addition on AMD GPUs.

use std::ffi::{c_int, c_uint};

unsafe extern "C" {
    /// Starts `y = a * x + y` on `n` floats in device memory.
    /// Returns 0, or HIP's error code.
    pub fn saxpy(a: f32, x: *const f32, y: *mut f32, n: c_uint) -> c_int;
}

#[test]
fn an_empty_vector_needs_no_gpu() {
    let (x, y) = (std::ptr::null(), std::ptr::null_mut());
    // SAFETY: with no elements, neither pointer is used.
    assert_eq!(unsafe { saxpy(2.0, x, y, 0) }, 0);
}
