//! Our files in the build folder.

use crate::error::{At, Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::path::Path;

/// `None` if there is no such file.
pub(super) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        bytes => serde_json::from_slice(&bytes.at(path)?).map_err(|error| Error::at(path, error)),
    }
}

pub(super) fn store(path: &Path, value: &impl Serialize) -> Result<()> {
    let bytes = serde_json::to_vec(value).map_err(|error| Error::at(path, error))?;
    crate::fs::write_if_changed(path, &bytes)
}

/// A file of ours that is about the folder `subject`.
pub(super) fn file_for(state: &Path, subject: &Path, extension: &str) -> std::path::PathBuf {
    state
        .join("installed")
        .join(crate::fs::key(&subject.as_os_str()))
        .with_extension(extension)
}
