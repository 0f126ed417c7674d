//! Writes the files of a merge.

use super::conflicts::{Chosen, check_closure};
use super::shards::Merger;
use crate::binary::Edit;
use crate::config::{HOST, PackageName, Settings};
use crate::error::{At, Error, ErrorKind, Result};
use crate::fs::{Kind, copy_whole, resolve};
use crate::output::{Action, Layout, Part, PlannedFile, TreeWriter};
use crate::report::text::{count, size, table};
use crate::report::{Index, SideEffects};
use kpack_format::archive::set_identity;
use kpack_format::{Marker, Processor};
use kpack_wire::verdict::processors_for;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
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

/// `keep_first` has globs for the host files that may differ.
pub(crate) fn merge(
    settings: &Settings,
    shards: &[PathBuf],
    output: &Path,
    keep_first: &[String],
) -> Result<Merged> {
    if shards.is_empty() {
        return Err(Error::settings("a merge needs at least one shard"));
    }
    let output = resolve(output)?;
    let mut merger = Merger::default();
    keep_first.iter().try_for_each(|glob| merger.keep_first.add(glob)).map_err(Error::settings)?;
    for shard in shards {
        let real = shard.canonicalize().at(shard)?;
        if output.starts_with(&real) || real.starts_with(&output) {
            return Err(Error::at(shard, "this shard and the output lie one inside the other")
                .of_kind(ErrorKind::Occupied)
                .with_ways(&["Choose another output folder."]));
        }
        merger.add_shard(shard, shards.len() > 1)?;
    }
    check_closure(&merger.files, &merger.shared)?;

    let layout = Layout::merged(resolve(&shards[0].join(&HOST))?, &output)?;
    let mut index = std::mem::take(&mut merger.index);
    let edits = plan_markers(&merger)?;
    // Hard links to one binary share its archives.
    let mut users = HashMap::<_, Vec<&Path>>::new();
    for chosen in merger.files.values() {
        chosen.split().into_iter().for_each(|it| {
            users.entry(&it.marker.kernel_name).or_default().push(&chosen.input.path)
        });
    }
    let marker_of =
        |archive: &Chosen<'_>| Some(&merger.files[archive.owner.as_ref()?].split()?.marker);
    let mut packages: BTreeMap<_, _> =
        merger.packages.iter().map(|it| (it.clone(), MergedPackage::default())).collect();
    let mut files = Vec::new();
    for chosen @ Chosen { package, input, .. } in merger.files.values() {
        let (is_changed, part) = match (chosen.split(), marker_of(chosen)) {
            (Some(split), _) => {
                (edits.contains_key(input.path.as_path()), Part::Split(&split.marker))
            }
            (_, Some(marker)) => {
                (chosen.shard != shards[0], Part::Archive(users[&marker.kernel_name].clone()))
            }
            _ => (false, Part::Data),
        };
        files.push(PlannedFile::new(
            package,
            input,
            if is_changed { Action::Rewrite } else { Action::Copy },
            part,
        ));
        if matches!(input.stat.kind, Kind::File | Kind::Symlink) {
            let contents = packages.entry(package.clone()).or_default();
            (contents.files, contents.bytes) =
                (contents.files + 1, contents.bytes + input.stat.size);
        }
    }

    let mut writer = TreeWriter::open(layout, settings)?;
    let roots: Vec<_> = merger.packages.iter().map(|package| (package, Path::new(""))).collect();
    let files = writer.plan(files, &roots)?;
    writer.copy(&files, drop)?;
    writer.rewrite(&files, |input, old, new| match edits.get(input.path.as_path()) {
        Some(edit) => {
            let split = merger.files[&input.path].split().expect("only split binaries have edits");
            split.update(edit, old, new).at(&input.source)
        }
        None => {
            copy_whole(old, input.stat.size, new)?;
            Ok(set_identity(
                new,
                marker_of(&merger.files[&input.path]).and_then(|it| it.identity).unwrap_or(0),
            )?)
        }
    })?;
    index.packages = packages.iter().map(|(name, it)| (name.clone(), it.bytes)).collect();
    add_downloads(&mut index, &merger.built);
    writer.add_index(index)?;
    let effects = writer.finish()?;
    Ok(Merged { shards: shards.len(), packages, effects })
}

/// The edits that give the host binaries every shard's processors, by path.
fn plan_markers<'a>(merger: &'a Merger<'_>) -> Result<HashMap<&'a Path, Edit>> {
    let plan = |(path, packages): (&'a PathBuf, &BTreeMap<_, _>)| {
        let (input, split) = (&merger.files[path].input, merger.files[path].split()?);
        let shared = merger.shared[path].clone();
        // The resolver opens only the archives that the marker lists.
        let lists_others =
            split.needs.resolver.is_some() && !packages.keys().eq(split.marker.packages.keys());
        let is_needed = lists_others || shared != split.marker.shared;
        let edit = match split.plan_update(
            input,
            Marker { packages: packages.clone(), shared, ..split.marker.clone() },
        ) {
            Ok(edit) if is_needed && (edit.is_none() || !split.needs.runs_anywhere) => {
                Err(Error::at(&input.source, "it cannot be made to load the archives of another shard")
                    .of_kind(ErrorKind::Conflict)
                    .with_ways(&["Split every shard with the same settings, and sign or fully strip only after the merge."]))
            }
            edit => edit,
        };
        Some(edit.transpose()?.map(|edit| (path.as_path(), edit)))
    };
    merger.built.par_iter().filter_map(plan).collect()
}

/// A GPU of one shard may need the generic code that another has built for some binary.
fn add_downloads(index: &mut Index, built: &HashMap<PathBuf, BTreeMap<String, String>>) {
    let markers: BTreeSet<_> = built.values().collect();
    let gpus: BTreeSet<Processor> =
        markers.iter().flat_map(|it| it.keys()).filter_map(|it| it.parse().ok()).collect();
    for gpu in &gpus {
        for packages in &markers {
            let package = |processor: &[u8]| {
                PackageName::try_from(packages.get(str::from_utf8(processor).ok()?)?.clone()).ok()
            };
            let [own, generic, spirv] = processors_for(gpu.as_bytes()).map(package);
            index.add(gpu, own.or(generic).into_iter().chain(spirv));
        }
    }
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
        let rows = self.packages.iter().map(|(name, &MergedPackage { files, bytes })| {
            [name.to_string(), count(files, "file"), size(bytes)]
        });
        table(f, &rows.collect::<Vec<_>>(), &[1, 2])?;
        self.effects.fmt(f)
    }
}
