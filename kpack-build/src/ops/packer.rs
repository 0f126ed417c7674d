//! The library's way to the commands that write.

use super::extract::{Extraction, extract_with};
use super::merge::{Merged, merge};
use super::pack;
use super::prune::{Pruned, prune, prune_in_place};
use super::unpack::{Unpacked, unpack};
use crate::config::{Config, Given, Settings};
use crate::engine::OnProgress;
use crate::error::Result;
use crate::fs::with_threads;
use crate::report::Report;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Moves the device code of a tree's binaries into archives.
///
/// Wherever a method takes a tree, it takes one file too, as a tree that holds only that file.
///
/// ```no_run
/// use kpack_build::{Config, Packer};
///
/// let report = Packer::new(Config::load("kpack.toml")?).split("install", "packages")?;
/// for package in &report.packages {
///     println!("{}: {} bytes with what it needs", package.name, package.installed_bytes);
/// }
/// # Ok::<(), kpack_build::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Packer {
    given: Given,
    jobs: Option<usize>,
    on_progress: Option<Arc<OnProgress>>,
}

impl Packer {
    /// A packer with these settings.
    pub fn new(config: Config) -> Self {
        Self {
            given: Given::new(config),
            ..Self::default()
        }
    }

    /// Uses this many threads. The default is rayon's current pool, normally one per core.
    pub fn jobs(&mut self, jobs: usize) -> &mut Self {
        self.jobs = Some(jobs);
        self
    }

    /// Does all the work and gives the same report, but changes nothing. Rewritten binaries pass
    /// through the folder for temporary files.
    pub fn dry_run(&mut self, on: bool) -> &mut Self {
        self.switch("dry-run", on)
    }

    /// Fails, before writing, if a binary that is not excluded would stay fat.
    pub fn strict(&mut self, on: bool) -> &mut Self {
        self.switch("strict", on)
    }

    /// Adds the resolver even where the HIP runtime is assumed to have kpack.
    pub fn compat(&mut self, on: bool) -> &mut Self {
        self.switch("compat", on)
    }

    /// Assumes that the HIP runtime has kpack. Binaries then get no resolver.
    pub fn assume_runtime(&mut self, on: bool) -> &mut Self {
        self.switch("assume-runtime", on)
    }

    /// Replaces files in the output folder even if they are not from an earlier run.
    pub fn overwrite(&mut self, on: bool) -> &mut Self {
        self.switch("overwrite", on)
    }

    /// Calls `callback`, from any thread, with the bytes done and the bytes in all.
    pub fn on_progress(
        &mut self,
        callback: impl Fn(u64, u64) + Send + Sync + 'static,
    ) -> &mut Self {
        self.on_progress = Some(Arc::new(callback));
        self
    }

    /// Writes one tree to `output`: host binaries, archives, and everything else as it was.
    pub fn pack(&self, tree: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Report> {
        let tree = tree.as_ref();
        let output = output.as_ref();
        self.run(|settings, on_progress| pack::pack(settings, tree, output, on_progress))
    }

    /// Replaces the fat binaries of `tree` and adds their archives to it. If it is interrupted,
    /// every binary still finds its code, and a second run finishes the job.
    pub fn pack_in_place(&self, tree: impl AsRef<Path>) -> Result<Report> {
        let tree = tree.as_ref();
        self.run(|settings, on_progress| pack::pack_in_place(settings, tree, on_progress))
    }

    /// Writes `output/host` and one `output/<package>` per family. Laid over each other, they give
    /// the tree of [`pack`](Self::pack).
    pub fn split(&self, tree: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Report> {
        let tree = tree.as_ref();
        let output = output.as_ref();
        self.run(|settings, on_progress| pack::split(settings, tree, output, on_progress))
    }

    /// Writes one tree to `output` in which the split binaries of `tree` are fat again, with the code
    /// of the archives that are there. Of the settings, only `jobs`, `overwrite` and `dry_run` count.
    pub fn unpack(&self, tree: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Unpacked> {
        let tree = tree.as_ref();
        let output = output.as_ref();
        self.run(|settings, _| unpack(settings, tree, output))
    }

    /// Writes one tree to `output` that has only the code of the `targets`. Fat binaries stay fat, split
    /// ones lose their other archives, and the database files of the manifest and of every preset follow.
    pub fn prune(&self, tree: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Pruned> {
        let tree = tree.as_ref();
        let output = output.as_ref();
        self.run(|settings, _| prune(settings, tree, output))
    }

    /// Like [`prune`](Self::prune), in `tree` itself.
    pub fn prune_in_place(&self, tree: impl AsRef<Path>) -> Result<Pruned> {
        let tree = tree.as_ref();
        self.run(|settings, _| prune_in_place(settings, tree))
    }

    /// Joins `shards`, which are outputs of [`split`](Self::split) from builds for different GPUs. The first
    /// shard gives the host binaries. A host file that a glob of `keep_first` matches may differ between the
    /// shards. Of the settings, only `jobs`, `overwrite` and `dry_run` count.
    pub fn merge(
        &self,
        shards: &[impl AsRef<Path>],
        output: impl AsRef<Path>,
        keep_first: &[String],
    ) -> Result<Merged> {
        let shards: Vec<PathBuf> = shards.iter().map(|shard| shard.as_ref().into()).collect();
        let output = output.as_ref();
        self.run(|settings, _| merge(settings, &shards, output, keep_first))
    }

    /// Like [`extract`](crate::extract), with this packer's `targets`, `overwrite` and `dry_run`.
    pub fn extract(&self, path: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Extraction> {
        let path = path.as_ref();
        let output = output.as_ref();
        self.run(|settings, _| extract_with(settings, path, output))
    }

    /// Resolves the settings, and runs `command` on this packer's threads.
    pub(crate) fn run<T: Send>(
        &self,
        command: impl FnOnce(&Settings, &OnProgress) -> Result<T> + Send,
    ) -> Result<T> {
        let settings = Settings::resolve(&self.given)?;
        let on_progress = self.on_progress.as_deref().unwrap_or(&|_, _| {});
        with_threads(self.jobs, || command(&settings, on_progress))
    }

    fn switch(&mut self, name: &str, on: bool) -> &mut Self {
        self.given.switch(name, on);
        self
    }
}

impl fmt::Debug for Packer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packer")
            .field("config", &self.given.manifest)
            .finish_non_exhaustive()
    }
}
