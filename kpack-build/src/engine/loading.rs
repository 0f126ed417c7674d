//! Which binaries get the resolver, and how their code is stored so that their HIP can read it.

use super::item::Item;
use super::options::Options;
use crate::binary::runtime::{FIRST_MAJOR, is_runtime};
use crate::binary::{Fat, Loader, Runtime};
use crate::error::{Error, Result};
use crate::fs::Kind;
use kpack_format::archive::Compression;
use std::path::Path;

/// The HIP runtimes in the tree, and the one that the build found.
pub(super) fn runtimes<'a>(items: &'a [Item], options: &'a Options) -> Vec<&'a Path> {
    let files = items
        .iter()
        .map(|item| &item.input)
        .filter(|input| input.stat.kind == Kind::File && input.is_on_disk());
    let own = files.map(|input| input.source.as_path()).filter(|path| is_runtime(path));
    own.chain(options.runtime_library.as_deref()).collect()
}

/// Chooses what will find the archives of `fat`. `runtime` says whether the known HIP runtimes have kpack.
pub(super) fn loader(fat: &Fat, runtime: &Runtime, options: &Options) -> Loader {
    // Another binary may have brought `librocm_kpack` into the process, though this one's HIP never asks it.
    let needs_resolver = fat.has_spirv() || matches!(fat.needs.hip(), Some((_, ..FIRST_MAJOR)));
    let is_left_out = options.assume_runtime || (*runtime == Runtime::Yes && !needs_resolver);
    match fat.can_have_resolver() && (options.compat || !is_left_out) {
        false => Loader::Runtime,
        true if needs_resolver => Loader::Resolver,
        true => Loader::Either,
    }
}

/// Chooses how the code of `fat` is stored. The resolver cannot decompress, so zstd archives need a HIP that
/// can, which means 6.2 or later.
pub(super) fn compression(
    path: &Path,
    fat: &Fat,
    loader: Loader,
    options: &Options,
) -> Result<Compression> {
    let major = fat.needs.hip().map(|(_, major)| major);
    let reads_zstd = loader == Loader::Runtime
        || major >= Some(FIRST_MAJOR)
        || fat.bundles.iter().any(|it| it.is_compressed());
    match options.config.compression {
        Some(Compression::Zstd { .. }) if !reads_zstd && matches!(major, Some(..6)) => {
            Err(Error::settings("it needs HIP 5, which cannot read zstd archives")
                .with_ways(&["Remove `compression` from kpack.toml."])
                .or_at(path))
        }
        Some(chosen) => Ok(chosen),
        None if reads_zstd => Ok(Compression::Zstd { level: options.config.level }),
        None => Ok(Compression::None),
    }
}

/// Whether the split binary needs HIP 6.2, although the fat one ran on any HIP 6.
pub(super) fn needs_hip_6_2(fat: &Fat, loader: Loader, compression: Compression) -> bool {
    loader != Loader::Runtime
        && compression != Compression::None
        && matches!(fat.needs.hip(), Some((_, 6)))
        && !fat.bundles.iter().any(|it| it.is_compressed())
}
