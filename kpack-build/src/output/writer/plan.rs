//! The first step of the tree writer: checks that the files can be written, and makes their folders.

use super::{TreeWriter, is_equal};
use crate::config::PackageName;
use crate::error::{At, Result};
use crate::fs::{Input, Kind, Lock, Phase};
use crate::output::folders::Folders;
use crate::output::planned::{Action, Part, PlannedFile, join_hard_links};
use crate::output::publish;
use crate::output::record::{Content, Record};
use crate::output::refusals::occupied;
use crate::output::stage;
use crate::paths;
use rayon::prelude::*;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// What is at the places where the run needs folders.
#[derive(Default)]
struct FolderPlaces {
    /// The folders that were there before the run.
    existing: HashSet<PathBuf>,
    /// Files of ours that must make way.
    in_the_way: Vec<PathBuf>,
}

impl TreeWriter {
    /// Checks that `files` can be written, and creates their folders and the `other_folders` of the
    /// packages. Returns the files, with one for all the hard links to each.
    pub fn plan<'a>(
        &mut self,
        files: Vec<PlannedFile<'a>>,
        other_folders: &[(&PackageName, &Path)],
    ) -> Result<Vec<PlannedFile<'a>>> {
        let _phase = Phase::start("checking the output");
        let files = join_hard_links(files);
        self.folders = Folders::plan(&files, other_folders, &self.layout);
        let places = self.check_folders()?;
        self.claim_folders(&places);
        self.check_files(&files, &places)?;
        self.take_in_unwritten(&files)?;
        if !self.dry_run {
            self.create_folders(&files, &places)?;
        }
        Ok(files)
    }

    fn check_folders(&self) -> Result<FolderPlaces> {
        let mut places = FolderPlaces::default();
        for folder in self.folders.paths() {
            if places
                .in_the_way
                .iter()
                .any(|file| folder.starts_with(file))
            {
                continue;
            }
            if self.guard().check_folder(folder)? {
                places.in_the_way.push(folder.to_owned());
            } else if folder.exists() {
                places.existing.insert(folder.to_owned());
            }
        }
        if let Some(lock) = &self.lock {
            places
                .existing
                .retain(|folder| !lock.created().contains(folder));
        }
        Ok(places)
    }

    /// A folder is the run's own if it is new, or if an earlier run over the same source made it.
    fn claim_folders(&mut self, places: &FolderPlaces) {
        let source = self.layout.source.as_ref();
        self.folders.claim(|path| {
            !places.existing.contains(path)
                || self
                    .record
                    .get(path)
                    .is_some_and(|written| written.is_from(source))
        });
    }

    /// Makes the checks that are possible before any work.
    fn check_files(&self, files: &[PlannedFile<'_>], places: &FolderPlaces) -> Result<()> {
        let refusal = files.par_iter().find_map_first(|file| {
            file.names()
                .find_map(|name| self.check_name(file, name, places).err())
        });
        match refusal {
            Some(refusal) => Err(refusal),
            None => Ok(()),
        }
    }

    fn check_name(
        &self,
        file: &PlannedFile<'_>,
        name: &Input,
        places: &FolderPlaces,
    ) -> Result<()> {
        if !matches!(file.action, Action::Copy | Action::Rewrite)
            || !matches!(name.stat.kind, Kind::File | Kind::Symlink)
        {
            return Ok(());
        }
        let path = stage::destination(&self.layout, file, name);
        // A new folder has nothing that could be in the way.
        if !places.existing.contains(paths::parent(&path)) {
            return Ok(());
        }
        if path == name.source {
            return Err(occupied(&path, "this is the input itself").with_ways(&[
                "Choose another output, or change the input itself with {in-place}.",
            ]));
        }
        if file.action == Action::Copy {
            self.guard()
                .check_file(&path, || is_equal(&name.source, &path))?;
        }
        Ok(())
    }

    fn create_folders(&mut self, files: &[PlannedFile<'_>], places: &FolderPlaces) -> Result<()> {
        if self.folders.own().next().is_some() || files.iter().any(|file| file.action.writes()) {
            let planned = self.with_folders(Record::new(&self.layout.output));
            self.journal.announce_folders(&planned)?;
        }
        self.folders.open(&self.record)?;
        for path in &places.in_the_way {
            publish::remove(path)?;
        }
        let scratch_parent = self.lock.as_ref().and_then(Lock::scratch_parent);
        self.folders
            .create(|path| self.layout.is_swept(path) && Some(path) != scratch_parent)
    }

    /// Notes the files that are not staged: those that stay or are removed in place, and every file
    /// in a dry run.
    fn take_in_unwritten(&mut self, files: &[PlannedFile<'_>]) -> Result<()> {
        for file in files {
            if file.input.stat.kind == Kind::Folder || !file.input.is_on_disk() {
                continue;
            }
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
                    if action == Action::Leave || self.dry_run {
                        self.take_in(file)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn take_in(&self, file: &PlannedFile<'_>) -> Result<()> {
        // An install may copy a split binary's archives. They are recorded, so that a later install
        // can remove them.
        let is_recorded =
            matches!(file.part, Part::Archive(_)) && self.layout.record.is_some() && !self.dry_run;
        for name in file.names() {
            let path = stage::destination(&self.layout, file, name);
            let mut output = self.output(path, &file.part, None);
            if is_recorded {
                output.content = match self.record.get(&output.path) {
                    Some(written) => Some(written.content),
                    None => Content::of(&output.path).at(&output.path)?,
                };
            }
            if file.action == Action::Rewrite {
                output.original = Some(Box::new(name.clone()));
            } else {
                output.is_cleared = true;
            }
            self.push(output);
        }
        Ok(())
    }
}
