//! What a front end chooses for the engine.

use crate::config::Config;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub config: Config,
    /// Whether a binary that would stay fat, and is not excluded, is a failure.
    pub strict: bool,
    /// Whether to assume that the HIP runtime has kpack, and leave the resolver out.
    pub assume_runtime: bool,
    /// Whether to add the resolver even with `assume_runtime`.
    pub compat: bool,
    /// Whether a target that is no known GPU is a failure, since the run would delete the code that was meant.
    pub refuses_misspelt_targets: bool,
    /// The HIP runtime that the build found.
    pub runtime_library: Option<PathBuf>,
    /// The name of the Python distribution, if the packages become wheels.
    pub wheel: Option<String>,
    /// What the names of the DEB or RPM packages begin with, if the packages become such.
    pub package_prefix: Option<String>,
    /// A callback that gets the bytes done and the total.
    pub progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
}

/// Counts the bytes that have been compressed or copied.
pub(super) struct Progress<'a> {
    options: &'a Options,
    done: AtomicU64,
    total: u64,
}

impl<'a> Progress<'a> {
    pub fn new(options: &'a Options, total: u64) -> Self {
        Self { options, done: AtomicU64::new(0), total }
    }

    pub fn advance(&self, bytes: u64) {
        if let Some(callback) = &self.options.progress {
            callback(self.done.fetch_add(bytes, Ordering::Relaxed) + bytes, self.total);
        }
    }
}
