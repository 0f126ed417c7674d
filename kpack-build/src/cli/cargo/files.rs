//! Chooses the files of a build that are installed, and their paths in the prefix.

use super::build::Built;
use crate::binary::Needs;
use crate::error::{Error, Result};
use crate::frontends::build_script::listing::{LISTING_VARIABLE, Listing, link_name};
use crate::fs::{Input, Kind, same_entry};
use crate::paths::{parent, portable, resolve};
use cargo_metadata::BuildScript;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};

/// The files to install, sorted by their path in the prefix.
pub(super) fn files(built: &Built) -> Result<Vec<Input>> {
    let in_folder = |folder: &str, source: &PathBuf| {
        (
            Path::new(folder).join(source.file_name().unwrap_or_default()),
            source.clone(),
        )
    };
    let mut all: Vec<_> = built
        .programs
        .iter()
        .map(|it| in_folder("bin", it))
        .collect();
    all.extend(built.cdylibs.iter().map(|it| in_folder(folder_for(it), it)));
    for script in &built.scripts {
        let listings = script
            .env
            .iter()
            .filter(|(name, _)| name.starts_with(LISTING_VARIABLE));
        let listings = listings
            .map(|(_, path)| Listing::read(path.as_ref()))
            .collect::<Result<Vec<_>>>()?;
        if listings.is_empty() {
            all.extend(
                linked_libraries(script)
                    .iter()
                    .map(|it| in_folder(folder_for(it), it)),
            );
        }
        all.extend(listings.iter().flat_map(run_time_files));
    }

    let mut files = BTreeMap::new();
    for (path, source) in all {
        let input = Input::new(source, path.clone())?;
        match files.entry(path) {
            Entry::Vacant(entry) => drop(entry.insert(input)),
            Entry::Occupied(other) if same_entry(other.get(), &input)? => {}
            Entry::Occupied(other) => {
                let (other, path) = (other.get().source.display(), input.path.display());
                return Err(Error::at(
                    &input.source,
                    format!("it and {other} would both be installed as {path}"),
                ));
            }
        }
    }
    let files: Vec<Input> = files.into_values().collect();
    check_libraries(&files, built)?;
    Ok(files)
}

/// Fails if one of `files` needs a library that the build has made, and that is not among them.
fn check_libraries(files: &[Input], built: &Built) -> Result<()> {
    let mut wanted = BTreeMap::new();
    for input in files.iter().filter(|it| it.stat.kind == Kind::File) {
        let libraries = Needs::of_elf(&input.open()?).unwrap_or_default().libraries;
        let is_missing = |name: &String| !files.iter().any(|it| it.path.ends_with(name));
        wanted.extend(
            libraries
                .into_iter()
                .filter(is_missing)
                .map(|name| (name, input)),
        );
    }
    for made in built
        .outputs
        .iter()
        .flat_map(walkdir::WalkDir::new)
        .flatten()
    {
        if let Some(input) = made.file_name().to_str().and_then(|name| wanted.get(name)) {
            let cause = format!(
                "it needs {}, which was built but would not be installed",
                made.path().display()
            );
            return Err(Error::at(&input.source, cause).with_ways(&[
                "If a build script makes that library, have it print `cargo::rustc-link-search` for the library's folder.",
                "If it is a crate's cdylib, install that package too.",
            ]));
        }
    }
    Ok(())
}

/// Windows looks for a DLL beside the program.
fn folder_for(library: &Path) -> &'static str {
    if library.extension().is_some_and(|it| it == "dll") {
        "bin"
    } else {
        "lib"
    }
}

fn is_shared_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".so") || name.contains(".so.") || name.ends_with(".dll")
}

/// The shared libraries that a script which does not use our builder has put in its `OUT_DIR`.
fn linked_libraries(script: &BuildScript) -> Vec<PathBuf> {
    let folders = script
        .linked_paths
        .iter()
        .map(|it| Path::new(it.as_str().strip_prefix("native=").unwrap_or(it.as_str())));
    let entries = folders
        .filter(|it| it.starts_with(&script.out_dir))
        .filter_map(|it| it.read_dir().ok())
        .flatten();
    entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| is_shared_library(path))
        .collect()
}

/// The files of an installed tree, without those that only a compiler needs. The tree keeps its shape, because
/// markers hold relative paths.
fn run_time_files(Listing { prefix, files }: &Listing) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let at_root = files
        .iter()
        .find(|it| parent(it) == Path::new("") && is_shared_library(it));
    let folder = Path::new(at_root.map_or("", |it| folder_for(it)));
    let is_for_compilers = |path: &Path| {
        let text = portable(path);
        let is_static =
            text.ends_with(".a") || (text.ends_with(".lib") && link_name(path).is_some());
        is_static
            || text.starts_with("include/")
            || text.contains("/cmake/")
            || text.contains("/pkgconfig/")
    };
    files
        .iter()
        .filter(move |it| !is_for_compilers(it))
        .map(move |it| (folder.join(it), prefix.join(it)))
}

/// Gives `files` the paths that they will really have in `prefix`, where `lib` may
/// be a symlink.
pub(super) fn follow_symlinks(prefix: &Path, files: &mut [Input]) -> Result<()> {
    for input in files {
        if let Ok(folder) = resolve(&prefix.join(parent(&input.path)))?.strip_prefix(prefix) {
            input.path = folder.join(input.path.file_name().unwrap_or_default());
        }
    }
    Ok(())
}
