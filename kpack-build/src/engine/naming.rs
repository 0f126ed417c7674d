//! The digest of each binary's code, and the markers and archive paths that follow from it.

use super::item::Item;
use super::job::Job;
use super::loading::ArchiveForm;
use super::plan::{Binary, Plan};
use super::scheme::Scheme;
use crate::binary::Edit;
use crate::error::{Error, Result};
use kpack_format::Marker;
use kpack_format::archive::Compression;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The markers and archive paths, which have each binary's digest in them.
pub(super) struct Named {
    /// For each binary of the plan, its marker and its rewrite.
    pub edits: Vec<(Marker, Edit)>,
    /// For each archive of the plan, its path in the tree.
    pub archives: Vec<PathBuf>,
}

pub(super) fn name(
    items: &[Item],
    plan: &Plan<'_>,
    scheme: &Scheme,
    hashes: &[u128],
    job: &Job<'_>,
) -> Result<Named> {
    let mut maps = vec![(BTreeMap::new(), BTreeMap::new()); plan.binaries.len()];
    for archive in plan.archives.iter().filter(|it| !it.is_debug) {
        let Some((packages, shared)) = archive.owner.map(|it| &mut maps[it]) else { continue };
        // AMD's loader can neither find an archive of several processors nor read compressed bundles.
        let is_shared = archive.processors.len() > 1
            || (archive.form == ArchiveForm::Bundles && plan.is_compressed(&archive.bundles));
        for processor in &archive.processors {
            packages.insert(processor.to_string(), archive.package.to_string());
            if is_shared {
                shared.insert(processor.to_string(), archive.label.clone());
            }
        }
    }
    let digests: Vec<u64> = plan
        .binaries
        .iter()
        .zip(&maps)
        .map(|(binary, (_, shared))| digest(plan, binary, hashes, shared))
        .collect();
    let edits = plan.binaries.par_iter().zip(&digests).zip(maps).map(
        |((binary, &digest), (packages, shared))| {
            let bare = Marker {
                shared,
                ..scheme.marker(
                    &items[binary.item].names(items),
                    digest,
                    plan.has_debug_archives(),
                )?
            };
            let mut full = Marker { packages, ..bare.clone() };
            job.delivery.describe(&mut full);
            let rewrite =
                |marker| binary.rewriter.rewrite(&marker, binary.loader).map(|edit| (marker, edit));
            rewrite(full)
                .or_else(|_| rewrite(bare))
                .map_err(|reason| Error::at(&binary.input.source, reason))
        },
    );
    let archives = plan.archives.iter().map(|archive| {
        let owner = archive.owner.map(|it| (plan.binaries[it].input.path.as_path(), digests[it]));
        let (binary, digest) = owner.unwrap_or((Path::new(""), 0));
        archive.folder.join(scheme.file_name(binary, digest, &archive.label))
    });
    Ok(Named { edits: edits.collect::<Result<_>>()?, archives: archives.collect() })
}

/// A digest of the binary's path and code. It keeps a binary from running another build's kernels.
fn digest(
    plan: &Plan<'_>,
    binary: &Binary<'_>,
    hashes: &[u128],
    shared: &BTreeMap<String, String>,
) -> u64 {
    let mut text = Vec::new();
    for part in &binary.input.path {
        text.extend(part.as_encoded_bytes().iter().chain(b"/"));
    }
    for bundle in &plan.bundles[binary.bundles.clone()] {
        text.push(0);
        if binary.form == ArchiveForm::Bundles {
            text.push(if bundle.compression == Compression::None { b'p' } else { b'z' });
        }
        for (target, object) in &bundle.objects {
            text.extend(format!("{target}={:032x};", hashes[*object]).bytes());
        }
    }
    // Two archives with one name must hold the same code, so the grouping and the debug mode count too. The
    // level of compression does not, so their bytes may differ.
    shared
        .iter()
        .for_each(|(processor, label)| text.extend(format!("{processor}>{label};").bytes()));
    text.extend(plan.has_debug_archives().then_some(b'g'));
    kpack_format::hash(&text) as u64
}
