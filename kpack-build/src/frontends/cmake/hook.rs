//! The side of `KPack.cmake` that is written in Rust. The module runs `kpack-build cmake …`, and the
//! two must have the same version.

use super::{cpack, install, project};
use crate::error::Result;
use clap::Subcommand;

use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Debug, Subcommand)]
pub(crate) enum Hook {
    /// Check and store a project's settings
    Configure(Box<project::Configure>),
    /// Split the files of one install
    Install(install::InstallStep),

    /// Lay out the packages of one CPack generator
    Cpack { state: PathBuf, work: PathBuf },
}

impl Hook {
    pub(crate) fn run(self, quiet: bool) -> Result<ExitCode> {
        match self {
            Self::Configure(arguments) => project::configure(*arguments)?,
            Self::Install(arguments) => return install::install(&arguments, quiet),

            Self::Cpack { state, work } => cpack::plan(&state, &work)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
