//! Archive names, `<file name>-<digest>_<processor>.kpack`, and the markers that lead to them.

use super::Layout;
use super::classify::Item;
use super::plan::{Binary, Plan};
use crate::host::Edit;
use crate::input::portable;
use kpack_format::Marker;
use rayon::prelude::*;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const EXTENSION: &str = ".kpack";
const DIGEST_DIGITS: usize = 16;

/// Leaves room for the digest and the processor within a file system's 255 bytes.
const MAX_STEM: usize = 128;

/// What follows from the digests.
pub(super) struct Named {
    /// For each binary of the plan, its marker and its rewrite.
    pub edits: Vec<(Marker, Edit)>,
    /// For each archive of the plan, its path in the tree.
    pub archives: Vec<PathBuf>,
}

pub(super) fn name(items: &[Item], plan: &Plan<'_>, layout: &Layout, hashes: &[u128]) -> Named {
    let digests: Vec<u64> =
        plan.binaries.iter().map(|binary| digest(plan, binary, hashes)).collect();
    let mut packages = vec![BTreeMap::new(); plan.binaries.len()];
    for archive in plan.archives.iter().filter(|_| layout.shared.is_none()) {
        packages[archive.binaries[0]].insert(archive.processor.clone(), archive.package.clone());
    }
    let edits = plan.binaries.par_iter().zip(&digests).zip(packages).map(
        |((binary, &digest), packages)| {
            let bare = marker(items, &items[binary.item], layout, digest);
            let full = Marker { packages, ..bare.clone() };
            let marker = if binary.rewriter.has_room_for(&full) { full } else { bare };
            let edit = binary.rewriter.rewrite(&marker.to_bytes());
            (marker, edit)
        },
    );
    let archives = plan.archives.iter().map(|archive| {
        archive.folder.join(match &layout.shared {
            Some(shared) => shared.file_name(&archive.processor),
            None => file_name(&archive.group, digests[archive.binaries[0]], &archive.processor),
        })
    });
    Named { edits: edits.collect(), archives: archives.collect() }
}

/// It covers the binary's path and code, so that a binary cannot run another build's kernels.
fn digest(plan: &Plan<'_>, binary: &Binary<'_>, hashes: &[u128]) -> u64 {
    let mut text = Vec::new();
    for part in &binary.input.path {
        text.extend(part.as_encoded_bytes().iter().chain(b"/"));
    }
    for bundle in &plan.bundles[binary.bundles.clone()] {
        text.push(0);
        for (target, object) in &bundle.objects {
            text.extend(format!("{target}={:032x};", hashes[*object]).bytes());
        }
    }
    kpack_format::hash(&text) as u64
}

/// Hard links at several depths stay one file, whose marker has a search path for each depth.
pub(super) fn marker(items: &[Item], binary: &Item, layout: &Layout, digest: u64) -> Marker {
    let name = match &layout.shared {
        Some(shared) => shared.file_name(Marker::PLACEHOLDER),
        None => file_name(&stem(&binary.input.path), digest, Marker::PLACEHOLDER),
    };
    let mut search_paths = Vec::new();
    for link in binary.with_links(items) {
        let path = layout.way_to_archives(&link.input.path) + &name;
        if !search_paths.contains(&path) {
            search_paths.push(path);
        }
    }
    Marker { search_paths, kernel_name: portable(&binary.input.path), packages: BTreeMap::new() }
}

fn file_name(stem: &str, digest: u64, processor: &str) -> String {
    format!("{stem}-{digest:0DIGEST_DIGITS$x}_{processor}{EXTENSION}")
}

/// The binary's file name, in characters that every packaging tool and file system takes.
pub(super) fn stem(binary: &Path) -> String {
    let name = binary.file_name().unwrap_or_default().to_string_lossy();
    let safe = |(at, c): (usize, char)| {
        if c.is_ascii_alphanumeric() || (at > 0 && ".+-".contains(c)) { c } else { '_' }
    };
    name.chars().take(MAX_STEM).enumerate().map(safe).collect()
}

/// The stem and digest in the name of an archive, or of a search path.
pub(crate) fn parse(path: &Path) -> Option<(&str, &str)> {
    let (name, _processor) =
        path.file_name()?.to_str()?.strip_suffix(EXTENSION)?.rsplit_once('_')?;
    let is_digest =
        |text: &str| text.len() == DIGEST_DIGITS && text.bytes().all(|it| it.is_ascii_hexdigit());
    name.rsplit_once('-').filter(|(_, digest)| is_digest(digest))
}
