//! The last step of the tree writer: publishes the staged files, and removes stale ones.

use super::{TreeWriter, is_equal};
use crate::error::Result;
use crate::fs::{self, Lock, Staged};
use crate::output::publish::{self, Output};
use crate::output::record::{Content, Name, identity};
use crate::output::removal::{Removals, ThisRun};
use crate::report::SideEffects;
use crate::report::text::count;
use rayon::prelude::*;
use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

impl TreeWriter {
    /// Publishes the files, removes what they make stale, and brings the record up to date.
    pub fn finish(mut self) -> Result<SideEffects> {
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
            protected: &self.protected,
            outputs: &names,
            in_use: &self.in_use,
            superseded: &self.superseded,
        };
        let mut removals = run.removals(&self.record);
        let mut removed: Vec<PathBuf> =
            removals.paths.iter().filter(|it| it.is_symlink() || !it.is_dir()).cloned().collect();
        removed.reverse();
        let mut notes = std::mem::take(&mut removals.notes);
        if !self.dry_run {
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
        Ok(SideEffects { stale: removed, warnings: notes, dry_run: self.dry_run })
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
                let mut written = self.written(content, output.binaries.clone());
                written.identity =
                    identity(output.staged.as_ref().map_or(&output.path, Staged::path));
                next.add(&output.path, written);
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
        // A symlink is known by its target, so after a kill no rerun could tell that a dangling one should go.
        self.left_out.sort_by_cached_key(|path| Reverse(links_to_follow(path)));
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

/// How many symlinks lead from `path` to a file, as far as the system would follow them.
fn links_to_follow(path: &Path) -> usize {
    let next = |link: &PathBuf| Some(fs::parent(link).join(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), next).skip(1).take(40).count()
}
