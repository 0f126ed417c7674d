//! What a run did: as data, as a summary, and as lists of files.

mod data;
mod effects;
mod file_lists;
mod index;
mod problem;
mod summary;
pub(crate) mod text;

pub(crate) use data::path;
pub use data::{ArchiveReport, FileReport, Outcome, Package, Report};
pub use effects::SideEffects;
pub(crate) use index::Index;
pub use problem::{Problem, ProblemKind};
