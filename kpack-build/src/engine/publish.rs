//! Puts files in place in an order that is safe to interrupt: archives, then the binaries that need
//! them, and only then the removal of what those replaced.

use super::archives::WrittenArchive;
use super::classify::{Item, Role};
use super::naming::Named;
use super::plan::Plan;
use super::staged::{self, Staged};
use super::stale::Stale;
use super::{Layout, Placement, Progress};
use crate::error::{At, Error, Result};
use crate::input::{Input, parent};
use crate::stat::{Kind, Stat};
use rayon::prelude::*;
use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub(super) struct Publisher<'a> {
    items: &'a [Item],
    plan: &'a Plan<'a>,
    layout: &'a Layout,
    progress: &'a Progress<'a>,
    /// Empty files for the split binaries, by destination.
    reserved: Mutex<HashMap<PathBuf, Staged>>,
}

/// Finished files, each with its destination.
type Ready = Vec<(Staged, PathBuf)>;

fn create_beside(destination: &Path) -> Result<(Staged, File)> {
    let staged = Staged::new(parent(destination));
    let file = staged::create(staged.path())
        .map_err(|error| Error::at(destination, format!("cannot write in its folder: {error}")))?;
    Ok((staged, file))
}

fn publish(ready: Ready) -> Result<()> {
    ready.into_iter().try_for_each(|(file, destination)| file.publish(&destination))
}

impl<'a> Publisher<'a> {
    pub fn new(
        items: &'a [Item],
        plan: &'a Plan<'a>,
        layout: &'a Layout,
        progress: &'a Progress<'a>,
    ) -> Self {
        Self { items, plan, layout, progress, reserved: Mutex::default() }
    }

    /// Creating these first finds a read-only folder before any work, and lets the next run's guard
    /// see when this one began.
    pub fn reserve_binaries(&self) -> Result<()> {
        let is_written = |item: &&Item| match item.role {
            Role::Fat(_) => true,
            Role::Split(_) => !self.layout.in_place(),
            _ => false,
        };
        for destination in
            self.items.iter().filter(is_written).map(|item| item.destination(self.layout))
        {
            let (staged, _) = create_beside(&destination)?;
            self.reserved.lock().unwrap().insert(destination, staged);
        }
        Ok(())
    }

    /// These wait for nothing, so they are copied while the archives are written.
    pub fn copy_plain_files(&self) -> Result<()> {
        self.copy_where(|_, item| matches!(item.role, Role::Plain | Role::LeftFat(_)))
    }

    pub fn publish(
        &self,
        archives: Vec<WrittenArchive>,
        named: &Named,
        stale: &Stale,
    ) -> Result<()> {
        let hosts =
            self.plan.binaries.par_iter().zip(&named.edits).map(|(binary, (marker, edit))| {
                self.stage(&self.items[binary.item], |old, new| {
                    edit.apply(old, new)?;
                    binary.rewriter.check(new, marker).at(&binary.input.source)
                })
            });
        let (hosts, archives) =
            rayon::join(|| hosts.collect::<Result<Vec<Ready>>>(), || self.seal(archives, named));
        let hosts = hosts?;

        publish(archives?)?;
        self.copy_where(|index, item| {
            matches!(item.role, Role::Archive) && !stale.items.contains(&index)
        })?;
        if self.layout.is_durable() && !self.plan.archives.is_empty() {
            for folder in self.layout.archive_dir.ancestors() {
                sync_folder(&self.layout.output.join(folder))?;
            }
        }
        for (binary, mut ready) in self.plan.binaries.iter().zip(hosts) {
            // A build or an install may have put a newer binary there meanwhile.
            for input in self.items[binary.item].with_links(self.items).map(|item| &item.input) {
                input.check(&fs::symlink_metadata(&input.source).at(&input.source)?)?;
            }
            let mut links = ready.split_off(1);
            publish(ready)?;
            // From here on, only these can give the remaining links the same file.
            links.iter_mut().filter(|_| self.layout.in_place()).for_each(|(link, _)| link.keep());
            publish(links)?;
        }
        self.copy_where(|_, item| matches!(item.role, Role::Split(_)))?;
        for path in &stale.dropped {
            fs::remove_file(path).at(path)?;
            super::remove_empty_folders(path, &self.layout.output);
        }
        stale.files.iter().try_for_each(|path| self.remove(path))
    }

    fn seal(&self, archives: Vec<WrittenArchive>, named: &Named) -> Result<Ready> {
        let all = archives.into_par_iter().zip(&self.plan.archives).zip(&named.archives);
        all.map(|((written, archive), path)| {
            let destination = self.layout.root(&archive.package).join(path);
            let staged = written.file.expect("this is no dry run");
            let file = OpenOptions::new().write(true).open(staged.path()).at(&destination)?;
            let stats =
                archive.binaries.iter().map(|&binary| self.plan.binaries[binary].input.stat);
            self.close(file, &Stat::for_data(stats)).at(&destination)?;
            Ok((staged, destination))
        })
        .collect()
    }

    fn close(&self, file: File, stat: &Stat) -> io::Result<()> {
        stat.apply(&file)?;
        if self.layout.is_durable() { file.sync_all() } else { Ok(()) }
    }

    fn copy_where(&self, chosen: impl Fn(usize, &Item) -> bool + Sync) -> Result<()> {
        if self.layout.in_place() {
            return Ok(());
        }
        let items = self.items.par_iter().enumerate().filter(|(index, item)| chosen(*index, item));
        items.try_for_each(|(_, item)| {
            match item.input.stat.kind {
                Kind::File => publish(self.stage(item, |mut old, mut new| match &item.role {
                    Role::Split(split) if split.unpack => {
                        crate::unpack::write(&item.input, old, new)
                    }
                    _ => Ok(io::copy(&mut old, &mut new).map(drop)?),
                })?)?,
                Kind::Symlink => {
                    let destination = item.destination(self.layout);
                    let staged = Staged::new(parent(&destination));
                    copy_symlink(&item.input, staged.path()).at(&destination)?;
                    staged.publish(&destination)?;
                }
                Kind::Folder | Kind::Special => {}
            }
            self.progress.advance(item.input.stat.size);
            Ok(())
        })
    }

    /// Makes the output for `item` with `fill`, and a hard link to it for each that `item` has.
    fn stage(&self, item: &Item, fill: impl FnOnce(&File, &File) -> Result<()>) -> Result<Ready> {
        let destination = item.destination(self.layout);
        let old = item.input.open()?;
        let reserved = self.reserved.lock().unwrap().remove(&destination);
        let (staged, new) = match reserved {
            Some(staged) => {
                let new = OpenOptions::new()
                    .read(true)
                    .write(true)
                    .open(staged.path())
                    .at(&destination)?;
                (staged, new)
            }
            None => create_beside(&destination)?,
        };
        let filled = fill(&old, &new);
        item.input.check(&old.metadata().at(&item.input.source)?)?;
        filled.at(&destination)?;
        self.close(new, &item.input.stat).at(&destination)?;

        let mut ready = vec![(staged, destination)];
        for link in item.with_links(self.items).skip(1) {
            let destination = link.destination(self.layout);
            let staged = if self.layout.in_place() {
                Staged::to_replace(&link.input)
            } else {
                Staged::new(parent(&destination))
            };
            let first = ready[0].0.path();
            // Not every file system has hard links.
            fs::hard_link(first, staged.path())
                .or_else(|_| fs::copy(first, staged.path()).map(drop))
                .at(&destination)?;
            ready.push((staged, destination));
        }
        Ok(ready)
    }

    fn remove(&self, path: &Path) -> Result<()> {
        fs::remove_file(path).at(path)?;
        if matches!(self.layout.placement, Placement::ByPackage { .. }) {
            // A package that has lost its last file goes too.
            super::remove_empty_folders(path, &self.layout.output);
        }
        Ok(())
    }
}

/// Windows cannot flush a folder, and journals a rename anyway.
fn sync_folder(folder: &Path) -> Result<()> {
    if cfg!(unix) { File::open(folder).and_then(|it| it.sync_all()).at(folder) } else { Ok(()) }
}

fn copy_symlink(from: &Input, to: &Path) -> io::Result<()> {
    let target = fs::read_link(&from.source)?;
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(target, to)?;
        // Only root may give a file away.
        let _ = std::os::unix::fs::lchown(to, Some(from.stat.owner.0), Some(from.stat.owner.1));
        Ok(())
    }
    #[cfg(windows)]
    match from.source.is_dir() {
        true => std::os::windows::fs::symlink_dir(target, to),
        false => std::os::windows::fs::symlink_file(target, to),
    }
}
