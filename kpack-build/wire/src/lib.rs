//! The bytes of markers, archives and bundles. `kpack-format` and the resolver both read them, and write
//! bundles, through this crate. Only `kpack-format` writes markers and tables of contents, with the
//! keys in [`key`].
//!
//! The resolver has no allocator, no relocations and no way to panic. So nothing here allocates, each
//! index is provably in range, and no constant that the resolver uses holds a pointer.
#![no_std]

pub mod archive;
pub mod bundle;
pub mod descriptor;
pub mod digest;
pub mod key;
pub mod kfd;
pub mod marker;
pub mod msgpack;
pub mod processor;
pub mod seal;
pub mod text;
pub mod verdict;
pub mod wrapper;
