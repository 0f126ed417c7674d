//! The starter projects, which travel inside the program.

use crate::error::{Error, Result};
use fs_err as fs;
use include_dir::{Dir, include_dir};
use std::collections::BTreeSet;
use std::path::Path;

static TEMPLATES: Dir<'_> = include_dir!("$KPACK_ASSETS/templates");

pub(crate) fn manifest() -> &'static str {
    TEMPLATES.get_file("kpack.toml").and_then(|it| it.contents_utf8()).expect("it is a template")
}

pub(crate) fn names() -> BTreeSet<&'static str> {
    TEMPLATES.dirs().filter_map(|dir| dir.path().to_str()).collect()
}

fn files_below(dir: &'static Dir<'static>) -> Vec<&'static include_dir::File<'static>> {
    dir.files().chain(dir.dirs().flat_map(files_below)).collect()
}

/// Writes the template `name` into `folder`, which must have none of its files.
pub(crate) fn write(name: &str, folder: &Path) -> Result<()> {
    let files = files_below(&TEMPLATES).into_iter().filter_map(|file| {
        let (path, text) = (file.path().to_str()?, file.contents_utf8()?);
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
        fs::create_dir_all(crate::fs::parent(&path))?;
        fs::write(&path, [text, patch.as_str()].concat())?;
        if text.starts_with("#!") {
            crate::fs::set_mode(&path, 0o755)?;
        }
    }
    Ok(())
}

/// The patch that points a starter project at this program's own sources, since no registry may have their
/// version.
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
