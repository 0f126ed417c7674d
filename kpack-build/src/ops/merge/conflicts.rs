//! The ways in which shards of the same files can still not be joined.

use crate::binary::Split;
use crate::binary::open_archive;
use crate::binary::{CodeFile, DeviceCode, Kernels};
use crate::config::PackageName;
use crate::engine::parse_name;
use crate::error::{At, Error, ErrorKind, Result};
use crate::fs::Input;
use crate::fs::c_strings_with;
use crate::fs::{same_contents_from, same_entry};
use kpack_format::Marker;
use kpack_format::target::generic_of;
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

/// With `-fgpu-rdc`, clang makes static kernels and variables external under a name with these and a
/// hash of the command line, which holds the targets.
const EXTERNALISED: [&[u8]; 2] = [b".intern.", b".static."];

/// A file of the result, and the shard that it comes from.
pub(super) struct Chosen<'a> {
    pub shard: &'a Path,
    pub package: PackageName,
    pub input: Input,
    /// For a split binary, the file, and the names of its kernels if there are several shards.
    pub binary: Option<(CodeFile, Option<Kernels>)>,
    /// For an archive, the path of its binary.
    pub owner: Option<PathBuf>,
}

impl Chosen<'_> {
    pub fn split(&self) -> Option<&Split> {
        if let DeviceCode::Split(split) = &self.binary.as_ref()?.0.code {
            Some(split)
        } else {
            None
        }
    }

    /// Whether it has the bytes of `other`. Two archives may differ in the identity of their binary.
    pub fn equals(&self, other: &Self) -> Result<bool> {
        if self.owner.is_none() || other.owner.is_none() {
            return same_entry(&self.input, &other.input);
        }
        same_contents_from(
            &self.input.open()?,
            &other.input.open()?,
            kpack_wire::seal::IDENTITY.end as u64,
        )
    }
}

pub(crate) fn conflict(path: &Path, a: &Path, b: &Path, cause: &str) -> Error {
    Error::at(path, format!("the shards {} and {} disagree: {cause}", a.display(), b.display()))
        .of_kind(ErrorKind::Conflict)
}

/// Fails if a processor needs generic code that only another shard built. Its own archive would lack that code,
/// and some loaders stop at the first archive.
pub(super) fn check_closure(
    files: &BTreeMap<PathBuf, Chosen<'_>>,
    shared: &HashMap<PathBuf, BTreeMap<String, String>>,
) -> Result<()> {
    let archives = files.iter().filter(|(path, _)| parse_name(path).is_some());
    let members = archives.filter_map(|(path, own)| {
        let (start, label) = path.file_stem()?.to_str()?.rsplit_once('_')?;
        let marker =
            Marker { shared: shared.get(own.owner.as_ref()?)?.clone(), ..Marker::default() };
        let generic =
            |processor: &str| {
                files.get(&path.with_file_name(format!(
                    "{start}_{}.kpack",
                    marker.label(generic_of(processor)?)
                )))
            };
        Some(
            marker
                .processors_in(label)
                .into_iter()
                .filter_map(|it| Some((path, own, it.to_owned(), generic(it)?)))
                .collect::<Vec<_>>(),
        )
    });
    for (path, own, processor, generic) in
        members.flatten().filter(|(_, own, _, generic)| generic.shard != own.shard)
    {
        let is_for = |name: Option<&str>, target: &str| target.split(':').next() == name;
        let (native, other) =
            (open_archive(&own.input.source)?, open_archive(&generic.input.source)?);
        let served: std::collections::HashSet<&str> = native
            .entries()
            .filter(|(_, target, _)| is_for(Some(&processor), target))
            .map(|(key, ..)| key)
            .collect();
        if let Some((key, ..)) = other.entries().find(|(key, target, _)| {
            is_for(generic_of(&processor), target) && !served.contains(key)
        }) {
            let cause =
                format!("only the second has generic code for {key}, which {processor} needs");
            return Err(conflict(path, own.shard, generic.shard, &cause)
                .with_ways(&["Build the processor and its generic code in one shard."]));
        }
    }
    Ok(())
}

/// Checks that the first shard's binary can run the other's code.
pub(super) fn check_hosts(first: &Chosen<'_>, other: &Chosen<'_>) -> Result<()> {
    let fail = |cause: &str| Err(conflict(&first.input.path, first.shard, other.shard, cause));
    let [a, b] = [first, other].map(|it| it.split().expect("both are split"));
    if let [Some((_, Some(ours))), Some((_, Some(theirs)))] = [&first.binary, &other.binary]
        && let Some(cause) = ours.mismatch(theirs)
    {
        return fail(&cause).map_err(|it| it.with_ways(Kernels::WAYS));
    }
    let folders = |split: &Split| {
        split
            .marker
            .search_paths
            .iter()
            .map(|it| Path::new(it).parent().map(Path::to_owned))
            .collect::<Vec<_>>()
    };
    if a.marker.kernel_name != b.marker.kernel_name || folders(a) != folders(b) {
        return fail("it looks for its archives in different places");
    }
    let names =
        |it: &Chosen<'_>| c_strings_with(&it.input.open()?, &EXTERNALISED).at(&it.input.source);
    let is_hashed = |name: &&String| {
        name.rsplit('.')
            .next()
            .is_some_and(|it| it.len() >= 8 && it.bytes().all(|it| it.is_ascii_hexdigit()))
    };
    match names(first)?.symmetric_difference(&names(other)?).find(is_hashed) {
        None => Ok(()),
        Some(name) => fail(&format!("only one has the kernel name {name}")).map_err(|it| {
            it.with_ways(&["With -fgpu-rdc, the hash in that name differs per target. Give each source file a fixed -cuid=."])
        }),
    }
}
