//! Decides what becomes of each file of a tree.

use super::fat;
use super::left::code_left;
use super::summary::{CodeLeft, Pruned};
use crate::binary::{ArchiveOwners, CodeFile, Fat, Reason, Split, may_have_debug_data};
use crate::config::{DebugData, Settings};
use crate::engine::{self, Excluded, Fate, Item, Job};
use crate::error::{Error, Result};
use crate::fs::Tree;
use crate::ops::pack::output_is_input;
use crate::output::{Layout, TreeWriter};
use crate::paths::{portable, resolve};
use crate::report::{Report, SideEffects};
use kpack_format::bundle::{Bundle, Entry};
use kpack_format::{Marker, TargetId};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

pub(crate) fn prune(settings: &Settings, tree: &Path, output: &Path) -> Result<Pruned> {
    let tree = Tree::new(tree)?;
    let output = resolve(output)?;
    if tree.is_folder() && output == tree.root {
        return Err(output_is_input(&tree.root));
    }
    run(settings, &tree, Layout::tree(&tree, &output))
}

pub(crate) fn prune_in_place(settings: &Settings, tree: &Path) -> Result<Pruned> {
    let tree = Tree::new(tree)?;
    run(settings, &tree, Layout::in_place(&tree))
}

/// Prunes a private copy of the input in place, even in a dry run.
pub(crate) fn prune_copy(settings: &Settings, tree: &Path) -> Result<Pruned> {
    let tree = Tree::new(tree)?;
    run(settings, &tree, Layout::scratch(&tree.root))
}

fn run(settings: &Settings, tree: &Tree, layout: Layout) -> Result<Pruned> {
    refuse_debug_packages(settings)?;
    let mut writer = TreeWriter::open(layout, settings)?;
    let inputs = tree.inputs(Some(writer.layout.output()))?;

    let mut items = engine::list(inputs, settings, &writer)?;
    engine::find_databases(&mut items, &Job::new(settings, &tree.root));
    engine::examine(&mut items)?;
    engine::refuse_damaged(&items)?;
    refuse_lone_split_binary(&items, tree)?;

    engine::find_loose_code(&mut items, Excluded::Searched)?;
    let findings = choose_fates(&mut items, settings)?;
    let doubtful_archives = mark_unneeded_archives(&mut items);
    findings.refuse_pointless_run(&items, tree, settings)?;
    settings.targets.check_spelling(&findings.targets)?;

    let rewrites = engine::write_items(&items, &mut writer, |item, old, new| {
        fat::write(item, settings, old, new)
    })?;
    let report = engine::account_for_items(&items, &rewrites);
    let code_left = code_left(&items, &report, &doubtful_archives, settings);
    Ok(findings.summarise(report, code_left, writer.finish()?, settings))
}

fn refuse_debug_packages(settings: &Settings) -> Result<()> {
    if settings.debug() == DebugData::Separate {
        return Err(Error::settings(
            "pruning can keep or strip debug data, but makes no debug packages",
        ));
    }
    Ok(())
}

fn refuse_lone_split_binary(items: &[Item], tree: &Tree) -> Result<()> {
    if !tree.is_folder() && items.iter().any(|item| item.split().is_some()) {
        return Err(
            Error::at(tree.path(), "it is split, so its code is in other files")
                .with_ways(&["Prune the folder that holds both it and its archives."]),
        );
    }
    Ok(())
}

/// What is learnt while the fates are chosen.
#[derive(Default)]
struct Findings {
    /// The targets of all the code in the input.
    targets: BTreeSet<TargetId>,
    has_code_left: bool,
    /// The real paths of the archives that some binary no longer needs.
    unneeded_archives: HashSet<PathBuf>,
    /// The real paths of the archives that some binary does need.
    needed_archives: HashSet<PathBuf>,
    /// The split binaries that keep code which should have gone, each with the cause.
    left_whole: BTreeMap<String, String>,
    notes: Vec<String>,
}

fn choose_fates(items: &mut [Item], settings: &Settings) -> Result<Findings> {
    let mut findings = Findings {
        targets: engine::database_targets(items),
        ..Findings::default()
    };
    for item in items.iter_mut() {
        findings.has_code_left |= item.audience.is_some() && !matches!(item.fate, Fate::Drop);
        let Some(file) = &item.file else { continue };
        if item.is_excluded {
            findings
                .needed_archives
                .extend(file.archives().into_iter().map(PathBuf::from));
        } else if let Some(fat) = file.fat() {
            item.fate = findings.fate_of_fat(file, fat, settings);
        } else if let Some(split) = file.split() {
            findings.sort_archives(file, &split.marker, settings)?;
            item.fate = fate_of_split(file, split, settings)?;
        } else if let Some(bundle) = fat::loose_bundle(file) {
            item.fate = findings.fate_of_loose_bundle(bundle, settings);
        }
    }
    for item in items {
        if findings.needed_archives.contains(&item.input.source) {
            item.fate = Fate::Keep;
        } else if findings.unneeded_archives.contains(&item.input.source) {
            item.fate = Fate::Drop;
        }
    }
    Ok(findings)
}

/// Marks the archives that no binary needs as stale. Returns those that stay, because a binary
/// outside the tree may need them.
fn mark_unneeded_archives(items: &mut [Item]) -> HashSet<PathBuf> {
    let inputs = items.iter().map(|item| &item.input);
    let files = items.iter().filter_map(|item| item.file.as_deref());
    let damaged = items.iter().find(|item| item.damage.is_some());
    let owners = ArchiveOwners::new(inputs, files, damaged.map(|item| &*item.input.source));
    let mut stale = HashSet::new();
    let mut doubtful = HashSet::new();
    for archive in owners.unneeded_archives() {
        let paths = if archive.is_certain {
            &mut stale
        } else {
            &mut doubtful
        };
        paths.insert(archive.input.path.clone());
    }
    for item in items {
        if stale.contains(&item.input.path) && !item.is_excluded && item.audience.is_none() {
            item.fate = Fate::Stale;
        }
    }
    doubtful
}

impl Findings {
    fn fate_of_fat(&mut self, file: &CodeFile, fat: &Fat, settings: &Settings) -> Fate {
        self.targets.extend(fat.targets().cloned());
        let keeps_code = fat.targets().any(|target| settings.targets.keeps(target));
        self.has_code_left |= keeps_code;
        let changes = fat
            .bundles
            .iter()
            .any(|bundle| bundle.lacks_hash() || !fat::stays(bundle, settings));
        match &fat.rewriter {
            Err(reason) if changes || *reason == Reason::NotLinked => {
                Fate::LeaveFat(reason.clone())
            }
            Ok(_) if changes => {
                if !keeps_code {
                    self.note_emptied(file);
                }
                Fate::Prune
            }
            _ => Fate::Keep,
        }
    }

    fn fate_of_loose_bundle(&mut self, bundle: &Bundle, settings: &Settings) -> Fate {
        for target in bundle.entries.iter().filter_map(Entry::target) {
            self.has_code_left |= settings.targets.keeps(target);
            self.targets.insert(target.clone());
        }
        if fat::stays(bundle, settings) {
            Fate::Keep
        } else {
            Fate::Prune
        }
    }

    /// Notes which archives of the split binary `file` are needed.
    fn sort_archives(
        &mut self,
        file: &CodeFile,
        marker: &Marker,
        settings: &Settings,
    ) -> Result<()> {
        let strips = settings.debug() == DebugData::Strip;
        let mut keeps_code = file.installed.is_empty();
        for archive in &file.installed {
            let mut is_needed = !(strips && archive.search_path < marker.debug_paths);
            if let Some(label) = archive.processor() {
                self.targets.extend(targets_in(marker, label));
                is_needed &= keeps_archive(marker, label, settings);
            }
            if !is_needed {
                self.unneeded_archives.insert(archive.real.clone());
                continue;
            }
            self.needed_archives.insert(archive.real.clone());
            self.has_code_left = true;
            keeps_code = true;
            if strips && may_have_debug_data(&*file.library.open(&archive.real)?) {
                let cause = "it is split, so its debug data stays; unpack it first";
                self.left_whole
                    .insert(portable(&file.input.path), cause.into());
            }
        }
        if !keeps_code {
            self.note_emptied(file);
        }

        Ok(())
    }

    fn note_emptied(&mut self, file: &CodeFile) {
        let path = portable(&file.input.path);
        self.notes.push(format!(
            "{path} has no code for these targets, so it has none left"
        ));
    }

    fn refuse_pointless_run(&self, items: &[Item], tree: &Tree, settings: &Settings) -> Result<()> {
        let removes_nothing = settings.targets.0.is_empty() && settings.debug() != DebugData::Strip;
        let changes_any = items
            .iter()
            .any(|item| matches!(item.fate, Fate::Prune | Fate::Update(_) | Fate::Stale));
        if removes_nothing && !changes_any {
            return Err(Error::settings("nothing would be pruned")
                .with_ways(&["Name the GPUs to keep with {targets}."]));
        }
        if !self.has_code_left {
            return Err(Error::at(
                tree.path(),
                "it has no code for these targets, so none would be left",
            ));
        }
        Ok(())
    }

    fn summarise(
        self,
        report: Report,
        code_left: BTreeMap<String, CodeLeft>,
        effects: SideEffects,
        settings: &Settings,
    ) -> Pruned {
        let mut pruned = Pruned::new(report, code_left, effects);
        pruned.left_whole.extend(self.left_whole);
        pruned.notes.extend(settings.targets.notes(&self.targets));
        pruned.notes.extend(self.notes);
        pruned
    }
}

fn fate_of_split(file: &CodeFile, split: &Split, settings: &Settings) -> Result<Fate> {
    let old = &split.marker;
    // The marker must forget the removed processors, or `verify` would find their packages
    // incomplete.
    let mut marker = old.clone();
    marker
        .packages
        .retain(|processor, _| keeps_archive(old, old.label(processor), settings));
    marker
        .shared
        .retain(|_, label| keeps_archive(old, label, settings));
    if marker.packages.is_empty() {
        marker = old.clone();
    }
    Ok(match split.plan_update(&file.input, marker)? {
        Some(edit) => Fate::Update(Box::new(edit)),
        None => Fate::Keep,
    })
}

/// The processors in the archive with this `label`.
pub(super) fn targets_in(marker: &Marker, label: &str) -> Vec<TargetId> {
    marker
        .processors_in(label)
        .into_iter()
        .filter_map(|name| name.parse().ok())
        .collect()
}

fn keeps_archive(marker: &Marker, label: &str, settings: &Settings) -> bool {
    targets_in(marker, label)
        .iter()
        .any(|target| settings.targets.keeps(target))
}
