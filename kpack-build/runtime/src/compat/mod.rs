//! Stands before a HIP runtime that predates kpack, and hands it split wrappers as fat ones.

mod arena;
#[cfg(feature = "compat-preload")]
mod preload;
mod register;
#[cfg(feature = "compat-wrap")]
mod wrap;
