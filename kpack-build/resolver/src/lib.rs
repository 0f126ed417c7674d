//! The resolver: the code that kpack-build puts into a split ELF binary. It runs before HIP's
//! constructors, maps the installed archives, and turns each split wrapper back into a fat one. HIP then
//! sees an ordinary binary, and chooses the code for each GPU as it always does.
//!
//! It has no imports, relocations or writable data, and no path that panics: `build.sh` fails on any.
#![no_std]
#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![allow(unsafe_code, reason = "it makes system calls, and changes the binary that it is in")]

mod archives;
mod arena;
mod bundles;
mod folder;
mod hint;
mod process;
mod resolve;
mod sys;

pub use resolve::{Binary, release, resolve};
