//! The `.kpack` archive, version 1: a header, the stored code objects, and a table of contents.

mod draft;
mod fit;
mod prefix_strings;
mod read;
mod recode;
mod toc;
mod write;

pub use crate::encode::{Compression, Encoded, Encoder};
pub use draft::{Draft, EncodedBundle, Extent, PlainObject};
pub use kpack_wire::archive::MAGIC;
pub use read::Archive;
pub use toc::Entry;
pub use write::{Writer, set_identity};
