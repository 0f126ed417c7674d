//! Makes fat binaries of split ones.

use crate::binary::{CodeFile, CodeObject, DeviceCode, Format, installation, plan_unpacking};
use crate::config::Settings;
use crate::engine::{self, Fate, Item};
use crate::error::{At, Error, ErrorKind, OneLine, Result};
use crate::fs::{self, Input, Tree};
use crate::output::{Layout, TreeWriter};
use crate::paths::{parent, portable, resolve};
use crate::report::text::{count, joined, short_table, size};
use crate::report::{Outcome, Report, SideEffects};
use crate::targets::Targets;
use kpack_format::bundle::{ALIGNMENT, Shape};
use kpack_wire::bundle::rank;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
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

impl Unpacked {
    fn new(report: Report, left_out: BTreeSet<String>, effects: SideEffects) -> Self {
        let mut binaries = BTreeMap::new();
        for file in report.files {
            if file.outcome == Outcome::Unpacked {
                binaries.insert(portable(&file.path), file.size);
            }
        }
        Self {
            binaries,
            left_out,
            effects,
        }
    }
}

impl fmt::Display for Unpacked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = self.effects.verb("Unpacked", "Would unpack");
        writeln!(f, "{verb} {}.", count(self.binaries.len(), "binary"))?;
        let mut rows = Vec::new();
        for (path, &bytes) in &self.binaries {
            rows.push([path.clone(), size(bytes)]);
        }
        short_table(f, &rows, &[1])?;
        self.effects.fmt(f)?;
        if !self.left_out.is_empty() {
            let packages = OneLine(joined(&self.left_out, ", "));
            writeln!(
                f,
                "They lack the code of the packages that are not installed: {packages}."
            )?;
        }
        Ok(())
    }
}

pub(crate) fn unpack(settings: &Settings, tree: &Path, output: &Path) -> Result<Unpacked> {
    let tree = Tree::new(tree)?;
    let output = resolve(output)?;
    refuse_same_folder(&tree, &output)?;
    let mut writer = TreeWriter::open(Layout::tree(&tree, &output), settings)?;

    let mut inputs = tree.inputs(Some(&output))?;
    if let [library] = inputs.as_slice()
        && !tree.is_folder()
    {
        inputs.extend(links_beside(&library.source)?);
    }
    let mut items = engine::list(inputs, settings, &writer)?;
    // A binary that cannot be read is copied as it is.
    engine::examine(&mut items)?;
    let left_out = check_archives(&items, &tree)?;
    choose_fates(&mut items);

    let rewrites = engine::write_items(&items, &mut writer, write)?;
    let report = engine::account_for_items(&items, &rewrites);
    Ok(Unpacked::new(report, left_out, writer.finish()?))
}

/// The symlinks in the folder of `library` that lead to it within that folder. A library is looked for under the
/// name of one of these.
fn links_beside(library: &Path) -> Result<Vec<Input>> {
    let mut links = Vec::new();
    for path in fs::entries(parent(library))? {
        let is_local = path
            .read_link()
            .is_ok_and(|it| it.components().count() == 1);
        if is_local && resolve(&path).is_ok_and(|real| real == library) {
            let name = path.file_name().unwrap_or_default().into();
            links.push(Input::new(path, name)?);
        }
    }
    Ok(links)
}

fn refuse_same_folder(tree: &Tree, output: &Path) -> Result<()> {
    if tree.is_folder() && output == tree.root {
        return Err(Error::at(&tree.root, "the output is the input")
            .of_kind(ErrorKind::Occupied)
            .with_ways(&["Choose another output folder."]));
    }
    Ok(())
}

/// Fails unless the split binaries can get their code back. Returns the packages that are not
/// installed.
fn check_archives(items: &[Item], tree: &Tree) -> Result<BTreeSet<String>> {
    let installations: Vec<_> = items.par_iter().filter_map(Item::installation).collect();
    if installations.is_empty() {
        return Err(Error::at(tree.path(), "no split binary was found there"));
    }
    if let Some(fault) = installation::faults(&installations, &Targets::default()).first() {
        return Err(fault.clone());
    }
    let mut left_out = BTreeSet::new();
    for installation in installations {
        for (_processor, package) in installation.built(false) {
            left_out.insert(package.clone());
        }
    }
    Ok(left_out)
}

fn choose_fates(items: &mut [Item]) {
    let mut absorbed = HashSet::new();
    for item in items.iter_mut() {
        if let Some(file) = &item.file
            && file.split().is_some()
        {
            absorbed.extend(file.archives().into_iter().map(PathBuf::from));
            item.fate = Fate::Unpack;
        }
    }
    for item in items {
        if absorbed.contains(&item.input.source) {
            item.fate = Fate::Absorb;
        }
    }
}

/// Writes into `new` the split binary `item`, with the code of the archives that are installed.
fn write(item: &Item, old: &File, new: &File) -> Result<Outcome> {
    let source = &item.input.source;
    let (Some(file), Some(split)) = (&item.file, item.split()) else {
        unreachable!("only a split binary is unpacked");
    };
    let Some(indices) = split.wrappers.iter().copied().collect::<Option<Vec<u32>>>() else {
        return Err(Error::at(source, "a wrapper does not point at the marker"));
    };
    let section = BundleSection::lay_out(file, &indices)?;
    let distances: Vec<u64> = indices
        .iter()
        .map(|index| section.bundles[index].start)
        .collect();
    let (edit, offset) = plan_unpacking(old, section.size, &distances).at(source)?;
    edit.apply_with(old, new, || section.write(file, new, offset))?;

    match DeviceCode::of(new, Format::of(new)?) {
        Ok(DeviceCode::Fat(fat)) if fat.wrappers.len() == indices.len() => Ok(Outcome::Unpacked),
        _ => Err(Error::at(
            source,
            "its headers are damaged or unusual, so that the fat form would not load",
        )),
    }
}

/// The bundles that an unpacked binary gets. Every place is counted from the section's start.
#[derive(Default)]
struct BundleSection {
    /// By the index that their wrappers hold.
    bundles: BTreeMap<u32, PlacedBundle>,
    objects: Vec<CodeObject>,
    /// For each object.
    object_starts: Vec<u64>,
    size: u64,
}

struct PlacedBundle {
    start: u64,
    header: Vec<u8>,
}

impl BundleSection {
    fn lay_out(file: &CodeFile, indices: &[u32]) -> Result<Self> {
        let mut objects_by_bundle = BTreeMap::<u32, Vec<CodeObject>>::new();
        for &index in indices {
            objects_by_bundle.insert(index, Vec::new());
        }
        for object in file.code_objects()? {
            if let Some(objects) = objects_by_bundle.get_mut(&object.bundle) {
                objects.push(object);
            }
        }

        let mut section = Self::default();
        for (index, mut objects) in objects_by_bundle {
            objects.sort_by_cached_key(|object| {
                (rank(object.entry_id.as_bytes()), object.label.clone())
            });
            let sizes: Vec<_> = objects
                .iter()
                .map(|object| (object.entry_id.as_str(), object.size))
                .collect();
            let shape = Shape::new(&sizes);
            let start = section.size.next_multiple_of(ALIGNMENT);
            section
                .object_starts
                .extend(shape.payloads.iter().map(|payload| start + payload.start));
            section.objects.extend(objects);
            section.size = start + shape.size;
            section.bundles.insert(
                index,
                PlacedBundle {
                    start,
                    header: shape.header,
                },
            );
        }
        Ok(section)
    }

    /// Writes the section at `offset` of `new`.
    fn write(&self, file: &CodeFile, new: &File, offset: u64) -> Result<()> {
        let output = Mutex::new(new);
        let write_at = |start: u64, bytes: &[u8]| -> Result<()> {
            let start = offset + start;
            let mut output = output.lock().unwrap();
            fs::allocate(new, start..start + bytes.len() as u64);
            output.seek(SeekFrom::Start(start))?;
            Ok(output.write_all(bytes)?)
        };
        for bundle in self.bundles.values() {
            write_at(bundle.start, &bundle.header)?;
        }
        file.read_each(&self.objects, |object, code| {
            write_at(self.object_starts[object], code)
        })
    }
}
