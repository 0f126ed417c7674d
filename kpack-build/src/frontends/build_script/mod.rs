//! The front end for Cargo's build scripts.

mod builder;
mod cmake_cache;
mod compile;
mod directives;
mod folders;
mod installed;
#[cfg(feature = "pack")]
mod linked_copy;
pub(crate) mod listing;
#[cfg(feature = "pack")]
mod packing;
mod sub_build;

pub use builder::{Build, Installed};
