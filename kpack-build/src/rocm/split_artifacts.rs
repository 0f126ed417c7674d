//! A front end whose files are those under the prefixes of one of TheRock's artifacts.

use super::{ARCHIVE_DIR, Ignored, name_part, processor_of};
use crate::Packer;
use crate::cli::options::Common;
use crate::config::{Config, HOST, Targets, presets};
use crate::engine::{Layout, Placement, Shared, staged};
use crate::error::{At, Error, Result};
use crate::input::{Input, Tree, portable, resolve};
use crate::report::Report;
use clap::Args;
use clap::builder::PossibleValuesParser;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;

const MANIFEST: &str = "artifact_manifest.txt";

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// One artifact: a folder with an artifact_manifest.txt
    #[arg(long, value_name = "DIR", required_unless_present = "batch_artifact_parent_dir")]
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
    /// Print the summary
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    ignored: Ignored,
}

impl Arguments {
    pub(super) fn run(&self, common: &Common) -> Result<ExitCode> {
        let Some(parent) = &self.batch_artifact_parent_dir else {
            let (Some(artifact), Some(name)) = (&self.artifact_dir, &self.artifact_prefix) else {
                return Err(Error::new("--artifact-dir needs --artifact-prefix"));
            };
            return self.split(artifact, name, true, common).map(|()| ExitCode::SUCCESS);
        };
        if self.artifact_prefix.is_some() {
            return Err(Error::new(
                "--artifact-prefix does not go with --batch-artifact-parent-dir",
            ));
        }
        let folders: BTreeSet<PathBuf> =
            entries(parent)?.into_iter().filter(|path| path.is_dir()).collect();
        if folders.is_empty() {
            return Err(Error::at(parent, "it has no artifacts"));
        }
        let (mut code, mut seen) = (ExitCode::SUCCESS, BTreeSet::new());
        for folder in folders.iter().filter(|folder| folder.join(MANIFEST).exists()) {
            let name = folder.file_name().unwrap_or_default().to_string_lossy();
            if let Some((name, _)) =
                name.rsplit_once('_').filter(|(_, bundle)| *bundle != "generic")
                && let Err(error) = self.split(folder, name, seen.insert(name.to_owned()), common)
            {
                code = crate::cli::exit_code(Err(error));
            }
        }
        Ok(code)
    }

    /// A batch may have several shards of one artifact. Those after the first add their targets.
    fn split(&self, artifact: &Path, name: &str, is_first: bool, common: &Common) -> Result<()> {
        let tree = artifact.canonicalize().at(artifact)?;
        let prefixes = read_manifest(&tree)?;
        let processors: Vec<String> =
            self.gpu_targets.iter().map(|target| processor_of(target)).collect();
        let mut config = Config::default();
        config.set_targets(Targets::exactly(&processors)?);
        self.split_databases
            .iter()
            .try_for_each(|it| config.databases.add_preset(it))
            .map_err(Error::new)?;

        let group = name_part(name)?.to_owned();
        let shared = Shared {
            group,
            family: None,
            prefixes: prefixes.clone(),
            only_these: !processors.is_empty(),
            processors,
        };
        let mut layout = Layout::new(
            &tree,
            &resolve(&self.output_dir)?,
            Placement::Artifacts(name.to_owned()),
            ARCHIVE_DIR.into(),
        );
        layout.shared = Some(shared.clone());
        let generic = layout.root(HOST);
        // Other prefixes are split into the same folder at the same time.
        let _lock = staged::lock(&generic)?;
        if is_first {
            remove_earlier_outputs(&layout, name)?;
        } else {
            let _ = fs::remove_file(generic.join(MANIFEST));
        }
        let report = Packer::new(config)
            .assume_runtime(true)
            .overwrite(!is_first)
            .run(&layout, || inputs(&tree, &prefixes, &layout.output))?;

        for package in report.packages.iter().filter(|package| package.name != HOST) {
            write_manifest(
                &layout.root(&package.name),
                contributors(&report, &package.name, &shared),
            )?;
        }
        // TheRock takes this file for the whole result.
        write_manifest(&generic, prefixes.iter().map(|it| portable(it)))?;
        if self.verbose || common.json { common.print(&report) } else { Ok(()) }
    }
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    folder
        .read_dir()
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .at(folder)
}

/// The prefixes that are there, in order.
fn read_manifest(artifact: &Path) -> Result<Vec<PathBuf>> {
    let path = artifact.join(MANIFEST);
    let mut prefixes = Vec::new();
    for line in
        fs::read_to_string(&path).at(&path)?.trim_start_matches('\u{feff}').lines().map(str::trim)
    {
        let prefix: PathBuf = Path::new(&line.replace('\\', "/"))
            .components()
            .filter(|it| *it != Component::CurDir)
            .collect();
        if !prefix.components().all(|it| matches!(it, Component::Normal(_))) {
            return Err(Error::at(&path, format!("the prefix {line:?} leads out of the artifact")));
        }
        if !line.is_empty() && artifact.join(&prefix).is_dir() && !prefixes.contains(&prefix) {
            prefixes.push(prefix);
        }
    }
    Ok(prefixes)
}

fn write_manifest(artifact: &Path, prefixes: impl IntoIterator<Item = String>) -> Result<()> {
    let text: String = prefixes
        .into_iter()
        .map(|it| if it.is_empty() { ".\n".to_owned() } else { it + "\n" })
        .collect();
    staged::write_if_changed(&artifact.join(MANIFEST), text.as_bytes())
}

fn inputs(artifact: &Path, prefixes: &[PathBuf], output: &Path) -> Result<Vec<Input>> {
    let mut all = Vec::new();
    for prefix in prefixes {
        let tree = Tree::new(&artifact.join(prefix))?;
        all.push(Input::new(tree.root.clone(), prefix.clone())?);
        all.extend(
            tree.inputs(Some(output))?
                .into_iter()
                .map(|input| Input { path: prefix.join(input.path), ..input }),
        );
    }
    all.retain(|input| input.path != Path::new(MANIFEST) && input.path != Path::new(""));
    all.sort_by(|a, b| a.path.cmp(&b.path));
    all.dedup_by(|a, b| a.path == b.path);
    Ok(all)
}

/// The prefixes whose code or files are in `package`, sorted.
fn contributors(report: &Report, package: &str, shared: &Shared) -> BTreeSet<String> {
    let files =
        &report.packages.iter().find(|it| it.name == package).expect("it is a package").files;
    let binaries = report
        .files
        .iter()
        .filter(|file| file.archives.iter().any(|it| files.binary_search(it).is_ok()));
    binaries
        .map(|file| &file.path)
        .chain(files)
        .map(|path| portable(shared.prefix_of(path)))
        .collect()
}

/// These names carry no digest, and a leftover such as `<name>_gfx90a:xnack+` would outrank ours.
fn remove_earlier_outputs(layout: &Layout, name: &str) -> Result<()> {
    let is_target = |text: &str| {
        let (target, sub_family) = text.split_once('_').unwrap_or((text, "0"));
        target.starts_with("gfx")
            && target.parse::<kpack_format::TargetId>().is_ok()
            && sub_family.parse::<u8>().is_ok()
    };
    let is_ours = |path: &PathBuf| {
        let rest = || path.file_name()?.to_str()?.strip_prefix(name)?.strip_prefix('_');
        rest().is_some_and(is_target) && path.is_dir()
    };
    let generic = layout.root(HOST);
    let targets: Vec<PathBuf> = entries(&layout.output)?.into_iter().filter(is_ours).collect();
    if let Some(input) = targets
        .iter()
        .chain([&generic])
        .find(|it| it.canonicalize().is_ok_and(|it| layout.tree.starts_with(it)))
    {
        return Err(Error::at(
            input,
            "it is both the input and an output; choose another --output-dir",
        ));
    }
    let mut doomed = entries(&generic)?;
    doomed.retain(|path| !path.ends_with(crate::input::WINDOWS_LOCK));
    doomed.sort_by_key(|path| !path.ends_with(MANIFEST));
    doomed.iter().chain(&targets).try_for_each(|path| remove(path).at(path))
}

fn remove(path: &Path) -> std::io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    // A read-only folder of the input is read-only in the output too.
    #[cfg(unix)]
    for entry in
        walkdir::WalkDir::new(path).into_iter().flatten().filter(|it| it.file_type().is_dir())
    {
        fs::set_permissions(entry.path(), std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    }
    fs::remove_dir_all(path)
}
