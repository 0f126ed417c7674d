//! Reads the shards, checks them, and chooses each file of the result.

use super::conflicts::{check_hosts, conflict};
use crate::binary::survey::Survey;
use crate::binary::{CodeFile, Kernels, Split, installation};
use crate::config::{Excludes, HOST, PackageName};
use crate::engine::parse_name;
use crate::error::{Error, Result};
use crate::fs::{INDEX, Input, Kind, Phase, entries, is_reserved, same_contents_from, same_entry};
use crate::ops::verify::served::IntactArchives;
use crate::output::Generated;
use crate::report::Index;
use crate::targets::Targets;
use kpack_format::Marker;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

/// What the shards have together.
#[derive(Default)]
pub(super) struct Shards<'a> {
    /// The files of the result, by path in the tree.
    pub files: BTreeMap<PathBuf, ShardFile<'a>>,
    /// For each split binary, the first shard's marker with the processors of all. It lists no
    /// package if one shard's marker does not.
    pub markers: HashMap<PathBuf, Marker>,
    /// Every package, including those that have no file.
    pub packages: BTreeSet<PackageName>,
    /// What the shards' own indexes say.
    pub index: Index,
    /// The host files that may differ.
    keep_first: Excludes,
}

/// A file, and the shard that it comes from.
pub(super) struct ShardFile<'a> {
    pub shard: &'a Path,
    pub package: PackageName,
    pub input: Input,
    /// The headers of a host file with device code.
    file: Option<CodeFile>,
    /// For a split binary, the names of its kernels if there are several shards.
    pub kernels: Option<Kernels>,
    /// For an archive, the path of its binary.
    pub owner: Option<PathBuf>,
}

impl ShardFile<'_> {
    pub fn split(&self) -> Option<&Split> {
        self.file.as_ref()?.split()
    }

    /// Whether it has the bytes of `other`. Two archives may differ in the identity of their binary.
    fn equals(&self, other: &Self) -> Result<bool> {
        if self.owner.is_none() || other.owner.is_none() {
            return same_entry(&self.input, &other.input);
        }
        let after_identity = kpack_wire::seal::IDENTITY.end as u64;
        same_contents_from(&self.input.open()?, &other.input.open()?, after_identity)
    }
}

/// The device code of one shard. Every key is a real path.
struct ShardCode {
    files: HashMap<PathBuf, CodeFile>,
    kernels: HashMap<PathBuf, Kernels>,
    /// For each archive, the path in the tree of its binary.
    owners: HashMap<PathBuf, PathBuf>,
}

impl ShardCode {
    /// The names of the kernels are read only if there are other shards `to_compare` them with.
    fn read(shard: &Path, survey: &Survey, to_compare: bool) -> Result<Self> {
        let files: Vec<CodeFile> = survey
            .code_files(&Excludes::default())
            .into_iter()
            .flatten()
            .collect();
        check_archives(&files, &Generated::in_packages(shard)?)?;

        let split: Vec<&CodeFile> = files.iter().filter(|file| file.split().is_some()).collect();
        let mut kernels = HashMap::new();
        if to_compare {
            let read = |file: &&CodeFile| Ok((file.input.source.clone(), Kernels::of(file)?));
            kernels = split
                .par_iter()
                .with_max_len(1)
                .map(read)
                .collect::<Result<_>>()?;
        }
        let mut owners = HashMap::new();
        for file in split {
            for archive in file.archives() {
                owners.insert(archive.to_owned(), file.input.path.clone());
            }
        }
        let files = files
            .into_iter()
            .map(|file| (file.input.source.clone(), file))
            .collect();
        Ok(Self {
            files,
            kernels,
            owners,
        })
    }
}

/// Fails unless each split binary among `files` has all its archives, intact.
fn check_archives(files: &[CodeFile], generated: &Generated) -> Result<()> {
    let installations: Vec<_> = files
        .par_iter()
        .filter_map(CodeFile::installation)
        .collect();
    let mut absent = Vec::new();
    for installation in &installations {
        for (processor, _package) in installation.built(false) {
            absent.extend(processor.parse());
        }
    }
    if let Some(fault) = installation::faults(&installations, &Targets::exactly(&absent)).first() {
        return Err(fault.clone());
    }
    // Decoding takes several times as long as the rest of a merge.
    let (_intact, faults) = IntactArchives::read_chosen(files, |path| !generated.has(path));
    match faults.into_iter().next() {
        Some(fault) => Err(fault),
        None => Ok(()),
    }
}

/// How the name of the archive or search path `path` begins.
fn stem_and_digest(path: &Path) -> Option<String> {
    let (stem, digest) = parse_name(path)?;
    Some(format!("{stem}-{digest}"))
}

/// For each [`stem_and_digest`] in a later shard, that of the first shard's binary.
type Renames = HashMap<String, String>;

impl<'a> Shards<'a> {
    /// `keep_first` has globs for the host files that may differ.
    pub fn read(folders: &'a [PathBuf], keep_first: &[String]) -> Result<Self> {
        let _phase = Phase::start("reading the shards");
        let mut shards = Self::default();
        for glob in keep_first {
            shards.keep_first.add(glob).map_err(Error::settings)?;
        }
        shards.packages.insert(HOST.clone());
        for shard in folders {
            if !shard.join(&HOST).is_dir() {
                return Err(Error::at(
                    shard,
                    "it has no `host` folder, so it is not an output of `split`",
                ));
            }
            let survey = Survey::of_packages(shard)?;
            let mut code = ShardCode::read(shard, &survey, folders.len() > 1)?;
            let renames = shards.add_host(shard, &survey, &mut code)?;
            shards.add_devices(shard, &survey, &code, &renames)?;
            shards.add_index(&shard.join(INDEX))?;
        }
        Ok(shards)
    }

    fn add_host(
        &mut self,
        shard: &'a Path,
        survey: &Survey,
        code: &mut ShardCode,
    ) -> Result<Renames> {
        let mut renames = Renames::new();
        for input in survey.inputs_in(&shard.join(&HOST))? {
            let new = ShardFile {
                shard,
                package: HOST.clone(),
                file: code.files.remove(&input.source),
                kernels: code.kernels.remove(&input.source),
                owner: None,
                input,
            };
            self.join_marker(&new)?;
            let Some(first) = self.files.get(&new.input.path) else {
                self.add(new)?;
                continue;
            };
            if let (Some(host), Some(split)) = (first.split(), new.split()) {
                check_hosts(first, &new)?;
                let old_name = stem_and_digest(split.marker.search_paths[0].as_ref());
                let new_name = stem_and_digest(host.marker.search_paths[0].as_ref());
                renames.extend(old_name.zip(new_name));
                continue;
            }
            let is_fat = new.file.as_ref().is_some_and(CodeFile::is_fat);
            let has_gpu_code = is_fat || first.split().is_some() || new.split().is_some();
            if has_gpu_code && !same_entry(&first.input, &new.input)? {
                let cause = "it is not split in both, so one's GPU code would be lost";
                return Err(conflict(&new.input.path, first.shard, shard, cause));
            }
            if !self.keep_first.matches(&new.input.path) {
                self.add(new)?;
            }
        }
        Ok(renames)
    }

    /// If `new` is a split binary, adds its processors to those of the earlier shards.
    fn join_marker(&mut self, new: &ShardFile<'a>) -> Result<()> {
        let Some(Split { marker, .. }) = new.split() else {
            return Ok(());
        };
        let path = &new.input.path;
        let Some(joined) = self.markers.get_mut(path) else {
            self.markers.insert(path.clone(), marker.clone());
            return Ok(());
        };
        for processor in joined.packages.keys() {
            if marker.packages.contains_key(processor)
                && joined.shared.get(processor) != marker.shared.get(processor)
            {
                let cause = format!("both have code for {processor}, in different archives");
                return Err(conflict(path, self.files[path].shard, new.shard, &cause)
                    .with_ways(&["Build each processor in one shard."]));
            }
        }
        joined.shared.extend(marker.shared.clone());
        if marker.packages.is_empty() || joined.packages.is_empty() {
            joined.packages.clear();
        } else {
            joined.packages.extend(marker.packages.clone());
        }
        Ok(())
    }

    fn add_devices(
        &mut self,
        shard: &'a Path,
        survey: &Survey,
        code: &ShardCode,
        renames: &Renames,
    ) -> Result<()> {
        for folder in entries(shard)? {
            if !folder.is_dir() || folder.ends_with(&HOST) || is_reserved(&folder) {
                continue;
            }
            let name = folder
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            let package = PackageName::try_from(name).map_err(|cause| Error::at(&folder, cause))?;
            self.packages.insert(package.clone());
            for mut input in survey.inputs_in(&folder)? {
                // An archive may have to be edited, so a symlink to one stands for its target.
                if input.stat.kind == Kind::Symlink
                    && let Ok(target) = Input::single(&input.source)
                    && code.owners.contains_key(&target.source)
                {
                    input = Input {
                        path: input.path,
                        ..target
                    };
                }
                if let Some(old) = stem_and_digest(&input.path)
                    && let Some(new) = renames.get(&old)
                {
                    let name = input.path.file_name().unwrap_or_default().to_string_lossy();
                    let name = name.replacen(&old, new, 1);
                    input.path.set_file_name(name);
                }
                let owner = code.owners.get(&input.source).cloned();
                self.add(ShardFile {
                    shard,
                    package: package.clone(),
                    input,
                    file: None,
                    kernels: None,
                    owner,
                })?;
            }
        }
        Ok(())
    }

    /// Reads a shard's index, which alone says which packages of database files a processor needs.
    /// The file is hidden, so a CI upload may have dropped it.
    fn add_index(&mut self, path: &Path) -> Result<()> {
        if !path.exists() {
            return Ok(());
        }
        for (processor, download) in Index::read(path)?.processors {
            self.index.add(&processor, download.packages);
        }
        Ok(())
    }

    /// Adds `new`, unless an earlier shard has the same file.
    fn add(&mut self, new: ShardFile<'a>) -> Result<()> {
        let path = new.input.path.clone();
        let Some(old) = self.files.get(&path) else {
            self.files.insert(path, new);
            return Ok(());
        };
        let refuse = |cause: &str| conflict(&path, old.shard, new.shard, cause);
        if old.input.stat.kind == Kind::Folder && new.input.stat.kind == Kind::Folder {
            return Ok(());
        }
        if old.package != new.package {
            return Err(refuse(&format!(
                "it is in the packages {} and {}",
                old.package, new.package
            )));
        }
        if old.equals(&new)? {
            return Ok(());
        }
        if !old.package.is_host() {
            return Err(refuse("its bytes differ"));
        }
        Err(refuse("its bytes differ").with_ways(&[
            "If the file is per target, list it under [[databases]].",
            "If either file will do, name it with {keep-first}.",
        ]))
    }
}
