//! The front end for Cargo's build scripts.

mod builder;
mod cmake_cache;
mod compile;
mod directives;
mod folders;
mod installed;
mod linked_copy;
pub(crate) mod listing;
mod sub_build;

pub use builder::{Build, Installed};
