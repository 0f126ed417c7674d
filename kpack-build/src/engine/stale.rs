//! Finds the archives that this run's binaries no longer use.

use super::Layout;
use super::classify::{Item, Role};
use super::guard::Earlier;
use super::naming::{self, Named};
use super::plan::Plan;
use crate::config::HOST;
use crate::error::{Error, Result};
use crate::host::Host;
use crate::input::{parent, portable};
use kpack_format::Marker;
use kpack_format::archive::Archive;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

#[derive(Debug, Default)]
pub(super) struct Stale {
    /// The items that do not reach the output.
    pub items: HashSet<usize>,
    /// The files to remove from it.
    pub files: BTreeSet<PathBuf>,
    /// In place: the database files that `targets` drops.
    pub dropped: Vec<PathBuf>,
}

/// An archive is stale only if the binary that it names is in this run and no longer leads to it.
struct Judge<'a> {
    stems: HashSet<String>,
    /// The destination of each binary, by its name in archives.
    binaries: HashMap<String, PathBuf>,
    /// The stems and digests that the output's binaries lead to.
    live: HashSet<(&'a str, &'a str)>,
    /// By binary: the search paths of its renamed copies.
    copies: HashMap<PathBuf, Vec<String>>,
}

pub(super) fn find(
    items: &[Item],
    plan: &Plan<'_>,
    layout: &Layout,
    named: &Named,
    earlier: &Earlier,
) -> Result<Stale> {
    let mut judge = Judge::new(items, layout, named);
    let new_paths: HashSet<&PathBuf> = named.archives.iter().collect();
    let new_names: HashSet<_> = named.archives.iter().map(|path| path.file_name()).collect();
    let dropped =
        items.iter().filter(|item| layout.in_place() && matches!(item.role, Role::Dropped(_)));
    let mut stale = Stale {
        dropped: dropped
            .filter(|item| item.input.is_on_disk())
            .map(|item| item.input.source.clone())
            .collect(),
        ..Stale::default()
    };
    let new = plan
        .archives
        .iter()
        .zip(&named.archives)
        .map(|(it, path)| layout.root(&it.package).join(path));
    let mut outputs: HashSet<PathBuf> = new.collect();
    for (index, item) in
        items.iter().enumerate().filter(|(_, it)| matches!(it.original(items).role, Role::Archive))
    {
        if layout.shared.is_some() && new_names.contains(&item.input.path.file_name()) {
            let cause = "binaries that are already split need this archive, and fat ones need its name; start from an input that is all fat";
            return Err(Error::at(&item.input.source, cause));
        } else if new_paths.contains(&item.input.path) {
            stale.items.insert(index);
        } else if !judge.is_live(&item.input.path) && judge.is_abandoned(&item.input.source) {
            stale.items.insert(index);
            stale.files.extend(layout.in_place().then(|| item.input.source.clone()));
        } else {
            outputs.insert(item.destination(layout));
        }
    }

    if layout.shared.is_some() {
        return Ok(stale);
    }
    let names: HashSet<_> = outputs.iter().filter_map(|path| path.file_name()).collect();
    let packages: HashSet<PathBuf> =
        plan.archives.iter().map(|it| layout.root(&it.package)).collect();
    let replaced: HashSet<_> = earlier.values().flat_map(leads_to).collect();
    for (root, path) in
        old_archives(layout, earlier).into_iter().filter(|(_, path)| !outputs.contains(path))
    {
        let Some(name) = naming::parse(&path) else { continue };
        // Any other folder beside the packages may be a tree of the user's.
        let is_package = root == layout.root(HOST)
            || ((packages.contains(&root) || replaced.contains(&name))
                && !judge.has_own_binary(&root, &path));
        let has_moved = !layout.in_place() && path.file_name().is_some_and(|it| names.contains(it));
        if is_package && (has_moved || (!judge.is_live(&path) && judge.is_abandoned(&path))) {
            stale.files.insert(path);
        }
    }
    Ok(stale)
}

fn leads_to(marker: &Marker) -> impl Iterator<Item = (&str, &str)> {
    marker.search_paths.iter().filter_map(|path| naming::parse(path.as_ref()))
}

/// The files in the output's archive folders, today's and those of the binaries being replaced, each
/// with the root of its tree.
fn old_archives(layout: &Layout, earlier: &Earlier) -> Vec<(PathBuf, PathBuf)> {
    let earlier_dirs = earlier.iter().filter_map(|(binary, marker)| {
        let folder =
            crate::input::resolve(parent(&parent(binary).join(&marker.search_paths[0]))).ok()?;
        Some(folder.strip_prefix(layout.root(HOST)).ok()?.to_owned())
    });
    let dirs: BTreeSet<PathBuf> = earlier_dirs.chain([layout.archive_dir.clone()]).collect();
    let mut files = Vec::new();
    for root in layout.existing_roots() {
        for folder in dirs.iter().map(|dir| root.join(dir)) {
            // Through a symlink, or in the input, it would be somebody else's.
            let is_ours = folder.canonicalize().is_ok_and(|real| real == folder)
                && !layout.is_in_input(&folder);
            files.extend(files_in(&folder).filter(|_| is_ours).map(|path| (root.clone(), path)));
        }
    }
    files
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_file())).map(|entry| entry.path())
}

/// The name of the one binary that an archive of ours is for.
fn kernel_name(archive: &Path) -> Option<String> {
    let archive = Archive::new(File::open(archive).ok()?).ok()?;
    Some(Marker::split_key(archive.names().next()?)?.0.to_owned())
}

impl<'a> Judge<'a> {
    fn new(items: &'a [Item], layout: &Layout, named: &'a Named) -> Self {
        let binaries = || items.iter().filter(|item| item.original(items).is_hip());
        let markers = items.iter().filter_map(|item| {
            if let Role::Split(it) = &item.role { Some(&it.marker) } else { None }
        });
        Self {
            stems: binaries().map(|item| naming::stem(&item.input.path)).collect(),
            binaries: binaries()
                .map(|item| (portable(&item.input.path), item.destination(layout)))
                .collect(),
            live: markers
                .flat_map(leads_to)
                .chain(named.archives.iter().filter_map(|it| naming::parse(it)))
                .collect(),
            copies: HashMap::new(),
        }
    }

    fn is_live(&self, archive: &Path) -> bool {
        naming::parse(archive).is_some_and(|name| self.live.contains(&name))
    }

    fn has_own_binary(&self, root: &Path, archive: &Path) -> bool {
        kernel_name(archive).is_none_or(|name| root.join(name).exists())
    }

    /// Whether it names a binary of this run, and no renamed copy of that binary still needs it.
    fn is_abandoned(&mut self, archive: &Path) -> bool {
        let Some(name) = naming::parse(archive).filter(|name| self.stems.contains(name.0)) else {
            return false;
        };
        // Binaries in other folders may have the same file name, so the archive has to say.
        let Some(binary) = kernel_name(archive).and_then(|it| self.binaries.get(&it)) else {
            return false;
        };
        let copies = self.copies.entry(binary.clone()).or_insert_with(|| {
            let start = name.0.split('.').next().unwrap_or_default();
            let is_other = |path: &PathBuf| !self.binaries.values().any(|it| it == path);
            let similar = files_in(parent(binary))
                .filter(|path| naming::stem(path).starts_with(start))
                .filter(is_other);
            similar
                .filter_map(|path| Host::marker_of(&path))
                .flat_map(|marker| marker.search_paths)
                .collect()
        });
        !copies.iter().any(|path| naming::parse(path.as_ref()) == Some(name))
    }
}
