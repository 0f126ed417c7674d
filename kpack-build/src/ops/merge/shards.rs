//! Reads the shards, checks them, and chooses each file of the result.

use super::conflicts::{Chosen, check_hosts, conflict};
use crate::binary::survey::Survey;
use crate::binary::{CodeFile, Kernels, Split, installation};
use crate::config::{Excludes, HOST, PackageName, Targets};
use crate::engine::parse_name;
use crate::error::{At, Error, Result};
use crate::fs::{INDEX, Kind, Tree, entries, is_reserved, same_entry};
use crate::ops::verify::served::IntactArchives;
use crate::report::Index;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(super) struct Merger<'a> {
    /// By path in the tree.
    pub files: BTreeMap<PathBuf, Chosen<'a>>,
    /// For each split binary, the processors and packages of all shards. The map is empty if one shard's marker
    /// does not list them.
    pub built: HashMap<PathBuf, BTreeMap<String, String>>,
    /// For each split binary, the shared archives of all shards.
    pub shared: HashMap<PathBuf, BTreeMap<String, String>>,
    /// Every package, including those that have no file.
    pub packages: BTreeSet<PackageName>,
    /// What the shards' own indexes say.
    pub index: Index,
    pub keep_first: Excludes,
}

/// The stem and digest of a binary's archives.
fn archive_name(split: &Split) -> Option<String> {
    parse_name(split.marker.search_paths[0].as_ref())
        .map(|(stem, digest)| format!("{stem}-{digest}"))
}

/// The files with device code in `shard`, by real path. Each split one has all its archives, intact.
fn read_code(shard: &Path) -> Result<HashMap<PathBuf, CodeFile>> {
    let files: Vec<CodeFile> = Survey::of_packages(shard)?
        .code_files(&Excludes::default())
        .into_iter()
        .flatten()
        .collect();
    let installed: Vec<_> = files.par_iter().filter_map(CodeFile::installation).collect();
    let built = installed
        .iter()
        .flat_map(|it| it.built(false))
        .filter_map(|(processor, _)| processor.parse().ok());
    let faults = installation::faults(&installed, &Targets::exactly(&Vec::from_iter(built)));
    match faults.into_iter().next().or_else(|| IntactArchives::read(&files).1.into_iter().next()) {
        Some(fault) => Err(fault),
        None => Ok(files.into_iter().map(|it| (it.input.source.clone(), it)).collect()),
    }
}

impl<'a> Merger<'a> {
    /// Adds one shard. The names of its kernels are read only if there are other shards `to_compare` it with.
    pub fn add_shard(&mut self, shard: &'a Path, to_compare: bool) -> Result<()> {
        if !shard.join(&HOST).is_dir() {
            return Err(Error::at(
                shard,
                "it has no `host` folder, so it is not an output of `split`",
            ));
        }
        let mut code = read_code(shard)?;
        let split = code.values().filter(|file| file.marker().is_some());
        let mut kernels: HashMap<PathBuf, Kernels> =
            Vec::from_iter(split.clone().filter(|_| to_compare))
                .into_par_iter()
                .map(|file| Ok((file.input.source.clone(), Kernels::of(file)?)))
                .collect::<Result<_>>()?;
        let owners: HashMap<PathBuf, PathBuf> = split
            .flat_map(|file| {
                file.archives().into_iter().map(|it| (it.to_owned(), file.input.path.clone()))
            })
            .collect();
        let mut renames = HashMap::new();
        self.packages.insert(HOST.clone());
        for input in Tree::new(&shard.join(&HOST))?.inputs(None)? {
            let file = code.remove(&input.source);
            let is_fat = file.as_ref().is_some_and(CodeFile::is_fat);
            let binary = file
                .filter(|it| it.marker().is_some())
                .map(|it| (it, kernels.remove(&input.source)));
            let new = Chosen { shard, package: HOST.clone(), input, binary, owner: None };
            let first = self.files.get(&new.input.path);
            if let Some(split) = new.split() {
                let shared = self.shared.entry(new.input.path.clone()).or_default();
                let differs = |processor: &&String| {
                    shared.get(*processor) != split.marker.shared.get(*processor)
                };
                let earlier = self.built.get(&new.input.path).into_iter().flat_map(BTreeMap::keys);
                if let Some((first, processor)) = first
                    .zip(earlier.filter(|it| split.marker.packages.contains_key(*it)).find(differs))
                {
                    return Err(conflict(
                        &new.input.path,
                        first.shard,
                        shard,
                        &format!("both have code for {processor}, in different archives"),
                    )
                    .with_ways(&["Build each processor in one shard."]));
                }
                shared.extend(split.marker.shared.clone());
                let built = self.built.entry(new.input.path.clone()).or_default();
                match split.marker.packages.is_empty() || (first.is_some() && built.is_empty()) {
                    true => built.clear(),
                    false => built.extend(split.marker.packages.clone()),
                }
            }
            match (first, first.and_then(Chosen::split), new.split()) {
                (Some(first), Some(host), Some(split)) => {
                    check_hosts(first, &new)?;
                    renames.extend(archive_name(split).zip(archive_name(host)));
                }
                (Some(first), host, split)
                    if (is_fat || split.is_some() || host.is_some())
                        && !same_entry(&first.input, &new.input)? =>
                {
                    return Err(conflict(
                        &new.input.path,
                        first.shard,
                        shard,
                        "it is not split in both, so one's GPU code would be lost",
                    ));
                }
                (Some(_), ..) if self.keep_first.matches(&new.input.path) => {}
                _ => self.add(new)?,
            }
        }
        for folder in entries(shard)?
            .into_iter()
            .filter(|it| it.is_dir() && !it.ends_with(&HOST) && !is_reserved(it))
        {
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let package = PackageName::try_from(name).map_err(|cause| Error::at(&folder, cause))?;
            self.packages.insert(package.clone());
            for mut input in Tree::new(&folder)?.inputs(None)? {
                let old = parse_name(&input.path).map(|(stem, digest)| format!("{stem}-{digest}"));
                if let Some((old, new)) = old.and_then(|old| renames.get_key_value(&old)) {
                    let name = input
                        .path
                        .file_name()
                        .unwrap_or_default()
                        .to_string_lossy()
                        .replacen(old, new, 1);
                    input.path.set_file_name(name);
                }
                let owner = owners.get(&input.source).cloned();
                self.add(Chosen { shard, package: package.clone(), input, binary: None, owner })?;
            }
        }
        self.add_index(&shard.join(INDEX))
    }

    /// Reads a shard's index, which alone says which packages of database files a processor needs. The file is
    /// hidden, so a CI upload may have dropped it.
    fn add_index(&mut self, path: &Path) -> Result<()> {
        if path.exists() {
            let index: Index = serde_json::from_slice(&std::fs::read(path).at(path)?)
                .map_err(|it| Error::at(path, it))?;
            index
                .processors
                .into_iter()
                .for_each(|(processor, it)| self.index.add(&processor, it.packages));
        }
        Ok(())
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
        } else if old.equals(&new)? {
            return Ok(());
        } else if old.package == HOST {
            let ways = &[
                "If the file is per target, list it under [[databases]].",
                "If either file will do, name it with {keep-first}.",
            ];
            return Err(conflict(&path, old.shard, new.shard, "its bytes differ").with_ways(ways));
        } else {
            "its bytes differ".into()
        };
        Err(conflict(&path, old.shard, new.shard, &cause))
    }
}
