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
//! Without its default features, the crate has only [`Build`] and compiles in seconds. The feature `pack` adds the rest.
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

#[cfg(feature = "pack")]
mod binary;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "pack")]
mod config;
mod console;
#[cfg(feature = "pack")]
mod engine;
mod error;
mod frontends;
#[cfg(feature = "pack")]
mod fs;
mod hip_library;
#[cfg(feature = "pack")]
mod ops;
#[cfg(feature = "pack")]
mod output;
mod paths;
#[cfg(feature = "pack")]
mod report;
mod targets;

#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use binary::fuzzing;
pub use error::{Error, ErrorKind, Result};
pub use frontends::build_script::{Build, Installed};
#[cfg(feature = "downloads")]
pub use frontends::downloads::{
    Download, DownloadFormat, DownloadIndex, Downloads, ProcessorDownloads, Release,
};
#[cfg(feature = "wheel")]
pub use frontends::wheel::{Extra, WheelFile, WheelReport};
pub use kpack_format::{self, Processor, TargetId};
pub use targets::{Family, Targets};
#[cfg(feature = "pack")]
pub use {
    binary::{CodeFile, CodeObject, Format, Loose, LooseKind, Reason, Runtime},
    config::{Audience, Config, DebugData, PackageName},
    kpack_format::{Marker, archive::Compression},
    ops::doctor::{Diagnosis, Finding, Gpu, Status, doctor},
    ops::extract::{ExtractedFile, Extraction, extract},
    ops::inspect::{InspectedFile, Inspection, TargetSize, inspect},
    ops::merge::{Merged, MergedPackage},
    ops::packer::Packer,
    ops::prune::{CodeLeft, Pruned},
    ops::unpack::Unpacked,
    ops::verify::{Verification, verify},
    report::{
        ArchiveReport, FileReport, Outcome, Package, Problem, ProblemKind, Report, SideEffects,
    },
};
pub use {cc, cmake};
