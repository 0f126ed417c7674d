//! The steps of writing downloads: a command fills a scratch folder with packages, and each then becomes a file.

use super::container::Contents;
use super::index::{Download, DownloadIndex};
use super::installers::Installer;
use super::recode::recode_archives;
use super::release::Release;
use super::report::Downloads;
use crate::binary::Format;
use crate::config::{HOST, PackageName, Settings};
use crate::engine::{Delivery, Job, OnProgress, Progress};
use crate::error::{At, Error, Result};
use crate::frontends::sha256::Digest;
use crate::fs::{INDEX, Input, Kind, Phase, Scratch, Staged, Tree};
use crate::ops::merge::merge;
use crate::ops::pack::pack_through;
use crate::ops::packer::Packer;
use crate::output::{Layout, Part, TreeWriter};
use crate::paths::resolve;
use crate::report::{Index, Report};
use rayon::prelude::*;
use std::path::{Path, PathBuf};

impl Packer {
    /// Like [`split`](Self::split), but writes each package as the file `output/<name>-<package>.<format>`, with an
    /// index and installers beside them. The progress starts anew when the files are compressed.
    ///
    /// ```no_run
    /// use kpack_build::{DownloadFormat, Packer, Release};
    ///
    /// let release = Release::new("app-1.0", DownloadFormat::TarXz);
    /// let downloads = Packer::default().split_to_downloads("install", "release", &release)?;
    /// println!("{downloads}");
    /// # Ok::<(), kpack_build::Error>(())
    /// ```
    pub fn split_to_downloads(
        &self,
        tree: impl AsRef<Path>,
        output: impl AsRef<Path>,
        release: &Release,
    ) -> Result<Downloads> {
        let (tree, output) = (tree.as_ref(), output.as_ref());
        self.run(|settings, on_progress| {
            let mut draft = Draft::open(settings, output, release.clone())?;
            draft.split(tree, on_progress)?;
            draft.finish(on_progress)
        })
    }
}

/// A release that is being written. The fields are dropped in this order, so that a failed run leaves nothing behind.
pub(crate) struct Draft {
    scratch: Scratch,
    writer: TreeWriter,
    release: Release,
    /// For the command that fills the scratch folder, which even a dry run does.
    pub settings: Settings,
    /// That command's report.
    pub contents: Option<Report>,
}

impl Draft {
    /// `output` may hold other releases too.
    pub fn open(settings: &Settings, output: &Path, release: Release) -> Result<Self> {
        release.check()?;
        let layout = Layout::release(&resolve(output)?, Some(release.name.clone()));
        let mut writer = TreeWriter::open(layout, settings)?;
        Ok(Self {
            scratch: writer.scratch()?,
            writer,
            release,
            settings: Settings {
                dry_run: false,
                ..settings.clone()
            },
            contents: None,
        })
    }

    /// The real folder to write the packages to.
    fn packages_folder(&self) -> PathBuf {
        self.scratch.path().join("packages")
    }

    pub fn layout(&self) -> Layout {
        Layout::scratch_packages(&self.packages_folder())
    }

    pub fn delivery(&self) -> Delivery {
        Delivery::Downloads(self.release.format.best_archives())
    }

    pub fn split(&mut self, tree: &Path, on_progress: &OnProgress) -> Result<()> {
        let tree = Tree::new(tree)?;
        let job = Job {
            delivery: self.delivery(),
            on_progress,
            ..Job::new(&self.settings, &tree.root)
        };
        self.contents = Some(pack_through(
            job,
            &tree,
            &self.layout(),
            self.writer.layout.output(),
        )?);
        Ok(())
    }

    pub fn merge(&self, shards: &[PathBuf], keep_first: &[String]) -> Result<()> {
        merge(&self.settings, shards, &self.packages_folder(), keep_first).map(drop)
    }

    /// Writes the files of the packages, their index and the installers.
    pub fn finish(mut self, on_progress: &OnProgress) -> Result<Downloads> {
        let folder = self.packages_folder();
        recode_archives(&folder, self.release.format.best_archives(), &self.settings)?;
        let package_index = Index::read(&folder.join(INDEX))?;
        let packages = list_packages(&folder, &package_index)?;
        let files = self.compress(&packages, on_progress)?;
        let index = DownloadIndex::new(&self.release, files, &folder, &package_index)?;

        let installer = Installer::new(&index);
        let json = serde_json::to_string_pretty(&index).map_err(Error::new)? + "\n";
        let mut texts = vec![
            (format!("{}.json", self.release.name), json),
            ("install.sh".into(), installer.shell_script()),
        ];
        if has_windows_binary(&packages[0].1) {
            texts.push(("install.ps1".into(), installer.powershell_script()));
        }

        let output = self.writer.layout.output().to_owned();
        self.writer.plan(Vec::new(), &[(&HOST, Path::new(""))])?;
        for Download { file, .. } in &index.files {
            let staged = Staged::at(self.scratch.path().join(file))?;
            self.writer
                .add(output.join(file), &Part::Data, Some(staged))?;
        }
        for (file, text) in &texts {
            self.writer
                .add_bytes(output.join(file), &Part::Index, text.as_bytes())?;
        }
        let effects = self.writer.finish()?;
        if let Some(contents) = &mut self.contents {
            contents.dry_run = effects.dry_run;
        }
        Ok(Downloads {
            index,
            other_files: texts.into_iter().map(|(file, _)| file).collect(),
            contents: self.contents,
            effects,
        })
    }

    /// Packages are compressed side by side, the largest first, and each gets threads for its share of the bytes.
    fn compress(
        &self,
        packages: &[(PackageName, Vec<Input>)],
        on_progress: &OnProgress,
    ) -> Result<Vec<Download>> {
        let _phase = Phase::start("compressing the downloads");
        let inputs = packages.iter().flat_map(|(_, inputs)| inputs);
        let total: u64 = inputs.map(|input| input.stat.size).sum();
        let progress = &Progress::new(on_progress, total);
        let cores = rayon::current_num_threads() as u64;
        let write = |(package, contents): (&PackageName, Contents<'_>)| {
            let file = format!("{}-{package}.{}", self.release.name, self.release.format);
            let path = self.scratch.path().join(&file);
            let threads = (2 * cores * contents.size())
                .div_ceil(total.max(1))
                .clamp(1, cores);
            let named = self.writer.layout.output().join(&file);
            contents
                .write(self.release.format, &path, threads as u32)
                .at(&named)?;
            let digest = Digest::of_file(&path).at(&named)?;
            Ok(Download {
                file,
                package: package.clone(),
                bytes: digest.size,
                sha256: digest.hex(),
                installed_bytes: contents.installed_size(self.release.format),
            })
        };
        let mut order = Vec::new();
        for (package, inputs) in packages {
            order.push((package, Contents { inputs, progress }));
        }
        order.sort_by_cached_key(|(_, contents)| std::cmp::Reverse(contents.size()));
        let mut files: Vec<Download> = order
            .into_iter()
            .par_bridge()
            .map(write)
            .collect::<Result<_>>()?;
        files.sort_by_key(|download| (!download.package.is_host(), download.package.clone()));
        Ok(files)
    }
}

/// The host, and then each package in `folder` that has anything. A family that only generic code serves has not.
fn list_packages(folder: &Path, index: &Index) -> Result<Vec<(PackageName, Vec<Input>)>> {
    let mut packages = Vec::new();
    for package in index.packages.keys() {
        let inputs = Tree::new(&folder.join(package))?.inputs(None)?;
        // The installers keep lists with one path in each line.
        if let Some(input) = inputs
            .iter()
            .find(|it| it.path.as_os_str().as_encoded_bytes().contains(&b'\n'))
        {
            return Err(Error::at(
                &input.path,
                "a download cannot hold a name with a line break",
            ));
        }
        if package.is_host() {
            packages.insert(0, (package.clone(), inputs));
        } else if !inputs.is_empty() {
            packages.push((package.clone(), inputs));
        }
    }
    Ok(packages)
}

fn has_windows_binary(inputs: &[Input]) -> bool {
    let format_of = |input: &Input| Format::of(&input.open()?);
    let mut files = inputs.iter().filter(|input| input.stat.kind == Kind::File);
    files.any(|input| matches!(format_of(input), Ok(Format::Pe)))
}
