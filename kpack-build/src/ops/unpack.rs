//! Makes fat binaries of split ones.

use crate::binary::survey::examine;
use crate::binary::{CodeFile, CodeObject, DeviceCode, Format, installation, plan_unpacking};
use crate::config::{HOST, Settings, Targets};
use crate::error::{At, Error, ErrorKind, OneLine, Result};
use crate::fs::{Tree, portable, resolve};
use crate::output::{Action, Layout, Part, PlannedFile, TreeWriter};
use crate::report::SideEffects;
use crate::report::text as summary;
use kpack_format::bundle::{ALIGNMENT, Shape};
use kpack_wire::bundle::rank;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Mutex;

/// What [`Packer::unpack`](crate::Packer::unpack) wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unpacked {
    /// The size of each binary that is fat again, by its path in the tree.
    pub binaries: BTreeMap<String, u64>,
    /// The packages that are not installed, and whose code the binaries therefore lack.
    pub left_out: BTreeSet<String>,
    /// What else the run did.
    #[serde(flatten)]
    pub effects: SideEffects,
}

impl fmt::Display for Unpacked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = self.effects.verb("Unpacked", "Would unpack");
        writeln!(f, "{verb} {}.", summary::count(self.binaries.len(), "binary"))?;
        let rows = self.binaries.iter().map(|(path, &bytes)| [path.clone(), summary::size(bytes)]);
        summary::short_table(f, &rows.collect::<Vec<_>>(), &[1])?;
        self.effects.fmt(f)?;
        if self.left_out.is_empty() {
            return Ok(());
        }
        writeln!(
            f,
            "They lack the code of the packages that are not installed: {}.",
            OneLine(summary::joined(&self.left_out, ", "))
        )
    }
}

pub(crate) fn unpack(settings: &Settings, tree: &Path, output: &Path) -> Result<Unpacked> {
    let (tree, output) = (Tree::new(tree)?, resolve(output)?);
    if tree.is_folder() && output == tree.root {
        return Err(Error::at(&tree.root, "the output is the input")
            .of_kind(ErrorKind::Occupied)
            .with_ways(&["Choose another output folder."]));
    }
    let inputs = tree.inputs(Some(&output))?;
    // A file that cannot be read is copied as it is.
    let mut binaries: Vec<CodeFile> =
        examine(&inputs).into_iter().filter_map(|(_, it)| it.ok()).collect();
    binaries.retain(|file| file.marker().is_some());
    let left_out = check(tree.path(), &binaries)?;

    let by_path: HashMap<&Path, &CodeFile> =
        binaries.iter().map(|it| (it.input.path.as_path(), it)).collect();
    let absorbed: HashSet<&Path> = binaries.iter().flat_map(CodeFile::archives).collect();
    let files = inputs.iter().map(|input| {
        let action = match input {
            _ if by_path.contains_key(input.path.as_path()) => Action::Rewrite,
            _ if absorbed.contains(input.source.as_path()) => Action::Omit,
            _ => Action::Copy,
        };
        PlannedFile::new(&HOST, input, action, Part::Data)
    });
    let mut writer = TreeWriter::open(Layout::tree(&tree, &output), settings)?;
    let files = writer.plan(files.collect(), &[])?;
    writer.copy(&files, drop)?;
    let sizes = Mutex::new(BTreeMap::new());
    writer.rewrite_or_rehearse(&files, |input, old, new| {
        let binary = by_path[input.path.as_path()];
        write(binary, old, new)?;
        sizes.lock().unwrap().insert(&binary.input.path, new.metadata()?.len());
        Ok(())
    })?;
    let effects = writer.finish()?.into_effects();

    // Hard links are rewritten once, and reported under each name.
    let sizes = sizes.into_inner().unwrap();
    let mut binaries = BTreeMap::new();
    for file in &files {
        if let Some(&size) = sizes.get(&file.input.path) {
            binaries.extend(file.names().map(|name| (portable(&name.path), size)));
        }
    }
    Ok(Unpacked { binaries, left_out, effects })
}

/// Fails, before anything is written, unless the split `binaries` of `tree` can get their code back.
/// Returns the packages that are not installed.
fn check(tree: &Path, binaries: &[CodeFile]) -> Result<BTreeSet<String>> {
    if binaries.is_empty() {
        return Err(Error::at(tree, "no split binary was found there"));
    }
    let installed: Vec<_> = binaries.par_iter().filter_map(CodeFile::installation).collect();
    match installation::faults(&installed, &Targets::default()).into_iter().next() {
        Some(fault) => Err(fault),
        None => Ok(installed
            .iter()
            .flat_map(|it| it.built(false))
            .map(|(_, package)| package.clone())
            .collect()),
    }
}

/// Writes into `new` the split binary `file`, with the code of the archives that are installed.
fn write(file: &CodeFile, old: &File, new: &File) -> Result<()> {
    let input = &file.input;
    let DeviceCode::Split(split) = &file.code else {
        return Err(Error::at(&input.source, "it changed while it was read"));
    };
    let indices: Option<Vec<u32>> = split.wrappers.iter().copied().collect();
    let indices = indices
        .ok_or_else(|| Error::at(&input.source, "a wrapper does not point at the marker"))?;

    let mut bundles: BTreeMap<u32, Vec<CodeObject>> =
        indices.iter().map(|&it| (it, Vec::new())).collect();
    for object in file.code_objects()? {
        bundles.entry(object.bundle).and_modify(|objects| objects.push(object));
    }
    // Each bundle's place, each header, and each object with its place.
    let (mut starts, mut headers, mut places, mut objects) =
        (BTreeMap::new(), Vec::new(), Vec::new(), Vec::new());
    let mut size: u64 = 0;
    for (index, mut bundle) in bundles {
        bundle.sort_by_cached_key(|it| (rank(it.entry_id.as_bytes()), it.label.clone()));
        let layout = Shape::new(
            &bundle.iter().map(|it| (it.entry_id.as_str(), it.size)).collect::<Vec<_>>(),
        );
        let start = size.next_multiple_of(ALIGNMENT);
        starts.insert(index, start);
        headers.push((start, layout.header));
        places.extend(layout.payloads.iter().map(|payload| start + payload.start));
        objects.extend(bundle);
        size = start + layout.size;
    }

    let distances: Vec<u64> = indices.iter().map(|index| starts[index]).collect();
    let (edit, offset) = plan_unpacking(old, size, &distances).at(&input.source)?;
    edit.apply_with(old, new, || {
        let output = Mutex::new(new);
        let write = |place: u64, bytes: &[u8]| {
            let mut output = output.lock().unwrap();
            output.seek(SeekFrom::Start(offset + place))?;
            Ok(output.write_all(bytes)?)
        };
        headers.iter().try_for_each(|(start, header)| write(*start, header))?;
        file.read_each(&objects, |index, code| write(places[index], code))
    })?;
    match DeviceCode::of(new, Format::of(new)?) {
        Ok(DeviceCode::Fat(fat)) if fat.wrappers.len() == indices.len() => Ok(()),
        _ => Err(Error::at(
            &input.source,
            "its headers are damaged or unusual, so that the fat form would not load",
        )),
    }
}
