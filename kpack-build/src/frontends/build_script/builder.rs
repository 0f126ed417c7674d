//! The builder and its settings.

use super::directives::Directives;
use crate::error::Result;
use crate::targets::Targets;
use std::path::{Path, PathBuf};

/// Builds HIP code from a `build.rs`, in the manner of the `cc` and `cmake` crates.
///
/// ```no_run
/// # fn main() -> kpack_build::Result<()> {
/// use kpack_build::{Build, cmake};
///
/// Build::new().gpu_targets(["gfx90a", "gfx110X-all"]).cmake(&mut cmake::Config::new("native"))?;
/// # Ok(())
/// # }
/// ```
///
/// The code stays fat until `cargo kpack install` splits it. These variables override the builder:
///
/// | Variable | Effect |
/// |---|---|
/// | `GPU_TARGETS` | The targets to compile for |
/// | `HIPCXX`, `ROCM_PATH` | The HIP compiler, or the folder that has `bin/hipcc` |
/// | `DOCS_RS` | Nothing is done |
///
/// With the feature `pack`, the build script itself splits the shared libraries that it installs. It then reads the
/// package's `kpack.toml`, and these variables too:
///
/// | Variable | Effect |
/// |---|---|
/// | `KPACK_ENABLE=0` | Leaves everything fat |
/// | `KPACK_ASSUME_RUNTIME=1` | See [`assume_runtime`](Self::assume_runtime) |
/// | `KPACK_COMPAT=1` | See [`compat`](Self::compat) |
/// | `KPACK_DEBUG` | `keep`, `strip` or `separate`; see [`DebugData`](crate::DebugData) |
/// | `KPACK_CONFIG`, `KPACK_ARCHIVE_DIR` | The manifest, and the archives' folder |
#[derive(Clone, Debug, Default)]
pub struct Build {
    #[cfg(feature = "pack")]
    pub(super) config: Option<crate::config::Config>,
    gpu_targets: Vec<String>,
    pub(super) hip_compiler: Option<PathBuf>,
    pub(super) links: Option<Vec<String>>,
    pub(super) watched: Vec<PathBuf>,
    #[cfg(feature = "pack")]
    pub(super) given: crate::config::Given,
    pub(super) cargo: Directives,
}

/// A tree in `OUT_DIR` that a [`Build`] has linked.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Installed {
    /// Its root.
    pub prefix: PathBuf,
    /// `None` under `KPACK_ENABLE=0` or `DOCS_RS`.
    #[cfg(feature = "pack")]
    pub report: Option<crate::report::Report>,
}

impl Installed {
    pub(super) fn fat(prefix: PathBuf) -> Self {
        Self {
            prefix,
            #[cfg(feature = "pack")]
            report: None,
        }
    }
}

impl Build {
    /// A builder with the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Compiles for these targets or families, unless `GPU_TARGETS` is set.
    pub fn gpu_targets(&mut self, targets: impl IntoIterator<Item = impl AsRef<str>>) -> &mut Self {
        self.gpu_targets
            .extend(targets.into_iter().map(|target| target.as_ref().to_owned()));
        self
    }

    /// The compiler for [`compile`](Self::compile), unless `HIPCXX` is set.
    pub fn hip_compiler(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.hip_compiler = Some(path.as_ref().to_owned());
        self
    }

    /// Links these installed libraries, written as for `cargo::rustc-link-lib`. The default is every
    /// shared library in the tree's `lib`, `lib64` or root.
    pub fn link(&mut self, libraries: impl IntoIterator<Item = impl AsRef<str>>) -> &mut Self {
        self.links
            .get_or_insert_default()
            .extend(libraries.into_iter().map(|it| it.as_ref().to_owned()));
        self
    }

    /// Runs the build script again when this file or folder changes.
    pub fn watch(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.watched.push(path.as_ref().to_owned());
        self
    }

    /// Whether to print the lines for Cargo. It is on by default.
    pub fn cargo_metadata(&mut self, on: bool) -> &mut Self {
        self.cargo.silent = !on;
        self
    }

    pub(super) fn is_for_docs(&self) -> bool {
        self.cargo.variable("DOCS_RS").is_some()
    }

    /// The target IDs to compile for, with families spelt out.
    pub(super) fn targets_to_compile(&self) -> Result<Vec<String>> {
        match self
            .cargo
            .variable("GPU_TARGETS")
            .unwrap_or_else(|| self.gpu_targets.join(","))
            .as_str()
        {
            "" => Ok(Vec::new()),
            list => {
                let targets = list
                    .parse::<Targets>()
                    .map_err(|error| error.or_at("GPU_TARGETS"))?;
                Ok(targets
                    .spelt_out()
                    .iter()
                    .map(ToString::to_string)
                    .collect())
            }
        }
    }
}
