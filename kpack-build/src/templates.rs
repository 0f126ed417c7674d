//! The starter projects, which travel inside the program.

use crate::error::{At, Error, Result};
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/templates.rs"));

pub(crate) fn manifest() -> &'static str {
    FILES.iter().find(|(name, _)| *name == "kpack.toml").expect("it is a template").1
}

pub(crate) fn names() -> BTreeSet<&'static str> {
    FILES.iter().filter_map(|(path, _)| Some(path.split_once('/')?.0)).collect()
}

/// Writes the template `name` into `folder`, which must have none of its files.
pub(crate) fn write(name: &str, folder: &Path) -> Result<()> {
    let files = FILES.iter().filter_map(|(path, text)| {
        let path = path.strip_prefix(name)?.strip_prefix('/')?;
        // `cargo package` leaves out any folder that holds a Cargo.toml.
        Some((folder.join(path.replace("Cargo.toml.in", "Cargo.toml")), text))
    });
    if let Some((path, _)) = files.clone().find(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(Error::at(path, "it is there already"));
    }
    for (path, text) in files {
        let patch =
            text.contains("\n[workspace]\n").then(own_sources).flatten().unwrap_or_default();
        fs::create_dir_all(crate::input::parent(&path))
            .and_then(|()| fs::write(&path, [text, patch.as_str()].concat()))
            .at(&path)?;
        #[cfg(unix)]
        if text.starts_with("#!") {
            fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
                .at(&path)?;
        }
    }
    Ok(())
}

/// A program that was built from a checkout may be of a version that no registry has.
fn own_sources() -> Option<String> {
    let folder = env!("CARGO_MANIFEST_DIR");
    // A JSON string is a TOML string too.
    let path = serde_json::to_string(folder)
        .ok()
        .filter(|_| Path::new(folder).join("../templates").is_dir())?;
    Some(format!(
        "\n# The sources of the program that wrote this project.\n[patch.crates-io]\nkpack-build.path = {path}\n"
    ))
}
