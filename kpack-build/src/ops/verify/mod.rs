//! Checks that split binaries find their code, and that it is the code that they had.

mod compare;
mod run;
pub(super) mod served;

pub(crate) use run::verify_with;
pub use run::{Verification, verify};
