//! Splits a tree in `OUT_DIR` while the build script runs.

use super::builder::{Build, Installed};
use super::cmake_cache;
use super::folders::{out_dir, package_dir, state_dir};
use super::linked_copy::LinkedCopy;
use super::listing::Listing;
use crate::binary::Reason;
use crate::config::{Config, Given, Settings};
use crate::engine::Job;
use crate::error::Result;
use crate::fs::{Input, Kind, Tree, with_threads};
use crate::hip_library::{SDK_VARIABLES, sdk_runtime};
use crate::ops::pack::{leave_fat, pack_files};
use crate::output::Layout;
use crate::paths::resolve;
use crate::report::{Outcome, Report};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

impl Build {
    /// Uses `config` in place of the package's `kpack.toml`.
    pub fn config(&mut self, config: Config) -> &mut Self {
        self.config = Some(config);
        self
    }

    /// Assumes that the HIP runtime has kpack. Binaries then get no resolver.
    pub fn assume_runtime(&mut self, on: bool) -> &mut Self {
        self.given.switch("assume-runtime", on);
        self
    }

    /// Adds the resolver even where the HIP runtime is assumed to have kpack. For the crate's own
    /// binaries, see `cargo kpack install --compat`.
    pub fn compat(&mut self, on: bool) -> &mut Self {
        self.given.switch("compat", on);
        self
    }

    /// Packs the tree that something has installed at `prefix`, in or at `OUT_DIR`, and links its
    /// libraries. Unless [`watch`](Self::watch) names the inputs, the whole package is watched.
    pub fn pack(&self, prefix: impl AsRef<Path>) -> Result<Installed> {
        let prefix = out_dir()?.join(prefix);
        if self.is_for_docs() {
            return Ok(Installed::fat(prefix));
        }
        if self.watched.is_empty() {
            self.cargo.watch(&package_dir())?;
        }
        self.take_installed(&prefix)
    }

    /// What the script has set, and over that what the environment has.
    fn given(&self) -> Given {
        let mut given = self.given.clone();
        given.read_variables(|name| drop(self.cargo.variable(name)));
        given
    }

    fn is_enabled(&self) -> bool {
        self.given().is_enabled()
    }

    pub(super) fn settings(&self) -> Result<Settings> {
        let mut given = self.given();
        if let Some(config) = &self.config
            && !given.names_manifest()
        {
            given.manifest = config.clone();
        } else if let Some(path) = given.manifest_in(&package_dir()) {
            self.cargo.watch(&path)?;
            given.manifest = Config::load(path)?;
        }
        Settings::resolve(&given)
    }

    /// Splits and links the tree at `prefix`.
    pub(super) fn take_installed(&self, prefix: &Path) -> Result<Installed> {
        let root = self.watch_tree(prefix)?;
        let inputs = inputs_in(&root)?;
        let state = state_dir()?.join(crate::fs::key(&root.as_os_str()));
        let layout = Layout::installed(&root, Some(state.with_extension("record")));
        let mut report = None;
        let mut linked = root.clone();
        if self.is_enabled() {
            let settings = self.settings()?;
            let folder = state.with_extension("fat");
            let copy = LinkedCopy::keep(folder, resolve(&out_dir()?)?, &root, &inputs)?;
            let packed = self.split(&settings, layout, &inputs)?;
            match copy.into_fat(&packed, &settings) {
                Ok(fat) => linked = fat,
                Err(error) => self
                    .cargo
                    .warn(format_args!("the crate links split libraries: {error}"))?,
            }
            report = Some(packed);
        } else {
            leave_fat(layout, &inputs)?;
        }

        let mut files = BTreeSet::new();
        for input in inputs {
            if input.stat.kind != Kind::Folder {
                files.insert(input.path);
            }
        }
        for archive in report.iter().flat_map(|report| &report.archives) {
            files.insert(archive.path.clone());
        }
        files.retain(|path| root.join(path).symlink_metadata().is_ok());
        self.announce(
            &Listing {
                prefix: root,
                files,
            },
            &linked,
        )?;
        Ok(Installed {
            prefix: prefix.to_owned(),
            report,
        })
    }

    fn windows_runtime(&self) -> Result<Option<PathBuf>> {
        if std::env::var_os("CARGO_CFG_WINDOWS").is_none() {
            return Ok(None);
        }
        SDK_VARIABLES
            .iter()
            .try_for_each(|name| self.cargo.print("rerun-if-env-changed", name))?;
        Ok(sdk_runtime())
    }

    fn split(&self, settings: &Settings, layout: Layout, inputs: &[Input]) -> Result<Report> {
        let root = &layout.output().to_owned();
        let runtime_library = cmake_cache::runtime_library(root).or(self.windows_runtime()?);
        let job = Job {
            runtime_library,
            ..Job::new(settings, root)
        };
        let threads = std::env::var("NUM_JOBS")
            .ok()
            .and_then(|jobs| jobs.parse().ok())
            .unwrap_or(1);
        let report = with_threads(Some(threads), || {
            pack_files(&job, layout, || Ok(inputs.to_vec()))
        })?;
        for file in &report.files {
            match &file.outcome {
                // The build script reruns only if something has changed, perhaps our settings. An installer
                // must then copy the fat binary again, and not find the split one up to date.
                Outcome::Split { .. } => {
                    Input::new(root.join(&file.path), file.path.clone())?.backdate()?
                }
                Outcome::LeftFat(Reason::Excluded | Reason::NotLinked) => {}
                Outcome::LeftFat(reason) => self
                    .cargo
                    .warn(format_args!("{} stays fat: {reason}", file.path.display()))?,
                _ => {}
            }
        }
        Ok(report)
    }
}

fn inputs_in(root: &Path) -> Result<Vec<Input>> {
    let Some(paths) = cmake_cache::installed_files(root)? else {
        return Tree::new(root)?.inputs(Some(&resolve(&state_dir()?)?));
    };
    let input = |path: PathBuf| Input::new(root.join(&path), path);
    paths.into_iter().map(input).collect()
}
