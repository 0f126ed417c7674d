//! The command line. It is in the library only so that the programs can share it.

mod arguments;
pub mod cargo;
mod common;
mod flags;
mod help;
mod init;
mod rocm;
mod run;
mod templates;

pub use run::main;
