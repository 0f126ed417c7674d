//! Decides what each input is, from its headers.

use super::{Layout, databases, naming};
use crate::config::{Config, HOST};
use crate::error::{At, Result};
use crate::host::{Fat, Format, Host};
use crate::input::{Input, parent};
use crate::reason::Reason;
use crate::stat::Kind;
use kpack_format::Marker;
use kpack_format::installed::Finder;
use rayon::prelude::*;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

/// An input, and what is to become of it.
#[derive(Debug)]
pub(super) struct Item {
    pub input: Input,
    pub role: Role,
    /// The device package that it moves to.
    pub package: Option<String>,
    /// For a database file, the processor or built-in family that it is for.
    pub key: Option<String>,
    /// The later items that are hard links to this one.
    pub links: Vec<usize>,
}

#[derive(Debug)]
pub(super) enum Role {
    /// Anything that has nothing to do with device code.
    Plain,
    /// A hard link to this earlier item.
    Link(usize),
    /// A binary that is to be split.
    Fat(Box<Fat>),
    LeftFat(Reason),
    Split(Box<AlreadySplit>),
    Archive,
    /// An archive whose code goes back into its binaries.
    Absorbed,
    /// A database file for this target, which `targets` does not keep.
    Dropped(String),
}

#[derive(Debug)]
pub(super) struct AlreadySplit {
    pub marker: Marker,
    /// Whether it is to be fat again.
    pub unpack: bool,
    /// Its archives, as paths in the tree, each with its processor if it is for only one.
    pub archives: BTreeMap<PathBuf, Option<String>>,
}

impl Item {
    pub fn package(&self) -> &str {
        self.package.as_deref().unwrap_or(HOST)
    }

    pub fn destination(&self, layout: &Layout) -> PathBuf {
        layout.root(self.package()).join(&self.input.path)
    }

    /// Whether its bytes reach the output unchanged.
    pub fn is_copied(&self) -> bool {
        !matches!(self.role, Role::Fat(_) | Role::Link(_) | Role::Dropped(_) | Role::Absorbed)
    }

    /// Whether it is a binary that has, or had, device code.
    pub fn is_hip(&self) -> bool {
        matches!(self.role, Role::Fat(_) | Role::LeftFat(_) | Role::Split(_))
    }

    /// Itself and its hard links among `items`.
    pub fn with_links<'a>(&'a self, items: &'a [Item]) -> impl Iterator<Item = &'a Item> {
        std::iter::once(self).chain(self.links.iter().map(|&link| &items[link]))
    }

    /// The item that has the role of this one: itself, unless it is a hard link.
    pub fn original<'a>(&'a self, items: &'a [Item]) -> &'a Item {
        if let Role::Link(first) = self.role { &items[first] } else { self }
    }
}

pub(super) fn classify(inputs: Vec<Input>, config: &Config, layout: &Layout) -> Result<Vec<Item>> {
    let excluded = exclusions(&inputs, config);
    let keys = databases::keys(&inputs, &excluded, &config.databases, layout);
    let new = |(input, key): (Input, Option<String>)| {
        let (role, package) = match &key {
            Some(key) if !config.targets.keeps_key(key) => (Role::Dropped(key.clone()), None),
            Some(key) => (Role::Plain, Some(config.families.package_of(key)?)),
            None => (Role::Plain, layout.assigned.get(&input.path).cloned()),
        };
        Ok(Item { input, role, package, key, links: Vec::new() })
    };
    let mut items = inputs.into_iter().zip(keys).map(new).collect::<Result<Vec<Item>>>()?;
    join_hard_links(&mut items, &excluded);

    let roles: Vec<Result<Option<Role>>> =
        items.par_iter().zip(&excluded).map(|(item, &excluded)| examine(item, excluded)).collect();
    for (item, role) in items.iter_mut().zip(roles) {
        if let Some(role) = role? {
            item.role = role;
        }
    }
    for index in 0..items.len() {
        if let Some(reason) = reason_to_stay(&items, index, config, layout) {
            items[index].role = Role::LeftFat(reason);
        }
    }
    adopt_archives(&mut items, config, layout)?;
    Ok(items)
}

/// Excluding `libx.so` excludes the `libx.so.1.2` that it leads to.
fn exclusions(inputs: &[Input], config: &Config) -> Vec<bool> {
    let matches = |input: &Input| config.exclude.matches(&input.path);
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
            stat.inode.filter(|_| stat.kind == Kind::File && items[index].is_copied())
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

fn examine(item: &Item, excluded: bool) -> Result<Option<Role>> {
    let input = &item.input;
    // A database file moves as it is, even if it is a fat binary.
    if input.stat.size == 0
        || !input.is_on_disk()
        || item.key.is_some()
        || !matches!(item.role, Role::Plain)
    {
        return Ok(None);
    }
    let file = input.open()?;
    let format = Format::of(&file).at(&input.source)?;
    if format == Format::Archive {
        return Ok(Some(Role::Archive));
    }
    Ok(Some(match Host::examine(&file, format) {
        Ok(None) => return Ok(None),
        Ok(Some(Host::Split(split))) => Role::Split(Box::new(AlreadySplit {
            marker: split.marker,
            unpack: false,
            archives: BTreeMap::new(),
        })),
        // Excluding a damaged binary is the way to get past it.
        _ if excluded => Role::LeftFat(Reason::Excluded),
        Ok(Some(Host::Fat(fat))) => Role::Fat(Box::new(fat)),
        Err(error) => return Err(error.or_at(&input.source)),
    }))
}

fn reason_to_stay(
    items: &[Item],
    index: usize,
    config: &Config,
    layout: &Layout,
) -> Option<Reason> {
    let Role::Fat(fat) = &items[index].role else { return None };
    let rewriter = match &fat.rewriter {
        Ok(rewriter) => rewriter,
        Err(reason) => return Some(reason.clone()),
    };
    let mut targets =
        fat.bundles.iter().flat_map(|it| &it.entries).filter_map(|it| it.target()).peekable();
    if targets.peek().is_none() {
        return Some(Reason::unsupported("its bundles are empty"));
    }
    // With shared archives, this build's host also serves the builds for other targets.
    if layout.shared.is_none() && !targets.any(|target| config.targets.keeps(target)) {
        return Some(Reason::NoSelectedTarget);
    }
    // Every digest has the same length.
    let fits = rewriter.has_room_for(&naming::marker(items, &items[index], layout, 0));
    (!fits).then(|| {
        Reason::unsupported("its bundles are smaller than the marker that would replace them")
    })
}

/// Sends the archives of binaries that are already split to their packages. A list of installed
/// files lacks them, so they join the items.
fn adopt_archives(items: &mut Vec<Item>, config: &Config, layout: &Layout) -> Result<()> {
    let finder = Finder::default();
    let mut adopted = BTreeMap::new();
    for item in items.iter_mut() {
        let Role::Split(split) = &mut item.role else { continue };
        for archive in finder.archives(&split.marker, parent(&item.input.source)) {
            if let Ok(path) = archive.real.strip_prefix(&layout.tree) {
                let processor = archive.processor().map(str::to_owned);
                split.archives.insert(path.to_owned(), processor.clone());
                adopted.insert(path.to_owned(), processor);
            }
        }
    }
    let package =
        |processor: Option<String>| processor.map(|it| config.families.package_of(&it)).transpose();
    for item in items.iter_mut() {
        if let Some(processor) = adopted.remove::<Path>(&item.input.path) {
            item.package = package(processor)?.or(item.package.take());
        }
    }
    for (path, processor) in adopted {
        let input = Input::new(layout.tree.join(&path), path)?;
        items.push(Item {
            input,
            role: Role::Archive,
            package: package(processor)?,
            key: None,
            links: Vec::new(),
        });
    }
    Ok(())
}

/// Marks the split binaries to get their code back, and their archives to stay behind.
pub(super) fn prepare_to_unpack(items: &mut [Item], tree: &Path) -> Result<()> {
    let split = items.iter().filter_map(|item| match &item.role {
        Role::Split(split) => Some((&item.input, &split.marker)),
        _ => None,
    });
    crate::unpack::check(tree, &split.collect::<Vec<_>>())?;
    let mut absorbed = HashSet::new();
    for item in items.iter_mut() {
        if let Role::Split(split) = &mut item.role {
            split.unpack = true;
            absorbed.extend(split.archives.keys().cloned());
        }
    }
    let is_absorbed = |item: &&mut Item| {
        item.links.is_empty()
            && matches!(item.role, Role::Archive)
            && absorbed.contains(&item.input.path)
    };
    items.iter_mut().filter(is_absorbed).for_each(|item| item.role = Role::Absorbed);
    Ok(())
}
