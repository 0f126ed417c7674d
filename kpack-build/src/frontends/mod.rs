//! The ways into the engine from a build.

pub(crate) mod build_script;
pub(crate) mod cmake;

#[cfg(any(feature = "downloads", feature = "wheel"))]
mod deflate;
#[cfg(feature = "downloads")]
pub(crate) mod downloads;
#[cfg(any(feature = "downloads", feature = "wheel"))]
mod sha256;
#[cfg(feature = "wheel")]
pub(crate) mod wheel;
