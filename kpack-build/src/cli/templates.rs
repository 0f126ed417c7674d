//! The starter projects, which travel inside the program.

use include_dir::{Dir, include_dir};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

static TEMPLATES: Dir<'_> = include_dir!("$KPACK_ASSETS/templates");

pub(crate) fn manifest() -> &'static str {
    TEMPLATES
        .get_file("kpack.toml")
        .and_then(|it| it.contents_utf8())
        .expect("it is a template")
}

pub(crate) fn names() -> BTreeSet<&'static str> {
    TEMPLATES
        .dirs()
        .filter_map(|dir| dir.path().to_str())
        .collect()
}

fn files_below(dir: &'static Dir<'static>) -> Vec<&'static include_dir::File<'static>> {
    dir.files()
        .chain(dir.dirs().flat_map(files_below))
        .collect()
}

/// The path in `folder` and the text of each file of the template `name`.
pub(crate) fn files(name: &str, folder: &Path) -> Vec<(PathBuf, String)> {
    let mut files = Vec::new();
    for file in files_below(&TEMPLATES) {
        let Ok(path) = file.path().strip_prefix(name) else {
            continue;
        };
        // `cargo package` leaves out any folder that holds a Cargo.toml.
        let path = path
            .to_string_lossy()
            .replace("Cargo.toml.in", "Cargo.toml");
        let mut text = String::from_utf8_lossy(file.contents()).into_owned();
        if text.contains("\n[workspace]\n") {
            text += &own_sources().unwrap_or_default();
        }
        files.push((folder.join(path), text));
    }
    files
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
