//! The formats between a HIP compiler and the HIP runtime: GPU target IDs, offload bundles, the
//! marker in a split binary, `.kpack` archives, and the rule that picks a code object for a device.
//!
//! This crate knows nothing of ELF or PE. For host binaries and install trees, see `kpack-build`.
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

pub mod archive;
pub mod bundle;
mod encode;
mod error;
mod gpus;
pub mod installed;
pub mod lookup;
mod map;
mod marker;
mod object;
mod processor;
mod source;
pub mod target;

pub use error::{Error, ErrorKind, Result};
pub use gpus::Gpus;
pub use marker::Marker;
pub use object::{MAX_OBJECT_SIZE, hash};
pub use processor::Processor;
pub use source::{RangeReader, ReadAt};
pub use target::TargetId;
