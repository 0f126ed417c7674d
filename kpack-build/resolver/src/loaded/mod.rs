//! What the resolver does inside the process that has loaded its binary.

mod folder;
mod layout;
mod machine;
mod message;
mod placeholder;
mod process;
mod region;
mod resolve;
mod search;
mod sys;
#[cfg(test)]
mod tests;

pub use process::Arguments;
pub use resolve::{Binary, release, resolve};
