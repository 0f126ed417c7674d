//! The index of a release, for installers and download pages.

use super::container::DownloadFormat;
use crate::config::{PackageName, Targets};
use crate::error::Result;
use crate::ops::doctor::{Status, doctor};
use crate::report::Index;
use kpack_format::Processor;
use kpack_format::target::is_generic;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;

/// The files of one release, and those that each GPU needs. `<name>.json` holds this.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct DownloadIndex {
    /// It is 1. A later version can add fields without a change to this number.
    pub version: u32,
    /// What the name of each file begins with.
    pub name: String,
    /// The kind of each file.
    pub format: DownloadFormat,
    /// One for each package that has files, with `host` first.
    pub files: Vec<Download>,
    /// Each processor that any binary has code for. `amdgcnspirv` stands for all others.
    #[cfg_attr(test, schemars(with = "BTreeMap<String, ProcessorDownloads>"))]
    pub processors: BTreeMap<Processor, ProcessorDownloads>,
}

/// The file of one package.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Download {
    /// Its name, beside the index.
    pub file: String,
    /// `host`, a family's name or a processor's.
    #[cfg_attr(test, schemars(with = "String"))]
    pub package: PackageName,
    /// Its size.
    pub bytes: u64,
    /// Its SHA-256, in hexadecimal.
    pub sha256: String,
    /// Its size once it is unpacked.
    pub installed_bytes: u64,
}

/// What the owner of one processor gets.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ProcessorDownloads {
    /// The files to unpack into one folder, with the host's first.
    pub files: Vec<String>,
    /// Whether every binary has code for it, and every database has files for it.
    pub complete: bool,
    /// The size of those files together.
    pub bytes: u64,
    /// Their size once they are unpacked.
    pub installed_bytes: u64,
}

impl DownloadIndex {
    /// The index for the `files` that were made of the packages in `folder`, which `packages` describes.
    pub(super) fn new(
        name: &str,
        format: DownloadFormat,
        files: Vec<Download>,
        folder: &Path,
        packages: &Index,
    ) -> Result<Self> {
        let gpus: Vec<Processor> = packages
            .processors
            .keys()
            .filter(|name| !is_generic(name))
            .cloned()
            .collect();
        let completeness = completeness(folder, &gpus)?;
        let mut processors = BTreeMap::new();
        for gpu in gpus {
            let needed = &packages.processors[&gpu].packages;
            let mut downloads = ProcessorDownloads {
                files: Vec::new(),
                complete: completeness.get(&gpu) == Some(&true),
                bytes: 0,
                installed_bytes: 0,
            };
            for download in files
                .iter()
                .filter(|download| needed.contains(&download.package))
            {
                downloads.files.push(download.file.clone());
                downloads.bytes += download.bytes;
                downloads.installed_bytes += download.installed_bytes;
            }
            processors.insert(gpu, downloads);
        }
        Ok(Self {
            version: 1,
            name: name.to_owned(),
            format,
            files,
            processors,
        })
    }

    /// The files that the owner of a processor with these `downloads` needs.
    pub(super) fn needed_by<'a>(
        &'a self,
        downloads: &'a ProcessorDownloads,
    ) -> impl Iterator<Item = &'a Download> {
        self.files
            .iter()
            .filter(|download| downloads.files.contains(&download.file))
    }
}

/// For each of `gpus`, whether all in `folder` was built for it. This machine's HIP has no say in that.
fn completeness(folder: &Path, gpus: &[Processor]) -> Result<BTreeMap<Processor, bool>> {
    let mut completeness = BTreeMap::new();
    if gpus.is_empty() {
        return Ok(completeness);
    }
    for gpu in doctor(Some(folder), Some(&Targets::exactly(gpus)))?.gpus {
        let lacks_code = gpu.binaries.iter().any(|binary| {
            matches!(
                binary.status,
                Status::NotBuilt | Status::Missing { .. } | Status::Damaged { .. }
            )
        });
        completeness.insert(
            gpu.name.processor().clone(),
            !lacks_code && gpu.databases.is_empty(),
        );
    }
    Ok(completeness)
}

#[cfg(test)]
mod tests {
    /// After a change to the types, run this with `UPDATE_SCHEMA=1`.
    #[test]
    fn the_published_schema_is_that_of_the_types() {
        crate::config::assert_schema::<super::DownloadIndex>("downloads.schema.json");
    }
}
