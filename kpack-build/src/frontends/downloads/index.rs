//! The index of a release, for installers and download pages.

use super::container::DownloadFormat;
use super::release::Release;
use crate::config::{HOST, PackageName};
use crate::error::Result;
use crate::ops::doctor::{Status, doctor};
use crate::report::Index;
use crate::targets::Targets;
use kpack_format::Processor;
use kpack_format::target::is_generic;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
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
    /// Its installer replaces earlier releases of this product.
    pub product: String,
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
        release: &Release,
        files: Vec<Download>,
        folder: &Path,
        packages: &Index,
    ) -> Result<Self> {
        let mut gpus: BTreeSet<Processor> = packages
            .processors
            .keys()
            .cloned()
            .chain(Processor::known())
            .collect();
        gpus.retain(|name| !is_generic(name));
        let spirv = packages.processors.get(&Processor::SPIRV);
        let mut processors = BTreeMap::new();
        for diagnosis in doctor(Some(folder), Some(&Targets::exactly(&Vec::from_iter(gpus))))?.gpus
        {
            let gpu = diagnosis.name.processor().clone();
            let built = diagnosis
                .binaries
                .iter()
                .filter(|binary| is_built(&binary.status))
                .count();
            let needed = match packages.processors.get(&gpu).or(spirv) {
                Some(download) => download.packages.clone(),
                // A binary that has stayed fat has its code in the host package.
                None if built > 0 => BTreeSet::from([HOST.clone()]),
                None => continue,
            };
            let mut downloads = ProcessorDownloads {
                files: Vec::new(),
                complete: built == diagnosis.binaries.len() && diagnosis.databases.is_empty(),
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
            name: release.name.clone(),
            product: release.product.clone(),
            format: release.format,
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

/// Whether a binary has any code for a GPU. This machine's HIP has no say in that.
fn is_built(status: &Status) -> bool {
    !matches!(
        status,
        Status::NotBuilt | Status::Missing { .. } | Status::Damaged { .. }
    )
}

#[cfg(test)]
mod tests {
    /// After a change to the types, run this with `UPDATE_SCHEMA=1`.
    #[test]
    fn the_published_schema_is_that_of_the_types() {
        crate::config::assert_schema::<super::DownloadIndex>("downloads.schema.json");
    }
}
