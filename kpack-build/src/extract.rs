//! Writes code objects to files of their own.

use crate::code_file::{CodeFile, CodeObject};
use crate::config::Targets;
use crate::contents::same_contents;
use crate::engine::staged::{self, Staged};
use crate::error::{At, Error, Result};
use crate::host::Format;
use crate::input::{portable, resolve};
use crate::inspect::chosen_objects;
use crate::summary::{count, size};
use serde::Serialize;
use std::collections::HashSet;
use std::fmt;
use std::fs::File;
use std::io::Write;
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
    let (path, output) = (path.as_ref(), output.as_ref());
    let mut work = Vec::new();
    for file in crate::survey::distinct(path, Some(&resolve(output)?))? {
        if file.marker().is_some() && file.archives().is_empty() {
            return Err(Error::at(&file.input.source, "it is split, and its archives are missing"));
        }
        work.push((chosen_objects(&file, targets)?, file));
    }
    if work.iter().all(|(objects, _)| objects.is_empty()) {
        let cause = if work.is_empty() {
            "it has no HIP device code"
        } else {
            "it has no code for these targets"
        };
        return Err(Error::at(path, cause));
    }

    let _lock = staged::lock(output)?;
    staged::sweep(output)?;
    let (mut taken, mut files) = (HashSet::new(), Vec::new());
    for (objects, file) in work {
        let names: Vec<_> =
            objects.iter().map(|object| file_name(&file, object, &mut taken)).collect();
        file.read_each(&objects, |index, code| write(output, &names[index], code, overwrite))?;
        files.extend(
            names.into_iter().zip(objects).map(|(path, object)| ExtractedFile { path, object }),
        );
    }
    Ok(Extraction { files })
}

/// Names come from the input, so nothing that could form a path is kept of them.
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
        (tail(&owner, MAX_OWNER), tail(&object.target.replace(':', "-"), MAX_TARGET));
    let stem = format!("{}.{}.{target}", owner.trim_start_matches('.'), object.bundle);
    let stems = std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}~{number}")));
    let mut names = stems.map(|stem| format!("{stem}.{}", object.extension));
    names.find(|name| taken.insert(name.to_lowercase())).expect("the numbers do not end").into()
}

pub(crate) fn write(folder: &Path, name: &Path, code: &[u8], overwrite: bool) -> Result<()> {
    let path = folder.join(name);
    if !overwrite && let Ok(metadata) = path.symlink_metadata() {
        return match metadata.is_file()
            && same_contents(&File::open(&path).at(&path)?, code).at(&path)?
        {
            true => Ok(()),
            false => Err(Error::at(path, crate::engine::WOULD_REPLACE)),
        };
    }
    let staged = Staged::new(folder);
    File::create_new(staged.path()).and_then(|mut file| file.write_all(code)).at(&path)?;
    staged.publish(&path)
}

impl fmt::Display for Extraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = self.files.iter().map(|file| file.object.size).sum();
        writeln!(f, "Extracted {}, {}:", count(self.files.len(), "code object"), size(bytes))?;
        let rows =
            self.files.iter().map(|it| [it.path.display().to_string(), size(it.object.size)]);
        crate::summary::short_table(f, &rows.collect::<Vec<_>>(), &[1])
    }
}
