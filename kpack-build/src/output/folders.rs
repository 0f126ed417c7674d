//! The folders of the output.

use super::layout::Layout;
use super::planned::{Action, Part, PlannedFile};
use super::record::{Content, Record, is_real};
use crate::config::PackageName;
use crate::error::{At, Result};
use crate::fs::{self, Access, DEFAULT_FOLDER_MODE, Input, Kind, Stat, set_mode};
use crate::paths::{join, parent};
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
        let mut originals: HashMap<&Path, &Input> = HashMap::new();
        for file in files {
            if file.input.stat.kind == Kind::Folder && file.action.writes() {
                originals.insert(&file.input.path, file.input);
            }
        }
        if let Some(root) = &layout.root {
            originals.insert(&root.path, root);
        }
        let mut places = places_of(files);
        places.extend(others);

        let mut needed = BTreeMap::<PathBuf, Folder>::new();
        for (package, folder) in places {
            let root = layout.root(package);
            for above in root.ancestors().skip(1) {
                if above.starts_with(&layout.output) {
                    needed.entry(above.to_owned()).or_default();
                }
            }
            for folder in folder.ancestors() {
                needed.entry(join(&root, folder)).or_insert_with(|| Folder {
                    input: originals.get(folder).map(|&input| input.clone()),
                    is_own: false,
                });
            }
        }
        Self {
            needed,
            created: Vec::new(),
            opened: Vec::new(),
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.needed.keys().map(PathBuf::as_path)
    }

    pub fn is_needed(&self, path: &Path) -> bool {
        self.needed.contains_key(path)
    }

    pub fn own(&self) -> impl Iterator<Item = &Path> {
        self.needed
            .iter()
            .filter(|(_, folder)| folder.is_own)
            .map(|(path, _)| path.as_path())
    }

    pub fn claim(&mut self, is_own: impl Fn(&Path) -> bool) {
        for (path, folder) in &mut self.needed {
            folder.is_own = is_own(path);
        }
    }

    /// Makes the copies of read-only folders writable, so that a rerun can change what is in them.
    pub fn open(&mut self, record: &Record) -> Result<()> {
        let mut copies = Vec::new();
        for (name, written) in record.iter() {
            if written.content == Content::Folder {
                copies.push(record.path(name));
            }
        }
        for (path, folder) in &self.needed {
            if folder
                .input
                .as_ref()
                .is_some_and(|input| is_read_only_folder(&input.stat))
            {
                copies.push(path.clone());
            }
        }
        for path in copies {
            let Ok(metadata) = path.symlink_metadata() else {
                continue;
            };
            let stat = Stat::new(&metadata);
            if is_read_only_folder(&stat) && is_real(&path) {
                set_mode(&path, stat.mode | OWNER_RIGHTS)?;
                self.opened.push((path, stat.mode));
            }
        }
        Ok(())
    }

    /// Creates the folders. In those that exist and that `is_swept` chooses, it removes a killed
    /// run's temporary files.
    pub fn create(&mut self, is_swept: impl Fn(&Path) -> bool) -> Result<()> {
        for (path, folder) in &self.needed {
            let mode = match &folder.input {
                // A read-only folder gets its own mode once it is filled.
                Some(input) => input.stat.mode | OWNER_RIGHTS,
                None => DEFAULT_FOLDER_MODE,
            };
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
        if !cfg!(unix) {
            return Ok(());
        }
        for (path, folder) in self.needed.iter().rev() {
            if let Some(input) = &folder.input
                && folder.is_own
            {
                let opened = std::fs::File::open(path).at(path)?;
                Access::of(input)?.apply(&opened).at(path)?;
            }
        }
        Ok(())
    }

    fn close(&mut self) {
        for (path, mode) in self.opened.drain(..).rev() {
            // A folder may have been removed since, and a file may have taken its place.
            if path.is_dir() && is_real(&path) {
                let _ = set_mode(&path, mode);
            }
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

/// The deepest folders that `files` need, each with its package.
fn places_of<'a>(files: &[PlannedFile<'a>]) -> HashSet<(&'a PackageName, &'a Path)> {
    let mut filled = HashSet::new();
    for input in files.iter().flat_map(PlannedFile::names) {
        filled.insert(parent(&input.path));
    }
    let mut places = HashSet::new();
    for file in files {
        // An interrupted run may have left temporary files beside any binary.
        let may_need_sweep = file.action == Action::Leave && matches!(file.part, Part::Split(_));
        if !file.action.writes() && !may_need_sweep {
            continue;
        }
        for input in file.names() {
            if input.stat.kind != Kind::Folder {
                places.insert((file.package, parent(&input.path)));
            } else if !filled.contains(input.path.as_path()) {
                // A folder with contents appears only in the packages that get some of them.
                places.insert((file.package, &input.path));
            }
        }
    }
    places
}

fn is_read_only_folder(stat: &Stat) -> bool {
    stat.kind == Kind::Folder && stat.mode & OWNER_RIGHTS != OWNER_RIGHTS
}
