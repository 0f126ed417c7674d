//! Which code object a device gets: from a bundle, and from archives.
//!
//! [`select`] is what HIP does with a fat binary. [`close`] lists a processor's archive so that a
//! loader, which follows [`archive_paths`] and [`matches`](fn@matches), arrives at the same object.

use crate::archive::Archive;
use crate::error::{Error, ErrorKind, Result};
use crate::marker::Marker;
use crate::processor::Processor;
use crate::processor::generic_of;
pub use crate::target::ISA_PREFIX;
use crate::target::TargetId;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// AMD GPUs have two features. Each further one triples the entries of an archive.
const MAX_FEATURES: usize = 4;

/// The position in `bundle` of the object that `device` runs: the first native one whose features
/// suit it, or else the first such generic one.
pub fn select<'a, B>(bundle: B, device: &TargetId) -> Option<usize>
where
    B: IntoIterator<Item = &'a TargetId> + Clone,
{
    let find = |processor: &str| {
        let mut objects = bundle.clone().into_iter();
        objects.position(|object| object.processor() == processor && object.features_suit(device))
    };
    find(device.processor()).or_else(|| find(generic_of(device.processor())?))
}

/// Every kind of `processor` device that `objects` can tell apart: each combination of `+`, `-`
/// and absent for the features that its native and generic objects mention.
pub fn devices<'a>(
    processor: &Processor,
    objects: impl IntoIterator<Item = &'a TargetId>,
) -> Result<Vec<TargetId>> {
    let generic = generic_of(processor);
    let features: BTreeSet<&str> = objects
        .into_iter()
        .filter(|object| {
            object.processor() == processor || Some(object.processor().as_str()) == generic
        })
        .flat_map(|object| object.features().map(|(name, _)| name))
        .collect();
    if features.len() > MAX_FEATURES {
        let message = format!("the code for {processor} has more than {MAX_FEATURES} features");
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(TargetId::combinations(processor, features))
}

/// One target of a closed archive.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Served {
    /// The target that the archive lists.
    pub device: TargetId,
    /// For each bundle, the position in it of the object that the device gets.
    pub objects: Vec<Option<usize>>,
}

/// Lists, for each of [`devices`], every bundle that serves it.
///
/// Some loaders stop at the first archive and target that fit the device. A closed archive leaves
/// them nothing to miss.
pub fn close(processor: &Processor, bundles: &[Vec<&TargetId>]) -> Result<Vec<Served>> {
    let serve = |device: TargetId| {
        let objects = bundles
            .iter()
            .map(|bundle| select(bundle.iter().copied(), &device));
        Served {
            objects: objects.collect(),
            device,
        }
    };
    Ok(devices(processor, bundles.iter().flatten().copied())?
        .into_iter()
        .map(serve)
        .collect())
}

/// The targets to look for on behalf of `device`, best first. HIP asks for the device's own target
/// and then for its generic.
pub fn candidates_for(device: &TargetId) -> Vec<String> {
    let requests = [Some(device.clone()), device.generic()];
    requests
        .iter()
        .flatten()
        .flat_map(|target| candidates(&target.to_string()))
        .collect()
}

/// The targets to look for when `request` is asked for, best first: each subset of its features,
/// in their given order. `p:a:b` gives `p:a:b`, `p:a`, `p:b`, `p`.
pub fn candidates(request: &str) -> Vec<String> {
    let mut parts = request
        .strip_prefix(ISA_PREFIX)
        .unwrap_or(request)
        .split(':');
    let mut all: Vec<String> = parts
        .next()
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .into_iter()
        .collect();
    for feature in parts.filter(|part| !part.is_empty()).take(2 * MAX_FEATURES) {
        all = all
            .into_iter()
            .flat_map(|head| [format!("{head}:{feature}"), head])
            .collect();
    }
    all
}

/// The files to try, in order, for the binary in `binary_dir`.
pub fn archive_paths(marker: &Marker, binary_dir: &Path, candidates: &[String]) -> Vec<PathBuf> {
    archives_for(marker, binary_dir, candidates)
        .into_iter()
        .map(|(path, _)| path)
        .collect()
}

/// Like [`archive_paths`], and gives each with the target in its name, if it has one.
pub fn archives_for(
    marker: &Marker,
    binary_dir: &Path,
    candidates: &[String],
) -> Vec<(PathBuf, Option<TargetId>)> {
    let mut archives: Vec<(PathBuf, _)> = Vec::new();
    for pattern in &marker.search_paths {
        for candidate in candidates.iter().map(|it| marker.label(it)) {
            let path = binary_dir.join(pattern.replacen(Marker::PLACEHOLDER, candidate, 1));
            if archives.iter().all(|(other, _)| *other != path) {
                archives.push((
                    path,
                    candidate
                        .parse()
                        .ok()
                        .filter(|_| pattern.contains(Marker::PLACEHOLDER)),
                ));
            }
        }
    }
    archives
}

/// The position of each archive that lists a candidate, with that candidate, in search order.
///
/// Loaders of February to July 2026 take only the first. Later ones go on until one has the code.
pub fn matches<'a, S>(
    archives: &'a [&'a Archive<S>],
    candidates: &'a [String],
) -> impl Iterator<Item = (usize, &'a str)> {
    candidates.iter().flat_map(move |candidate| {
        let listing = (0..archives.len()).filter(|&at| archives[at].targets().contains(candidate));
        listing.map(|at| (at, candidate.as_str()))
    })
}
