//! Which binaries get the resolver, and how their code is stored so that their HIP can read it.

use super::item::Item;
use super::job::{Delivery, Job};
use crate::binary::runtime::{FIRST_MAJOR, is_runtime};
use crate::binary::{Fat, Loader};
use crate::config::{Loading, Method};
use crate::error::{Error, Result};
use crate::fs::Kind;
use kpack_format::archive::Compression;
use kpack_format::bundle::Bundle;
use std::path::Path;

/// How an archive lays out its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum ArchiveForm {
    /// One code object after another, as AMD's loader reads them. An archive serves one processor.
    Objects,
    /// Whole bundles, which the resolver hands to HIP as they are. An archive serves one package.
    Bundles,
}

/// The HIP runtimes in the tree, and the one that the build found.
pub(super) fn runtimes<'a>(items: &'a [Item], job: &'a Job<'_>) -> Vec<&'a Path> {
    let files = items
        .iter()
        .map(|item| &item.input)
        .filter(|input| input.stat.kind == Kind::File && input.is_on_disk());
    let own = files.map(|input| input.source.as_path()).filter(|path| is_runtime(path));
    own.chain(job.runtime_library.as_deref()).collect()
}

/// Chooses what will find the archives of `fat`. Even a HIP with kpack does not get the work unasked, since it
/// gives one GPU's code to all.
pub(super) fn loader(fat: &Fat, job: &Job<'_>) -> Loader {
    let is_left_out = job.settings.loading == Loading::Runtime;
    if fat.can_have_resolver() && !is_left_out { Loader::Resolver } else { Loader::Runtime }
}

pub(super) fn form(loader: Loader, job: &Job<'_>) -> ArchiveForm {
    if loader == Loader::Runtime || job.settings.loading != Loading::Resolver {
        ArchiveForm::Objects
    } else {
        ArchiveForm::Bundles
    }
}

/// Chooses how each bundle of `fat` is stored.
pub(super) fn compressions(
    path: &Path,
    fat: &Fat,
    loader: Loader,
    job: &Job<'_>,
) -> Result<Vec<Compression>> {
    let zstd = job.settings.zstd();
    if loader == Loader::Runtime {
        // The loader decompresses, so HIP never sees the form.
        let is_plain = job.settings.compression == Some(Method::None);
        return Ok(vec![if is_plain { Compression::None } else { zstd }; fat.bundles.len()]);
    }
    let major = fat.needs.hip().map(|(_, major)| major);
    let compresses_plain = match job.settings.compression {
        Some(Method::None) => return Ok(vec![Compression::None; fat.bundles.len()]),
        Some(_) => true,
        // A wheel is only deflated, which leaves plain code much larger.
        None => matches!(job.delivery, Delivery::Wheels(_)) && major >= Some(FIRST_MAJOR),
    };
    if compresses_plain
        && matches!(major, Some(..6))
        && !fat.bundles.iter().any(Bundle::is_compressed)
    {
        return Err(Error::settings("it needs HIP 5, which cannot read zstd archives")
            .with_ways(&["Remove `compression` and `level` from kpack.toml."])
            .or_at(path));
    }
    let mut compressions = Vec::new();
    for bundle in &fat.bundles {
        // HIP 6.4 and 7.0 do not look for SPIR-V in a compressed bundle.
        let is_compressed = bundle.is_compressed() || (compresses_plain && !bundle.has_spirv());
        compressions.push(if is_compressed { zstd } else { Compression::None });
    }
    // An archive of objects has one form for all, and every HIP reads plain code.
    if form(loader, job) == ArchiveForm::Objects && compressions.contains(&Compression::None) {
        compressions.fill(Compression::None);
    }
    Ok(compressions)
}

/// Whether a binary needs HIP 6.2 once some of its code is compressed, although it ran on any HIP 6 when fat.
pub(super) fn compression_needs_hip_6_2(fat: &Fat, loader: Loader) -> bool {
    loader == Loader::Resolver
        && matches!(fat.needs.hip(), Some((_, 6)))
        && !fat.bundles.iter().any(Bundle::is_compressed)
}
