//! Hands the items to the tree writer, and carries out their fates.

use super::item::{Fate, Item};
use crate::binary::{Loader, stream};
use crate::config::PackageName;
use crate::error::{At, Result};
use crate::fs::Phase;
use crate::output::{Layout, Part, PlannedFile, TreeWriter};
use crate::report::Outcome;
use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::sync::Mutex;

/// What came of rewriting one item.
#[derive(Clone)]
pub(crate) struct Rewrite {
    pub(super) outcome: Outcome,
    pub(super) size: u64,
}

/// By the item's position.
pub(crate) type Rewrites = HashMap<usize, Rewrite>;

/// Stages every item, for a run that adds no file of its own. `fill` gets each item that changes,
/// its open file and the empty new one.
pub(crate) fn write_items(
    items: &[Item],
    writer: &mut TreeWriter,
    fill: impl Fn(&Item, &File, &File) -> Result<Outcome> + Sync,
) -> Result<Rewrites> {
    let files = prepare(items, &[], writer)?;
    writer.copy(&files, |_| {})?;
    rewrite(items, &files, writer, |position, old, new| {
        fill(&items[position], old, new)
    })
}

/// Checks that the items can be written, and creates their folders and the `other_folders`.
pub(super) fn prepare<'a>(
    items: &'a [Item],
    other_folders: &[(&PackageName, &Path)],
    writer: &mut TreeWriter,
) -> Result<Vec<PlannedFile<'a>>> {
    let mut files = Vec::with_capacity(items.len());
    for item in items {
        if log::log_enabled!(log::Level::Debug)
            && let Some(decision) = decision(item, items)
        {
            log::debug!("{}: {decision}", item.input.path.display());
        }
        files.push(planned_file(item, items, &writer.layout));
    }
    writer.plan(files, other_folders)
}

/// Stages the items that change. `fill` gets the position of each, unless it is only updated.
pub(super) fn rewrite(
    items: &[Item],
    files: &[PlannedFile<'_>],
    writer: &TreeWriter,
    fill: impl Fn(usize, &File, &File) -> Result<Outcome> + Sync,
) -> Result<Rewrites> {
    let _phase = Phase::start("rewriting binaries");
    let mut positions: HashMap<&Path, usize> = HashMap::new();
    for (position, item) in items.iter().enumerate() {
        if item.original(items).file.is_some() {
            positions.insert(&item.input.path, position);
        }
    }
    let memory = |file: &PlannedFile<'_>| match positions.get(file.input.path.as_path()) {
        Some(&position) => working_memory(&items[position]),
        None => 0,
    };
    let rewrites = Mutex::new(Rewrites::new());
    let rewrite_file = |file: &PlannedFile<'_>, old: &File, new: &File| {
        let position = positions[file.input.path.as_path()];
        let outcome = match update(&items[position], old, new)? {
            Some(outcome) => outcome,
            None => fill(position, old, new)?,
        };
        let rewrite = Rewrite {
            outcome,
            size: new.metadata()?.len(),
        };
        for name in file.names() {
            rewrites
                .lock()
                .unwrap()
                .insert(positions[name.path.as_path()], rewrite.clone());
        }
        Ok(())
    };
    for batch in stream::batches(files, stream::MEMORY_BUDGET, memory) {
        writer.rewrite(batch, rewrite_file)?;
    }
    Ok(rewrites.into_inner().unwrap())
}

/// Gives a split binary its new resolver or marker. `None` if that is not the fate of `item`.
fn update(item: &Item, old: &File, new: &File) -> Result<Option<Outcome>> {
    let (Fate::Update(edit), Some(split)) = (&item.fate, item.split()) else {
        return Ok(None);
    };
    split.update(edit, old, new).at(&item.input.source)?;
    Ok(Some(Outcome::AlreadySplit {
        archives: item.archives.len(),
    }))
}

/// The most code that is in memory while `item` is rewritten.
fn working_memory(item: &Item) -> u64 {
    let code = match (&item.fate, &item.file) {
        (Fate::Prune | Fate::Unpack, Some(file)) => file.decoded_size(),
        _ => 0,
    };
    code.min(stream::FILE_BUDGET)
}

fn planned_file<'a>(item: &'a Item, items: &'a [Item], layout: &Layout) -> PlannedFile<'a> {
    let original = item.original(items);
    let action = match original.fate {
        Fate::Keep | Fate::Follow(_) | Fate::LeaveFat(_) => layout.for_unchanged(),
        Fate::Split(_) | Fate::Update(_) | Fate::Prune | Fate::Unpack => layout.for_changed(),
        Fate::Drop | Fate::Stale | Fate::Absorb => layout.for_left_out(),
    };
    let part = match (&original.fate, original.split()) {
        (Fate::Keep | Fate::Update(_), Some(split)) => Part::Split(&split.marker),
        _ if original.is_hip() => Part::Fat,
        _ if original.users.is_empty() => Part::Data,
        _ => Part::Archive(
            original
                .users
                .iter()
                .flat_map(|&user| items[user].names(items))
                .collect(),
        ),
    };
    PlannedFile::new(&item.package, &item.input, action, part)
}

/// What becomes of `item` and why, unless it is an ordinary file.
fn decision(item: &Item, items: &[Item]) -> Option<String> {
    let text = match &item.fate {
        Fate::Keep => match &item.audience {
            Some(audience) => {
                format!(
                    "goes in {}, as a database file for {audience}",
                    item.package
                )
            }
            None if !item.users.is_empty() => {
                format!("goes in {}, as a split binary's archive", item.package)
            }
            None if item.is_excluded => "stays as it is, because `exclude` matches it".into(),
            None if item.is_hip() => "stays as it is, because there is nothing to change".into(),
            None => return None,
        },
        Fate::Follow(first) => {
            format!(
                "stays a hard link to {}",
                items[*first].input.path.display()
            )
        }
        Fate::Split(Loader::Resolver) => {
            "is split, and gets the resolver to load on any HIP".into()
        }
        Fate::Split(Loader::Runtime) => "is split for a HIP with kpack, as assumed or found".into(),
        Fate::LeaveFat(reason) => format!("stays fat, because {reason}"),
        Fate::Update(_) => "is updated, because its resolver or its marker is out of date".into(),
        Fate::Prune => "is pruned, because it has code that the settings do not keep".into(),
        Fate::Unpack => "is unpacked, because it is split".into(),
        Fate::Drop => "is left out, because the settings keep none of its code".into(),
        Fate::Stale => "is left out, because no binary needs it any more".into(),
        Fate::Absorb => "is left out, because its code goes back into its binary".into(),
    };
    Some(text)
}
