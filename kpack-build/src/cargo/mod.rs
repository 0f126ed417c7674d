//! `cargo kpack`: what a build script cannot do, because it ends before the crate is linked.

mod build;
mod rustc;
mod stage;

use crate::cli::options::{Common, Packing};
use crate::config::is_true;
use crate::error::{At, Result};
use crate::input::{resolve, under_destdir};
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
        command: Command,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Build, and install programs, cdylibs and the libraries that build scripts installed
    Install(Install),
}

#[derive(Args, Debug)]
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
    /// Link the library that lets split binaries run on a HIP runtime without kpack
    #[arg(long)]
    compat: bool,
    #[command(flatten)]
    packing: Packing,
    #[command(flatten)]
    cargo: build::Flags,
}

/// Runs `cargo-kpack`.
pub fn main() -> ExitCode {
    if let Some(result) = rustc::act_as_rustc() {
        return crate::cli::exit_code(result);
    }
    let Cargo::Kpack { command: Command::Install(install), common } = Cargo::parse();
    crate::cli::exit_code(
        common.start_threads().and_then(|()| install.run(&common)).map(|()| ExitCode::SUCCESS),
    )
}

impl Install {
    fn run(&self, common: &Common) -> Result<()> {
        let workspace = self.cargo.workspace()?;
        let variable = |name| std::env::var(name).ok().filter(|it| !it.is_empty());
        let mut packing = self.packing.clone();
        packing.or_else(variable("KPACK_CONFIG").map(PathBuf::from), variable("KPACK_ARCHIVE_DIR"));
        let mut packer = packing.packer(common, &workspace.manifest_dir)?;
        packer.assume_runtime |= variable("KPACK_ASSUME_RUNTIME").is_some_and(|it| is_true(&it));
        if variable("KPACK_ENABLE").is_some_and(|it| !is_true(&it)) {
            packer.config.exclude_all();
        }
        let compat = self.compat || variable("KPACK_COMPAT").is_some_and(|it| is_true(&it));
        let mut files =
            stage::files(&self.cargo.build(&workspace, common, packer.assume_runtime, compat)?)?;

        let prefix = std::path::absolute(&self.prefix).at(&self.prefix)?;
        let destdir = self.destdir.as_deref().filter(|it| !it.is_empty()).map(Path::new);
        if !self.split {
            stage::follow_symlinks(
                &resolve(&under_destdir(destdir, &prefix))?,
                &mut files,
                &mut packer.config,
            )?;
        }
        let staged = stage::pack(&workspace.stage_dir(), &files, &packer)?;
        // An install replaces what is there, like any other.
        packer.overwrite(true);
        let mut report = match (self.split, destdir) {
            (false, _) => packer.pack(&staged.tree, under_destdir(destdir, &prefix))?,
            (true, None) => packer.split(&staged.tree, &prefix)?,
            (true, Some(destdir)) => packer.split_below(
                &staged.tree,
                destdir,
                &under_destdir(Some("".as_ref()), &prefix),
            )?,
        };
        if let Some(packing) = staged.report {
            report.credit(packing);
        }
        drop(packer);
        self.packing.write_file_lists(&report, &prefix.to_string_lossy())?;
        common.print(&report)
    }
}
