//! Removes the code of other GPUs from a tree. Fat binaries stay fat, and split ones stay split.

mod fat;
mod tree;

pub use tree::Pruned;
pub(super) use tree::prune;
