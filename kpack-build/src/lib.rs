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
//! Start with the manual's `docs/concepts.md` for the terms.
//!
//! | To | Use |
//! |---|---|
//! | Build HIP code from a `build.rs` | [`Build`] |
//! | Split a tree, or one file | [`Packer`], with a [`Config`] |
//! | Keep only some GPUs' code, undo a split, or join shards | [`Packer::prune`], [`Packer::unpack`], [`Packer::merge`] |
//! | Write files to download, with installers | `Packer::split_to_downloads`, with the feature `downloads` |
//! | Split Python wheels | `Packer::split_wheels`, with the feature `wheel` |
//! | Ask whether a tree runs on a GPU | [`doctor`] |
//! | Detect a file's format, list and read its code, read its marker | [`CodeFile`] |
//! | Check, list or extract the code of a tree or file | [`verify`], [`inspect`], [`extract`] |
//! | Read and write bundles and archives | [`kpack_format`] |

// The programs use what the library alone does not.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod binary;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod config;
mod console;
mod engine;
mod error;
mod frontends;
mod fs;
mod hip_library;
mod ops;
mod output;
mod paths;
mod report;
mod targets;

#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use binary::fuzzing;
pub use binary::{CodeFile, CodeObject, Format, Loose, LooseKind, Reason, Runtime};
pub use config::{Audience, Config, DebugData, PackageName};
pub use error::{Error, ErrorKind, Result};
pub use frontends::build_script::{Build, Installed};
#[cfg(feature = "downloads")]
pub use frontends::downloads::{
    Download, DownloadFormat, DownloadIndex, Downloads, ProcessorDownloads, Release,
};
#[cfg(feature = "wheel")]
pub use frontends::wheel::{Extra, WheelFile, WheelReport};
pub use kpack_format::{self, Marker, Processor, TargetId, archive::Compression};
pub use ops::doctor::{Diagnosis, Finding, Gpu, Status, doctor};
pub use ops::extract::{ExtractedFile, Extraction, extract};
pub use ops::inspect::{InspectedFile, Inspection, TargetSize, inspect};
pub use ops::merge::{Merged, MergedPackage};
pub use ops::packer::Packer;
pub use ops::prune::{CodeLeft, Pruned};
pub use ops::unpack::Unpacked;
pub use ops::verify::{Verification, verify};
pub use report::{
    ArchiveReport, FileReport, Outcome, Package, Problem, ProblemKind, Report, SideEffects,
};
pub use targets::{Family, Targets};
pub use {cc, cmake};
