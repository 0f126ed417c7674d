//! Chooses each file of the result, and writes them.

use super::conflicts::{Chosen, check_closure, check_hosts, conflict};
use crate::binary::Split;
use crate::binary::survey::examine;
use crate::binary::{CodeFile, Holding};
use crate::config::{Excludes, HOST, PackageName};
use crate::engine::parse_name;
use crate::error::{At, Error, Result};
use crate::fs::Kind;
use crate::fs::same_entry;
use crate::fs::{Input, Tree, resolve};
use crate::output::{Action, Layout, Mode, Part, PlannedFile, TreeWriter};
use crate::report::text::{count, size, table};

use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

/// What a merge wrote: the files and bytes of each package.
#[derive(Debug, Serialize)]
pub(crate) struct Merged {
    shards: usize,
    packages: BTreeMap<PackageName, Contents>,
}

#[derive(Debug, Default, Serialize)]
struct Contents {
    files: usize,
    bytes: u64,
}

#[derive(Default)]
struct Merger<'a> {
    /// By path in the tree.
    files: BTreeMap<PathBuf, Chosen<'a>>,
    keep_first: Excludes,
    /// Those with no file too.
    packages: BTreeSet<PackageName>,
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

    let mut layout = Layout::packages(&output, Path::new(""));
    // One merge makes the whole output, whichever shards it joins.
    layout.source = Some("merge".into());
    layout.root = Some(Input::new(resolve(&shards[0].join(&HOST))?, PathBuf::new())?);
    let mut binaries = HashMap::<_, Vec<&Path>>::new();
    for chosen in merger.files.values() {
        if let Some(name) = chosen.split.as_ref().and_then(archive_name) {
            binaries.entry(name).or_default().push(&chosen.input.path);
        }
    }
    let mut packages: BTreeMap<_, _> =
        merger.packages.iter().map(|it| (it.clone(), Contents::default())).collect();
    let mut files = Vec::new();
    for Chosen { package, input, split, .. } in merger.files.values() {
        let users = parse_name(&input.path)
            .and_then(|(stem, digest)| binaries.get(&format!("{stem}-{digest}")));
        let part = match (split, users) {
            (Some(split), _) => Part::Split(&split.marker),
            (_, Some(users)) => Part::Archive(users.clone()),
            _ => Part::Data,
        };
        files.push(PlannedFile::new(package, input, Action::Copy, part));
        if matches!(input.stat.kind, Kind::File | Kind::Symlink) {
            let contents = packages.entry(package.clone()).or_default();
            (contents.files, contents.bytes) =
                (contents.files + 1, contents.bytes + input.stat.size);
        }
    }
    let mut writer = TreeWriter::open(layout, Mode { overwrite, dry_run: false })?;
    let roots: Vec<_> = merger.packages.iter().map(|package| (package, Path::new(""))).collect();
    let files = writer.plan(files, &roots)?;
    writer.copy(&files, drop)?;
    writer.finish()?;
    Ok(Merged { shards: shards.len(), packages })
}

/// The stem and digest of a binary's archives.
fn archive_name(split: &Split) -> Option<String> {
    parse_name(split.marker.search_paths[0].as_ref())
        .map(|(stem, digest)| format!("{stem}-{digest}"))
}

impl<'a> Merger<'a> {
    fn add_shard(&mut self, shard: &'a Path) -> Result<()> {
        if !shard.join(&HOST).is_dir() {
            return Err(Error::at(
                shard,
                "it has no `host` folder, so it is not an output of `split`",
            ));
        }
        let (mut renames, mut needed) = (HashMap::new(), BTreeMap::new());
        let inputs = Tree::new(&shard.join(&HOST))?.inputs(None)?;
        let code = examine(&inputs)
            .into_iter()
            .filter_map(|(input, file)| Some((input.path.clone(), file.ok()?)));
        let mut code: HashMap<PathBuf, CodeFile> = code.collect();
        self.packages.insert(HOST.clone());
        for input in inputs {
            let file = code.remove(&input.path);
            let is_fat = file.as_ref().is_some_and(CodeFile::is_fat);
            let split = file.and_then(|it| {
                if let Holding::Split(split, _) = it.content { Some(split) } else { None }
            });
            let new = Chosen { shard, package: HOST.clone(), input, split };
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
        for folder in
            crate::fs::entries(shard)?.into_iter().filter(|it| it.is_dir() && !it.ends_with(&HOST))
        {
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let package = PackageName::try_from(name).map_err(|cause| Error::at(&folder, cause))?;
            self.packages.insert(package.clone());
            for mut input in Tree::new(&folder)?.inputs(None)? {
                let old = parse_name(&input.path).map(|(stem, digest)| format!("{stem}-{digest}"));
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
            [name.to_string(), count(files, "file"), size(bytes)]
        });
        table(f, &rows.collect::<Vec<_>>(), &[1, 2])
    }
}
