//! The first step of the tree writer: checks that the files can be written, and makes their folders.

use super::{TreeWriter, is_equal};
use crate::config::PackageName;
use crate::error::{At, Result};
use crate::fs::{self, Kind, Lock};
use crate::output::folders::Folders;
use crate::output::planned::{Action, Part, PlannedFile, join_hard_links};
use crate::output::publish;
use crate::output::record::{Content, Record, Written};
use crate::output::refusals::occupied;
use crate::output::stage;
use rayon::prelude::*;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

impl TreeWriter {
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
        let is_rerun = |it: &Written| it.is_from(self.layout.source.as_ref());
        self.folders
            .claim(|path| !existing.contains(path) || self.record.get(path).is_some_and(is_rerun));

        self.check(&files, &existing)?;
        self.take_in_unwritten(&files)?;
        if self.dry_run {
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
    fn check(&self, files: &[PlannedFile<'_>], existing: &HashSet<PathBuf>) -> Result<()> {
        let written =
            files.par_iter().filter(|it| matches!(it.action, Action::Copy | Action::Rewrite));
        let names = written.filter(|it| matches!(it.input.stat.kind, Kind::File | Kind::Symlink));
        let names = names.flat_map_iter(|file| file.names().map(move |name| (file, name)));
        let places =
            names.map(|(file, name)| (file, name, stage::destination(&self.layout, file, name)));
        let places: Vec<_> =
            places.filter(|(.., path)| existing.contains(fs::parent(path))).collect();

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
                    if action == Action::Leave || self.dry_run {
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
                && !self.dry_run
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
}
