//! Finds the archives that a marker leads to, for any device.

use crate::marker::Marker;
pub use crate::paths::{real_path, resolve};
use crate::processor::Processor;
use crate::target::TargetId;
use kpack_wire::marker::Pattern;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// An archive that a loader could open.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InstalledArchive {
    /// The path as a loader forms it.
    pub path: PathBuf,
    /// The path with symlinks resolved.
    pub real: PathBuf,
    /// The target in the archive's name, if the search path has a placeholder.
    pub target: Option<TargetId>,
    /// The position in the marker of the search path that leads to it.
    pub search_path: usize,
}

impl InstalledArchive {
    /// The processor in its name, if the search path has a placeholder.
    pub fn processor(&self) -> Option<&Processor> {
        self.target.as_ref().map(TargetId::processor)
    }
}

/// Lists each folder once, however many binaries use it.
#[derive(Debug, Default)]
pub struct Finder {
    /// By the path that was asked for. It is `None` if that leads nowhere.
    real_folders: Mutex<HashMap<PathBuf, Option<PathBuf>>>,
    /// By real path.
    listings: Mutex<HashMap<PathBuf, Option<Arc<Vec<String>>>>>,
}

impl Finder {
    /// The archives of the binary in the real folder `binary_dir`.
    pub fn archives(&self, marker: &Marker, binary_dir: &Path) -> Vec<InstalledArchive> {
        let mut found = Vec::new();
        for (index, pattern) in marker.search_paths.iter().enumerate() {
            let Some(parts) = Pattern::new(pattern.as_bytes()) else {
                found.push((binary_dir.join(pattern), None, index));
                continue;
            };
            let (folder, rest) = pattern.split_at(parts.folder.len());
            let prefix = &rest[..parts.prefix.len()];
            // A loader opens the archives that the marker lists by their names, with no need for a listing.
            let names = self.names(binary_dir.join(folder)).unwrap_or_else(|| {
                let labels = marker
                    .packages
                    .keys()
                    .map(|processor| marker.label(processor));
                let names: BTreeSet<_> = labels
                    .map(|label| rest.replacen(Marker::PLACEHOLDER, label, 1))
                    .collect();
                Arc::new(names.into_iter().collect())
            });
            let first = names.partition_point(|name| name.as_str() < prefix);
            for name in names[first..]
                .iter()
                .take_while(|name| name.starts_with(prefix))
            {
                let Some(text) = parts.target_in(name.as_bytes()).and_then(crate::map::text) else {
                    continue;
                };
                if let Ok(target) = text.parse() {
                    found.push((
                        binary_dir.join(pattern.replacen(Marker::PLACEHOLDER, &text, 1)),
                        Some(target),
                        index,
                    ));
                }
            }
        }
        let existing = found.into_iter().filter_map(|(path, target, search_path)| {
            let real = self.real_file(&path)?;
            Some(InstalledArchive {
                path,
                real,
                target,
                search_path,
            })
        });
        existing.collect()
    }

    /// Resolving a path costs a system call for each of its parts, so a folder is resolved once.
    fn real_folder(&self, folder: &Path) -> Option<PathBuf> {
        let mut known = self.real_folders.lock().unwrap();
        let entry = known.entry(folder.to_owned());
        entry.or_insert_with(|| real_path(folder).ok()).clone()
    }

    /// The real path of `path`, if it leads to a regular file.
    fn real_file(&self, path: &Path) -> Option<PathBuf> {
        let in_real_folder = self.real_folder(path.parent()?)?.join(path.file_name()?);
        if in_real_folder.symlink_metadata().ok()?.is_file() {
            return Some(in_real_folder);
        }
        real_path(path).ok().filter(|real| real.is_file())
    }

    /// The sorted names in `folder`, unless it is there and cannot be listed.
    fn names(&self, folder: PathBuf) -> Option<Arc<Vec<String>>> {
        let Some(folder) = self.real_folder(&folder) else {
            return Some(Arc::default());
        };
        let mut cache = self.listings.lock().unwrap();
        let list = |folder: &PathBuf| {
            let entries = folder.read_dir().ok()?.flatten();
            let mut names: Vec<_> = entries
                .filter_map(|it| it.file_name().into_string().ok())
                .collect();
            names.sort_unstable();
            Some(Arc::new(names))
        };
        cache.entry(folder).or_insert_with_key(list).clone()
    }
}
