//! The resolver: the code that kpack-build puts into a split binary. It runs before HIP's constructors, maps
//! the installed archives, and turns each split wrapper back into a fat one. HIP then sees an ordinary
//! binary, and chooses the code for each GPU as it always does.
//!
//! Its image has no relocations and no path that panics, and on Linux no imports or writable data either:
//! `build.sh` fails on any.
//! With the feature `std`, the module `forecast` runs the same code for a binary that is not loaded.
#![no_std]
#![allow(
    unsafe_code,
    reason = "it makes system calls, and changes the binary that it is in"
)]
#![cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    allow(dead_code, reason = "a forecast needs only part of the catalog")
)]

#[cfg(feature = "std")]
extern crate std;

mod arena;
mod catalog;
#[cfg(feature = "std")]
pub mod forecast;
#[cfg(any(
    all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    ),
    all(windows, target_arch = "x86_64", not(feature = "std"))
))]
pub mod loaded;
