//! The folders of the output.

use super::classify::{Item, Role};
use super::plan::Plan;
use super::{Layout, staged};
use crate::error::{At, Result};
use crate::input::parent;
use crate::report::Report;
use crate::stat::{Kind, Stat};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

const DEFAULT_MODE: u32 = 0o755;

pub(super) struct Folders<'a> {
    layout: &'a Layout,
    /// Each with the input folder that it stands for. A parent sorts before what is in it.
    needed: BTreeMap<PathBuf, Option<Stat>>,
    /// The lock has created it.
    output_is_new: bool,
    /// Those that this run has created, until it succeeds.
    created: Vec<PathBuf>,
}

impl<'a> Folders<'a> {
    pub fn plan(items: &[Item], plan: &Plan<'_>, layout: &'a Layout, output_is_new: bool) -> Self {
        let inputs = || items.iter().map(|item| &item.input);
        let folders = inputs().filter(|input| input.stat.kind == Kind::Folder);
        let mut stats: HashMap<&Path, Stat> =
            folders.map(|input| (input.path.as_path(), input.stat)).collect();
        stats.extend(layout.root_stat.map(|stat| (Path::new(""), stat)));
        let filled: HashSet<&Path> = inputs().map(|input| parent(&input.path)).collect();

        let mut places: HashSet<(&str, &Path)> = plan
            .archives
            .iter()
            .map(|archive| (archive.package.as_str(), archive.folder.as_path()))
            .collect();
        for item in items {
            let path = item.input.path.as_path();
            let is_written = match item.original(items).role {
                Role::Dropped(_) | Role::Absorbed => false,
                Role::Plain => !layout.in_place(),
                _ => true,
            };
            // A folder with contents appears in the packages that get some of them.
            if is_written && !filled.contains(path) {
                places.insert((
                    item.package(),
                    if item.input.stat.kind == Kind::Folder { path } else { parent(path) },
                ));
            }
        }
        let mut needed = BTreeMap::new();
        for (package, folder) in places {
            let root = layout.root(package);
            let above = root.ancestors().skip(1).take_while(|it| it.starts_with(&layout.output));
            needed.extend(above.map(|it| (it.to_owned(), None)));
            for folder in folder.ancestors() {
                needed.insert(
                    root.components().chain(folder.components()).collect(),
                    stats.get(folder).copied(),
                );
            }
        }
        Self { layout, needed, output_is_new, created: Vec::new() }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.needed.keys().map(PathBuf::as_path)
    }

    /// Folders that are already there stay as they are, unless an earlier run has made them read-only.
    pub fn create(&mut self, is_earlier_output: bool) -> Result<()> {
        for (path, stat) in &mut self.needed {
            // A read-only folder gets its own mode once it is filled.
            let (exists, mode) =
                (path.is_dir(), stat.map_or(DEFAULT_MODE, |stat| stat.mode | 0o700));
            if !exists {
                // Born with its mode, as far as the umask allows, in case this run is killed.
                #[cfg_attr(not(unix), expect(unused_mut))]
                let mut builder = fs::DirBuilder::new();
                #[cfg(unix)]
                std::os::unix::fs::DirBuilderExt::mode(&mut builder, mode);
                builder.create(path).at(path)?;
                self.created.push(path.clone());
            }
            let is_new =
                !exists || (self.output_is_new && *path == self.layout.output && stat.is_some());
            if is_new || (is_earlier_output && stat.is_some_and(|stat| stat.mode & 0o700 != 0o700))
            {
                set_mode(path, mode)?;
            } else {
                *stat = None;
            }
            if exists {
                staged::sweep(path)?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self, report: &Report) -> Result<()> {
        self.created.clear();
        // A family that only generic code serves has no file, but is still a package.
        for root in report.packages.iter().map(|package| self.layout.root(&package.name)) {
            create_folders(&root)?;
        }
        #[cfg(unix)]
        for (path, stat) in self.needed.iter().rev().filter(|(path, _)| path.exists()) {
            stat.map(|stat| stat.apply(&fs::File::open(path)?)).transpose().at(path)?;
        }
        Ok(())
    }
}

impl Drop for Folders<'_> {
    fn drop(&mut self) {
        for folder in self.created.iter().rev() {
            // It stays if a file has been published in it.
            let _ = fs::remove_dir(folder);
        }
    }
}

#[cfg(unix)]
fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode)).at(path)
}

#[cfg(not(unix))]
fn set_mode(_: &Path, _: u32) -> Result<()> {
    Ok(())
}

/// Creates `folder` and its parents, with a mode that does not depend on the umask.
pub(crate) fn create_folders(folder: &Path) -> Result<()> {
    let missing: Vec<&Path> = folder.ancestors().take_while(|it| !it.exists()).collect();
    fs::create_dir_all(folder).at(folder)?;
    missing.into_iter().try_for_each(|it| set_mode(it, DEFAULT_MODE))
}

/// Removes the folders below `root` that are empty now that `file` is gone.
pub(crate) fn remove_empty_folders(file: &Path, root: &Path) {
    let _ =
        parent(file).ancestors().take_while(|folder| *folder != root).try_for_each(fs::remove_dir);
}
