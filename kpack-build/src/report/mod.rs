//! What a run did: as data, as a summary, and as lists of files.

mod data;
#[cfg(feature = "cli")]
mod file_lists;
mod index;
mod summary;
pub(crate) mod text;

pub(crate) use data::path;
pub use data::{ArchiveReport, FileReport, Outcome, Package, Report};
pub(crate) use index::Index;
