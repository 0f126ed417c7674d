//! The names by which users choose GPUs: target IDs, globs, built-in families and generations.

mod builtin;
mod generations;
mod patterns;
mod suggest;

pub use builtin::Family;
pub(crate) use generations::{generations, patterns_of};
pub(crate) use patterns::Pattern;
pub use patterns::Targets;
pub(crate) use suggest::suggest;
