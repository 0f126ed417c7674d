//! Moves the GPU code of HIP binaries into per-target `.kpack` archives, so that each user installs
//! only the kernels that their GPU can run.
//!
//! ```no_run
//! use kpack_build::{Config, Packer};
//!
//! let report = Packer::new(Config::discover(".")?).pack("install", "packed")?;
//! println!("{report}");
//!
//! let check = kpack_build::verify("packed", Some("install".as_ref()), &Config::default())?;
//! assert!(check.problems.is_empty());
//! # Ok::<(), kpack_build::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Build HIP code from a `build.rs` | [`Build`] |
//! | Split a tree, or one file | [`Packer`], with a [`Config`] |
//! | Detect a file's format, list and read its code, read its marker | [`CodeFile`] |
//! | Check, list or extract the code of a tree or file | [`verify`], [`inspect`], [`extract`] |
//! | Read and write bundles and archives | [`kpack_format`] |

mod build_script;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cargo;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod cmake_hook;
mod cmake_script;
mod code_file;
mod compat;
mod config;
mod contents;
#[cfg(feature = "cli")]
mod doctor;
mod engine;
mod error;
mod extract;
#[cfg(feature = "cli")]
mod file_lists;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod host;
#[cfg(feature = "cli")]
mod init;
mod input;
mod inspect;
#[cfg(feature = "cli")]
mod merge;
mod modules;
mod packer;
mod probe;
mod reason;
mod report;
#[cfg(feature = "cli")]
mod rocm;
mod stat;
mod stream;
mod summary;
mod survey;
#[cfg(feature = "cli")]
mod templates;
mod unpack;
mod verify;
#[cfg(feature = "cli")]
mod wheel;

pub use build_script::{Build, Installed};
pub use code_file::{CodeFile, CodeObject};
pub use config::{Config, Targets};
pub use error::{Error, Result};
pub use extract::{ExtractedFile, Extraction, extract};
pub use host::Format;
pub use inspect::{InspectedFile, Inspection, TargetSize, inspect};
pub use kpack_format::{self, Marker};
pub use packer::Packer;
pub use probe::Runtime;
pub use reason::Reason;
pub use report::{ArchiveReport, FileReport, Outcome, Package, Report};
pub use unpack::Unpacked;
pub use verify::{Verification, verify};
pub use {cc, cmake};
