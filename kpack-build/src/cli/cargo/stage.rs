//! Gathers what a build has made into one tree, and packs that. Cargo's own files are only linked to.

use super::build::Built;
use crate::binary::Runtime;
use crate::config::Config;
use crate::engine::real_archive_dir;
use crate::error::{At, Error, Result};
use crate::frontends::build_script::listing::{LISTING_VARIABLE, Listing, link_name};
use crate::fs::same_entry;
use crate::fs::{Input, parent, portable, resolve};
use crate::fs::{Lock, copy_entry, create_folders, key};
use crate::ops::pack::Packer;
use crate::output::Layout;
use crate::report::Report;
use cargo_metadata::BuildScript;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::{Path, PathBuf};

pub(super) struct Stage {
    pub tree: PathBuf,
    /// `None` if the tree was packed before, and nothing has changed.
    pub report: Option<Report>,
    _lock: Lock,
}

/// The files to install, sorted by their path in the prefix.
pub(super) fn files(built: &Built) -> Result<Vec<Input>> {
    let in_folder = |folder: &str, source: &PathBuf| {
        (Path::new(folder).join(source.file_name().unwrap_or_default()), source.clone())
    };
    let mut all: Vec<_> = built.programs.iter().map(|it| in_folder("bin", it)).collect();
    all.extend(built.cdylibs.iter().map(|it| in_folder(folder_for(it), it)));
    for script in &built.scripts {
        let listings = script.env.iter().filter(|(name, _)| name.starts_with(LISTING_VARIABLE));
        let listings =
            listings.map(|(_, path)| Listing::read(path.as_ref())).collect::<Result<Vec<_>>>()?;
        if listings.is_empty() {
            all.extend(linked_libraries(script).iter().map(|it| in_folder(folder_for(it), it)));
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
    Ok(files.into_values().collect())
}

/// Windows looks for a DLL beside the program.
fn folder_for(library: &Path) -> &'static str {
    if library.extension().is_some_and(|it| it == "dll") { "bin" } else { "lib" }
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
    entries.flatten().map(|entry| entry.path()).filter(|path| is_shared_library(path)).collect()
}

/// All of an installed tree but what only a compiler needs. Its shape is kept, because markers
/// lead from binaries to archives.
fn run_time_files(Listing { prefix, files }: &Listing) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    let at_root = files.iter().find(|it| parent(it) == Path::new("") && is_shared_library(it));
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

/// Gives `files` and the archives the paths that they will really have in `prefix`, where `lib` may
/// be a symlink.
pub(super) fn follow_symlinks(
    prefix: &Path,
    files: &mut [Input],
    config: &mut Config,
) -> Result<()> {
    for input in files {
        if let Ok(folder) = resolve(&prefix.join(parent(&input.path)))?.strip_prefix(prefix) {
            input.path = folder.join(input.path.file_name().unwrap_or_default());
        }
    }
    let archive_dir = real_archive_dir(
        prefix,
        config.archive_dir.as_ref().map_or("lib/kpack".as_ref(), |it| it.as_std_path()),
    )?;
    config.set_archive_dir(&portable(&archive_dir)).map(drop)
}

/// Packs `files` as a tree in `folder`, unless that has been done for the same files and settings.
pub(super) fn pack(folder: &Path, files: &[Input], packer: &Packer) -> Result<Stage> {
    let _lock = Lock::new(folder)?;
    let (tree, stamp) = (folder.canonicalize().at(folder)?.join("tree"), folder.join("stamp"));
    let options = &packer.options;
    let inputs = files.iter().map(|it| {
        (
            it.path.as_os_str(),
            it.source.as_os_str(),
            it.stat.size,
            it.stat.modified_key(),
            it.stat.mode,
            it.stat.inode,
        )
    });
    let state = key(&(
        Vec::from_iter(inputs),
        options.config.fingerprint(),
        options.strict,
        options.assume_runtime,
        options.compat,
        Runtime::of_libraries(options.runtime_library.as_deref())?,
    ));
    if tree.exists() && fs::read_to_string(&stamp).is_ok_and(|old| old == state) {
        return Ok(Stage { tree, report: None, _lock });
    }
    fs::write(&stamp, "").at(&stamp)?;
    if tree.exists() {
        fs::remove_dir_all(&tree).at(&tree)?;
    }
    for input in files {
        let staged = tree.join(&input.path);
        create_folders(parent(&staged))?;
        // The engine replaces a file and never writes through it.
        fs::hard_link(&input.source, &staged).or_else(|_| copy_entry(input, &staged))?;
    }

    let report = packer
        .clone()
        .dry_run(false)
        .pack_installed(Layout::in_place(&tree), || crate::fs::Tree::new(&tree)?.inputs(None))?;
    fs::write(&stamp, state).at(&stamp)?;
    Ok(Stage { tree, report: Some(report), _lock })
}
