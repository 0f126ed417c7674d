//! The command, and its steps.

use super::stage::Stage;
use super::{build, files, rustc};
use crate::cli::common::{Common, exit_code};
use crate::cli::flags::{self, DownloadFlags};
use crate::config::Given;
use crate::console::warn;
use crate::engine::{Delivery, real_archive_dir};
use crate::error::{At, OneLine, Result};
use crate::frontends::build_script::listing::UNREAD_MANIFEST_VARIABLE;
use crate::fs::{Lock, key};
use crate::hip_library::{runtime_near, sdk_runtime};
use crate::output::{FileLists, Layout};
use crate::paths::real_path;
use crate::paths::{resolve, under_destdir};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(Debug, Parser)]
#[command(name = "cargo", bin_name = "cargo")]
enum Cargo {
    /// Installs Rust programs with their HIP kernels in per-target archives
    #[command(version, display_name = "cargo-kpack")]
    Kpack {
        #[command(subcommand)]
        command: CargoCommand,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Debug, Subcommand)]
enum CargoCommand {
    /// Build, and install programs, cdylibs and the libraries that build scripts installed
    Install(Install),
}

// `--debug` is Cargo's here.
#[derive(Args, Debug)]
#[command(args = flags::all(), mut_arg(flags::id("debug"), |flag| flag.long("gpu-debug")))]
#[command(mut_arg("format", |flag| flag.requires("split")))]
struct Install {
    /// Where the tree will be used
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    /// Write under this folder instead of the root
    #[arg(long, value_name = "DIR", env = "DESTDIR")]
    destdir: Option<String>,
    /// Write `host` and one folder per GPU family, in the DESTDIR or else in the prefix
    #[arg(long)]
    split: bool,
    #[command(flatten)]
    downloads: DownloadFlags,
    #[command(flatten)]
    cargo: build::Flags,
}

/// Runs `cargo-kpack`.
pub fn main() -> ExitCode {
    if let Some(result) = rustc::act_as_rustc() {
        return exit_code(result);
    }
    let matches = Cargo::command().get_matches();
    let Cargo::Kpack {
        command: CargoCommand::Install(install),
        common,
    } = Cargo::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let mut given = Given::default();
    given.read_variables(|_| {});
    flags::read(&matches, &mut given);
    exit_code(
        common
            .run(|| install.run(given, &common))
            .map(|()| ExitCode::SUCCESS),
    )
}

impl Install {
    fn run(&self, mut given: Given, common: &Common) -> Result<()> {
        let workspace = self.cargo.workspace()?;
        let prefix = std::path::absolute(&self.prefix).at(&self.prefix)?;
        let destdir = self
            .destdir
            .as_deref()
            .filter(|text| !text.is_empty())
            .map(Path::new);
        let records = workspace.records_dir();
        let layout = self.layout(&prefix, destdir, &records)?;
        let output = layout.output();

        // A manifest that the user names is found from the current folder.
        let folder = if given.names_manifest() {
            Path::new("")
        } else {
            &workspace.manifest_dir
        };
        given.read_manifest(folder)?;
        let manifest = given.manifest_in(folder);
        let is_enabled = given.is_enabled();
        let settings = flags::resolve(given)?;

        let target = self.cargo.target()?;
        let runtime_library = sdk_runtime().filter(|_| is_enabled && target.contains("windows"));
        let built = self.cargo.build(&workspace, &target, common)?;
        warn_of_unread_manifests(&built, manifest.as_deref());
        let runtime_library = runtime_library.or_else(|| linked_runtime(&built));

        let mut files = files::files(&built)?;
        let mut archive_dir = None;
        if !self.split {
            files::follow_symlinks(output, &mut files)?;
            let dir = settings
                .archive_dir
                .as_deref()
                .unwrap_or(Path::new("lib/kpack"));
            archive_dir = Some(real_archive_dir(output, dir)?);
        }
        let stage = Stage {
            _lock: Lock::new(&workspace.stage_dir())?,
            folder: resolve(&workspace.stage_dir())?,
            files: &files,
            settings: &settings,
            layout: &layout,
            archive_dir,
            runtime_library,
            delivery: Delivery::Folders,
        };
        if let Some(mut draft) = self.downloads.draft(&settings, output)? {
            let stage = Stage {
                settings: &draft.settings,
                layout: &draft.layout(),
                delivery: draft.delivery(),
                ..stage
            };
            draft.contents = Some(common.with_progress(|on_progress| stage.install(on_progress))?);
            return common.finish_downloads(draft, &settings, output);
        }
        let needs_report = common.json || settings.dry_run || settings.file_lists.is_some();
        if !needs_report && stage.is_installed()? {
            return common.print(&format!("{} is up to date.\n", OneLine(output.display())));
        }
        let report = common.with_progress(|on_progress| stage.install(on_progress))?;
        if let Some(folder) = &settings.file_lists {
            let name = key(&resolve(folder)?.as_os_str());
            let record = Some(records.join(name).with_extension("lists"));
            let prefix = &prefix.to_string_lossy();
            FileLists {
                folder,
                prefix,
                output,
                record,
            }
            .write(&report, &settings)?;
        }
        common.print(&report)
    }

    /// `records` is our folder in the build.
    fn layout(&self, prefix: &Path, destdir: Option<&Path>, records: &Path) -> Result<Layout> {
        let record_of = |output: &Path| {
            records
                .join(key(&output.as_os_str()))
                .with_extension("record")
        };
        if !self.split {
            let output = resolve(&under_destdir(destdir, prefix))?;
            return Ok(Layout::install(&output, record_of(&output)));
        }
        let output = resolve(destdir.unwrap_or(prefix))?;
        let below = match destdir {
            Some(_) => under_destdir(Some(Path::new("")), prefix),
            None => PathBuf::new(),
        };
        // Each choice of packages and programs is a source of its own, since installs add up.
        let source = key(&(self.cargo.selection(), prefix.as_os_str()));
        Ok(Layout::install_packages(
            &output,
            &below,
            record_of(&output),
            source,
        ))
    }
}

/// The HIP runtime in a folder that a build script has told the linker of.
fn linked_runtime(built: &build::Built) -> Option<PathBuf> {
    let mut folders = built.scripts.iter().flat_map(|script| &script.linked_paths);
    folders.find_map(|folder| runtime_near(folder.as_str().trim_start_matches("native=").as_ref()))
}

/// Names each package's own manifest that neither its build script nor this install has read.
fn warn_of_unread_manifests(built: &build::Built, read: Option<&Path>) {
    let read = read.and_then(|path| real_path(path).ok());
    for (name, path) in built.scripts.iter().flat_map(|script| &script.env) {
        if name == UNREAD_MANIFEST_VARIABLE
            && let Ok(manifest) = real_path(path.as_ref())
            && read.as_ref() != Some(&manifest)
        {
            warn(format_args!(
                "warning: {}: it has no effect, because its package does not turn on kpack-build's feature `pack`",
                OneLine(path)
            ));
        }
    }
}
