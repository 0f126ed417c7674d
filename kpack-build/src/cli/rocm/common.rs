//! What the tools share.

use crate::cli::common::Common;
use crate::config::Given;
use crate::console::warn;
use crate::error::{Error, Result};
use crate::report::{Outcome, Report};
use clap::Args;
use std::path::PathBuf;

/// Flags that callers pass, and that have no use here.
#[derive(Args, Debug)]
pub(super) struct Ignored {
    #[arg(long, hide = true)]
    clang_offload_bundler: Option<PathBuf>,
    #[arg(long, hide = true)]
    tmp_dir: Option<PathBuf>,
}

#[derive(Args, Debug)]
pub(super) struct Storage {
    /// How code is stored
    #[arg(long, value_parser = ["none", "zstd"], default_value = "zstd")]
    compression: String,
    /// The zstd level
    #[arg(
        long,
        value_name = "N",
        default_value_t = 3,
        allow_negative_numbers = true
    )]
    compression_level: i32,
}

impl Storage {
    pub fn add_to(&self, given: &mut Given) {
        given.set("compression", &self.compression);
        given.set_from(
            "--compression-level".into(),
            "level",
            self.compression_level.to_string(),
        );
    }
}

/// Names the binaries that stay fat. All shards share one copy of each, which serves only one shard's GPUs.
pub(super) fn warn_of_fat(contents: &Report, common: &Common) {
    for file in contents.files.iter().filter(|_| !common.quiet) {
        if let Outcome::LeftFat(reason) = &file.outcome {
            warn(format_args!(
                "warning: {}",
                Error::at(&file.path, format!("it stays fat, because {reason}"))
            ));
        }
    }
}

/// Checks a name that becomes a part of file names.
pub(super) fn name_part(text: &str) -> Result<&str> {
    match text.is_empty()
        || text.contains(['/', '\\', '\0'])
        || text.contains(kpack_format::Marker::PLACEHOLDER)
    {
        true => Err(Error::new(format!(
            "{text:?} cannot be a part of a file name"
        ))),
        false => Ok(text),
    }
}
