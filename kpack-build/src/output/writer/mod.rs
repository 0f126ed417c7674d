//! The tree writer. A run plans its files, stages all of them, and then publishes them. Until then
//! the files of the output are as they were, so a refusal or a failure loses nothing.

mod finish;
mod plan;

use super::folders::Folders;
use super::journal::Journal;
use super::layout::{Layout, Placement};
use super::planned::{Action, Part, PlannedFile};
use super::publish::{Output, Turn};
use super::record::{Content, Name, Record, Written};
use super::refusals::Guard;
use super::stage::{self, Known, Ready};
use crate::binary::InUse;
use crate::config::{HOST, Settings};
use crate::error::{At, Result};
use crate::fs::{self, Access, Input, Kind, KnownPieces, Lock, Phase, Staged, same_entry};
use crate::paths;
use crate::report::Index;
use rayon::prelude::*;
use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The fields are dropped in this order, so that a failed run leaves nothing behind.
#[derive(Debug)]
pub(crate) struct TreeWriter {
    pub layout: Layout,
    overwrite: bool,
    dry_run: bool,
    record: Record,
    /// The real folders that nothing is written into.
    protected: Vec<PathBuf>,
    in_use: InUse,
    superseded: HashSet<PathBuf>,
    /// In place, the inputs that the run leaves out.
    left_out: Vec<PathBuf>,
    /// For each file that has lost an extended attribute, the note that says so.
    lost: Mutex<Vec<String>>,
    flusher: fs::Flusher,
    outputs: Mutex<Vec<Output>>,
    journal: Journal,
    folders: Folders,
    lock: Option<Lock>,
}

impl TreeWriter {
    /// Waits until no other run is writing to the output.
    pub fn open(layout: Layout, settings: &Settings) -> Result<Self> {
        let overwrite = settings.overwrite || layout.overwrites();
        let dry_run = settings.dry_run && layout.placement != Placement::Scratch;
        let mut lock = None;
        if !dry_run {
            lock = Some(Lock::new(&layout.locked_folder())?);
        }
        let (journal, record) = Journal::open(&layout, dry_run)?;
        Ok(Self {
            protected: layout.protected_folders(),
            layout,
            overwrite,
            dry_run,
            record,
            in_use: InUse::default(),
            superseded: HashSet::new(),
            left_out: Vec::new(),
            lost: Mutex::default(),
            flusher: fs::Flusher::default(),
            outputs: Mutex::default(),
            journal,
            folders: Folders::default(),
            lock,
        })
    }

    /// A writer for files that have no inputs, and that all go directly in the output folder.
    pub fn open_folder(layout: Layout, settings: &Settings) -> Result<Self> {
        let mut writer = Self::open(layout, settings)?;
        writer.plan(Vec::new(), &[(&HOST, Path::new(""))])?;
        Ok(writer)
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    fn guard(&self) -> Guard<'_> {
        Guard {
            protected: &self.protected,
            record: &self.record,
            overwrite: self.overwrite,
        }
    }

    fn binary_names(&self, part: &Part<'_>) -> BTreeSet<Name> {
        let Part::Archive(binaries) = part else {
            return BTreeSet::new();
        };
        binaries
            .iter()
            .map(|path| self.record.name(&self.layout.root(&HOST).join(path)))
            .collect()
    }

    fn written(&self, content: Content, binaries: BTreeSet<Name>) -> Written {
        Written {
            content,
            sources: [self.layout.source.clone().unwrap_or_default()].into(),
            binaries,
            identity: None,
            is_generated: false,
        }
    }

    /// Whether the record lists the output `path`, changed or not.
    pub fn is_recorded(&self, path: &Path) -> bool {
        self.record.get(path).is_some()
    }

    /// The files that earlier runs of this source wrote, and that have not changed since.
    pub(super) fn earlier_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for (name, written) in self.record.iter() {
            let path = self.record.path(name);
            if written.content != Content::Folder
                && written.is_from(self.layout.source.as_ref())
                && self.record.lists_unchanged(&path)
            {
                files.push(path);
            }
        }
        files
    }

    /// Enters the output `path` in the record, unless it is there already. The caller must have proved from its
    /// content that we wrote it.
    pub fn adopt(&mut self, path: &Path, part: &Part<'_>) {
        if self.record.get(path).is_none() {
            let written = Written {
                content: Content::Proven,
                sources: BTreeSet::new(),
                binaries: self.binary_names(part),
                identity: None,
                is_generated: false,
            };
            self.record.add(path, written);
        }
    }

    /// Keeps the run from writing or removing anything in the real `folder`.
    pub fn protect(&mut self, folder: PathBuf) {
        self.protected.push(folder);
    }

    /// Makes the run remove our own files at or below `path`, unless it writes them again.
    pub fn supersede(&mut self, path: PathBuf) {
        self.superseded.insert(path);
    }

    /// Without a file that is `ready`, nothing is published at `path`.
    fn output(&self, path: PathBuf, part: &Part<'_>, ready: Option<Ready>) -> Output {
        let mut output = Output {
            path,
            staged: None,
            content: None,
            binaries: self.binary_names(part),
            is_generated: true,
            turn: Turn::of(part),
            is_cleared: false,
            original: None,
        };
        if let Some(ready) = ready {
            for name in &ready.lost {
                let note = format!("{} of {}", name.display(), output.path.display());
                self.lost.lock().unwrap().push(note);
            }
            output.staged = Some(ready.staged);
            output.content = ready.content;
        }
        output
    }

    fn push(&self, output: Output) {
        self.outputs.lock().unwrap().push(output);
    }

    /// `ready` has a file for each name of `file`.
    fn add_staged(&self, file: &PlannedFile<'_>, ready: Vec<Ready>) {
        for (name, ready) in file.names().zip(ready) {
            let path = stage::destination(&self.layout, file, name);
            let mut output = self.output(path, &file.part, Some(ready));
            output.is_generated = false;
            output.is_cleared = file.action != Action::Rewrite;
            if file.action != Action::Copy {
                output.original = Some(Box::new(name.clone()));
            }
            self.push(output);
        }
    }

    /// Stages the `files` that are copied, and tells `progress` the size of each.
    pub fn copy(&self, files: &[PlannedFile<'_>], progress: impl Fn(u64) + Sync) -> Result<()> {
        if self.dry_run {
            return Ok(());
        }
        let _phase = Phase::start("copying");
        files
            .par_iter()
            .with_max_len(1)
            .filter(|file| file.action == Action::Copy)
            .try_for_each(|file| {
                let size = file.input.stat.size;
                let copy = |old: &File, new: &File| fs::copy_whole(old, size, new);
                let ready = match file.input.stat.kind {
                    Kind::File => stage::regular(file, &self.layout, &self.flusher, copy)?,
                    Kind::Symlink => vec![stage::symlink(file, &self.layout)?],
                    Kind::Folder | Kind::Special => return Ok(()),
                };
                self.add_staged(file, ready);
                progress(size);
                Ok(())
            })
    }

    /// Stages the `files` that change. `fill` gets each, its open input, and the empty new one.
    /// A dry run fills a temporary file with no name, so that it meets the same faults and sizes.
    pub fn rewrite(
        &self,
        files: &[PlannedFile<'_>],
        fill: impl Fn(&PlannedFile<'_>, &File, &File) -> Result<()> + Sync,
    ) -> Result<()> {
        let is_changed =
            |file: &&PlannedFile<'_>| matches!(file.action, Action::Rewrite | Action::Replace);
        files
            .par_iter()
            .with_max_len(1)
            .filter(is_changed)
            .try_for_each(|file| {
                let input = file.input;
                if self.dry_run {
                    let new = tempfile::tempfile().at(std::env::temp_dir())?;
                    return fill(file, &input.open()?, &new).at(&input.source);
                }
                let ready = stage::regular(file, &self.layout, &self.flusher, |old, new| {
                    fill(file, old, new)
                })?;
                self.add_staged(file, ready);
                Ok(())
            })
    }

    /// Adds a file that has no input. A dry run needs none to be `staged`.
    pub fn add(&self, path: PathBuf, part: &Part<'_>, staged: Option<Staged>) -> Result<()> {
        let Some(staged) = staged else {
            self.push(Output {
                is_cleared: true,
                ..self.output(path, part, None)
            });
            return Ok(());
        };
        self.add_closed(path, part, staged, Known::Nothing, None)
    }

    /// Like [`add`](Self::add), for a file that gets an `access`, and some of whose `pieces` are known.
    pub fn add_large(
        &self,
        path: PathBuf,
        part: &Part<'_>,
        staged: Staged,
        pieces: &KnownPieces,
        access: &Access,
    ) -> Result<()> {
        self.add_closed(path, part, staged, Known::Pieces(pieces), Some(access))
    }

    fn add_closed(
        &self,
        path: PathBuf,
        part: &Part<'_>,
        staged: Staged,
        known: Known<'_>,
        access: Option<&Access>,
    ) -> Result<()> {
        let file = staged.open().at(&path)?;
        let ready = stage::close(
            staged,
            &file,
            known,
            &path,
            access,
            &self.layout,
            &self.flusher,
        )?;
        self.push(self.output(path, part, Some(ready)));
        Ok(())
    }

    /// Adds a small file, in a folder that was planned.
    pub fn add_bytes(&self, path: PathBuf, part: &Part<'_>, bytes: &[u8]) -> Result<()> {
        if self.dry_run {
            // A dry run is refused where a real one would be.
            let is_lossless = || std::fs::read(&path).is_ok_and(|old| old == bytes);
            self.guard().check_file(&path, is_lossless)?;
            return self.add(path, part, None);
        }
        let staged = Staged::with_bytes(paths::parent(&path), bytes).at(&path)?;
        self.add_closed(path, part, staged, Known::All(bytes), None)
    }

    /// Like [`add_bytes`](Self::add_bytes), for a file that nobody may read before it has its `access`.
    pub fn add_private(
        &self,
        path: PathBuf,
        part: &Part<'_>,
        bytes: &[u8],
        access: &Access,
    ) -> Result<()> {
        let (staged, mut file) = Staged::private(paths::parent(&path)).at(&path)?;
        file.write_all(bytes).at(&path)?;
        let ready = stage::close(
            staged,
            &file,
            Known::All(bytes),
            &path,
            Some(access),
            &self.layout,
            &self.flusher,
        )?;
        self.push(self.output(path, part, Some(ready)));
        Ok(())
    }

    /// Adds the index beside the packages.
    pub fn add_index(&self, index: Index) -> Result<()> {
        self.add_bytes(
            self.layout.output.join(fs::INDEX),
            &Part::Index,
            &index.finish(),
        )
    }

    /// A folder for work whose results are then added. It is on the output's file system.
    pub fn scratch(&mut self) -> Result<fs::Scratch> {
        match &mut self.lock {
            Some(lock) => lock.scratch(),
            None => fs::scratch_folder(&paths::resolve(&std::env::temp_dir())?),
        }
    }

    /// Adds the run's own folders to `record`, and marks those that will have temporary files.
    fn with_folders(&self, mut record: Record) -> Record {
        for path in self.folders.own() {
            record.add(path, self.written(Content::Folder, BTreeSet::new()));
        }
        record.busy.clear();
        for path in self.folders.paths() {
            if self.layout.is_swept(path) {
                record.busy.push(record.name(path));
            }
        }
        record
    }
}

/// Whether two paths hold equal files, or symlinks with the same text.
fn is_equal(a: &Path, b: &Path) -> bool {
    let input = |path: &Path| Input::new(path.to_owned(), PathBuf::new());
    match (input(a), input(b)) {
        (Ok(a), Ok(b)) => same_entry(&a, &b).unwrap_or(false),
        _ => false,
    }
}
