//! The folders of the output.

use super::layout::Layout;
use super::planned::{Action, Part, PlannedFile};
use super::record::{Content, Record, is_real};
use crate::config::PackageName;
use crate::error::{At, Result};
use crate::fs::{self, Access, DEFAULT_FOLDER_MODE, Input, Kind, Stat, parent, set_mode};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

const OWNER_RIGHTS: u32 = 0o700;

#[derive(Debug, Default)]
pub(super) struct Folders {
    /// A parent sorts before what is in it.
    needed: BTreeMap<PathBuf, Folder>,
    /// Those that this run has created, until it succeeds.
    created: Vec<PathBuf>,
    /// Read-only folders that this run has made writable, each with its mode.
    opened: Vec<(PathBuf, u32)>,
}

#[derive(Debug, Default)]
struct Folder {
    /// The folder that it is a copy of.
    input: Option<Input>,
    /// Whether this run, or an earlier run over the same source, created the folder. Other folders keep their
    /// modes and times.
    is_own: bool,
}

impl Folders {
    /// The folders that `files` need, and `others`, each of which is a folder of a package's tree.
    pub fn plan(
        files: &[PlannedFile<'_>],
        others: &[(&PackageName, &Path)],
        layout: &Layout,
    ) -> Self {
        let copied =
            files.iter().filter(|it| it.input.stat.kind == Kind::Folder && it.action.writes());
        let originals: HashMap<&Path, &Input> = copied
            .map(|it| it.input)
            .chain(&layout.root)
            .map(|it| (it.path.as_path(), it))
            .collect();
        let filled: HashSet<&Path> =
            files.iter().flat_map(PlannedFile::names).map(|it| parent(&it.path)).collect();

        let mut places: HashSet<(&PackageName, &Path)> = others.iter().copied().collect();
        // An interrupted run may have left temporary files beside any binary.
        let is_split =
            |it: &PlannedFile<'_>| it.action == Action::Leave && matches!(it.part, Part::Split(_));
        for file in files.iter().filter(|it| it.action.writes() || is_split(it)) {
            // A folder with contents appears in the packages that get some of them.
            for input in file.names().filter(|it| !filled.contains(it.path.as_path())) {
                let is_folder = input.stat.kind == Kind::Folder;
                places.insert((
                    file.package,
                    if is_folder { &input.path } else { parent(&input.path) },
                ));
            }
        }
        let mut folders = Self::default();
        for (package, folder) in places {
            let root = layout.root(package);
            for above in root.ancestors().skip(1).take_while(|it| it.starts_with(&layout.output)) {
                folders.needed.entry(above.to_owned()).or_default();
            }
            for folder in folder.ancestors() {
                let new =
                    || Folder { input: originals.get(folder).copied().cloned(), is_own: false };
                folders.needed.entry(fs::join(&root, folder)).or_insert_with(new);
            }
        }
        folders
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.needed.keys().map(PathBuf::as_path)
    }

    pub fn is_needed(&self, path: &Path) -> bool {
        self.needed.contains_key(path)
    }

    pub fn own(&self) -> impl Iterator<Item = &Path> {
        self.needed.iter().filter(|(_, it)| it.is_own).map(|(path, _)| path.as_path())
    }

    pub fn claim(&mut self, is_own: impl Fn(&Path) -> bool) {
        self.needed.iter_mut().for_each(|(path, folder)| folder.is_own = is_own(path));
    }

    /// Makes the copies of read-only folders writable, so that a rerun can change what is in them.
    pub fn open(&mut self, record: &Record) -> Result<()> {
        let is_read_only =
            |stat: &Stat| stat.kind == Kind::Folder && stat.mode & OWNER_RIGHTS != OWNER_RIGHTS;
        let recorded = record
            .iter()
            .filter(|(_, it)| it.content == Content::Folder)
            .map(|it| record.path(it.0));
        let copies = self
            .needed
            .iter()
            .filter(|(_, it)| it.input.as_ref().is_some_and(|it| is_read_only(&it.stat)));
        for path in recorded.chain(copies.map(|(path, _)| path.clone())) {
            let stat = path.symlink_metadata().map(|it| Stat::new(&it));
            if let Some(stat) = stat.ok().filter(|it| is_read_only(it) && is_real(&path)) {
                set_mode(&path, stat.mode | OWNER_RIGHTS)?;
                self.opened.push((path, stat.mode));
            }
        }
        Ok(())
    }

    /// Creates the folders. In those that exist and that `is_swept` chooses, it removes a killed run's
    /// temporary files.
    pub fn create(&mut self, is_swept: impl Fn(&Path) -> bool) -> Result<()> {
        for (path, folder) in &self.needed {
            // A read-only folder gets its own mode once it is filled.
            let mode =
                folder.input.as_ref().map_or(DEFAULT_FOLDER_MODE, |it| it.stat.mode | OWNER_RIGHTS);
            if !path.is_dir() && fs::create_folder(path, mode)? {
                self.created.push(path.clone());
            } else if is_swept(path) {
                fs::sweep(path)?;
            }
        }
        Ok(())
    }

    /// Gives the folders their modes and times, now that nothing more changes in them.
    pub fn finish(&mut self) -> Result<()> {
        self.created.clear();
        self.close();
        // Windows cannot open a folder as a file.
        for (path, folder) in self.needed.iter().rev().filter(|(_, it)| it.is_own && cfg!(unix)) {
            if let Some(input) = &folder.input {
                Access::of(input)?.apply(&std::fs::File::open(path).at(path)?).at(path)?;
            }
        }
        Ok(())
    }

    fn close(&mut self) {
        // A folder may have been removed since, and a file may have taken its place.
        for (path, mode) in
            self.opened.drain(..).rev().filter(|(path, _)| path.is_dir() && is_real(path))
        {
            let _ = set_mode(&path, mode);
        }
    }
}

impl Drop for Folders {
    fn drop(&mut self) {
        for folder in self.created.iter().rev() {
            // A folder in which a file has been published is not empty, and so stays.
            let _ = std::fs::remove_dir(folder);
        }
        self.close();
    }
}
