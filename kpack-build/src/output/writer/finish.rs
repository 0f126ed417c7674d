//! The last step of the tree writer: publishes the staged files, and removes stale ones.

use super::{TreeWriter, is_equal};
use crate::error::Result;
use crate::fs::{self, Phase};
use crate::output::publish::{self, Output};
use crate::output::record::{Content, Name, Record, identity};
use crate::output::removal::{Removals, ThisRun};
use crate::paths;
use crate::report::SideEffects;
use crate::report::text::count;
use rayon::prelude::*;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// The most symlinks that Linux follows in one path.
const MAX_SYMLINKS: usize = 40;

/// All that the run is about to do to the output.
struct Changes {
    outputs: Vec<Output>,
    /// The names of the outputs and their folders. It is empty if there is no earlier record.
    names: HashSet<Name>,
    /// Files and folders of ours that must make way for the outputs.
    in_the_way: Vec<PathBuf>,
    removals: Removals,
}

impl TreeWriter {
    /// Publishes the files, removes what they make stale, and brings the record up to date.
    pub fn finish(mut self) -> Result<SideEffects> {
        let _phase = Phase::start("publishing");
        self.flusher.finish()?;
        let changes = self.changes()?;
        let stale = stale_files(&changes.removals);
        let mut warnings = changes.removals.notes.clone();
        if !self.dry_run {
            self.commit(changes)?;
        }
        warnings.extend(self.note_on_lost_attributes());
        warnings.extend(self.journal.note.take());
        Ok(SideEffects {
            stale,
            warnings,
            dry_run: self.dry_run,
        })
    }

    fn changes(&mut self) -> Result<Changes> {
        let mut outputs = std::mem::take(self.outputs.get_mut().unwrap());
        // An input may be an archive that the run has made anew. The later of the two is the new one.
        outputs.reverse();
        outputs.par_sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
        outputs.dedup_by(|a, b| a.path.as_os_str() == b.path.as_os_str());

        let checks = outputs.par_iter().map(|output| self.check_output(output));
        let in_the_way = checks.collect::<Result<Vec<_>>>()?.concat();

        let mut names = HashSet::new();
        if !self.record.is_empty() {
            names.extend(outputs.iter().map(|output| self.record.name(&output.path)));
            names.extend(self.folders.paths().map(|folder| self.record.name(folder)));
        }
        let run = ThisRun {
            layout: &self.layout,
            record: &self.record,
            guard: self.guard(),
            outputs: &names,
            in_use: &self.in_use,
            superseded: &self.superseded,
        };
        let removals = run.removals();
        Ok(Changes {
            outputs,
            names,
            in_the_way,
            removals,
        })
    }

    /// Checks that `output` may be published. Returns the paths of our own that must go first.
    fn check_output(&self, output: &Output) -> Result<Vec<PathBuf>> {
        // A copy has been checked, but a folder of ours may still have to make way for it.
        let was_folder = self
            .record
            .get(&output.path)
            .is_some_and(|written| written.content == Content::Folder);
        if output.is_cleared && !was_folder {
            return Ok(Vec::new());
        }
        let is_lossless = || {
            output
                .staged
                .as_ref()
                .is_some_and(|staged| is_equal(staged.path(), &output.path))
                || output
                    .original
                    .as_ref()
                    .is_some_and(|input| is_equal(&input.source, &output.path))
        };
        self.guard().check_file(&output.path, is_lossless)
    }

    fn commit(&mut self, mut changes: Changes) -> Result<()> {
        let mut record = self.record_with(&changes.outputs);
        self.announce(&changes, &mut record)?;
        for path in &changes.in_the_way {
            publish::remove(path)?;
        }
        publish::publish(std::mem::take(&mut changes.outputs), &self.layout)?;
        self.remove_stale(&changes)?;

        self.forget_removed(&mut record, &changes);
        self.journal
            .commit((record != self.record).then_some(&record))?;
        self.journal.close();
        if let Some(lock) = &mut self.lock {
            lock.keep_folders();
        }
        self.folders.finish()
    }

    /// The earlier record, with `outputs` and the run's folders added.
    fn record_with(&self, outputs: &[Output]) -> Record {
        let mut record = self.with_folders(self.record.clone());
        let entry = |output: &Output| {
            let content = output.content?;
            let mut written = self.written(content, output.binaries.clone());
            written.is_generated = output.is_generated && output.staged.is_some();
            written.identity = match &output.staged {
                Some(staged) => identity(staged.path()),
                None => identity(&output.path),
            };
            Some(written)
        };
        let entries: Vec<_> = outputs.par_iter().map(entry).collect();
        for (output, written) in outputs.iter().zip(entries) {
            if let Some(written) = written {
                record.add(&output.path, written);
            }
        }
        record
    }

    /// Writes the journal, unless nothing is to be published.
    fn announce(&mut self, changes: &Changes, record: &mut Record) -> Result<()> {
        if changes.outputs.iter().all(|output| output.staged.is_none()) {
            return Ok(());
        }
        for path in &changes.removals.paths {
            record.seal(path);
        }
        self.journal
            .announce_files(record, !changes.removals.paths.is_empty())
    }

    fn remove_stale(&mut self, changes: &Changes) -> Result<()> {
        // A path that was in the way now holds a new file, which must stay.
        let replaced: HashSet<&PathBuf> = changes.in_the_way.iter().collect();
        // A symlink is known by its target, so after a kill no rerun could tell that a dangling one
        // should go.
        self.left_out
            .sort_by_cached_key(|path| Reverse(links_to_follow(path)));
        let stays = |folder: &Path| folder == self.layout.output || self.folders.is_needed(folder);
        for path in changes.removals.paths.iter().chain(&self.left_out) {
            if !replaced.contains(path) {
                publish::remove(path)?;
                fs::remove_empty_folders(path, stays);
            }
        }
        Ok(())
    }

    /// Takes out of `record` what is gone, and what no run claims any more.
    fn forget_removed(&self, record: &mut Record, changes: &Changes) {
        let mut removed = HashSet::new();
        for path in changes.removals.paths.iter().chain(&changes.in_the_way) {
            removed.insert(record.name(path));
        }
        record.retain(|name, written| {
            let is_left_over = !self.record.is_empty() && !changes.names.contains(name);
            if is_left_over && removed.contains(name) {
                return false;
            }
            if is_left_over
                && !changes.removals.spared.contains(name)
                && let Some(source) = &self.layout.source
            {
                written.sources.remove(source);
            }
            written.content != Content::Proven && !written.sources.is_empty()
        });
        record.busy.clear();
    }

    fn note_on_lost_attributes(&mut self) -> Option<String> {
        let lost = self.lost.get_mut().unwrap();
        let first = lost.iter().min()?;
        Some(format!(
            "{} could not be kept, such as {first}",
            count(lost.len(), "extended attribute")
        ))
    }
}

/// The files among `removals`, in the order of their names.
fn stale_files(removals: &Removals) -> Vec<PathBuf> {
    let mut files = removals.paths.clone();
    files.retain(|path| path.is_symlink() || !path.is_dir());
    files.reverse();
    files
}

/// How many symlinks lead from `path` to a file, as far as the system would follow them.
fn links_to_follow(path: &Path) -> usize {
    let mut path = path.to_owned();
    for links in 0..MAX_SYMLINKS {
        match path.read_link() {
            Ok(target) => path = paths::parent(&path).join(target),
            Err(_) => return links,
        }
    }
    MAX_SYMLINKS
}
