//! The flags that several commands share.

use crate::config::{Config, DebugData};
use crate::error::{Error, Result};
use crate::ops::pack::Packer;
use crate::report::Report;
use crate::report::text::{joined, print, warn};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kpack_format::Gpus;
use serde::Serialize;
use std::fmt::Display;
use std::process::ExitCode;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

/// For every command.
#[derive(Args, Debug)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Common {
    /// The number of threads [default: one per core]
    #[arg(short, long, global = true, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Print only errors
    #[arg(short, long, global = true)]
    pub quiet: bool,
}

impl Common {
    pub fn with_threads<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let cores = || std::thread::available_parallelism().ok();
        crate::fs::with_threads(self.jobs.or_else(cores).map(NonZeroUsize::get), work)
    }

    pub fn print(&self, result: &(impl Display + Serialize)) -> Result<()> {
        let text = match (self.json, self.quiet) {
            (true, _) => serde_json::to_string_pretty(result).map_err(Error::new)? + "\n",
            (_, true) => return Ok(()),
            _ => result.to_string(),
        };
        print(text.as_bytes())
    }
}

/// The manifest, and the choice of targets.
#[derive(Args, Clone, Debug)]
pub(crate) struct Selection {
    /// The manifest [default: ./kpack.toml if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Only these targets, globs or families, and the generic code that serves them. `local` is this machine's GPUs
    #[arg(long, value_name = "A,B", value_parser = with_local)]
    targets: Option<String>,
}

fn with_local(list: &str) -> Result<String> {
    let spell = |word: &str| match word
        .eq_ignore_ascii_case("local")
        .then(Gpus::detect_for_any_runtime)
    {
        None => Ok(word.to_owned()),
        Some(Gpus::Known(gpus)) if !gpus.is_empty() => Ok(joined(gpus, ",")),
        Some(_) => Err(Error::new("`local` names no GPU, because none was found on this machine")),
    };
    Ok(list.split([',', ';', ' ']).map(spell).collect::<Result<Vec<_>>>()?.join(","))
}

impl Selection {
    /// `folder` is where `kpack.toml` is looked for.
    pub fn config(&self, folder: &Path) -> Result<Config> {
        let mut config =
            self.config.as_ref().map_or_else(|| Config::discover(folder), Config::load)?;
        if let Some(targets) = &self.targets {
            // The list may name the manifest's families, so clap could not check it.
            let targets = config.families.targets(targets).unwrap_or_else(|error| {
                let message = format!("invalid value for '--targets': {error}\n");
                clap::Error::raw(clap::error::ErrorKind::InvalidValue, message).exit()
            });
            config.set_targets(targets);
        }
        Ok(config)
    }
}

/// For the commands that split binaries.
#[derive(Args, Clone, Debug)]
pub(crate) struct Packing {
    #[command(flatten)]
    selection: Selection,
    /// The archives' folder, from the tree's root [default: lib/kpack in each prefix, or .kpack in a package of a wheel]
    #[arg(long, value_name = "DIR")]
    archive_dir: Option<String>,
    /// What becomes of the debug data inside GPU code [default: keep]
    #[arg(id = "gpu_debug", long = "debug", value_name = "WHAT", ignore_case = true)]
    pub debug: Option<DebugData>,
    /// Report what would be done, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Fail if a binary that is not excluded would stay fat
    #[arg(long)]
    strict: bool,
    /// With --assume-runtime, add the resolver all the same, and keep AMD's archives
    #[arg(long)]
    compat: bool,
    /// Assume that the HIP runtime has kpack: add no resolver, and split Windows binaries
    #[arg(long)]
    assume_runtime: bool,
    /// Replace files in the output folder that are not from an earlier run
    #[arg(long)]
    overwrite: bool,
    /// Write one list of paths per package into DIR, for debian/*.install and %files -f
    #[arg(long, value_name = "DIR")]
    file_lists: Option<PathBuf>,
}

impl Packing {
    /// Uses these values for the flags that were not given.
    pub fn or_else(&mut self, config: Option<PathBuf>, archive_dir: Option<String>) {
        self.selection.config = self.selection.config.take().or(config);
        self.archive_dir = self.archive_dir.take().or(archive_dir);
    }

    /// Whether a flag asks for more than the files themselves.
    pub fn needs_report(&self) -> bool {
        self.dry_run || self.file_lists.is_some()
    }

    /// Runs `work` with a packer that these flags set up, and prints its report.
    pub fn run(
        &self,
        common: &Common,
        output: &Path,
        work: impl FnOnce(&Packer) -> Result<Report>,
    ) -> Result<()> {
        let report = work(&self.packer(common, Path::new(""))?)?;
        self.write_file_lists(&report, "", output, None)?;
        common.print(&report)
    }

    /// Writes the file lists, if a flag asks for them. They are for the tree at `prefix`, which is now in
    /// `output`.
    pub fn write_file_lists(
        &self,
        report: &Report,
        prefix: &str,
        output: &Path,
        build_dir: Option<&Path>,
    ) -> Result<()> {
        let Some(folder) = self.file_lists.as_ref().filter(|_| !self.dry_run) else {
            return Ok(());
        };
        let name = crate::fs::key(&crate::fs::resolve(folder)?.as_os_str());
        let record = build_dir.map(|it| it.join(name).with_extension("lists"));
        // An install replaces what is there.
        let overwrite = self.overwrite || build_dir.is_some();
        crate::output::write_file_lists(report, prefix, [folder, output], record, overwrite)
    }

    /// A packer with these flags. Its progress bar is drawn only on a terminal, and is cleared when the packer
    /// is dropped.
    pub fn packer(&self, common: &Common, manifest_dir: &Path) -> Result<Packer> {
        let mut config = self.selection.config(manifest_dir)?;
        if let Some(dir) = &self.archive_dir {
            config.set_archive_dir(dir)?;
        }
        config.debug = self.debug.or(config.debug);
        let mut packer = Packer::new(config);
        packer
            .dry_run(self.dry_run)
            .strict(self.strict)
            .assume_runtime(self.assume_runtime)
            .compat(self.compat)
            .overwrite(self.overwrite);
        if !common.quiet {
            let template = "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left";
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            let bar =
                ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
            packer.on_progress(move |done, total| {
                bar.update(|state| {
                    state.set_len(total);
                    state.set_pos(done.max(state.pos()));
                });
            });
        }
        Ok(packer)
    }
}

pub(crate) fn exit_code(result: Result<ExitCode>) -> ExitCode {
    result.unwrap_or_else(|error| {
        warn(format_args!("error: {}", error.text(|setting| format!("--{setting}"))));
        ExitCode::FAILURE
    })
}
