//! Finds the archives that this run's binaries no longer use.

use super::Layout;
use super::classify::{Item, Role};
use super::naming::{self, Named};
use super::plan::Plan;
use crate::input::portable;
use kpack_format::Marker;
use kpack_format::archive::Archive;
use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

#[derive(Debug, Default)]
pub(super) struct Stale {
    /// The items that do not reach the output.
    pub items: HashSet<usize>,
    /// The files to remove from it.
    pub files: BTreeSet<PathBuf>,
}

/// An archive is stale only if the binary that it names is in this run and no longer leads to it.
struct Judge<'a> {
    stems: HashSet<String>,
    kernel_names: HashSet<String>,
    /// Stems and digests.
    live: HashSet<(&'a str, &'a str)>,
}

pub(super) fn find(items: &[Item], plan: &Plan<'_>, layout: &Layout, named: &Named) -> Stale {
    let judge = Judge::new(items, named);
    let new_paths: HashSet<&PathBuf> = named.archives.iter().collect();
    let mut stale = Stale::default();
    let new = plan
        .archives
        .iter()
        .zip(&named.archives)
        .map(|(it, path)| layout.root(&it.package).join(path));
    let mut outputs: HashSet<PathBuf> = new.collect();
    for (index, item) in
        items.iter().enumerate().filter(|(_, it)| matches!(it.original(items).role, Role::Archive))
    {
        if new_paths.contains(&item.input.path) {
            stale.items.insert(index);
        } else if judge.is_stale(&item.input.source) {
            stale.items.insert(index);
            stale.files.extend(layout.in_place().then(|| item.input.source.clone()));
        } else {
            outputs.insert(item.destination(layout));
        }
    }

    let names: HashSet<_> = outputs.iter().filter_map(|path| path.file_name()).collect();
    for folder in layout.existing_roots().iter().map(|root| root.join(&layout.archive_dir)) {
        // Through a symlink, or in the input, it would be somebody else's.
        let is_ours = folder.canonicalize().is_ok_and(|real| real == folder)
            && (layout.output.starts_with(&layout.tree) || !folder.starts_with(&layout.tree));
        for entry in folder.read_dir().into_iter().filter(|_| is_ours).flatten().flatten() {
            let path = entry.path();
            if outputs.contains(&path) || !entry.file_type().is_ok_and(|it| it.is_file()) {
                continue;
            }
            let changed_package =
                !layout.in_place() && names.contains(entry.file_name().as_os_str());
            if (changed_package && naming::parse(&path).is_some()) || judge.is_stale(&path) {
                stale.files.insert(path);
            }
        }
    }
    stale
}

impl<'a> Judge<'a> {
    fn new(items: &'a [Item], named: &'a Named) -> Self {
        let binaries = || {
            items.iter().filter(|item| item.original(items).is_hip()).map(|item| &item.input.path)
        };
        let search_paths = items.iter().flat_map(|item| match &item.role {
            Role::Split(split) => split.marker.search_paths.as_slice(),
            _ => &[],
        });
        let used = search_paths.map(Path::new).chain(named.archives.iter().map(PathBuf::as_path));
        Self {
            stems: binaries().map(|path| naming::stem(path)).collect(),
            kernel_names: binaries().map(|path| portable(path)).collect(),
            live: used.filter_map(naming::parse).collect(),
        }
    }

    fn is_stale(&self, path: &Path) -> bool {
        let suspect =
            |name: (&str, &str)| self.stems.contains(name.0) && !self.live.contains(&name);
        // Binaries in other folders may have the same file name, so the archive has to say.
        let names_only_ours = |archive: Archive<File>| {
            let is_ours = |key| {
                Marker::split_key(key).is_some_and(|(name, _)| self.kernel_names.contains(name))
            };
            archive.names().next().is_some() && archive.names().all(is_ours)
        };
        naming::parse(path).is_some_and(suspect)
            && File::open(path)
                .ok()
                .and_then(|file| Archive::new(file).ok())
                .is_some_and(names_only_ours)
    }
}
