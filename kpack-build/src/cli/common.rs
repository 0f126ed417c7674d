//! What every command shares: its threads, and what it prints.

use crate::config::Settings;
use crate::console::{print, warn};
use crate::engine::OnProgress;
use crate::error::{Error, OneLine, Result};
use crate::frontends::downloads::Draft;
use crate::output::FileLists;
use crate::report::Report;
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use std::fmt::Display;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;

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
    /// Also print the time of each phase and the reason for each decision, to standard error
    #[arg(short, long, global = true)]
    pub verbose: bool,
}

impl Common {
    /// Starts the log and the threads, and runs `command`.
    pub fn run<T: Send>(&self, command: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        if self.verbose {
            env_logger::Builder::new()
                .filter_module("kpack_build", log::LevelFilter::Debug)
                .format(|line, record| writeln!(line, "kpack: {}", OneLine(record.args())))
                .init();
        }
        let threads = self
            .jobs
            .or_else(|| std::thread::available_parallelism().ok());
        crate::fs::with_threads(threads.map(NonZeroUsize::get), command)
    }

    pub fn print(&self, result: &(impl Display + Serialize)) -> Result<()> {
        if self.json {
            print(serde_json::to_string_pretty(result).map_err(Error::new)? + "\n")
        } else if self.quiet {
            Ok(())
        } else {
            print(result.to_string())
        }
    }

    /// Writes the downloads of `draft` to `output`, and prints their summary.
    pub(super) fn finish_downloads(
        &self,
        draft: Draft,
        settings: &Settings,
        output: &Path,
    ) -> Result<()> {
        let downloads = self.with_progress(|on_progress| draft.finish(on_progress))?;
        if let Some(contents) = &downloads.contents {
            write_file_lists(settings, contents, output)?;
        }
        self.print(&downloads)
    }

    /// Runs `work` with a progress bar, which is drawn only on a terminal and is cleared at the end.
    pub fn with_progress<T>(&self, work: impl FnOnce(&OnProgress) -> T) -> T {
        if self.quiet || self.verbose {
            return work(&|_, _| {});
        }
        let template = "{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left";
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::no_length()
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        work(&move |done, total| {
            bar.update(|state| {
                state.set_len(total);
                state.set_pos(done.max(state.pos()));
            });
        })
    }
}

/// Writes the lists of the files in `output`, if the settings ask for them.
pub(super) fn write_file_lists(settings: &Settings, report: &Report, output: &Path) -> Result<()> {
    match &settings.file_lists {
        Some(folder) => FileLists {
            folder,
            prefix: "",
            output,
            record: None,
        }
        .write(report, settings),
        None => Ok(()),
    }
}

pub(crate) fn exit_code(result: Result<ExitCode>) -> ExitCode {
    result.unwrap_or_else(|error| {
        warn(format_args!(
            "error: {}",
            error.text(|setting| format!("--{setting}"))
        ));
        ExitCode::FAILURE
    })
}
