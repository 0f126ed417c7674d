//! Removes the code of other GPUs from a tree. Fat binaries stay fat, and split ones stay split.

mod fat;
mod left;
mod summary;
mod tree;

pub use summary::{CodeLeft, Pruned};
pub(crate) use tree::{prune, prune_copy, prune_in_place};
