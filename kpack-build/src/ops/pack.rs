//! The front end for trees and single files.

use super::merge::{Merged, merge};
use super::prune::{Pruned, prune};
use super::unpack::{Unpacked, unpack};
use crate::binary::Split;
use crate::config::Config;
use crate::config::HOST;
use crate::engine::{self, ArchiveDirs, Options, Scheme};
use crate::error::{Error, ErrorKind, Result};
use crate::fs::{Input, Tree, is_reserved, resolve, with_threads};
use crate::output::{Action, Layout, Mode, Part, PlannedFile, TreeWriter};
use crate::report::text::count;
use crate::report::{Index, Report};
use std::collections::{BTreeSet, HashSet};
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
    pub(crate) options: Options,
    pub(crate) mode: Mode,
    pub(crate) jobs: Option<usize>,
}

impl Packer {
    /// A packer with these settings.
    pub fn new(config: Config) -> Self {
        Self { options: Options { config, ..Options::default() }, ..Self::default() }
    }

    /// Uses this many threads. The default is rayon's current pool, normally one per core.
    pub fn jobs(&mut self, jobs: usize) -> &mut Self {
        self.jobs = Some(jobs);
        self
    }

    /// Does all the work and gives the same report, but writes nothing.
    pub fn dry_run(&mut self, on: bool) -> &mut Self {
        self.mode.dry_run = on;
        self
    }

    /// Fails, before writing, if a binary that is not excluded would stay fat.
    pub fn strict(&mut self, on: bool) -> &mut Self {
        self.options.strict = on;
        self
    }

    /// Adds the resolver even where the HIP runtime is assumed to have kpack.
    pub fn compat(&mut self, on: bool) -> &mut Self {
        self.options.compat = on;
        self
    }

    /// Assumes that the HIP runtime has kpack. ELF binaries then get no resolver, and Windows binaries are
    /// split.
    pub fn assume_runtime(&mut self, on: bool) -> &mut Self {
        self.options.assume_runtime = on;
        self
    }

    /// Replaces files in the output folder even if they are not from an earlier run.
    pub fn overwrite(&mut self, on: bool) -> &mut Self {
        self.mode.overwrite = on;
        self
    }

    /// Calls `callback`, from any thread, with the bytes done and the bytes in all.
    pub fn on_progress(
        &mut self,
        callback: impl Fn(u64, u64) + Send + Sync + 'static,
    ) -> &mut Self {
        self.options.progress = Some(Arc::new(callback));
        self
    }

    /// Writes one tree to `output`: host binaries, archives, and everything else as it was.
    pub fn pack(&self, tree: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Report> {
        let tree = Tree::new(tree.as_ref())?;
        self.pack_into(&tree, Layout::tree(&tree, &resolve(output.as_ref())?))
    }

    /// Replaces the fat binaries of `tree` and adds their archives to it. If it is interrupted,
    /// every binary still finds its code, and a second run finishes the job.
    pub fn pack_in_place(&self, tree: impl AsRef<Path>) -> Result<Report> {
        let tree = Tree::new(tree.as_ref())?;
        let mut packer = self.clone();
        packer.options.refuses_misspelt_targets = true;
        let layout = Layout::in_place(&tree);
        packer.pack_installed(layout, || tree.inputs(None))
    }

    /// Writes `output/host` and one `output/<package>` per family. Laid over each other, they give
    /// the tree of [`pack`](Self::pack).
    pub fn split(&self, tree: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Report> {
        let tree = Tree::new(tree.as_ref())?;
        self.pack_into(&tree, Layout::packages(&tree, &resolve(output.as_ref())?))
    }

    /// Writes one tree to `output` in which the split binaries of `tree` are fat again, with the code
    /// of the archives that are there. Of the settings, only `jobs`, `overwrite` and `dry_run` count.
    pub fn unpack(&self, tree: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Unpacked> {
        let (tree, output) = (tree.as_ref(), output.as_ref());
        with_threads(self.jobs, || unpack(tree, output, self.mode))
    }

    /// Writes one tree to `output` that has only the code of the `targets`. Fat binaries stay fat, split
    /// ones lose their other archives, and the database files of the manifest and of every preset follow.
    pub fn prune(&self, tree: impl AsRef<Path>, output: impl AsRef<Path>) -> Result<Pruned> {
        let (tree, output) = (Tree::new(tree.as_ref())?, resolve(output.as_ref())?);
        if tree.is_folder() && output == tree.root {
            return Err(output_is_input(&tree.root));
        }
        with_threads(self.jobs, || {
            prune(&tree, Layout::tree(&tree, &output), &self.options.config, self.mode)
        })
    }

    /// Like [`prune`](Self::prune), in `tree` itself.
    pub fn prune_in_place(&self, tree: impl AsRef<Path>) -> Result<Pruned> {
        let tree = Tree::new(tree.as_ref())?;
        let layout = Layout::in_place(&tree);
        with_threads(self.jobs, || prune(&tree, layout, &self.options.config, self.mode))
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
        let (shards, output): (Vec<_>, _) =
            (shards.iter().map(|it| it.as_ref().to_owned()).collect(), output.as_ref());
        if shards.is_empty() {
            return Err(Error::settings("a merge needs at least one shard"));
        }
        with_threads(self.jobs, || merge(&shards, output, keep_first, self.mode))
    }

    /// Packs `tree` into another folder.
    pub(crate) fn pack_into(&self, tree: &Tree, layout: Layout) -> Result<Report> {
        if tree.is_folder() && layout.output() == tree.root {
            return Err(output_is_input(&tree.root));
        }
        // With a single file as input, the symlinks beside it are not copied, so they do not affect the
        // archives' folder.
        let dirs = ArchiveDirs::new(tree.is_folder().then_some(&tree.root), &self.options.config);
        let was_there = layout.output().exists();
        let mut report = with_threads(self.jobs, || {
            let inputs = tree.inputs(Some(layout.output()))?;
            self.pack_files(&Scheme::PerBinary(dirs), &tree.root, layout.clone(), || Ok(inputs))
        })?;
        if was_there && tree.is_folder() && layout.output().starts_with(&tree.root) {
            report.notes.push(format!(
                "{} is the output, so it is not part of the input",
                layout.output().display()
            ));
        }
        if was_there && !self.mode.overwrite && !layout.overwrites() && !self.mode.dry_run {
            report.notes.extend(other_files(&report, &layout));
        }
        Ok(report)
    }

    /// Packs `inputs` where they are.
    pub(crate) fn pack_installed(
        &self,
        layout: Layout,
        inputs: impl FnOnce() -> Result<Vec<Input>> + Send,
    ) -> Result<Report> {
        let tree = layout.output().to_owned();
        let scheme = Scheme::PerBinary(ArchiveDirs::new(Some(&tree), &self.options.config));
        with_threads(self.jobs, || self.pack_files(&scheme, &tree, layout, inputs))
    }

    /// `inputs` is called under the output's lock, since another run may still be changing them.
    pub(crate) fn pack_files(
        &self,
        scheme: &Scheme,
        tree: &Path,
        layout: Layout,
        inputs: impl FnOnce() -> Result<Vec<Input>>,
    ) -> Result<Report> {
        let mut writer = TreeWriter::open(layout, self.mode)?;
        let report = engine::run(&self.options, scheme, tree, inputs()?, &mut writer)?;
        if writer.layout.has_packages() {
            writer.add_index(Index::of_report(&report))?;
        }
        Ok(writer.finish()?.add_to(report))
    }
}

pub(crate) fn output_is_input(path: &Path) -> Error {
    Error::at(path, "the output is the input")
        .of_kind(ErrorKind::Occupied)
        .with_ways(&["Choose another output, or change the input itself with {in-place}."])
}

/// A note on the files in the output that this run did not write.
fn other_files(report: &Report, layout: &Layout) -> Option<String> {
    let roots: BTreeSet<PathBuf> =
        report.packages.iter().map(|package| layout.root(&package.name)).collect();
    let ours = report
        .packages
        .iter()
        .flat_map(|it| it.files.iter().map(|file| layout.root(&it.name).join(file)));
    let ours: HashSet<PathBuf> = ours.collect();
    let entries =
        roots.iter().flat_map(|root| walkdir::WalkDir::new(root).sort_by_file_name()).flatten();
    let mut others = entries.filter(|it| {
        !it.file_type().is_dir() && !is_reserved(it.path()) && !ours.contains(it.path())
    });
    let first = others.next()?.into_path();
    let files = count(1 + others.count(), "other file");
    Some(format!(
        "the output also holds {files}, such as {}, which the sizes leave out",
        first.display()
    ))
}

impl fmt::Debug for Packer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Packer").field("config", &self.options.config).finish_non_exhaustive()
    }
}

/// For an install with packing turned off: removes the archives that an earlier install wrote for `inputs`.
pub(crate) fn leave_fat(layout: Layout, inputs: &[Input]) -> Result<()> {
    if inputs.is_empty() || !layout.has_record() {
        return Ok(());
    }
    let markers: Vec<_> = inputs.iter().map(|it| Split::marker_of(&it.source)).collect();
    let files = inputs.iter().zip(&markers).map(|(input, marker)| {
        PlannedFile::new(
            &HOST,
            input,
            Action::Leave,
            marker.as_ref().map_or(Part::Data, Part::Split),
        )
    });
    let mut writer = TreeWriter::open(layout, Mode::default())?;
    writer.plan(files.collect(), &[])?;
    writer.finish().map(drop)
}
