//! The ways into the engine from a build.

pub(crate) mod build_script;
pub(crate) mod cmake;

#[cfg(feature = "wheel")]
pub(crate) mod wheel;
