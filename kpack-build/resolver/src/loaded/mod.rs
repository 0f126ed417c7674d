//! What the resolver does inside the process that has loaded its binary. Only `system` depends on the
//! operating system.

mod layout;
#[cfg(target_os = "linux")]
mod linux;
mod message;
mod placeholder;
mod region;
mod resolve;
mod search;
#[cfg(test)]
mod tests;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(windows)]
use windows as system;

pub use resolve::{Binary, release, resolve};
pub use system::Arguments;
#[cfg(windows)]
pub use windows::{forget_hints, launch};

type Arena = crate::arena::Arena<system::Mappings>;
type Catalog<'a> = crate::catalog::Catalog<'a, system::Mappings>;
