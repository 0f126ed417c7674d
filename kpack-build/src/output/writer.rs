//! The tree writer. A run plans its files, stages all of them, and then publishes them. Until then
//! the files of the output are as they were, so a refusal or a failure loses nothing.

use super::evidence;
use super::folders::Folders;
use super::journal::Journal;
use super::layout::Layout;
use super::planned::{Action, Part, PlannedFile, join_hard_links};
use super::publish::{self, Output, Turn};
use super::record::{Content, Name, Record, Written};
use super::refusals::{Guard, occupied};
use super::removal::{Removals, ThisRun};
use super::stage::{self, Ready};
use crate::binary::InUse;
use crate::config::{HOST, PackageName};
use crate::error::{At, Result};
use crate::fs::{self, Access, Input, Kind, Lock, Staged, same_entry};
use crate::report::text::count;
use crate::report::{Index, Report};
use kpack_format::installed::Finder;
use rayon::prelude::*;
use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mode {
    /// Whether files may be replaced that no earlier run is known to have written.
    pub overwrite: bool,
    pub dry_run: bool,
}

/// The fields are dropped in this order, so that a failed run leaves nothing behind.
#[derive(Debug)]
pub(crate) struct TreeWriter {
    pub layout: Layout,
    mode: Mode,
    record: Record,
    in_use: InUse,
    superseded: HashSet<PathBuf>,
    /// In place, the inputs that the run leaves out.
    left_out: Vec<PathBuf>,
    /// For each file that has lost an extended attribute, the note that says so.
    lost: Mutex<Vec<String>>,
    outputs: Mutex<Vec<Output>>,
    journal: Journal,
    folders: Folders,
    lock: Option<Lock>,
}

/// What a run did besides writing its files.
#[derive(Debug, Default)]
pub(crate) struct Finished {
    /// The files of earlier runs that are gone.
    pub removed: Vec<PathBuf>,
    pub notes: Vec<String>,
}

impl Finished {
    pub fn add_to(self, mut report: Report) -> Report {
        report.removed = self.removed;
        report.notes.extend(self.notes);
        report
    }
}

impl TreeWriter {
    /// Waits until no other run is writing to the output.
    pub fn open(layout: Layout, mut mode: Mode) -> Result<Self> {
        // In place, the only new files are archives, whose names hold a digest of their code.
        mode.overwrite |= layout.actions.changed == Action::Replace;
        let lock = (!mode.dry_run).then(|| Lock::new(&layout.locked_folder())).transpose()?;
        let (journal, record) = Journal::open(&layout, mode.dry_run)?;
        let (in_use, superseded, left_out, lost, outputs, folders) = Default::default();
        Ok(Self {
            layout,
            mode,
            record,
            in_use,
            superseded,
            left_out,
            lost,
            outputs,
            journal,
            folders,
            lock,
        })
    }

    pub fn is_dry_run(&self) -> bool {
        self.mode.dry_run
    }

    fn guard(&self) -> Guard<'_> {
        Guard { layout: &self.layout, record: &self.record, overwrite: self.mode.overwrite }
    }

    fn binary_names(&self, part: &Part<'_>) -> BTreeSet<Name> {
        let Part::Archive(binaries) = part else { return BTreeSet::new() };
        binaries.iter().map(|path| self.record.name(&self.layout.root(&HOST).join(path))).collect()
    }

    fn written(&self, content: Content, binaries: BTreeSet<Name>) -> Written {
        Written {
            content,
            sources: [self.layout.source.clone().unwrap_or_default()].into(),
            binaries,
        }
    }

    /// Whether the record lists the output `path`, changed or not.
    pub fn is_recorded(&self, path: &Path) -> bool {
        self.record.get(path).is_some()
    }

    /// The files that earlier runs of this source wrote, and that have not changed since.
    pub(super) fn earlier_files(&self) -> Vec<PathBuf> {
        let is_earlier = |it: &Written| {
            self.layout.source.as_ref().is_some_and(|source| it.sources.contains(source))
        };
        let files =
            self.record.iter().filter(|(_, it)| it.content != Content::Folder && is_earlier(it));
        files
            .map(|(name, _)| self.record.path(name))
            .filter(|it| self.record.lists_unchanged(it))
            .collect()
    }

    /// Enters the output `path` in the record, unless it is there already. The caller must have proved from its
    /// content that we wrote it.
    pub fn adopt(&mut self, path: &Path, part: &Part<'_>) {
        if self.record.get(path).is_none() {
            let written = Written {
                content: Content::Proven,
                sources: BTreeSet::new(),
                binaries: self.binary_names(part),
            };
            self.record.add(path, written);
        }
    }

    /// Makes the run remove our own files at or below `path`, unless it writes them again.
    pub fn supersede(&mut self, path: PathBuf) {
        self.superseded.insert(path);
    }

    /// Checks that `files` can be written, and creates their folders and the `other_folders` of the
    /// packages. Returns the files, with one for all the hard links to each.
    pub fn plan<'a>(
        &mut self,
        files: Vec<PlannedFile<'a>>,
        other_folders: &[(&PackageName, &Path)],
    ) -> Result<Vec<PlannedFile<'a>>> {
        let files = join_hard_links(files);
        self.folders = Folders::plan(&files, other_folders, &self.layout);
        let mut in_the_way: Vec<&Path> = Vec::new();
        let mut existing = HashSet::new();
        for folder in self.folders.paths() {
            if in_the_way.iter().any(|it| folder.starts_with(it)) {
                continue;
            } else if self.guard().check_folder(folder)? {
                in_the_way.push(folder);
            } else if folder.exists() {
                existing.insert(folder.to_owned());
            }
        }
        let in_the_way: Vec<PathBuf> = in_the_way.into_iter().map(Path::to_owned).collect();
        let created = self.lock.as_ref().map_or(&[][..], Lock::created);
        existing.retain(|folder| !created.contains(folder));
        let is_rerun = |it: &Written| {
            self.layout.source.as_ref().is_some_and(|source| it.sources.contains(source))
        };
        self.folders
            .claim(|path| !existing.contains(path) || self.record.get(path).is_some_and(is_rerun));

        self.check(&files, &existing)?;
        self.take_in_unwritten(&files)?;
        if self.mode.dry_run {
            return Ok(files);
        }
        if self.folders.own().next().is_some() || files.iter().any(|file| file.action.writes()) {
            self.journal.announce_folders(&self.with_folders(Record::new(&self.layout.output)))?;
        }
        self.folders.open(&self.record)?;
        in_the_way.iter().try_for_each(|path| publish::remove(path))?;
        let scratch_parent = self.lock.as_ref().and_then(Lock::scratch_parent);
        self.folders.create(|path| self.layout.is_swept(path) && Some(path) != scratch_parent)?;
        Ok(files)
    }

    /// Makes the checks that are possible before any work. Only the `existing` folders can hold a file that is
    /// in the way.
    fn check(&mut self, files: &[PlannedFile<'_>], existing: &HashSet<PathBuf>) -> Result<()> {
        let written =
            files.par_iter().filter(|it| matches!(it.action, Action::Copy | Action::Rewrite));
        let names = written.filter(|it| matches!(it.input.stat.kind, Kind::File | Kind::Symlink));
        let names = names.flat_map_iter(|file| file.names().map(move |name| (file, name)));
        let places =
            names.map(|(file, name)| (file, name, stage::destination(&self.layout, file, name)));
        let places: Vec<_> =
            places.filter(|(.., path)| existing.contains(fs::parent(path))).collect();

        let finder = Finder::default();
        let unlisted = places.par_iter().filter(|(.., path)| self.record.get(path).is_none());
        let split_forms = unlisted.filter_map(|(file, name, path)| {
            Some((path, *name, evidence::split_form(file, path, &self.layout, &finder)?))
        });
        for (path, name, archives) in split_forms.collect::<Vec<_>>() {
            self.adopt(path, &Part::Data);
            archives.iter().for_each(|it| self.adopt(it, &Part::Archive(vec![&name.path])));
        }

        let guard = self.guard();
        let refusal = places.par_iter().find_map_first(|(file, name, path)| match file.action {
            _ if *path == name.source => {
                Some(occupied(path, "this is the input itself").with_ways(&[
                    "Choose another output, or change the input itself with {in-place}.",
                ]))
            }
            Action::Copy => guard.check_file(path, || is_equal(&name.source, path)).err(),
            _ => None,
        });
        refusal.map_or(Ok(()), Err)
    }

    /// Notes the files that are not staged: those that stay or are removed in place, and every file in a dry
    /// run.
    fn take_in_unwritten(&mut self, files: &[PlannedFile<'_>]) -> Result<()> {
        for file in
            files.iter().filter(|it| it.input.stat.kind != Kind::Folder && it.input.is_on_disk())
        {
            match (file.action, &file.part) {
                (Action::Remove, Part::Archive(_)) => self.adopt(&file.input.source, &file.part),
                (Action::Remove, _) => self.left_out.push(file.input.source.clone()),
                (Action::Omit, _) => {}
                // Without a record, the search for other binaries reads these like any file.
                (Action::Leave, Part::Data | Part::Fat) if self.layout.record.is_none() => {}
                (action, part) => {
                    if let Part::Split(marker) = part {
                        self.in_use.add(marker);
                    }
                    if action == Action::Leave || self.mode.dry_run {
                        self.take_in(file)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn take_in(&self, file: &PlannedFile<'_>) -> Result<()> {
        for name in file.names() {
            let mut output =
                self.output(stage::destination(&self.layout, file, name), &file.part, None);
            // An install may copy a split binary's archives. They are recorded, so that a later install can
            // remove them.
            if matches!(file.part, Part::Archive(_))
                && self.layout.record.is_some()
                && !self.mode.dry_run
            {
                output.content = match self.record.get(&output.path) {
                    Some(written) => Some(written.content),
                    None => Content::of(&output.path).at(&output.path)?,
                };
            }
            output.is_cleared = file.action != Action::Rewrite;
            output.original = (!output.is_cleared).then(|| Box::new(name.clone()));
            self.outputs.lock().unwrap().push(output);
        }
        Ok(())
    }

    fn output(&self, path: PathBuf, part: &Part<'_>, ready: Option<Ready>) -> Output {
        for name in ready.iter().flat_map(|it| &it.lost) {
            self.lost.lock().unwrap().push(format!("{} of {}", name.display(), path.display()));
        }
        let (staged, content) = ready.map_or((None, None), |it| (Some(it.staged), it.content));
        let (binaries, turn) = (self.binary_names(part), Turn::of(part));
        Output { path, staged, content, binaries, turn, is_cleared: false, original: None }
    }

    fn add_staged(&self, file: &PlannedFile<'_>, ready: Vec<Ready>) {
        let output = |(name, ready): (&Input, Ready)| Output {
            is_cleared: file.action != Action::Rewrite,
            original: (file.action != Action::Copy).then(|| Box::new(name.clone())),
            ..self.output(stage::destination(&self.layout, file, name), &file.part, Some(ready))
        };
        let outputs: Vec<_> = file.names().zip(ready).map(output).collect();
        self.outputs.lock().unwrap().extend(outputs);
    }

    /// Stages the `files` that are copied, and tells `progress` the size of each.
    pub fn copy(&self, files: &[PlannedFile<'_>], progress: impl Fn(u64) + Sync) -> Result<()> {
        files.par_iter().filter(|it| it.action == Action::Copy && !self.mode.dry_run).try_for_each(
            |file| {
                let size = file.input.stat.size;
                let ready = match file.input.stat.kind {
                    Kind::File => stage::regular(file, &self.layout, |old, new| {
                        fs::copy_whole(old, size, new)
                    })?,
                    Kind::Symlink => vec![stage::symlink(file, &self.layout)?],
                    Kind::Folder | Kind::Special => return Ok(()),
                };
                self.add_staged(file, ready);
                progress(size);
                Ok(())
            },
        )
    }

    /// Stages the `files` that change. `fill` gets each input, its open file, and the empty new one.
    pub fn rewrite(
        &self,
        files: &[PlannedFile<'_>],
        fill: impl Fn(&Input, &File, &File) -> Result<()> + Sync,
    ) -> Result<()> {
        let changed =
            files.par_iter().filter(|it| matches!(it.action, Action::Rewrite | Action::Replace));
        changed.filter(|_| !self.mode.dry_run).try_for_each(|file| {
            let ready = stage::regular(file, &self.layout, |old, new| fill(file.input, old, new))?;
            self.add_staged(file, ready);
            Ok(())
        })
    }

    /// Adds a file that has no input. A dry run needs none to be `staged`.
    pub fn add(
        &self,
        path: PathBuf,
        part: &Part<'_>,
        staged: Option<Staged>,
        access: Option<&Access>,
    ) -> Result<()> {
        let close = |staged: Staged| {
            let file = File::options().read(true).write(true).open(staged.path())?;
            stage::close(staged, &file, access, &self.layout)
        };
        let ready = staged.filter(|_| !self.mode.dry_run).map(close).transpose().at(&path)?;
        let is_cleared = ready.is_none();
        let output = Output { is_cleared, ..self.output(path, part, ready) };
        self.outputs.lock().unwrap().push(output);
        Ok(())
    }

    /// Adds a small file, in a folder that was planned.
    pub fn add_bytes(&self, path: PathBuf, part: &Part<'_>, bytes: &[u8]) -> Result<()> {
        let staged = (!self.mode.dry_run).then(|| Staged::with_bytes(fs::parent(&path), bytes));
        self.add(path.clone(), part, staged.transpose().at(path)?, None)
    }

    /// Like [`add_bytes`](Self::add_bytes), for a file that nobody may read before it has its `access`.
    pub fn add_private(
        &self,
        path: PathBuf,
        part: &Part<'_>,
        bytes: &[u8],
        access: &Access,
    ) -> Result<()> {
        let (staged, mut file) = Staged::private(fs::parent(&path)).at(&path)?;
        file.write_all(bytes).at(&path)?;
        let ready = stage::close(staged, &file, Some(access), &self.layout).at(&path)?;
        let output = self.output(path, part, Some(ready));
        self.outputs.lock().unwrap().push(output);
        Ok(())
    }

    /// Adds the index beside the packages.
    pub fn add_index(&self, index: Index) -> Result<()> {
        self.add_bytes(self.layout.output.join(fs::INDEX), &Part::Index, &index.finish())
    }

    /// A folder for work whose results are then added. It is on the output's file system.
    pub fn scratch(&mut self) -> Result<tempfile::TempDir> {
        match &mut self.lock {
            Some(lock) => lock.scratch(),
            None => fs::scratch_folder(&fs::resolve(&std::env::temp_dir())?),
        }
    }

    fn with_folders(&self, mut record: Record) -> Record {
        self.folders
            .own()
            .for_each(|path| record.add(path, self.written(Content::Folder, BTreeSet::new())));
        record.busy = self
            .folders
            .paths()
            .filter(|it| self.layout.is_swept(it))
            .map(|it| record.name(it))
            .collect();
        record
    }

    /// Publishes the files, removes what they make stale, and brings the record up to date.
    pub fn finish(mut self) -> Result<Finished> {
        let mut outputs = std::mem::take(self.outputs.get_mut().unwrap());
        // An input may be an archive that the run has made anew. The later of the two is the new one.
        outputs.reverse();
        outputs.par_sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        outputs.dedup_by(|a, b| a.path.as_os_str() == b.path.as_os_str());
        let guard = self.guard();
        let check = |output: &Output| {
            let staged = output.staged.iter().map(Staged::path);
            let mut forms = staged.chain(output.original.iter().map(|it| it.source.as_path()));
            // A copy has been checked, but a folder of ours may still have to make way for it.
            let is_folder =
                || self.record.get(&output.path).is_some_and(|it| it.content == Content::Folder);
            match output.is_cleared && !is_folder() {
                true => Ok(Vec::new()),
                false => {
                    guard.check_file(&output.path, || forms.any(|it| is_equal(it, &output.path)))
                }
            }
        };
        let in_the_way = outputs.par_iter().map(check).collect::<Result<Vec<_>>>()?.concat();

        let paths = outputs.iter().map(|it| it.path.as_path()).chain(self.folders.paths());
        let names: HashSet<Name> =
            paths.filter(|_| !self.record.is_empty()).map(|it| self.record.name(it)).collect();
        let run = ThisRun {
            layout: &self.layout,
            outputs: &names,
            in_use: &self.in_use,
            superseded: &self.superseded,
        };
        let mut removals = run.removals(&self.record);
        let mut removed: Vec<PathBuf> =
            removals.paths.iter().filter(|it| it.is_symlink() || !it.is_dir()).cloned().collect();
        removed.reverse();
        let mut notes = std::mem::take(&mut removals.notes);
        if !self.mode.dry_run {
            self.commit(outputs, &in_the_way, &removals, &names)?;
        }

        let lost = self.lost.get_mut().unwrap();
        notes.extend(lost.iter().min().map(|first| {
            format!(
                "{} could not be kept, such as {first}",
                count(lost.len(), "extended attribute")
            )
        }));
        notes.extend(self.journal.note.take());
        Ok(Finished { removed, notes })
    }

    fn commit(
        &mut self,
        outputs: Vec<Output>,
        in_the_way: &[PathBuf],
        removals: &Removals,
        names: &HashSet<Name>,
    ) -> Result<()> {
        let mut next = self.with_folders(self.record.clone());
        for output in &outputs {
            if let Some(content) = output.content {
                next.add(&output.path, self.written(content, output.binaries.clone()));
            }
        }
        let is_idle = outputs.iter().all(|it| it.staged.is_none());
        if !is_idle {
            removals.paths.iter().for_each(|path| next.seal(path));
            self.journal.announce_files(&next, !removals.paths.is_empty())?;
        }
        in_the_way.iter().try_for_each(|path| publish::remove(path))?;
        publish::publish(outputs, &self.layout)?;
        // A path that was in the way now holds a new file, which must stay.
        let gone: HashSet<&PathBuf> = in_the_way.iter().collect();
        for path in removals.paths.iter().chain(&self.left_out).filter(|it| !gone.contains(it)) {
            publish::remove(path)?;
            fs::remove_empty_folders(path, |it| {
                it == self.layout.output || self.folders.is_needed(it)
            });
        }

        let removed: HashSet<Name> =
            removals.paths.iter().chain(in_the_way).map(|it| next.name(it)).collect();
        let is_old = |name: &Name| !self.record.is_empty() && !names.contains(name);
        next.retain(|name, written| {
            if let Some(source) = self
                .layout
                .source
                .as_ref()
                .filter(|_| is_old(name) && !removals.spared.contains(name))
            {
                written.sources.remove(source);
            }
            let is_gone = removed.contains(name) && !names.contains(name);
            written.content != Content::Proven && !written.sources.is_empty() && !is_gone
        });
        next.busy.clear();
        self.journal.commit(Some(&next).filter(|next| **next != self.record))?;
        self.journal.close();
        self.lock.iter_mut().for_each(Lock::keep_folders);
        self.folders.finish()
    }
}

/// Whether two paths hold equal files, or symlinks with the same text.
fn is_equal(a: &Path, b: &Path) -> bool {
    let input = |path: &Path| Input::new(path.to_owned(), PathBuf::new());
    input(a).and_then(|a| same_entry(&a, &input(b)?)).unwrap_or(false)
}
