//! Writes code objects to files of their own.

use crate::binary::Format;
use crate::binary::{CodeFile, CodeObject};
use crate::config::{Given, Settings, Targets};
use crate::error::{Error, ErrorKind, Result};
use crate::fs::{portable, resolve};
use crate::ops::inspect::chosen_objects;
use crate::output::{Layout, Part, TreeWriter};
use crate::report::text::{count, size};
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
    let mut work = Vec::new();
    for file in crate::binary::survey::Survey::new(path, Some(&resolve(output)?))?.distinct()? {
        if file.marker().is_some() && file.archives().is_empty() {
            return Err(Error::at(&file.input.source, "it is split, and its archives are missing")
                .of_kind(ErrorKind::MissingArchive));
        }
        work.push((chosen_objects(&file, &settings.targets)?, file));
    }
    if work.iter().all(|(objects, _)| objects.is_empty()) {
        let cause = if work.is_empty() {
            "it has no HIP device code"
        } else {
            "it has no code for these targets"
        };
        return Err(Error::at(path, cause));
    }

    let writer = TreeWriter::open_folder(Layout::loose_files(&resolve(output)?), settings)?;
    let (mut taken, mut files) = (HashSet::new(), Vec::new());
    for (objects, file) in work {
        let names: Vec<_> =
            objects.iter().map(|object| file_name(&file, object, &mut taken)).collect();
        file.read_each(&objects, |index, code| {
            writer.add_bytes(writer.layout.output().join(&names[index]), &Part::Data, code)
        })?;
        files.extend(
            names.into_iter().zip(objects).map(|(path, object)| ExtractedFile { path, object }),
        );
    }
    writer.finish()?;
    Ok(Extraction { files, dry_run: settings.dry_run })
}

/// A free file name for `object`. Its parts come from the input, so any character that could form a path is
/// replaced.
fn file_name(file: &CodeFile, object: &CodeObject, taken: &mut HashSet<String>) -> PathBuf {
    let tail = |text: &str, limit: usize| -> String {
        let safe = |c: char| if c.is_ascii_alphanumeric() || ".+-".contains(c) { c } else { '_' };
        text.chars().skip(text.chars().count().saturating_sub(limit)).map(safe).collect()
    };
    let owner = match &object.kernel_name {
        Some(name) if file.format() == Format::Archive => name.clone(),
        _ => portable(&file.input.path),
    };
    let (owner, target) =
        (tail(&owner, MAX_OWNER), tail(&object.label.replace(':', "-"), MAX_TARGET));
    let stem = format!("{}.{}.{target}", owner.trim_start_matches('.'), object.bundle);
    let stems = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}~{number}")));
    let mut names = stems.map(|stem| format!("{stem}.{}", object.extension));
    names.find(|name| taken.insert(name.to_lowercase())).expect("the numbers do not end").into()
}

impl fmt::Display for Extraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = self.files.iter().map(|file| file.object.size).sum();
        let verb = if self.dry_run { "Would extract" } else { "Extracted" };
        writeln!(f, "{verb} {}, {}:", count(self.files.len(), "code object"), size(bytes))?;
        let rows =
            self.files.iter().map(|it| [it.path.display().to_string(), size(it.object.size)]);
        crate::report::text::short_table(f, &rows.collect::<Vec<_>>(), &[1])
    }
}
