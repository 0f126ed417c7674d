//! The side of `KPack.cmake` that is written in Rust, and what a build script needs to run CMake.

#[cfg(feature = "cli")]
mod cpack;
#[cfg(feature = "cli")]
mod dialect;
#[cfg(feature = "cli")]
mod freshness;
#[cfg(feature = "cli")]
mod hook;
#[cfg(feature = "cli")]
mod install;
#[cfg(feature = "cli")]
mod licences;
pub(crate) mod modules;
#[cfg(feature = "cli")]
mod package_variables;
#[cfg(feature = "cli")]
mod packaging;
#[cfg(feature = "cli")]
mod project;
pub(crate) mod script;
#[cfg(feature = "cli")]
mod state;
#[cfg(feature = "cli")]
mod variables;

#[cfg(feature = "cli")]
pub(crate) use hook::Hook;
