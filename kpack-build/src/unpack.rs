//! Makes fat binaries of split ones.

use crate::code_file::{CodeFile, CodeObject, Content, open_archive};
use crate::error::{At, Error, Result};
use crate::host::{self, Format, Host};
use crate::input::{Input, parent, portable};
use crate::report::{Outcome, Report};
use crate::summary;
use kpack_format::bundle::{ALIGNMENT, Layout};
use kpack_format::installed::Finder;
use kpack_format::target::generic_of;
use kpack_format::{Marker, TargetId, lookup};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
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
}

impl Unpacked {
    pub(crate) fn new(report: Report, output: &Path) -> Result<Self> {
        let split =
            report.files.iter().filter(|file| matches!(file.outcome, Outcome::AlreadySplit { .. }));
        let sized = |path: &Path| {
            Ok((portable(path), output.join(path).metadata().at(output.join(path))?.len()))
        };
        Ok(Self { binaries: split.map(|file| sized(&file.path)).collect::<Result<_>>()? })
    }
}

impl fmt::Display for Unpacked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Unpacked {}.", summary::count(self.binaries.len(), "binary"))?;
        let rows = self.binaries.iter().map(|(path, &bytes)| [path.clone(), summary::size(bytes)]);
        summary::short_table(f, &rows.collect::<Vec<_>>(), &[1])
    }
}

/// Fails, before anything is written, unless the split `binaries` of `tree` can get their code back.
pub(crate) fn check(tree: &Path, binaries: &[(&Input, &Marker)]) -> Result<()> {
    if binaries.is_empty() {
        return Err(Error::at(tree, "no split binary was found there"));
    }
    let finder = Finder::default();
    let installed: Vec<_> = binaries
        .iter()
        .map(|(input, marker)| finder.archives(marker, parent(&input.source)))
        .collect();
    installed.iter().flatten().try_for_each(|archive| open_archive(&archive.real).map(drop))?;
    let targets = installed.iter().flatten().filter_map(|archive| archive.target.as_ref());
    let processors: BTreeSet<&str> = targets
        .flat_map(|it| [Some(it.processor()), generic_of(it.processor())])
        .flatten()
        .collect();
    for ((input, marker), archives) in binaries.iter().zip(&installed) {
        // One that was never built for the GPUs of this install lacks nothing.
        let is_for_others = !processors.is_empty()
            && !marker.packages.is_empty()
            && !marker.packages.keys().any(|it| processors.contains(it.as_str()));
        if archives.is_empty() && !is_for_others {
            return Err(Error::at(&input.source, "it is split, and its archives are missing"));
        }
    }
    Ok(())
}

/// Writes into `new` the split binary `input`, with the code of the archives that are installed.
pub(crate) fn write(input: &Input, old: &File, new: &File) -> Result<()> {
    let file = CodeFile::new(input.clone(), &Finder::default())?;
    let Content::Split(split, _) = &file.content else {
        return Err(Error::at(&input.source, "it changed while it was read"));
    };
    let indices: Option<Vec<u32>> = split.wrappers.iter().copied().collect();
    let indices = indices
        .ok_or_else(|| Error::at(&input.source, "a wrapper does not point at the marker"))?;

    let mut bundles: BTreeMap<u32, Vec<(TargetId, CodeObject)>> =
        indices.iter().map(|&it| (it, Vec::new())).collect();
    for object in file.code_objects()? {
        let target = object.target.parse().at(&input.source)?;
        bundles.entry(object.bundle).and_modify(|objects| objects.push((target, object)));
    }
    // Each bundle's place, each header, and each object with its place.
    let (mut starts, mut headers, mut places, mut objects) =
        (BTreeMap::new(), Vec::new(), Vec::new(), Vec::new());
    let mut size: u64 = 0;
    for (index, mut bundle) in bundles {
        lookup::sort_for_bundle(&mut bundle, |(target, _)| target);
        let layout = Layout::new(
            &bundle.iter().map(|(target, object)| (target, object.size)).collect::<Vec<_>>(),
        );
        let start = size.next_multiple_of(ALIGNMENT);
        starts.insert(index, start);
        headers.push((start, layout.header));
        places.extend(layout.payloads.iter().map(|payload| start + payload.start));
        objects.extend(bundle.into_iter().map(|(_, object)| object));
        size = start + layout.size;
    }

    let distances: Vec<u64> = indices.iter().map(|index| starts[index]).collect();
    let (edit, offset) = host::unpack(old, size, &distances).at(&input.source)?;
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
    match Host::examine(new, Format::of(new)?) {
        Ok(Some(Host::Fat(fat))) if fat.wrappers.len() == indices.len() => Ok(()),
        _ => Err(Error::at(
            &input.source,
            "its headers are damaged or unusual, so that the fat form would not load",
        )),
    }
}
