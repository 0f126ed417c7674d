//! `cargo kpack`: what a build script cannot do, because it ends before the crate is linked.

mod build;
mod files;
mod install;
mod rustc;
mod stage;

pub use install::main;
