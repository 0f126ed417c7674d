//! The side of `KPack.cmake` that is written in Rust. The module runs `kpack-build cmake …`, and the
//! two must have the same version.

mod cpack;
mod install;
mod package_variables;
mod record;
mod settings;

use crate::error::{At, Error, Result};
use clap::Subcommand;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Check and store a project's settings
    Configure(Box<settings::Arguments>),
    /// Split the files of one install
    Install(install::Arguments),
    /// Build the compatibility library, and print what to link
    Compat { folder: PathBuf, cmake: PathBuf, rust_target: String },
    /// Lay out the packages of one CPack generator
    Cpack { state: PathBuf, work: PathBuf },
}

impl Command {
    pub(crate) fn run(self, quiet: bool) -> Result<ExitCode> {
        match self {
            Self::Configure(arguments) => settings::configure(*arguments)?,
            Self::Install(arguments) => return install::install(&arguments, quiet),
            Self::Compat { folder, cmake, rust_target } => {
                let target = Some(rust_target.as_str()).filter(|it| !it.is_empty());
                let library = crate::compat::library(&folder, target, cmake.as_os_str())?;
                print!("{}", crate::compat::cmake_items(&library));
            }
            Self::Cpack { state, work } => cpack::plan(&state, &work)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// `None` if there is no such file.
fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        bytes => serde_json::from_slice(&bytes.at(path)?).map_err(|error| Error::at(path, error)),
    }
}

fn store(path: &Path, value: &impl Serialize) -> Result<()> {
    let bytes = serde_json::to_vec(value).map_err(|error| Error::at(path, error))?;
    crate::engine::staged::write_if_changed(path, &bytes)
}
