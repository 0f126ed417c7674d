//! What a front end tells the engine.

use super::naming::Naming;
use super::prefixes::ArchiveDirs;
use crate::config::{Method, Settings};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

/// Gets the bytes done and the bytes in all, from any thread.
pub(crate) type OnProgress = dyn Fn(u64, u64) + Send + Sync;

/// The settings, and the facts that only the front end knows.
pub(crate) struct Job<'a> {
    pub settings: &'a Settings,
    /// The real folder that the paths of the inputs start from.
    pub tree: &'a Path,
    pub naming: Naming,
    pub delivery: Delivery,
    /// The HIP runtime that the build found.
    pub runtime_library: Option<PathBuf>,
    pub misspelt_targets: MisspeltTargets,
    pub on_progress: &'a OnProgress,
}

/// How the packages reach their users. A binary names the one that it lacks in those terms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    Folders,
    /// As tar or zip files, which are smallest with archives of this form.
    Downloads(Method),
    /// As the wheels of this Python distribution.
    Wheels(String),
    /// As DEB or RPM packages whose names begin with this.
    SystemPackages(String),
}

/// What follows from a target that is no known GPU and matches no code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MisspeltTargets {
    Note,
    /// For a run that would delete the only copy of the code that was meant.
    Refuse,
}

impl<'a> Job<'a> {
    /// A job that gives each binary archives of its own.
    pub fn new(settings: &'a Settings, tree: &'a Path) -> Self {
        Self {
            settings,
            tree,
            naming: Naming::PerBinary(ArchiveDirs::new(Some(tree), settings)),
            delivery: Delivery::Folders,
            runtime_library: None,
            misspelt_targets: MisspeltTargets::Note,
            on_progress: &|_, _| {},
        }
    }
}

impl Delivery {
    /// Writes into `marker` how its packages are installed.
    pub(super) fn describe(&self, marker: &mut kpack_format::Marker) {
        marker.wheel = None;
        marker.package_prefix = None;
        match self {
            Self::Folders | Self::Downloads(_) => {}
            Self::Wheels(name) => marker.wheel = Some(name.clone()),
            Self::SystemPackages(prefix) => marker.package_prefix = Some(prefix.clone()),
        }
    }
}

/// Counts the bytes that have been compressed or copied.
pub(crate) struct Progress<'a> {
    callback: &'a OnProgress,
    done: AtomicU64,
    total: u64,
}

impl<'a> Progress<'a> {
    pub fn new(callback: &'a OnProgress, total: u64) -> Self {
        Self {
            callback,
            done: AtomicU64::new(0),
            total,
        }
    }

    pub fn advance(&self, bytes: u64) {
        let done = self.done.fetch_add(bytes, Ordering::Relaxed) + bytes;
        (self.callback)(done, self.total);
    }
}
