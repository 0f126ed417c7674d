//! `kpack-build rocm …`: the command lines of AMD's rocm-kpack tools, over our engine. They read no
//! `kpack.toml`, and take the HIP runtime for one with kpack.
#![allow(
    rustdoc::invalid_html_tags,
    reason = "the comments are help text, with <placeholders>"
)]

mod bulk_unbundle;
mod common;
mod earlier_artifacts;
mod pack_tree;
mod shards;
mod split_artifacts;
mod split_python_wheels;

use crate::cli::common::Common;
use crate::cli::flags;
use crate::config::Given;
use crate::error::Result;
use clap::Subcommand;
use std::process::ExitCode;

#[derive(Debug, Subcommand)]
#[command(rename_all = "snake_case")]
pub(crate) enum Tool {
    /// Split TheRock's artifacts into a generic one and one per processor
    #[command(infer_long_args = true, args_override_self = true, args = flags::only(flags::WRITING))]
    SplitArtifacts(split_artifacts::SplitArtifacts),
    /// Copy a tree, with all its GPU code in one archive
    #[command(infer_long_args = true, args_override_self = true, args = flags::only(&["dry-run"]))]
    PackTree(pack_tree::PackTree),
    /// Write each file's code objects into a folder
    #[command(infer_long_args = true, args_override_self = true, args = flags::only(&["dry-run"]))]
    BulkUnbundle(bulk_unbundle::BulkUnbundle),
    /// Split a wheel into a host wheel and one per target
    #[command(infer_long_args = true, args_override_self = true, args = flags::only(&["dry-run"]))]
    SplitPythonWheels(split_python_wheels::SplitPythonWheels),
}

impl Tool {
    pub(crate) fn run(self, mut given: Given, common: &Common) -> Result<ExitCode> {
        given.switch("assume-runtime", true);
        given.switch("presets", false);
        // Like AMD's tools, these replace what is in their way.
        if !matches!(self, Self::SplitArtifacts(_)) {
            given.switch("overwrite", true);
        }
        match self {
            Self::SplitArtifacts(arguments) => return arguments.run(given, common),
            Self::SplitPythonWheels(arguments) => arguments.run(given, common)?,
            Self::PackTree(arguments) => arguments.run(given, common)?,
            Self::BulkUnbundle(arguments) => arguments.run(given, common)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
