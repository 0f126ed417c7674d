//! `kpack-build rocm …`: the command lines of AMD's rocm-kpack tools, over our engine. They read no
//! `kpack.toml`, and take the HIP runtime for one with kpack.

mod bulk_unbundle;
mod pack_tree;
mod split_artifacts;
mod split_python_wheels;

use crate::cli::options::Common;
use crate::error::Result;
use clap::{Args, Subcommand};
use std::path::PathBuf;
use std::process::ExitCode;

/// Where AMD's tools put archives.
const ARCHIVE_DIR: &str = ".kpack";

#[derive(Debug, Subcommand)]
#[command(rename_all = "snake_case")]
pub(crate) enum Tool {
    /// Split TheRock's artifacts into a generic one and one per processor
    #[command(infer_long_args = true, args_override_self = true)]
    SplitArtifacts(split_artifacts::Arguments),
    /// Copy a tree, with all its GPU code in one archive
    #[command(infer_long_args = true, args_override_self = true)]
    PackTree(pack_tree::Arguments),
    /// Write each file's code objects into a folder
    #[command(infer_long_args = true, args_override_self = true)]
    BulkUnbundle(bulk_unbundle::Arguments),
    /// Split a wheel into a host wheel and one per target
    #[command(infer_long_args = true, args_override_self = true)]
    SplitPythonWheels(split_python_wheels::Arguments),
}

/// Flags that callers pass, and that have no use here.
#[derive(Args, Debug)]
struct Ignored {
    #[arg(long, hide = true)]
    clang_offload_bundler: Option<PathBuf>,
    #[arg(long, hide = true)]
    tmp_dir: Option<PathBuf>,
}

impl Tool {
    pub(crate) fn run(self, common: &Common) -> Result<ExitCode> {
        match self {
            Self::SplitArtifacts(arguments) => return arguments.run(common),
            Self::SplitPythonWheels(arguments) => arguments.run(common)?,
            Self::PackTree(arguments) => arguments.run(common)?,
            Self::BulkUnbundle(arguments) => arguments.run(common)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The processor of a target whose features follow `:`, or `-` as in file names.
fn processor_of(target: &str) -> String {
    let target = target.trim().to_ascii_lowercase();
    let end = [":", "-xnack", "-sramecc"].iter().filter_map(|it| target.find(it)).min();
    target[..end.unwrap_or(target.len())].to_owned()
}

/// Checks a name that becomes a part of file names.
fn name_part(text: &str) -> Result<&str> {
    match text.is_empty()
        || text.contains(['/', '\\', '\0'])
        || text.contains(kpack_format::Marker::PLACEHOLDER)
    {
        true => Err(crate::Error::new(format!("{text:?} cannot be a part of a file name"))),
        false => Ok(text),
    }
}
