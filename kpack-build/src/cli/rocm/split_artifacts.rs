//! A front end whose files are those under the prefixes of one of TheRock's artifacts.

use super::common::{Ignored, name_part, warn_of_fat};
use crate::config::processor_in;

use super::earlier_artifacts::{self, MANIFEST};
use super::shards::EarlierShards;
use crate::cli::common::Common;
use crate::config::PackageName;
use crate::config::{Families, Given, HOST, Settings, presets};
use crate::engine::{self, Group, Job, Naming};
use crate::error::{At, Error, Result};
use crate::fs::entries;
use crate::fs::{Input, Tree};
use crate::output::{Layout, Part, TreeWriter};
use crate::paths::real_path;
use crate::paths::{portable, resolve};
use crate::report::Report;
use crate::targets::Targets;
use clap::Args;
use clap::builder::PossibleValuesParser;
use kpack_format::Processor;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;

#[derive(Args, Debug)]
pub(crate) struct SplitArtifacts {
    /// One artifact: a folder with an artifact_manifest.txt
    #[arg(
        long,
        value_name = "DIR",
        required_unless_present = "batch_artifact_parent_dir"
    )]
    artifact_dir: Option<PathBuf>,
    /// A folder of artifacts, each named <prefix>_<bundle>
    #[arg(long, value_name = "DIR", conflicts_with = "artifact_dir")]
    batch_artifact_parent_dir: Option<PathBuf>,
    /// Gets <prefix>_generic and <prefix>_<processor>
    #[arg(long, value_name = "DIR")]
    output_dir: PathBuf,
    /// For one artifact: how its outputs' names begin
    #[arg(long, value_name = "PREFIX")]
    artifact_prefix: Option<String>,
    /// The presets of kernel databases to move
    #[arg(long, num_args = 1.., value_name = "PRESET", value_parser = PossibleValuesParser::new(presets()))]
    split_databases: Vec<String>,
    /// Keep only these processors
    #[arg(long, num_args = 1.., value_name = "TARGET")]
    gpu_targets: Vec<String>,
    /// In a batch, take these files from the first shard even if another's differ
    #[arg(long, value_name = "GLOB")]
    keep_first: Vec<String>,
    #[command(flatten)]
    ignored: Ignored,
}

impl SplitArtifacts {
    pub(super) fn run(&self, given: Given, common: &Common) -> Result<ExitCode> {
        let settings = &self.settings(given)?;
        let Some(parent) = &self.batch_artifact_parent_dir else {
            let (Some(artifact), Some(name)) = (&self.artifact_dir, &self.artifact_prefix) else {
                return Err(Error::new("--artifact-dir needs --artifact-prefix"));
            };
            return self
                .split(
                    settings,
                    artifact,
                    name,
                    &mut EarlierShards::new(&[])?,
                    common,
                )
                .map(|()| ExitCode::SUCCESS);
        };
        if self.artifact_prefix.is_some() {
            return Err(Error::new(
                "--artifact-prefix does not go with --batch-artifact-parent-dir",
            ));
        }
        let folders: BTreeSet<PathBuf> = entries(parent)?
            .into_iter()
            .filter(|path| path.is_dir())
            .collect();
        if folders.is_empty() {
            return Err(Error::at(parent, "it has no artifacts"));
        }
        let mut code = ExitCode::SUCCESS;
        let mut batches = BTreeMap::new();
        for folder in folders
            .iter()
            .filter(|folder| folder.join(MANIFEST).exists())
        {
            let file_name = folder.file_name().unwrap_or_default().to_string_lossy();
            let Some((name, bundle)) = file_name.rsplit_once('_') else {
                continue;
            };
            if bundle == "generic" {
                continue;
            }
            let shards = match batches.entry(name.to_owned()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(EarlierShards::new(&self.keep_first)?),
            };
            if let Err(error) = self.split(settings, folder, name, shards, common) {
                code = crate::cli::common::exit_code(Err(error));
            }
        }
        Ok(code)
    }

    fn processors(&self) -> Result<Vec<Processor>> {
        self.gpu_targets
            .iter()
            .map(|target| processor_in(target))
            .collect()
    }

    fn settings(&self, mut given: Given) -> Result<Settings> {
        let processors = self.processors()?;
        given.manifest.set_targets(Targets::exactly(&processors));
        // TheRock fetches artifacts by target, and joins a mode with its processor only when it packages them.
        let modes = Processor::known().filter_map(|base| format!("{base}-strict").parse().ok());
        given.manifest.families = Families::one_for_each(modes.chain(processors));
        for preset in &self.split_databases {
            given.manifest.add_database_preset(preset)?;
        }
        Settings::resolve(&given)
    }

    /// A batch may have several shards of one artifact. Those after the first add their targets.
    fn split(
        &self,
        settings: &Settings,
        artifact: &Path,
        name: &str,
        shards: &mut EarlierShards,
        common: &Common,
    ) -> Result<()> {
        let tree = real_path(artifact).at(artifact)?;
        let prefixes = read_manifest(&tree)?;
        let processors = self.processors()?;

        let group = Group {
            name: name_part(name)?.to_owned(),
            label: None,
            prefixes: prefixes.clone(),
            only_these: !processors.is_empty(),
            processors,
        };
        let layout = Layout::artifacts(&tree, &resolve(&self.output_dir)?, name);
        let output = layout.output().to_owned();
        let is_first = shards.is_empty();
        let inputs = shards.add(artifact, inputs(&tree, &prefixes, &output)?, settings)?;
        let mut writer = TreeWriter::open(layout, settings)?;
        earlier_artifacts::take_in(&mut writer, name, settings, is_first)?;
        let job = Job {
            naming: Naming::Group(group.clone()),
            ..Job::new(settings, &tree)
        };

        let report = engine::pack(&job, inputs, &mut writer)?;

        for package in report
            .packages
            .iter()
            .filter(|package| !package.name.is_host())
        {
            let text = manifest(contributors(&report, &package.name, &group));
            writer.add_bytes(
                writer.layout.root(&package.name).join(MANIFEST),
                &Part::Data,
                text.as_bytes(),
            )?;
        }
        // TheRock treats the run as finished once this file exists.
        let text = manifest(prefixes.iter().map(|it| portable(it)));
        writer.add_bytes(
            writer.layout.root(&HOST).join(MANIFEST),
            &Part::Index,
            text.as_bytes(),
        )?;
        let report = report.with_effects(writer.finish()?);
        if common.verbose || settings.dry_run || common.json {
            return common.print(&report);
        }
        warn_of_fat(&report, common);
        Ok(())
    }
}

/// The prefixes that are there, in order.
fn read_manifest(artifact: &Path) -> Result<Vec<PathBuf>> {
    let path = artifact.join(MANIFEST);
    let mut prefixes = Vec::new();
    for line in fs::read_to_string(&path)
        .at(&path)?
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim)
    {
        let prefix: PathBuf = Path::new(&line.replace('\\', "/"))
            .components()
            .filter(|it| *it != Component::CurDir)
            .collect();
        if !prefix
            .components()
            .all(|it| matches!(it, Component::Normal(_)))
        {
            return Err(Error::at(
                &path,
                format!("the prefix {line:?} leads out of the artifact"),
            ));
        }
        if !line.is_empty() && artifact.join(&prefix).is_dir() && !prefixes.contains(&prefix) {
            prefixes.push(prefix);
        }
    }
    Ok(prefixes)
}

fn manifest(prefixes: impl IntoIterator<Item = String>) -> String {
    prefixes
        .into_iter()
        .map(|it| {
            if it.is_empty() {
                ".\n".to_owned()
            } else {
                it + "\n"
            }
        })
        .collect()
}

fn inputs(artifact: &Path, prefixes: &[PathBuf], output: &Path) -> Result<Vec<Input>> {
    let mut all = Vec::new();
    for prefix in prefixes {
        let tree = Tree::new(&artifact.join(prefix))?;
        all.push(Input::new(tree.root.clone(), prefix.clone())?);
        all.extend(tree.inputs(Some(output))?.into_iter().map(|input| Input {
            path: prefix.join(input.path),
            ..input
        }));
    }
    all.retain(|input| input.path != Path::new(MANIFEST) && input.path != Path::new(""));
    all.sort_by(|a, b| a.path.cmp(&b.path));
    all.dedup_by(|a, b| a.path == b.path);
    Ok(all)
}

/// The prefixes whose code or files are in `package`, sorted.
fn contributors(report: &Report, package: &PackageName, group: &Group) -> BTreeSet<String> {
    let files = &report
        .packages
        .iter()
        .find(|it| it.name == *package)
        .expect("it is a package")
        .files;
    let binaries = report.files.iter().filter(|file| {
        file.archives
            .iter()
            .any(|it| files.binary_search(it).is_ok())
    });
    binaries
        .map(|file| &file.path)
        .chain(files)
        .map(|path| portable(group.prefix_of(path)))
        .collect()
}
