//! Decides what each input is, from its headers.

use super::databases;
use super::item::{Adopted, AlreadySplit, Item, Role};
use super::job::Job;
use super::loading;
use super::scheme::Scheme;
use crate::binary::{DeviceCode, Format, Installation, Library, Loader, Loose, Reason};
use crate::config::{DebugData, Settings};
use crate::error::{At, Result};
use crate::fs::{Input, Kind};
use rayon::prelude::*;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

/// `tree` is the real folder that the paths of `inputs` start from.
pub(super) fn classify(
    inputs: Vec<Input>,
    tree: &Path,
    job: &Job<'_>,
    scheme: &Scheme,
) -> Result<Vec<Item>> {
    let settings = job.settings;
    let excluded = exclusions(&inputs, settings);
    let audiences = databases::audiences(&inputs, &excluded, &settings.databases, scheme);
    let (mut items, mut is_excluded) = (Vec::with_capacity(inputs.len()), Vec::new());
    for ((input, audience), excluded) in inputs.into_iter().zip(audiences).zip(excluded) {
        match audience {
            None => items.push(Item::new(input, Role::Plain)),
            Some(it) if !settings.targets.keeps_files_for(&it) => {
                items.push(Item { audience: Some(it), ..Item::new(input, Role::Dropped) })
            }
            Some(audience) => {
                for audience in scheme.recipients(audience) {
                    let package = settings.families.package_of(&audience)?;
                    items.push(Item {
                        package,
                        audience: Some(audience),
                        ..Item::new(input.clone(), Role::Plain)
                    });
                }
            }
        }
        is_excluded.resize(items.len(), excluded);
    }
    let excluded = is_excluded;
    join_hard_links(&mut items, &excluded);

    let library = Library::default();
    let roles: Vec<Result<_>> = items
        .par_iter()
        .zip(&excluded)
        .map(|(item, &excluded)| examine(item, excluded, &library, job))
        .collect();
    for (item, examined) in items.iter_mut().zip(roles) {
        if let Some(examined) = examined? {
            (item.role, item.loose) = examined;
        }
    }
    let reasons: Vec<_> = (0..items.len())
        .into_par_iter()
        .map(|index| reason_to_stay(&items, index, settings, scheme))
        .collect();
    for (item, reason) in items.iter_mut().zip(reasons) {
        if let Some(reason) = reason? {
            item.role = Role::LeftFat(reason);
        }
    }
    adopt_archives(&mut items, tree, settings)?;
    Ok(items)
}

/// Excluding `libx.so` excludes the `libx.so.1.2` that it leads to.
pub(crate) fn exclusions(inputs: &[Input], settings: &Settings) -> Vec<bool> {
    let matches = |input: &Input| settings.exclude.matches(&input.path);
    let symlinks = inputs.iter().filter(|input| input.stat.kind == Kind::Symlink && matches(input));
    let linked: HashSet<PathBuf> =
        symlinks.filter_map(|input| input.source.canonicalize().ok()).collect();
    inputs.iter().map(|input| matches(input) || linked.contains(&input.source)).collect()
}

fn join_hard_links(items: &mut [Item], excluded: &[bool]) {
    let mut first_of = HashMap::new();
    for index in 0..items.len() {
        let stat = items[index].input.stat;
        let Some(inode) =
            stat.inode.filter(|_| stat.has_links && matches!(items[index].role, Role::Plain))
        else {
            continue;
        };
        let first = *first_of
            .entry((inode, excluded[index], items[index].package.clone()))
            .or_insert(index);
        if first != index {
            items[index].role = Role::Link(first);
            items[first].links.push(index);
        }
    }
}

fn examine(
    item: &Item,
    excluded: bool,
    library: &Library,
    job: &Job<'_>,
) -> Result<Option<(Role, Option<Loose>)>> {
    let input = &item.input;
    // A database file moves as it is, even if it is a fat binary.
    if input.stat.size == 0
        || !input.is_on_disk()
        || item.audience.is_some()
        || !matches!(item.role, Role::Plain)
    {
        return Ok(None);
    }
    let file = input.open()?;
    let format = Format::of(&file).at(&input.source)?;
    if format == Format::Archive {
        return Ok(Some((Role::Archive(Vec::new()), None)));
    }
    let role = match DeviceCode::of(&file, format) {
        _ if format == Format::Bundle => Role::Plain,
        Ok(DeviceCode::None | DeviceCode::Archive | DeviceCode::Bundles(_)) => Role::Plain,
        Ok(DeviceCode::Split(split)) => {
            let installed =
                Installation::new(input, &split, &library.archives(&split.marker, input), library);
            Role::Split(Box::new(AlreadySplit {
                split,
                installed,
                edit: None,
                archives: BTreeMap::new(),
            }))
        }
        // Excluding a damaged binary is the way to get past it.
        _ if excluded => Role::LeftFat(Reason::Excluded),
        Ok(DeviceCode::Fat(fat)) => {
            let loader = loading::loader(&fat, job);
            Role::Fat(Box::new(fat), loader)
        }
        Err(error) => return Err(error.or_at(&input.source)),
    };
    Ok(Some((role, if excluded { None } else { Loose::find(&file, format).at(&input.source)? })))
}

fn reason_to_stay(
    items: &[Item],
    index: usize,
    settings: &Settings,
    scheme: &Scheme,
) -> Result<Option<Reason>> {
    let Role::Fat(fat, loader) = &items[index].role else { return Ok(None) };
    let rewriter = match &fat.rewriter {
        Ok(rewriter) => rewriter,
        Err(reason) => return Ok(Some(reason.clone())),
    };
    if *loader == Loader::Runtime && fat.has_spirv() {
        return Ok(Some(Reason::Spirv));
    }
    let mut targets =
        fat.bundles.iter().flat_map(|it| &it.entries).filter_map(|it| it.target()).peekable();
    if targets.peek().is_none() {
        return Ok(Some(Reason::unsupported("its bundles are empty")));
    }
    if !scheme.serves_other_builds() && !targets.any(|target| settings.targets.keeps(target)) {
        return Ok(Some(Reason::NoSelectedTarget));
    }
    // The real digest is not known yet, so the marker is tried with the longest one.
    let marker = scheme.marker(
        &items[index].names(items),
        u64::MAX,
        settings.debug == DebugData::Separate,
    )?;
    Ok(rewriter.rewrite(&marker, *loader).err())
}

/// Puts the archives of binaries that are already split into their packages. CMake's list of installed files
/// does not have those archives, so they are added to the items.
fn adopt_archives(items: &mut Vec<Item>, tree: &Path, settings: &Settings) -> Result<()> {
    let mut adopted = BTreeMap::new();
    for (index, item) in items.iter_mut().enumerate() {
        let Role::Split(split) = &mut item.role else { continue };
        for archive in split.installed.archives() {
            if let Ok(path) = archive.real.strip_prefix(tree) {
                let adoption =
                    Adopted::new(&split.split.marker, archive, settings).at(&item.input.source)?;
                adopted
                    .entry(path.to_owned())
                    .or_insert((adoption.package.clone(), Vec::new()))
                    .1
                    .push(index);
                split.archives.insert(path.to_owned(), adoption);
            }
        }
    }
    if adopted.is_empty() {
        return Ok(());
    }
    let places: HashMap<&Path, usize> =
        items.iter().map(|it| it.input.path.as_path()).zip(0..).collect();
    let places: Vec<_> = adopted.keys().map(|path| places.get(path.as_path()).copied()).collect();
    for ((path, (package, binaries)), place) in adopted.into_iter().zip(places) {
        if place.is_none() {
            items.push(Item::new(Input::new(tree.join(&path), path)?, Role::Plain));
        }
        let last = items.len() - 1;
        let item = &mut items[place.unwrap_or(last)];
        (item.role, item.package) = (Role::Archive(binaries), package);
    }
    Ok(())
}
