//! Decides what becomes of each file of a tree.

use super::fat::{self, Rewritten};
use crate::binary::survey::examine;
use crate::binary::{CodeFile, DeviceCode, Edit, Fat, Format, Reason, Split};
use crate::config::{Audience, DebugData, HOST, Settings};
use crate::engine::{ArchiveDirs, Scheme, audiences, exclusions};
use crate::error::{At, Error, OneLine, Result};
use crate::fs::{Input, Kind, Tree, portable};
use crate::output::{Layout, Part, PlannedFile, TreeWriter, finish_hard_links};
use crate::report::SideEffects;
use crate::report::text::{count, short_table, size, table};
use kpack_format::TargetId;
use kpack_format::installed::InstalledArchive;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::path::Path;
use std::sync::Mutex;

/// What [`Packer::prune`](crate::Packer::prune) did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// The size of each fat binary that was pruned, before and after, by its path in the tree.
    pub binaries: BTreeMap<String, (u64, u64)>,
    /// The size of each archive and database file that was left out.
    pub removed: BTreeMap<String, u64>,
    /// The binaries that keep code which should have gone, each with the cause.
    pub left_whole: BTreeMap<String, String>,
    /// Remarks, such as that a target matched no code, or that a binary has no code left.
    pub notes: Vec<String>,
    /// The size of the input.
    pub bytes_before: u64,
    /// The size of the output.
    pub bytes_after: u64,
    /// What else the run did.
    #[serde(flatten)]
    pub effects: SideEffects,
}

/// What changes, by path in the tree.
#[derive(Default)]
struct Changes<'a> {
    fat: HashMap<&'a Path, &'a CodeFile>,
    markers: HashMap<&'a Path, (&'a Split, Edit)>,
    /// By real path, the archives that some binary no longer needs, and those that some binary does.
    unwanted: HashSet<&'a Path>,
    wanted: HashSet<&'a Path>,
    /// The targets of all the code in the input.
    found: BTreeSet<TargetId>,
    has_code_left: bool,
    notes: Vec<String>,
    left_whole: BTreeMap<String, String>,
}

impl<'a> Changes<'a> {
    fn add(&mut self, file: &'a CodeFile, is_excluded: bool, settings: &Settings) -> Result<()> {
        match &file.code {
            DeviceCode::Fat(binary) if !is_excluded => {
                let entries = binary.bundles.iter().flat_map(|it| &it.entries);
                self.found.extend(entries.filter_map(|it| it.target().cloned()));
                let keeps_code =
                    binary.bundles.iter().any(|it| fat::kept(it, settings).next().is_some());
                self.has_code_left |= keeps_code;
                let changes =
                    binary.bundles.iter().any(|it| it.lacks_hash() || !fat::stays(it, settings));
                match &binary.rewriter {
                    Err(reason) if changes || *reason == Reason::NotLinked => {
                        self.left_whole.insert(portable(&file.input.path), reason.to_string());
                    }
                    Ok(_) if changes => {
                        self.fat.insert(&file.input.path, file);
                        self.notes.extend((!keeps_code).then(|| emptied(file)));
                    }
                    _ => {}
                }
            }
            DeviceCode::Split(..) if is_excluded => self.wanted.extend(file.archives()),
            DeviceCode::Split(split) => self.add_split(file, split, &file.installed, settings)?,
            _ => {}
        }
        Ok(())
    }

    fn add_split(
        &mut self,
        file: &'a CodeFile,
        split: &'a Split,
        archives: &'a [InstalledArchive],
        settings: &Settings,
    ) -> Result<()> {
        let (old, strips) = (&split.marker, settings.debug == DebugData::Strip);
        let keeps = |label: &str| {
            old.processors_in(label)
                .iter()
                .any(|it| it.parse().is_ok_and(|it| settings.targets.keeps(&it)))
        };
        let mut keeps_code = archives.is_empty();
        for archive in archives {
            let processors = archive.processor().into_iter().flat_map(|it| old.processors_in(it));
            self.found.extend(processors.filter_map(|it| it.parse().ok()));
            let is_wanted = archive.processor().is_none_or(|it| keeps(it))
                && !(strips && archive.search_path < old.debug_paths);
            if is_wanted { &mut self.wanted } else { &mut self.unwanted }.insert(&archive.real);
            self.has_code_left |= is_wanted;
            keeps_code |= is_wanted;
            if is_wanted
                && strips
                && file
                    .library
                    .open(&archive.real)?
                    .entries()
                    .any(|(.., it)| it.debug_size != Some(0))
            {
                self.left_whole.insert(
                    portable(&file.input.path),
                    "it is split, so its debug data stays; unpack it first".into(),
                );
            }
        }
        self.notes.extend((!keeps_code).then(|| emptied(file)));
        // The marker must forget the removed processors, or `verify` would find their packages incomplete.
        let mut marker = old.clone();
        marker.packages.retain(|processor, _| keeps(old.label(processor)));
        marker.shared.retain(|_, label| keeps(label));
        if marker.packages.is_empty() {
            marker = old.clone();
        }
        if let Some(edit) = split.plan_update(&file.input, marker)? {
            self.markers.insert(&file.input.path, (split, edit));
        }
        Ok(())
    }
}

fn emptied(file: &CodeFile) -> String {
    format!("{} has no code for these targets, so it has none left", portable(&file.input.path))
}

pub(crate) fn prune(settings: &Settings, tree: &Path, output: &Path) -> Result<Pruned> {
    let tree = Tree::new(tree)?;
    let output = crate::fs::resolve(output)?;
    if tree.is_folder() && output == tree.root {
        return Err(crate::ops::pack::output_is_input(&tree.root));
    }
    run(&tree, Layout::tree(&tree, &output), settings)
}

pub(crate) fn prune_in_place(settings: &Settings, tree: &Path) -> Result<Pruned> {
    let tree = Tree::new(tree)?;
    run(&tree, Layout::in_place(&tree), settings)
}

/// Prunes a private copy of the input in place, even in a dry run.
pub(crate) fn prune_copy(settings: &Settings, tree: &Path) -> Result<Pruned> {
    let tree = Tree::new(tree)?;
    run(&tree, Layout::scratch(&tree.root), settings)
}

fn run(tree: &Tree, layout: Layout, settings: &Settings) -> Result<Pruned> {
    if settings.debug == DebugData::Separate {
        return Err(Error::settings(
            "pruning can keep or strip debug data, but makes no debug packages",
        ));
    }
    let skipped = Some(layout.output().to_owned()).filter(|it| *it != tree.root);
    let mut writer = TreeWriter::open(layout, settings)?;
    let mut inputs = tree.inputs(skipped.as_deref())?;
    if writer.layout.is_in_place() && !writer.is_dry_run() {
        finish_hard_links(&mut inputs)?;
    }
    let excluded = exclusions(&inputs, settings);
    let audiences = audiences(
        &inputs,
        &excluded,
        &settings.databases.with_presets(),
        &Scheme::PerBinary(ArchiveDirs::new(None, settings)),
    );
    let dropped: HashSet<&Path> = inputs
        .iter()
        .zip(&audiences)
        .filter(|(_, it)| it.as_ref().is_some_and(|it| !settings.targets.keeps_files_for(it)))
        .map(|(input, _)| input.path.as_path())
        .collect();
    let excluded: HashSet<&Path> =
        inputs.iter().zip(excluded).filter(|it| it.1).map(|it| it.0.path.as_path()).collect();

    // A damaged binary is a failure unless it is excluded or dropped. Other files that merely begin with a
    // magic are copied.
    let is_binary = |input: &Input| {
        input
            .open()
            .and_then(|it| Format::of(&it))
            .is_ok_and(|it| matches!(it, Format::Elf | Format::Pe))
    };
    let code = examine(&inputs).into_iter().filter(|(input, file)| {
        !dropped.contains(input.path.as_path())
            && (file.is_ok() || (!excluded.contains(input.path.as_path()) && is_binary(input)))
    });
    let code = code.map(|(_, file)| file).collect::<Result<Vec<_>>>()?;
    if !tree.is_folder() && code.iter().any(|file| file.marker().is_some()) {
        return Err(Error::at(tree.path(), "it is split, so its code is in other files")
            .with_ways(&["Prune the folder that holds both it and its archives."]));
    }
    let mut changes = Changes {
        has_code_left: audiences.iter().flatten().count() > dropped.len(),
        found: audiences
            .iter()
            .flatten()
            .flat_map(Audience::processors)
            .map(TargetId::from)
            .collect(),
        ..Changes::default()
    };
    code.iter().try_for_each(|file| {
        changes.add(file, excluded.contains(file.input.path.as_path()), settings)
    })?;
    let removes_nothing = settings.targets.0.is_empty() && settings.debug != DebugData::Strip;
    if removes_nothing && changes.fat.is_empty() && changes.markers.is_empty() {
        return Err(Error::settings("nothing would be pruned")
            .with_ways(&["Name the GPUs to keep with {targets}."]));
    }
    if !changes.has_code_left {
        return Err(Error::at(
            tree.path(),
            "it has no code for these targets, so none would be left",
        ));
    }

    settings.targets.check_spelling(&changes.found)?;

    let mut pruned = Pruned {
        left_whole: std::mem::take(&mut changes.left_whole),
        notes: settings.targets.notes(&changes.found).chain(changes.notes.drain(..)).collect(),
        ..Pruned::default()
    };
    let (mut files, mut inodes) = (Vec::new(), HashSet::new());
    for input in &inputs {
        let (path, source) = (input.path.as_path(), input.source.as_path());
        let bytes =
            if input.stat.inode.is_none_or(|it| inodes.insert(it)) { input.stat.size } else { 0 };
        pruned.bytes_before += bytes;
        let is_changed = changes.fat.contains_key(path) || changes.markers.contains_key(path);
        let action = if dropped.contains(path)
            || (changes.unwanted.contains(source) && !changes.wanted.contains(source))
        {
            pruned.removed.insert(portable(path), bytes);
            writer.layout.for_left_out()
        } else if input.stat.kind == Kind::File && is_changed {
            writer.layout.for_changed()
        } else {
            writer.layout.for_unchanged()
        };
        // Binaries are published in their own turn, which a rerun can finish for hard links too.
        let part = if is_changed { Part::Fat } else { Part::Data };
        files.push(PlannedFile::new(&HOST, input, action, part));
    }
    let (files, binaries) = (writer.plan(files, &[])?, Mutex::new(BTreeMap::new()));
    writer.copy(&files, drop)?;
    writer.rewrite_or_rehearse(&files, |input, old, new| {
        match changes.fat.get(input.path.as_path()).map(|it| &it.code) {
            Some(DeviceCode::Fat(binary @ Fat { rewriter: Ok(rewriter), .. })) => {
                let rewritten = fat::write(input, (binary, rewriter), settings, old, new)?;
                let size = new.metadata().at(&input.source)?.len();
                binaries
                    .lock()
                    .unwrap()
                    .insert(portable(&input.path), (rewritten, input.stat.size, size));
                Ok(())
            }
            _ => {
                let (split, edit) = &changes.markers[input.path.as_path()];
                split.update(edit, old, new).at(&input.source)
            }
        }
    })?;
    pruned.effects = writer.finish()?.into_effects();
    for (path, (rewritten, before, after)) in binaries.into_inner().unwrap() {
        match rewritten {
            Rewritten::Pruned => {
                pruned.binaries.insert(path, (before, after));
            }
            Rewritten::Copied => {
                pruned
                    .left_whole
                    .insert(path, "its pruned bundles would be larger than its own".into());
            }
        }
    }
    let (before, after) =
        pruned.binaries.values().fold((0, 0), |sums, it| (sums.0 + it.0, sums.1 + it.1));
    pruned.bytes_after =
        pruned.bytes_before + after - before - pruned.removed.values().sum::<u64>();
    Ok(pruned)
}

impl fmt::Display for Pruned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.binaries.is_empty() {
            let verb = self.effects.verb("Pruned", "Would prune");
            writeln!(f, "{verb} {}:", count(self.binaries.len(), "fat binary"))?;
            let rows = self.binaries.iter().map(|(path, &(before, after))| {
                [path.clone(), size(before), "->".into(), size(after)]
            });
            short_table(f, &rows.collect::<Vec<_>>(), &[1, 3])?;
        }
        if !self.removed.is_empty() {
            let verb = self.effects.verb("Removed", "Would remove");
            let files = count(self.removed.len(), "file");
            writeln!(f, "{verb} {files} for other GPUs, {}.", size(self.removed.values().sum()))?;
            if self.effects.dry_run {
                table(f, &Vec::from_iter(self.removed.keys().map(|path| [path.clone()])), &[])?;
            }
        }
        self.left_whole.iter().try_for_each(|(path, cause)| {
            writeln!(f, "Left whole: {}: {}.", OneLine(path), OneLine(cause))
        })?;
        writeln!(f, "Before: {}. After: {}.", size(self.bytes_before), size(self.bytes_after))?;
        self.effects.fmt(f)?;
        self.notes.iter().try_for_each(|note| writeln!(f, "Note: {}.", OneLine(note)))
    }
}
