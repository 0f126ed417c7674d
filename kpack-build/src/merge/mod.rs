//! Joins the outputs of `split` from builds for different GPUs.

mod conflicts;

use crate::code_file::{CodeFile, Content};
use crate::config::{Excludes, HOST};
use crate::contents::same_entry;
use crate::engine::{Layout, Placement, naming};
use crate::error::{At, Error, Result};
use crate::host::Split;
use crate::input::{Input, Tree, resolve};
use crate::stat::Kind;
use crate::summary::{count, size, table};
use crate::{Config, Packer};
use conflicts::{check_closure, check_hosts, conflict};
use kpack_format::installed::Finder;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

/// What a merge wrote: the files and bytes of each package.
#[derive(Debug, Serialize)]
pub(crate) struct Merged {
    shards: usize,
    packages: BTreeMap<String, Contents>,
}

#[derive(Debug, Serialize)]
struct Contents {
    files: usize,
    bytes: u64,
}

struct Chosen<'a> {
    shard: &'a Path,
    package: String,
    input: Input,
    split: Option<Split>,
}

#[derive(Default)]
struct Merger<'a> {
    /// By path in the tree.
    files: BTreeMap<PathBuf, Chosen<'a>>,
    keep_first: Excludes,
}

/// `keep_first` has globs for the host files that may differ.
pub(crate) fn merge(
    shards: &[PathBuf],
    output: &Path,
    keep_first: &[String],
    overwrite: bool,
) -> Result<Merged> {
    let output = resolve(output)?;
    let mut merger = Merger::default();
    keep_first.iter().try_for_each(|glob| merger.keep_first.add(glob)).map_err(Error::new)?;
    for shard in shards {
        let real = shard.canonicalize().at(shard)?;
        if output.starts_with(&real) || real.starts_with(&output) {
            return Err(Error::at(
                shard,
                "it and the output lie one inside the other; choose another folder",
            ));
        }
        merger.add_shard(shard)?;
    }
    check_closure(&merger.files)?;

    let placement = Placement::ByPackage { below: PathBuf::new() };
    let mut layout = Layout::new(&resolve(&shards[0].join(HOST))?, &output, placement, "".into());
    let devices = merger
        .files
        .iter()
        .filter(|(_, it)| it.package != HOST && it.input.stat.kind != Kind::Folder);
    layout.assigned = devices.map(|(path, it)| (path.clone(), it.package.clone())).collect();
    let mut config = Config::default();
    config.exclude_all();
    let inputs = merger.files.into_values().map(|it| it.input).collect();
    let report = Packer::new(config).overwrite(overwrite).run(&layout, || Ok(inputs))?;
    let packages = report
        .packages
        .into_iter()
        .map(|it| (it.name, Contents { files: it.files.len(), bytes: it.bytes }))
        .collect();
    Ok(Merged { shards: shards.len(), packages })
}

/// The stem and digest of a binary's archives.
fn archive_name(split: &Split) -> Option<String> {
    naming::parse(split.marker.search_paths[0].as_ref())
        .map(|(stem, digest)| format!("{stem}-{digest}"))
}

impl<'a> Merger<'a> {
    fn add_shard(&mut self, shard: &'a Path) -> Result<()> {
        if !shard.join(HOST).is_dir() {
            return Err(Error::at(
                shard,
                "it has no `host` folder, so it is not an output of `split`",
            ));
        }
        let (mut renames, mut needed) = (HashMap::new(), BTreeMap::new());
        for input in Tree::new(&shard.join(HOST))?.inputs(None)? {
            let file = (input.stat.size > 0)
                .then(|| CodeFile::new(input.clone(), &Finder::default()).ok())
                .flatten();
            let is_fat = file.as_ref().is_some_and(CodeFile::is_fat);
            let split = file.and_then(|it| {
                if let Content::Split(split, _) = it.content { Some(split) } else { None }
            });
            let new = Chosen { shard, package: HOST.to_owned(), input, split };
            needed.extend(
                new.split
                    .iter()
                    .filter_map(archive_name)
                    .map(|name| (name, new.input.source.clone())),
            );
            match (self.files.get(&new.input.path), &new.split) {
                (Some(first @ Chosen { split: Some(host), .. }), Some(split)) => {
                    check_hosts(first, &new)?;
                    renames.extend(archive_name(split).zip(archive_name(host)));
                }
                (Some(first), _)
                    if (is_fat || new.split.is_some() || first.split.is_some())
                        && !same_entry(&first.input, &new.input)? =>
                {
                    return Err(conflict(
                        &new.input.path,
                        first.shard,
                        shard,
                        "it is not split in both, so one's GPU code would be lost",
                    ));
                }
                (Some(_), _) if self.keep_first.matches(&new.input.path) => {}
                _ => self.add(new)?,
            }
        }
        let folders = shard
            .read_dir()
            .at(shard)?
            .flatten()
            .filter(|it| it.path().is_dir() && it.file_name() != HOST);
        let folders: BTreeMap<_, _> =
            folders.map(|it| (it.file_name().to_string_lossy().into_owned(), it.path())).collect();
        for (package, folder) in folders {
            for mut input in Tree::new(&folder)?.inputs(None)? {
                let old =
                    naming::parse(&input.path).map(|(stem, digest)| format!("{stem}-{digest}"));
                old.as_ref().map(|name| needed.remove(name));
                if let Some((old, new)) = old.and_then(|old| renames.get_key_value(&old)) {
                    let name = input
                        .path
                        .file_name()
                        .unwrap_or_default()
                        .to_string_lossy()
                        .replacen(old, new, 1);
                    input.path.set_file_name(name);
                }
                self.add(Chosen { shard, package: package.clone(), input, split: None })?;
            }
        }
        needed
            .values()
            .next()
            .map_or(Ok(()), |binary| Err(Error::at(binary, "its shard has none of its archives")))
    }

    fn add(&mut self, new: Chosen<'a>) -> Result<()> {
        let path = new.input.path.clone();
        let Some(old) = self.files.get(&path) else {
            self.files.insert(path, new);
            return Ok(());
        };
        let cause = if old.input.stat.kind == Kind::Folder && new.input.stat.kind == Kind::Folder {
            return Ok(());
        } else if old.package != new.package {
            format!("it is in the packages {} and {}", old.package, new.package)
        } else if same_entry(&old.input, &new.input)? {
            return Ok(());
        } else if old.package == HOST {
            "its bytes differ. If it is per target, list it under [[databases]]; if either will do, pass --keep-first".into()
        } else {
            "its bytes differ".into()
        };
        Err(conflict(&path, old.shard, new.shard, &cause))
    }
}

impl fmt::Display for Merged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "Merged {} into {}:",
            count(self.shards, "shard"),
            count(self.packages.len(), "package")
        )?;
        let rows = self.packages.iter().map(|(name, &Contents { files, bytes })| {
            [name.clone(), count(files, "file"), size(bytes)]
        });
        table(f, &rows.collect::<Vec<_>>(), &[1, 2])
    }
}
