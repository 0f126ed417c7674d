//! What device code a tree or file holds.

use crate::binary::survey::Survey;
use crate::binary::{CodeFile, CodeObject, Format, LooseKind, Reason};
use crate::error::{OneLine, Result};
use crate::fs::Input;
use crate::report::text::{count, short_table, size, table};
use crate::targets::Targets;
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
    let code_files = survey.distinct()?;
    let inspected = code_files
        .par_iter()
        .with_max_len(1)
        .map(|file| inspect_file(file, targets));
    let mut files = inspected.collect::<Result<Vec<_>>>()?;
    add_loose_code(&mut files, &survey, targets)?;
    Ok(Inspection {
        targets: totals(&files),
        files,
    })
}

pub(crate) fn chosen_objects(file: &CodeFile, targets: &Targets) -> Result<Vec<CodeObject>> {
    let mut objects = file.code_objects()?;
    objects.retain(|object| targets.keeps(&object.target));
    Ok(objects)
}

fn inspect_file(file: &CodeFile, targets: &Targets) -> Result<InspectedFile> {
    let mut objects = file.code_objects()?;
    let bundles: HashSet<_> = objects
        .iter()
        .map(|object| (&object.kernel_name, object.bundle))
        .collect();
    let mut inspected = InspectedFile {
        fat: file.is_fat(),
        obstacle: file.obstacle().cloned(),
        marker: file.marker().cloned(),
        archives: file.archives().len(),
        bundles: bundles.len(),
        ..InspectedFile::new(&file.input, file.format())
    };
    objects.retain(|object| targets.keeps(&object.target));
    for (object, debug_bytes) in objects.iter().zip(file.debug_sizes(&objects)?) {
        let size = TargetSize {
            objects: 1,
            bytes: object.size,
            stored_bytes: object.stored_size.unwrap_or(0),
            debug_bytes,
        };
        inspected
            .targets
            .entry(object.target.clone())
            .or_default()
            .add(size);
    }
    Ok(inspected)
}

fn add_loose_code(
    files: &mut Vec<InspectedFile>,
    survey: &Survey,
    targets: &Targets,
) -> Result<()> {
    let mut positions = HashMap::new();
    for (position, file) in files.iter().enumerate() {
        positions.insert(file.path.clone(), position);
    }
    for (input, format, loose) in survey.loose()? {
        // A file of bundles is among the `files` already, with its code.
        if format == Format::Bundle {
            continue;
        }
        let position = positions.get(&input.path).copied().unwrap_or(files.len());
        if position == files.len() {
            files.push(InspectedFile::new(input, format));
        }
        let file = &mut files[position];
        file.loose = Some(loose.kind);
        for (target, sizes) in loose.targets {
            if targets.keeps(&target) {
                let size = TargetSize {
                    objects: sizes.len(),
                    bytes: sizes.iter().sum(),
                    ..TargetSize::default()
                };
                file.targets.entry(target).or_default().add(size);
            }
        }
    }
    Ok(())
}

fn totals(files: &[InspectedFile]) -> BTreeMap<TargetId, TargetSize> {
    let mut totals = BTreeMap::<TargetId, TargetSize>::new();
    for file in files {
        for (target, &size) in &file.targets {
            totals.entry(target.clone()).or_default().add(size);
        }
    }
    totals
}

impl InspectedFile {
    fn new(input: &Input, format: Format) -> Self {
        Self {
            path: input.path.clone(),
            format,
            bytes: input.stat.size,
            fat: false,
            obstacle: None,
            marker: None,
            archives: 0,
            bundles: 0,
            loose: None,
            targets: BTreeMap::new(),
        }
    }

    fn code_size(&self) -> u64 {
        self.targets.values().map(|target| target.bytes).sum()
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
        self.fmt_files(f)?;
        self.fmt_targets(f)
    }
}

impl Inspection {
    fn fmt_files(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut files: Vec<_> = self.files.iter().collect();
        files.sort_by_key(|file| std::cmp::Reverse(file.code_size()));
        writeln!(f, "{} with device code:", count(files.len(), "file"))?;
        let mut rows = Vec::new();
        for file in files {
            rows.push([
                file.path.display().to_string(),
                size(file.bytes),
                file.description(),
            ]);
        }
        short_table(f, &rows, &[1])?;
        if let [
            InspectedFile {
                marker: Some(marker),
                ..
            },
        ] = self.files.as_slice()
        {
            writeln!(f, "  kernel_name: {}", OneLine(&marker.kernel_name))?;
            for path in &marker.search_paths {
                writeln!(f, "  search path: {}", OneLine(path))?;
            }
        }
        Ok(())
    }

    fn fmt_targets(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(largest) = self.targets.values().map(|code| code.bytes.max(1)).max() else {
            return Ok(());
        };
        let bytes_per_cell = largest.div_ceil(BAR_WIDTH);
        let mut total = TargetSize::default();
        let mut rows = Vec::new();
        for (target, &code) in &self.targets {
            let bar = "█".repeat(code.bytes.div_ceil(bytes_per_cell) as usize);
            let mut stored = String::new();
            if code.stored_bytes > 0 {
                stored = format!("{} in archives", size(code.stored_bytes));
            }
            rows.push([
                target.to_string(),
                count(code.objects, "object"),
                size(code.bytes),
                bar,
                stored,
            ]);
            total.add(code);
        }
        writeln!(f, "\nCode by target:")?;
        table(f, &rows, &[1, 2, 4])?;
        if total.debug_bytes > 0 {
            let percent = 100 * total.debug_bytes / total.bytes.max(1);
            writeln!(
                f,
                "Debug data: {}, or {percent}% of the code.",
                size(total.debug_bytes)
            )?;
        }
        Ok(())
    }
}
