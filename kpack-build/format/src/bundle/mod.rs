//! Clang offload bundles, plain and compressed: the container of a fat binary's device code.

mod ccob;
mod entry;
mod header;
mod payload;
mod shape;

pub use ccob::DecoderMemory;
pub use entry::{Entry, EntryKind};
pub use header::{Bundle, MAGIC, Scan, has_magic, scan};
pub use payload::PayloadReader;
pub(crate) use shape::Bytes;
pub use shape::{ALIGNMENT, Shape};
