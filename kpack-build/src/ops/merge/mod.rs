//! Joins the outputs of `split` from builds for different GPUs.

mod conflicts;
mod join;
mod shards;

pub(crate) use conflicts::conflict;
pub(crate) use join::merge;
pub use join::{Merged, MergedPackage};
