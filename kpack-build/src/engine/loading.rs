//! Which binaries get the resolver, and how their code is stored so that their HIP can read it.

use super::item::{Fate, Item};
use super::job::{Delivery, Job};
use crate::binary::runtime::FIRST_MAJOR;
use crate::binary::{Fat, Loader, Runtime};
use crate::config::{Loading, Method, Settings};
use crate::error::{Error, Result};
use crate::fs::Kind;
use crate::hip_library::is_runtime;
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

/// Chooses what will find a binary's archives. Even a HIP with kpack does not get the work unasked, since it gives
/// one GPU's code to all.
pub(super) fn loader(settings: &Settings) -> Loader {
    match settings.loading {
        Loading::Runtime => Loader::Runtime,
        _ => Loader::Resolver,
    }
}

pub(super) fn form(loader: Loader, settings: &Settings) -> ArchiveForm {
    match (loader, settings.loading) {
        (Loader::Resolver, Loading::Resolver) => ArchiveForm::Bundles,
        _ => ArchiveForm::Objects,
    }
}

/// Whether HIP can load the binaries that are split without a resolver.
pub(super) fn probe_runtime(items: &[Item], job: &Job<'_>) -> Result<Runtime> {
    let mut splits_any = false;
    let mut without_resolver = Vec::new();
    let mut runtimes = Vec::new();
    for item in items {
        let input = &item.input;
        if let (&Fate::Split(loader), Some(fat)) = (&item.fate, item.fat()) {
            splits_any = true;
            if loader == Loader::Runtime {
                without_resolver.push((input.source.as_path(), &fat.needs));
            }
        }
        if input.stat.kind == Kind::File && input.is_on_disk() && is_runtime(&input.source) {
            runtimes.push(input.source.as_path());
        }
    }
    if !splits_any {
        return Ok(Runtime::Unknown);
    }
    runtimes.extend(job.runtime_library.as_deref());
    Runtime::probe(without_resolver, runtimes)
}

/// Chooses how each bundle of `fat` is stored.
pub(super) fn compressions(
    path: &Path,
    fat: &Fat,
    loader: Loader,
    job: &Job<'_>,
) -> Result<Vec<Compression>> {
    let settings = job.settings;
    let for_all = |compression, reason: &str| {
        log::debug!("{}: {reason}", path.display());
        Ok(vec![compression; fat.bundles.len()])
    };
    if settings.compression == Some(Method::None) {
        return for_all(
            Compression::None,
            "its archives are plain, as `compression` says",
        );
    }
    if settings.compression.is_none() && job.delivery == Delivery::Downloads(Method::None) {
        return for_all(
            Compression::None,
            "its archives are plain, since the download's compressor then does best",
        );
    }
    if loader == Loader::Runtime {
        return for_all(
            settings.zstd(),
            "its archives use zstd, since AMD's loader decompresses",
        );
    }

    let major = fat.needs.hip().map(|(_name, major)| major);
    // Deflate leaves plain code much larger than zstd does.
    let is_deflated = matches!(
        job.delivery,
        Delivery::Wheels(_) | Delivery::Downloads(Method::Zstd)
    );
    let compresses_plain =
        settings.compression == Some(Method::Zstd) || (is_deflated && major >= Some(FIRST_MAJOR));
    let has_compressed = fat.bundles.iter().any(Bundle::is_zstd);
    if compresses_plain && matches!(major, Some(..6)) && !has_compressed {
        return Err(
            Error::settings("it needs HIP 5, which cannot read zstd archives")
                .with_ways(&["Remove `compression` and `level` from kpack.toml."])
                .or_at(path),
        );
    }
    let mut compressions = Vec::new();
    for bundle in &fat.bundles {
        // A HIP that gets zlib may lack zstd, so such a bundle becomes plain.
        // HIP 6.4 and 7.0 do not look for SPIR-V in a compressed bundle.
        let is_compressed = bundle.is_zstd() || (compresses_plain && !bundle.has_spirv());
        compressions.push(if is_compressed {
            settings.zstd()
        } else {
            Compression::None
        });
    }
    if form(loader, settings) == ArchiveForm::Objects && compressions.contains(&Compression::None) {
        // An archive of objects has one form for all, and every HIP reads plain code.
        return for_all(
            Compression::None,
            "its archives are plain, as one of its bundles is",
        );
    }
    if compresses_plain {
        log::debug!(
            "{}: its archives use zstd, for a deflated package or as `compression` says",
            path.display()
        );
    } else {
        log::debug!(
            "{}: each bundle keeps its form, which its HIP is known to read",
            path.display()
        );
    }
    Ok(compressions)
}

/// Whether a binary needs HIP 6.2 once some of its code is compressed, although it ran on any HIP 6 when fat.
pub(super) fn compression_needs_hip_6_2(fat: &Fat, loader: Loader) -> bool {
    loader == Loader::Resolver
        && matches!(fat.needs.hip(), Some((_, 6)))
        && !fat.bundles.iter().any(Bundle::is_zstd)
}
