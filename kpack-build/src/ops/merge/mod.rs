//! Joins the outputs of `split` from builds for different GPUs.

mod conflicts;
mod join;

pub(crate) use join::merge;
