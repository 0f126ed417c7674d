//! Writes the files of a merge.

use super::conflicts::check_closure;
use super::shards::{ShardFile, Shards};
use crate::binary::Edit;
use crate::config::{HOST, PackageName, Settings};
use crate::error::{At, Error, ErrorKind, Result};
use crate::fs::{Kind, copy_whole};
use crate::output::{Action, Layout, Part, PlannedFile, TreeWriter};
use crate::paths::{real_path, resolve};
use crate::report::text::{count, size, table};
use crate::report::{Index, SideEffects};
use kpack_format::archive::set_identity;
use kpack_format::{Marker, Processor};
use kpack_wire::verdict::processors_for;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};

/// What [`Packer::merge`](crate::Packer::merge) wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Merged {
    /// How many shards were joined.
    pub shards: usize,
    /// The packages of the result.
    pub packages: BTreeMap<PackageName, MergedPackage>,
    /// What else the run did.
    #[serde(flatten)]
    pub effects: SideEffects,
}

/// The size of one package of a merge.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct MergedPackage {
    /// How many files and symlinks the package has.
    pub files: usize,
    /// Their size.
    pub bytes: u64,
}

/// The edits that give the host binaries every shard's processors, by path.
type Edits<'a> = HashMap<&'a Path, Edit>;

/// `keep_first` has globs for the host files that may differ.
pub(crate) fn merge(
    settings: &Settings,
    folders: &[PathBuf],
    output: &Path,
    keep_first: &[String],
) -> Result<Merged> {
    let output = resolve(output)?;
    check_places(folders, &output)?;
    let shards = Shards::read(folders, keep_first)?;
    check_closure(&shards)?;
    let edits = plan_markers(&shards)?;
    let packages = package_sizes(&shards);

    let layout = Layout::merged(resolve(&folders[0].join(&HOST))?, &output)?;
    let mut writer = TreeWriter::open(layout, settings)?;
    let files = writer.plan(planned_files(&shards, &folders[0], &edits), &roots(&shards))?;
    writer.copy(&files, |_| {})?;
    writer.rewrite(&files, |file, old, new| {
        rewrite(&shards.files[&file.input.path], &shards, &edits, old, new)
    })?;
    writer.add_index(index(&shards, &packages))?;
    Ok(Merged {
        shards: folders.len(),
        packages,
        effects: writer.finish()?,
    })
}

fn check_places(shards: &[PathBuf], output: &Path) -> Result<()> {
    if shards.is_empty() {
        return Err(Error::settings("a merge needs at least one shard"));
    }
    for shard in shards {
        let real = real_path(shard).at(shard)?;
        if output.starts_with(&real) || real.starts_with(output) {
            return Err(
                Error::at(shard, "this shard and the output lie one inside the other")
                    .of_kind(ErrorKind::Occupied)
                    .with_ways(&["Choose another output folder."]),
            );
        }
    }
    Ok(())
}

fn plan_markers<'a>(shards: &'a Shards<'_>) -> Result<Edits<'a>> {
    let plan = |(path, marker): (&'a PathBuf, &Marker)| {
        let edit = plan_marker(&shards.files[path], marker)?;
        Ok(edit.map(|edit| (path.as_path(), edit)))
    };
    shards
        .markers
        .par_iter()
        .map(plan)
        .filter_map(Result::transpose)
        .collect()
}

/// The edit that gives the host `binary` the `marker` of all shards, if it needs one.
fn plan_marker(binary: &ShardFile<'_>, marker: &Marker) -> Result<Option<Edit>> {
    let Some(split) = binary.split() else {
        return Ok(None);
    };
    let edit = split.plan_update(&binary.input, marker.clone())?;
    // The resolver opens only the archives that the marker lists.
    let lists_others =
        split.needs.resolver.is_some() && !marker.packages.keys().eq(split.marker.packages.keys());
    let is_needed = lists_others || marker.shared != split.marker.shared;
    if is_needed && (edit.is_none() || !split.needs.runs_anywhere) {
        let cause = "it cannot be made to load the archives of another shard";
        return Err(Error::at(&binary.input.source, cause)
            .of_kind(ErrorKind::Conflict)
            .with_ways(&[
                "Split every shard with the same settings, and sign or fully strip only after the \
             merge.",
            ]));
    }
    Ok(edit)
}

/// For an archive, the marker of the binary that it will serve.
fn owners_marker<'a>(archive: &ShardFile<'_>, shards: &'a Shards<'_>) -> Option<&'a Marker> {
    Some(&shards.files[archive.owner.as_ref()?].split()?.marker)
}

fn planned_files<'a>(
    shards: &'a Shards<'_>,
    first_shard: &Path,
    edits: &Edits<'_>,
) -> Vec<PlannedFile<'a>> {
    // Hard links to one binary have the same archives.
    let mut names = HashMap::<&str, Vec<&Path>>::new();
    for file in shards.files.values() {
        if let Some(split) = file.split() {
            names
                .entry(&split.marker.kernel_name)
                .or_default()
                .push(&file.input.path);
        }
    }
    let mut planned = Vec::new();
    for file in shards.files.values() {
        let mut is_changed = false;
        let mut part = Part::Data;
        if let Some(split) = file.split() {
            is_changed = edits.contains_key(file.input.path.as_path());
            part = Part::Split(&split.marker);
        } else if let Some(marker) = owners_marker(file, shards) {
            is_changed = file.shard != first_shard;
            part = Part::Archive(names[marker.kernel_name.as_str()].clone());
        }
        let action = if is_changed {
            Action::Rewrite
        } else {
            Action::Copy
        };
        planned.push(PlannedFile::new(&file.package, &file.input, action, part));
    }
    planned
}

fn roots<'a>(shards: &'a Shards<'_>) -> Vec<(&'a PackageName, &'a Path)> {
    shards
        .packages
        .iter()
        .map(|package| (package, Path::new("")))
        .collect()
}

/// A host binary gets its new marker, and a later shard's archive gets that binary's identity.
fn rewrite(
    file: &ShardFile<'_>,
    shards: &Shards<'_>,
    edits: &Edits<'_>,
    old: &File,
    new: &File,
) -> Result<()> {
    let input = &file.input;
    if let Some(split) = file.split() {
        return split
            .update(&edits[input.path.as_path()], old, new)
            .at(&input.source);
    }
    copy_whole(old, input.stat.size, new)?;
    let identity = owners_marker(file, shards).and_then(|marker| marker.identity);
    Ok(set_identity(new, identity.unwrap_or(0))?)
}

fn package_sizes(shards: &Shards<'_>) -> BTreeMap<PackageName, MergedPackage> {
    let mut packages = BTreeMap::new();
    for name in &shards.packages {
        packages.insert(name.clone(), MergedPackage::default());
    }
    for file in shards.files.values() {
        if matches!(file.input.stat.kind, Kind::File | Kind::Symlink) {
            let package = packages.entry(file.package.clone()).or_default();
            package.files += 1;
            package.bytes += file.input.stat.size;
        }
    }
    packages
}

fn index(shards: &Shards<'_>, packages: &BTreeMap<PackageName, MergedPackage>) -> Index {
    let mut index = shards.index.clone();
    for (name, package) in packages {
        index.packages.insert(name.clone(), package.bytes);
    }
    // A GPU of one shard may need the generic code that another has built for some binary.
    let builds: BTreeSet<_> = shards
        .markers
        .values()
        .map(|marker| &marker.packages)
        .collect();
    let names = builds.iter().flat_map(|packages| packages.keys());
    let gpus: BTreeSet<Processor> = names.filter_map(|name| name.parse().ok()).collect();
    for gpu in &gpus {
        for packages in &builds {
            let package_of = |processor: &[u8]| {
                let name = packages.get(str::from_utf8(processor).ok()?)?;
                PackageName::try_from(name.clone()).ok()
            };
            let [own, generic, spirv] = processors_for(gpu.as_bytes()).map(package_of);
            index.add(gpu, own.or(generic));
            index.add(gpu, spirv);
        }
    }
    index
}

impl fmt::Display for Merged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{} {} into {}:",
            self.effects.verb("Merged", "Would merge"),
            count(self.shards, "shard"),
            count(self.packages.len(), "package")
        )?;
        let rows = self
            .packages
            .iter()
            .map(|(name, &MergedPackage { files, bytes })| {
                [name.to_string(), count(files, "file"), size(bytes)]
            });
        table(f, &rows.collect::<Vec<_>>(), &[1, 2])?;
        self.effects.fmt(f)
    }
}
