use std::ptr;

fn main() {
    // SAFETY: with no elements, neither pointer is used. So this needs no GPU.
    let status = unsafe { saxpy_sys::saxpy(2.0, ptr::null(), ptr::null_mut(), 0) };
    println!("saxpy returned {status}");
}
