//! Lists the items of a run, and finds out from their headers what each is.

use super::item::{Fate, Item};
use crate::binary::{CodeFile, DeviceCode, Format, Library, Loose};
use crate::config::Settings;
use crate::error::{At, Result};
use crate::fs::{Input, Kind, Phase};
use crate::output::{TreeWriter, finish_hard_links};
use crate::paths::real_path;
use rayon::prelude::*;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// The items for `inputs`, each of which is kept until a later step chooses otherwise.
pub(crate) fn list(
    mut inputs: Vec<Input>,
    settings: &Settings,
    writer: &TreeWriter,
) -> Result<Vec<Item>> {
    if writer.layout.is_in_place() && !writer.is_dry_run() {
        finish_hard_links(&mut inputs)?;
    }
    let mut items: Vec<Item> = inputs.into_iter().map(Item::new).collect();

    // Excluding `libx.so` excludes the `libx.so.1.2` that it leads to.
    let mut linked = HashSet::new();
    for item in &mut items {
        item.is_excluded = settings.exclude.matches(&item.input.path);
        if item.is_excluded && item.input.stat.kind == Kind::Symlink {
            linked.extend(real_path(&item.input.source));
        }
    }
    if !linked.is_empty() {
        for item in &mut items {
            item.is_excluded |= linked.contains(&item.input.source);
        }
    }
    Ok(items)
}

/// Reads the headers of the files that are kept in the host package. A file that goes to a device
/// package moves as it is, even if it is a fat binary.
pub(crate) fn examine(items: &mut [Item]) -> Result<()> {
    let _phase = Phase::start("reading headers");
    let library = Arc::default();
    let results: Vec<Result<()>> = items
        .par_iter_mut()
        .with_max_len(1)
        .map(|item| examine_file(item, &library))
        .collect();
    // The first failure in the tree is reported, whichever thread met it.
    results.into_iter().collect()
}

/// Makes each further name of a file follow the first, so that a binary is split once.
pub(super) fn join_hard_links(items: &mut [Item]) {
    let mut firsts = HashMap::new();
    for index in 0..items.len() {
        let item = &items[index];
        let stat = item.input.stat;
        if !stat.has_links || stat.inode.is_none() || !matches!(item.fate, Fate::Keep) {
            continue;
        }
        let key = (stat.inode, item.is_excluded, item.package.clone());
        let first = *firsts.entry(key).or_insert(index);
        if first != index {
            items[index].fate = Fate::Follow(first);
            items[first].links.push(index);
        }
    }
}

fn examine_file(item: &mut Item, library: &Arc<Library>) -> Result<()> {
    let input = &item.input;
    let is_kept = matches!(item.fate, Fate::Keep) && item.package.is_host();
    if !is_kept || input.stat.size == 0 || !input.is_on_disk() {
        return Ok(());
    }
    let file = input.open()?;
    let format = Format::of(&file).at(&input.source)?;
    item.format = Some(format);
    match CodeFile::of_open(input.clone(), &file, format, library) {
        Ok(CodeFile {
            code: DeviceCode::None,
            ..
        }) => {}
        Ok(file) => item.file = Some(Box::new(file)),
        // Any file may begin with a bundle's magic.
        Err(_) if format == Format::Bundle => {}
        Err(error) => item.damage = Some(error),
    }
    Ok(())
}

/// Fails if a binary is damaged. Excluding it is the way to get past that.
pub(crate) fn refuse_damaged(items: &[Item]) -> Result<()> {
    for item in items {
        if let Some(error) = &item.damage
            && !item.is_excluded
        {
            return Err(error.clone());
        }
    }
    Ok(())
}

/// Whether a search covers the files that `exclude` matches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Excluded {
    Searched,
    Skipped,
}

/// Finds the GPU code that no wrapper registers.
pub(crate) fn find_loose_code(items: &mut [Item], excluded: Excluded) -> Result<()> {
    let _phase = Phase::start("looking for other GPU code");
    items.par_iter_mut().with_max_len(1).try_for_each(|item| {
        if let Some(format @ (Format::Elf | Format::Pe | Format::StaticLibrary | Format::Bundle)) =
            item.format
            && (!item.is_excluded || excluded == Excluded::Searched)
            && item.audience.is_none()
        {
            item.loose = Loose::find(&item.input.open()?, format).at(&item.input.source)?;
        }
        Ok(())
    })
}
