//! The `.kpack` archive, version 1: a header, the stored code objects, and a table of contents.

mod constants;
mod encode;
mod read;
mod toc;
mod write;

pub use constants::MAGIC;
pub use encode::{Compression, Encoded, Encoder};
pub use read::Archive;
pub use toc::Entry;
pub use write::Writer;
