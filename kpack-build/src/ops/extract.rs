//! Writes code objects to files of their own.

use crate::binary::survey::Survey;
use crate::binary::{CodeFile, CodeObject, Format};
use crate::config::{Given, Settings};
use crate::error::{Error, ErrorKind, Result};
use crate::ops::inspect::chosen_objects;
use crate::output::{Layout, Part, TreeWriter};
use crate::paths::{portable, resolve};
use crate::report::text::{count, short_table, size};
use crate::targets::Targets;
use serde::Serialize;
use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

/// Leaves room for the index and the target within a file system's 255 bytes.
const MAX_OWNER: usize = 150;
const MAX_TARGET: usize = 80;

/// What [`extract`] wrote.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Extraction {
    /// The code objects.
    pub files: Vec<ExtractedFile>,
    /// Whether nothing was written.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
}

/// One extracted code object.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ExtractedFile {
    /// Its name in the output folder: `<binary>.<bundle>.<target>.hsaco`.
    #[serde(serialize_with = "crate::report::path")]
    pub path: PathBuf,
    /// What it is.
    #[serde(flatten)]
    pub object: CodeObject,
}

/// Writes the code objects for `targets` of a tree, a fat or split binary, a bundle or an archive
/// into the folder `output`. Without `overwrite`, a different file of the same name is an error.
pub fn extract(
    path: impl AsRef<Path>,
    output: impl AsRef<Path>,
    targets: &Targets,
    overwrite: bool,
) -> Result<Extraction> {
    let mut given = Given::default();
    given.manifest.set_targets(targets.clone());
    given.switch("overwrite", overwrite);
    extract_with(&Settings::resolve(&given)?, path.as_ref(), output.as_ref())
}

pub(crate) fn extract_with(settings: &Settings, path: &Path, output: &Path) -> Result<Extraction> {
    let output = resolve(output)?;
    let sources = sources(path, &output, &settings.targets)?;
    let writer = TreeWriter::open_folder(Layout::loose_files(&output), settings)?;
    let mut taken = HashSet::new();
    let mut files = Vec::new();
    for Source { file, objects } in sources {
        let names: Vec<_> = objects
            .iter()
            .map(|object| file_name(&file, object, &mut taken))
            .collect();
        file.read_each(&objects, |index, code| {
            writer.add_bytes(output.join(&names[index]), &Part::Data, code)
        })?;
        for (path, object) in names.into_iter().zip(objects) {
            files.push(ExtractedFile { path, object });
        }
    }
    writer.finish()?;
    Ok(Extraction {
        files,
        dry_run: settings.dry_run,
    })
}

/// A file with device code, and the objects to take from it.
struct Source {
    file: CodeFile,
    objects: Vec<CodeObject>,
}

/// Fails if there is nothing to extract from `path`.
fn sources(path: &Path, output: &Path, targets: &Targets) -> Result<Vec<Source>> {
    let mut sources = Vec::new();
    for file in Survey::new(path, Some(output))?.distinct()? {
        if file.split().is_some() && file.archives().is_empty() {
            return Err(Error::at(
                &file.input.source,
                "it is split, and its archives are missing",
            )
            .of_kind(ErrorKind::MissingArchive));
        }
        sources.push(Source {
            objects: chosen_objects(&file, targets)?,
            file,
        });
    }
    if sources.is_empty() {
        return Err(Error::at(path, "it has no HIP device code"));
    }
    if sources.iter().all(|source| source.objects.is_empty()) {
        return Err(Error::at(path, "it has no code for these targets"));
    }
    Ok(sources)
}

/// A file name for `object` that is not `taken` yet.
fn file_name(file: &CodeFile, object: &CodeObject, taken: &mut HashSet<String>) -> PathBuf {
    let owner = match &object.kernel_name {
        Some(name) if file.format() == Format::Archive => name.clone(),
        _ => portable(&file.input.path),
    };
    let owner = safe_ending(&owner, MAX_OWNER);
    let target = safe_ending(&object.label.replace(':', "-"), MAX_TARGET);
    let stem = format!(
        "{}.{}.{target}",
        owner.trim_start_matches('.'),
        object.bundle
    );
    let mut name = format!("{stem}.{}", object.extension);
    let mut number = 1;
    while !taken.insert(name.to_lowercase()) {
        number += 1;
        name = format!("{stem}~{number}.{}", object.extension);
    }
    name.into()
}

/// The last `limit` characters of `text`. It comes from the input, so any character that could form
/// a path is replaced.
fn safe_ending(text: &str, limit: usize) -> String {
    let mut ending = String::new();
    for character in text
        .chars()
        .skip(text.chars().count().saturating_sub(limit))
    {
        let is_safe = character.is_ascii_alphanumeric() || ".+-".contains(character);
        ending.push(if is_safe { character } else { '_' });
    }
    ending
}

impl fmt::Display for Extraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = self.files.iter().map(|file| file.object.size).sum();
        let verb = if self.dry_run {
            "Would extract"
        } else {
            "Extracted"
        };
        writeln!(
            f,
            "{verb} {}, {}:",
            count(self.files.len(), "code object"),
            size(bytes)
        )?;
        let mut rows = Vec::new();
        for file in &self.files {
            rows.push([file.path.display().to_string(), size(file.object.size)]);
        }
        short_table(f, &rows, &[1])
    }
}
