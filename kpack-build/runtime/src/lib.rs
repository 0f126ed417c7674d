//! Finds the GPU code of a split HIP binary, as AMD's `librocm_kpack` does.
//!
//! ```no_run
//! use kpack_runtime::{Cache, Marker};
//! # fn load(marker: &Marker) -> Result<(), kpack_runtime::Error> {
//! let cache = Cache::from_env();
//! let code = cache.load(marker, "/opt/rocm/lib/libx.so".as_ref(), 0, &["gfx942:sramecc+:xnack-"])?;
//! # Ok(())
//! # }
//! ```

#[cfg(feature = "c-api")]
#[allow(unsafe_code, reason = "this is the C boundary")]
mod c_api;
mod cache;

mod error;
mod hint;
#[cfg(feature = "c-api")]
#[allow(unsafe_code, reason = "it reads this process's memory")]
mod process;

pub use cache::{Archive, Cache, open};
pub use error::Error;
pub use kpack_format::Gpus;
pub use kpack_format::Marker;
