//! The front end for trees and single files.

use crate::config::Config;
use crate::engine::{self, Layout, Placement};
use crate::error::{Error, Result};
use crate::input::{Input, Tree, resolve};
use crate::report::Report;
use crate::stat::Stat;
use crate::unpack::Unpacked;
use std::fmt;
use std::path::Path;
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
    pub(crate) config: Config,
    jobs: Option<usize>,
    pub(crate) dry_run: bool,
    pub(crate) strict: bool,
    pub(crate) assume_runtime: bool,
    pub(crate) overwrite: bool,
    /// Whether split binaries get their code back, and lose their archives.
    pub(crate) unpack: bool,
    /// The HIP runtime that the build found.
    pub(crate) runtime_library: Option<std::path::PathBuf>,
    pub(crate) progress: Option<Arc<dyn Fn(u64, u64) + Send + Sync>>,
}

impl Packer {
    /// A packer with these settings.
    pub fn new(config: Config) -> Self {
        Self { config, ..Self::default() }
    }

    /// Uses this many threads. The default is rayon's current pool, normally one per core.
    pub fn jobs(&mut self, jobs: usize) -> &mut Self {
        self.jobs = Some(jobs);
        self
    }

    /// Does all the work and gives the same report, but writes nothing.
    pub fn dry_run(&mut self, on: bool) -> &mut Self {
        self.dry_run = on;
        self
    }

    /// Fails, before writing, if a binary that is not excluded would stay fat.
    pub fn strict(&mut self, on: bool) -> &mut Self {
        self.strict = on;
        self
    }

    /// Splits even if the HIP runtime at hand has no kpack loader.
    pub fn assume_runtime(&mut self, on: bool) -> &mut Self {
        self.assume_runtime = on;
        self
    }

    /// Replaces files in the output folder even if they are not from an earlier run.
    pub fn overwrite(&mut self, on: bool) -> &mut Self {
        self.overwrite = on;
        self
    }

    /// Calls `callback`, from any thread, with the bytes done and the bytes in all.
    pub fn on_progress(
        &mut self,
        callback: impl Fn(u64, u64) + Send + Sync + 'static,
    ) -> &mut Self {
        self.progress = Some(Arc::new(callback));
        self
    }

    /// Writes one tree to `output`: host binaries, archives, and everything else as it was.
    pub fn pack(&self, tree: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Report> {
        self.pack_tree(tree.as_ref(), Some(output.as_ref()), Placement::Together)
    }

    /// Replaces the fat binaries of `tree` and adds their archives to it. If it is interrupted,
    /// every binary still finds its code, and a second run finishes the job.
    pub fn pack_in_place(&self, tree: impl AsRef<Path>) -> Result<Report> {
        self.pack_tree(tree.as_ref(), None, Placement::InPlace { durable: true })
    }

    /// Writes `output/host` and one `output/<package>` per family. Laid over each other, they give
    /// the tree of [`pack`](Self::pack).
    pub fn split(&self, tree: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Report> {
        self.split_below(tree.as_ref(), output.as_ref(), Path::new(""))
    }

    /// Writes one tree to `output` in which the split binaries of `tree` are fat again, with the code
    /// of the archives that are there. Of the settings, only `jobs` and `overwrite` count.
    pub fn unpack(&self, tree: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Unpacked> {
        let mut config = Config::default();
        config.exclude_all();
        // No archive is written, so a symlink on the way to their folder does not matter.
        config.set_archive_dir("")?;
        let packer = Self {
            config,
            jobs: self.jobs,
            overwrite: self.overwrite,
            unpack: true,
            ..Self::default()
        };
        Unpacked::new(packer.pack(tree, &output)?, output.as_ref())
    }

    /// Puts the tree at `below` in each package.
    pub(crate) fn split_below(&self, tree: &Path, output: &Path, below: &Path) -> Result<Report> {
        self.pack_tree(tree, Some(output), Placement::ByPackage { below: below.to_owned() })
    }

    fn pack_tree(
        &self,
        path: &Path,
        output: Option<&Path>,
        placement: Placement,
    ) -> Result<Report> {
        let tree = Tree::new(path)?;
        let real_output = output.map(resolve).transpose()?;
        if tree.is_folder() && real_output.as_ref() == Some(&tree.root) {
            let advice = if self.unpack {
                "choose another folder"
            } else {
                "use `pack --in-place` for that"
            };
            return Err(Error::at(path, format!("the output is the input; {advice}")));
        }
        // The neighbours of a single file do not reach a new folder, so their symlinks do not count.
        let archive_dir = match tree.is_folder() || output.is_none() {
            true => Layout::real_archive_dir(&tree.root, self.config.archive_dir())?,
            false => self.config.archive_dir().into(),
        };
        let output = real_output.clone().unwrap_or_else(|| tree.root.clone());
        let left_out = tree.is_folder()
            && real_output.as_ref().is_some_and(|it| it.starts_with(&tree.root) && it.exists());
        let root_stat =
            tree.root.metadata().ok().filter(|_| tree.is_folder()).map(|it| Stat::new(&it));
        let layout =
            Layout { root_stat, ..Layout::new(&tree.root, &output, placement, archive_dir) };
        let mut report = self.run(&layout, || tree.inputs(real_output.as_deref()))?;
        if left_out {
            report.notes.push(format!(
                "{} is the output, so it is not part of the input",
                layout.output.display()
            ));
        }
        Ok(report)
    }

    pub(crate) fn run(
        &self,
        layout: &Layout,
        inputs: impl FnOnce() -> Result<Vec<Input>> + Send,
    ) -> Result<Report> {
        let run = || engine::run(self, layout, inputs);
        match self.jobs {
            Some(jobs) => rayon::ThreadPoolBuilder::new()
                .num_threads(jobs)
                .build()
                .map_err(Error::new)?
                .install(run),
            None => run(),
        }
    }
}

impl fmt::Debug for Packer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packer").field("config", &self.config).finish_non_exhaustive()
    }
}
