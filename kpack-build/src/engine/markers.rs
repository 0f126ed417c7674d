//! The digest of each binary's code, and the markers and archive paths that follow from it.

use super::item::Item;
use super::job::{Delivery, Job};
use super::loading::ArchiveForm;
use super::plan::{Binary, Plan};
use crate::binary::Edit;
use crate::error::{Error, Result};
use kpack_format::Marker;
use kpack_format::archive::Compression;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// All that has a binary's digest in it, and so is known only once the code has been read.
pub(super) struct Markers {
    /// For each binary of the plan.
    pub hosts: Vec<Host>,
    /// For each archive of the plan, its path in the tree.
    pub archive_paths: Vec<PathBuf>,
}

/// The host-only form of one binary.
pub(super) struct Host {
    pub marker: Marker,
    pub edit: Edit,
    digest: u64,
}

/// What a marker says of each processor.
#[derive(Clone, Default)]
struct Processors {
    packages: BTreeMap<String, String>,
    /// The label of its archive, if that is a shared one.
    shared: BTreeMap<String, String>,
}

impl Markers {
    /// `hashes` has the hash of each object of the plan.
    pub fn new(items: &[Item], plan: &Plan<'_>, hashes: &[u128], job: &Job<'_>) -> Result<Self> {
        let binaries = plan.binaries.par_iter().zip(processors(plan));
        let hosts = binaries.map(|(binary, processors)| {
            let digest = digest(plan, binary, hashes, &processors, job);
            let names = items[binary.item].names(items);
            let marker = job
                .naming
                .marker(&names, digest, plan.has_debug_archives())?;
            Host::new(binary, marker, processors, digest, job)
        });
        let hosts: Vec<Host> = hosts.collect::<Result<_>>()?;

        let mut archive_paths = Vec::new();
        for archive in &plan.archives {
            let file_name = match archive.owner {
                Some(owner) => {
                    let binary = &plan.binaries[owner].input.path;
                    job.naming
                        .file_name(binary, hosts[owner].digest, &archive.label)
                }
                None => job.naming.file_name(Path::new(""), 0, &archive.label),
            };
            archive_paths.push(archive.folder.join(file_name));
        }
        Ok(Self {
            hosts,
            archive_paths,
        })
    }
}

impl Host {
    /// The marker names the packages too, if there is room for that.
    fn new(
        binary: &Binary<'_>,
        marker: Marker,
        processors: Processors,
        digest: u64,
        job: &Job<'_>,
    ) -> Result<Self> {
        let bare = Marker {
            shared: processors.shared,
            ..marker
        };
        let mut full = Marker {
            packages: processors.packages,
            ..bare.clone()
        };
        job.delivery.describe(&mut full);
        if let Ok(edit) = binary.rewriter.rewrite(&full, binary.loader) {
            return Ok(Self {
                marker: full,
                edit,
                digest,
            });
        }
        match binary.rewriter.rewrite(&bare, binary.loader) {
            Ok(edit) => Ok(Self {
                marker: bare,
                edit,
                digest,
            }),
            Err(reason) => Err(Error::at(&binary.input.source, reason)),
        }
    }
}

/// For each binary of the plan.
fn processors(plan: &Plan<'_>) -> Vec<Processors> {
    let mut all = vec![Processors::default(); plan.binaries.len()];
    for archive in plan.archives.iter().filter(|archive| !archive.is_debug) {
        let Some(owner) = archive.owner else { continue };
        // AMD's loader can neither find an archive of several processors nor read compressed bundles.
        let is_shared = archive.processors.len() > 1
            || (archive.form == ArchiveForm::Bundles
                && plan.is_compressed(&archive.contents.bundles));
        for processor in &archive.processors {
            all[owner]
                .packages
                .insert(processor.to_string(), archive.package.to_string());
            if is_shared {
                all[owner]
                    .shared
                    .insert(processor.to_string(), archive.label.clone());
            }
        }
    }
    all
}

/// A digest of the binary's path and code. It keeps a binary from running another build's kernels.
fn digest(
    plan: &Plan<'_>,
    binary: &Binary<'_>,
    hashes: &[u128],
    processors: &Processors,
    job: &Job<'_>,
) -> u64 {
    let mut text = Vec::new();
    for part in &binary.input.path {
        text.extend(part.as_encoded_bytes());
        text.push(b'/');
    }
    for bundle in &plan.bundles[binary.bundles.clone()] {
        text.push(0);
        if binary.form == ArchiveForm::Bundles {
            text.push(if bundle.compression == Compression::None {
                b'p'
            } else {
                b'z'
            });
        }
        for kept in &bundle.objects {
            text.extend(format!("{}={:032x};", kept.target, hashes[kept.object]).bytes());
        }
    }
    // Two archives with one name must hold the same code, so the grouping and the debug mode count
    // too. The level of compression does not, so their bytes may differ.
    for (processor, label) in &processors.shared {
        text.extend(format!("{processor}>{label};").bytes());
    }
    // An upgrade leaves the wheel of a renamed family installed, and uninstalling it must not remove live code.
    if matches!(job.delivery, Delivery::Wheels(_)) {
        for package in processors.packages.values() {
            text.extend(format!("{package};").bytes());
        }
    }
    if plan.has_debug_archives() {
        text.push(b'g');
    }
    kpack_format::hash(&text) as u64
}
