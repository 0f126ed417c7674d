//! What device code a tree or file holds.

use crate::binary::Format;
use crate::binary::Reason;
use crate::binary::survey::Survey;
use crate::binary::{CodeFile, CodeObject, LooseKind};
use crate::config::Targets;
use crate::error::{OneLine, Result};
use crate::fs::Input;
use crate::report::text::{count, short_table, size, table};
use kpack_format::{Marker, TargetId};
use rayon::prelude::*;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

const BAR_WIDTH: u64 = 30;

/// The device code of a tree or file. Its `Display` has a bar chart of the targets.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The files with device code. A split binary stands for its archives.
    pub files: Vec<InspectedFile>,
    /// The code of all files, by target.
    pub targets: BTreeMap<TargetId, TargetSize>,
}

/// One file with device code.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct InspectedFile {
    /// Its path in the tree.
    #[serde(serialize_with = "crate::report::path")]
    pub path: PathBuf,
    /// What kind of file it is.
    pub format: Format,
    /// Its size.
    pub bytes: u64,
    /// Whether it is a binary with its device code inside.
    pub fat: bool,
    /// What keeps a fat binary from being split.
    pub obstacle: Option<Reason>,
    /// The marker of a split binary.
    pub marker: Option<Marker>,
    /// How many archives its code is in.
    pub archives: usize,
    /// How many bundles its code is from.
    pub bundles: usize,
    /// Where it has GPU code that no wrapper registers. That code is among its `targets`.
    pub loose: Option<LooseKind>,
    /// Its code, by target.
    pub targets: BTreeMap<TargetId, TargetSize>,
}

/// How much code there is for one target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TargetSize {
    /// The number of code objects.
    pub objects: usize,
    /// Their size.
    pub bytes: u64,
    /// What those in archives take there.
    pub stored_bytes: u64,
    /// How much of their size is debug data.
    pub debug_bytes: u64,
}

impl TargetSize {
    fn add(&mut self, other: Self) {
        self.objects += other.objects;
        self.bytes += other.bytes;
        self.stored_bytes += other.stored_bytes;
        self.debug_bytes += other.debug_bytes;
    }
}

/// Lists the code for `targets` in a tree, a fat or split binary, a bundle or an archive.
pub fn inspect(path: impl AsRef<Path>, targets: &Targets) -> Result<Inspection> {
    let survey = Survey::new(path.as_ref(), None)?;
    let files = survey.distinct()?;
    let mut files: Vec<_> =
        files.par_iter().map(|file| inspect_file(file, targets)).collect::<Result<_>>()?;
    let places: HashMap<PathBuf, usize> = files.iter().map(|it| it.path.clone()).zip(0..).collect();
    for (input, format, loose) in
        survey.loose()?.into_iter().filter(|(_, format, _)| *format != Format::Bundle)
    {
        let place = places.get(&input.path).copied().unwrap_or_else(|| {
            files.push(InspectedFile::new(input, format));
            files.len() - 1
        });
        files[place].loose = Some(loose.kind);
        for (target, sizes) in loose.targets.into_iter().filter(|(target, _)| targets.keeps(target))
        {
            files[place].targets.entry(target).or_default().add(TargetSize {
                objects: sizes.len(),
                bytes: sizes.iter().sum(),
                ..TargetSize::default()
            });
        }
    }
    let mut targets = BTreeMap::<_, TargetSize>::new();
    for (target, &size) in files.iter().flat_map(|file| &file.targets) {
        targets.entry(target.clone()).or_default().add(size);
    }
    Ok(Inspection { files, targets })
}

pub(crate) fn chosen_objects(file: &CodeFile, targets: &Targets) -> Result<Vec<CodeObject>> {
    Ok(file.code_objects()?.into_iter().filter(|object| targets.keeps(&object.target)).collect())
}

fn inspect_file(file: &CodeFile, chosen: &Targets) -> Result<InspectedFile> {
    let objects = file.code_objects()?;
    let mut targets = BTreeMap::<_, TargetSize>::new();
    let listed: Vec<_> =
        objects.iter().filter(|object| chosen.keeps(&object.target)).cloned().collect();
    for (object, debug_bytes) in listed.iter().zip(file.debug_sizes(&listed)?) {
        let size = TargetSize {
            objects: 1,
            bytes: object.size,
            stored_bytes: object.stored_size.unwrap_or(0),
            debug_bytes,
        };
        targets.entry(object.target.clone()).or_default().add(size);
    }
    Ok(InspectedFile {
        fat: file.is_fat(),
        obstacle: file.obstacle().cloned(),
        marker: file.marker().cloned(),
        archives: file.archives().len(),
        bundles: objects
            .iter()
            .map(|it| (&it.kernel_name, it.bundle))
            .collect::<HashSet<_>>()
            .len(),
        targets,
        ..InspectedFile::new(&file.input, file.format())
    })
}

impl InspectedFile {
    fn new(input: &Input, format: Format) -> Self {
        let (fat, obstacle, marker, archives, bundles, loose, targets) = Default::default();
        Self {
            path: input.path.clone(),
            format,
            bytes: input.stat.size,
            fat,
            obstacle,
            marker,
            archives,
            bundles,
            loose,
            targets,
        }
    }

    fn description(&self) -> String {
        match self.loose {
            None => self.registered(),
            Some(kind) if self.fat || self.marker.is_some() => {
                format!("{}; also {kind}", self.registered())
            }
            Some(kind) => kind.to_string(),
        }
    }

    fn registered(&self) -> String {
        let bundles = count(self.bundles, "bundle");
        match (&self.marker, &self.obstacle, self.format) {
            (Some(_), ..) if self.archives == 0 => "split; its archives are missing".into(),
            (Some(_), ..) => format!("split, {bundles} in {}", count(self.archives, "archive")),
            (_, Some(reason), _) => format!("fat, and cannot be split: {reason}"),
            (_, _, Format::Archive) => format!("archive of {bundles}"),
            (_, _, Format::Bundle) => format!("standalone, {bundles}"),
            _ => format!("fat, {bundles}"),
        }
    }
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.files.is_empty() {
            return writeln!(f, "No HIP device code.");
        }
        let mut files: Vec<_> = self.files.iter().collect();
        files.sort_by_key(|file| {
            std::cmp::Reverse(file.targets.values().map(|it| it.bytes).sum::<u64>())
        });
        writeln!(f, "{} with device code:", count(files.len(), "file"))?;
        let rows = files
            .iter()
            .map(|it| [it.path.display().to_string(), size(it.bytes), it.description()]);
        short_table(f, &rows.collect::<Vec<_>>(), &[1])?;
        if let [InspectedFile { marker: Some(marker), .. }] = self.files.as_slice() {
            writeln!(f, "  kernel_name: {}", OneLine(&marker.kernel_name))?;
            marker
                .search_paths
                .iter()
                .try_for_each(|path| writeln!(f, "  search path: {}", OneLine(path)))?;
        }

        let Some(largest) = self.targets.values().map(|it| it.bytes.max(1)).max() else {
            return Ok(());
        };
        let rows = self.targets.iter().map(|(target, it)| {
            let bar = "█".repeat(it.bytes.div_ceil(largest.div_ceil(BAR_WIDTH)) as usize);
            let stored = if it.stored_bytes > 0 {
                format!("{} in archives", size(it.stored_bytes))
            } else {
                String::new()
            };
            [target.to_string(), count(it.objects, "object"), size(it.bytes), bar, stored]
        });
        writeln!(f, "\nCode by target:")?;
        table(f, &rows.collect::<Vec<_>>(), &[1, 2, 4])?;
        let [debug, all] = [|it: &TargetSize| it.debug_bytes, |it: &TargetSize| it.bytes]
            .map(|field: fn(&TargetSize) -> u64| self.targets.values().map(field).sum::<u64>());
        if debug == 0 {
            return Ok(());
        }
        writeln!(f, "Debug data: {}, or {}% of the code.", size(debug), 100 * debug / all.max(1))
    }
}
