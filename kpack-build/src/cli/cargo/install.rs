//! The command, and its steps.

use super::stage::Stage;
use super::{build, files, rustc};
use crate::binary::runtime::{Runtime, runtime_near, sdk_runtime};
use crate::cli::options::{Common, Packing, exit_code};
use crate::config::Variables;
use crate::error::{At, OneLine, Result};
use crate::fs::key;
use crate::fs::{resolve, under_destdir};
use crate::output::Layout;
use clap::{Args, Parser, Subcommand};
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
#[command(mut_arg("gpu_debug", |it| it.long("gpu-debug")))]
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
    packing: Packing,
    #[command(flatten)]
    cargo: build::Flags,
}

/// Runs `cargo-kpack`.
pub fn main() -> ExitCode {
    if let Some(result) = rustc::act_as_rustc() {
        return exit_code(result);
    }
    let Cargo::Kpack { command: CargoCommand::Install(install), common } = Cargo::parse();
    exit_code(common.with_threads(|| install.run(&common)).map(|()| ExitCode::SUCCESS))
}

impl Install {
    fn run(&self, common: &Common) -> Result<()> {
        let workspace = self.cargo.workspace()?;
        let variables = Variables::read(drop);
        let mut packing = self.packing.clone();
        packing.or_else(variables.config.map(PathBuf::from), variables.archive_dir);
        packing.debug = packing.debug.or(variables.debug?);
        let mut packer = packing.packer(common, &workspace.manifest_dir)?;
        packer.options.assume_runtime |= variables.assume_runtime == Some(true);
        if !variables.enable {
            packer.options.config.exclude.add("**").expect("it is a glob");
        }
        packer.options.compat |= variables.compat == Some(true);
        let (options, target) = (&mut packer.options, self.cargo.target()?);
        if variables.enable && target.contains("windows") {
            options.runtime_library = sdk_runtime();
            // A refusal should not cost a whole build first.
            if !options.assume_runtime && !packer.mode.dry_run {
                Runtime::of_libraries(options.runtime_library.as_deref())?.require()?;
            }
        }
        let built = self.cargo.build(&workspace, &target, common)?;
        let mut linked = built.scripts.iter().flat_map(|it| &it.linked_paths);
        let found =
            linked.find_map(|it| runtime_near(it.as_str().trim_start_matches("native=").as_ref()));
        options.runtime_library = options.runtime_library.take().or(found);
        let mut files = files::files(&built)?;

        let prefix = std::path::absolute(&self.prefix).at(&self.prefix)?;
        let destdir = self.destdir.as_deref().filter(|it| !it.is_empty()).map(Path::new);
        if !self.split {
            files::follow_symlinks(
                &resolve(&under_destdir(destdir, &prefix))?,
                &mut files,
                &mut packer.options.config,
            )?;
        }
        let records = workspace.records_dir();
        let layout = self.layout(&prefix, destdir, &records)?;
        let output = layout.output().to_owned();
        let stage = Stage::new(&workspace.stage_dir(), &files)?;
        if !common.json && !self.packing.needs_report() && stage.is_installed(&packer, &layout)? {
            return common.print(&format!("{} is up to date.\n", OneLine(output.display())));
        }
        let report = stage.install(&packer, layout)?;
        drop(packer);
        self.packing.write_file_lists(
            &report,
            &prefix.to_string_lossy(),
            &output,
            Some(&records),
        )?;
        common.print(&report)
    }

    /// `records` is our folder in the build.
    fn layout(&self, prefix: &Path, destdir: Option<&Path>, records: &Path) -> Result<Layout> {
        let record_of =
            |output: &Path| records.join(key(&output.as_os_str())).with_extension("record");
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
        Ok(Layout::install_packages(&output, &below, record_of(&output), source))
    }
}
