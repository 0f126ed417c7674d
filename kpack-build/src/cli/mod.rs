//! The command line. It is in the library only so that the programs can share it.

mod arguments;
pub mod cargo;
mod help;
mod init;
mod options;
mod rocm;
mod run;
mod templates;

pub use run::main;
