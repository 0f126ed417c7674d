//! Whether the binaries of a tree can run on given GPUs, and what is missing if not.

mod diagnosis;
mod runtime;
mod status;

pub use diagnosis::{Diagnosis, Finding, Gpu, doctor};
pub use status::Status;
