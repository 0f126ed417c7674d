//! The formats between a HIP compiler and the HIP runtime: GPU target IDs, offload bundles, the
//! marker in a split binary, `.kpack` archives, and the rule that picks a code object for a device.
//!
//! This crate knows nothing of ELF or PE. For host binaries and install trees, see `kpack-build`.
//!
//! Without the default feature `archives`, it has only the names of targets, and no dependency that a build script
//! would wait for.
//!
//! ```
//! use kpack_format::{TargetId, lookup};
//!
//! let bundle: [TargetId; 2] = ["gfx11-generic".parse()?, "gfx1100".parse()?];
//! assert_eq!(lookup::select(&bundle, &"gfx1100".parse()?), Some(1));
//! assert_eq!(lookup::select(&bundle, &"gfx1151".parse()?), Some(0));
//! assert_eq!(lookup::select(&bundle, &"gfx90a:xnack-".parse()?), None);
//! # Ok::<(), kpack_format::Error>(())
//! ```

mod error;
pub mod paths;
mod processor;
pub mod target;

#[cfg(feature = "archives")]
pub mod archive;
#[cfg(feature = "archives")]
pub mod bundle;
#[cfg(feature = "archives")]
mod encode;
#[cfg(feature = "archives")]
mod gpus;
#[cfg(feature = "archives")]
pub mod installed;
#[cfg(feature = "archives")]
pub mod lookup;
#[cfg(feature = "archives")]
mod map;
#[cfg(feature = "archives")]
mod marker;
#[cfg(feature = "archives")]
mod object;
#[cfg(feature = "archives")]
mod source;

pub use error::{Error, ErrorKind, Result};
pub use processor::Processor;
pub use target::TargetId;
#[cfg(feature = "archives")]
pub use {
    gpus::Gpus,
    marker::Marker,
    object::{MAX_OBJECT_SIZE, hash},
    source::{RangeReader, ReadAt},
};
