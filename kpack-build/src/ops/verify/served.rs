//! What code each wrapper of a binary gets on a device, as a hash.

use crate::binary::{
    CodeFile, DeviceCode, Installation, Library, OpenArchive, Split, read_entries, strip,
};
use crate::config::Targets;
use crate::error::{At, Error, Result};
use crate::ops::inspect::chosen_objects;
use kpack_format::installed::InstalledArchive;
use kpack_format::{Marker, Processor, TargetId, hash, lookup};
use rayon::prelude::*;
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

/// The intact archives, by real path. Each is decoded once, however many binaries use it.
pub(crate) struct IntactArchives(HashMap<PathBuf, IntactArchive>);

struct IntactArchive {
    archive: Arc<OpenArchive>,
    /// The hash of each object, by its ordinal and its offset in the frame.
    hashes: HashMap<(u32, u64), u128>,
}

impl IntactArchives {
    /// Also returns the fault of each archive that is not intact.
    pub fn read(files: &[CodeFile]) -> (Self, Vec<Error>) {
        let paths: BTreeMap<&Path, &CodeFile> = files
            .iter()
            .flat_map(|file| file.archives().into_iter().map(move |path| (path, file)))
            .collect();
        let (intact, faults) = paths.into_par_iter().partition_map(|(path, file)| {
            match IntactArchive::read(path, &file.library) {
                Ok(read) => rayon::iter::Either::Left((path.to_owned(), read)),
                Err(error) => rayon::iter::Either::Right(error),
            }
        });
        (Self(intact), faults)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

impl IntactArchive {
    fn read(path: &Path, library: &Library) -> Result<Self> {
        let archive = library.open(path)?;
        archive.check_bundle_headers().at(path)?;
        // An archive lists the same code under each target that it serves.
        let distinct: BTreeMap<_, _> = archive
            .entries()
            .map(|(.., it)| ((it.place(), it.whole().original_size), it))
            .collect();
        let entries = distinct.into_values().map(|it| (it.place(), it));
        let hashes = read_entries(&archive, path, entries, |place, code| Ok((place, hash(code))))?;
        Ok(Self { archive, hashes: hashes.into_iter().collect() })
    }
}

pub(crate) enum Served<'a> {
    /// HIP gets bundles, from a fat binary or from the resolver.
    Bundles {
        /// The position of each wrapper's bundle.
        wrappers: Vec<Option<u32>>,
        /// Each bundle's targets with their hashes, in header order.
        bundles: Vec<Vec<(TargetId, u128)>>,
    },
    /// HIP asks `librocm_kpack` for each object.
    Loaded(SplitCode<'a>),
}

pub(crate) struct SplitCode<'a> {
    split: &'a Split,
    archives: Vec<(&'a InstalledArchive, &'a IntactArchive)>,
}

impl<'a> Served<'a> {
    /// For a fat binary, `stripped` gets the hash of each object without its debug data, by the object's own.
    pub fn of(
        file: &'a CodeFile,
        intact: &'a IntactArchives,
        targets: &Targets,
        stripped: &Mutex<HashMap<u128, u128>>,
    ) -> Result<Self> {
        let fat = match &file.code {
            DeviceCode::Fat(fat) => fat,
            DeviceCode::Split(split) => {
                return Ok(Self::of_split(file, split, &file.installed, intact));
            }
            _ => return Err(Error::at(&file.input.source, "it is no longer a HIP binary")),
        };
        let objects = chosen_objects(file, targets)?;
        let hashes = vec![OnceLock::new(); objects.len()];
        file.read_each(&objects, |index, code| {
            let whole = *hashes[index].get_or_init(|| hash(code));
            if let Cow::Owned(code) = strip(code) {
                let hash = hash(&code);
                stripped.lock().unwrap().insert(whole, hash);
            }
            Ok(())
        })?;
        let mut bundles = vec![Vec::new(); fat.bundles.len()];
        for (object, hash) in objects.iter().zip(hashes) {
            bundles[object.bundle as usize].extend(
                hash.into_inner()
                    .filter(|_| object.target.processor().as_str() != "unknown")
                    .map(|it| (object.target.clone(), it)),
            );
        }
        Ok(Self::Bundles { wrappers: fat.wrappers.iter().copied().map(Some).collect(), bundles })
    }

    fn of_split(
        file: &CodeFile,
        split: &'a Split,
        installed: &'a [InstalledArchive],
        intact: &'a IntactArchives,
    ) -> Self {
        let Some(served) = file.installation().and_then(Installation::served) else {
            return Self::Loaded(SplitCode::new(split, installed, intact));
        };
        let mut bundles = Vec::new();
        for objects in served {
            // An archive that is not intact has been reported as damaged.
            let hashes = objects.into_iter().filter_map(|code| {
                Some((code.target, *intact.0.get(&code.archive.real)?.hashes.get(&code.place)?))
            });
            bundles.push(hashes.collect());
        }
        Self::Bundles { wrappers: split.wrappers.clone(), bundles }
    }

    pub fn wrappers(&self) -> usize {
        match self {
            Self::Bundles { wrappers, .. } => wrappers.len(),
            Self::Loaded(code) => code.split.wrappers.len(),
        }
    }

    pub fn targets(&self) -> BTreeSet<TargetId> {
        match self {
            Self::Bundles { bundles, .. } => {
                bundles.iter().flatten().map(|(target, _)| target.clone()).collect()
            }
            Self::Loaded(code) => code.targets(),
        }
    }

    /// For each wrapper, the hash of the code that it gets on `device`.
    pub fn hashes(&self, device: &TargetId) -> Vec<Option<u128>> {
        match self {
            Self::Bundles { wrappers, bundles } => {
                let select = |position: &Option<u32>| {
                    let bundle = bundles.get((*position)? as usize)?;
                    Some(bundle[lookup::select(bundle.iter().map(|(target, _)| target), device)?].1)
                };
                wrappers.iter().map(select).collect()
            }
            Self::Loaded(code) => code.hashes(device, 1),
        }
    }
}

impl<'a> SplitCode<'a> {
    fn new(
        split: &'a Split,
        installed: &'a [InstalledArchive],
        intact: &'a IntactArchives,
    ) -> Self {
        let archives =
            installed.iter().filter_map(|it| Some((it, intact.0.get(&it.real)?))).collect();
        Self { split, archives }
    }

    fn key(&self, index: u32) -> String {
        Marker::key(&self.split.marker.kernel_name, index)
    }

    fn targets(&self) -> BTreeSet<TargetId> {
        let listed = self.archives.iter().flat_map(|(_, it)| it.archive.targets());
        listed.filter_map(|target| target.parse().ok()).collect()
    }

    /// What each wrapper gets from a loader that gives up after `tries` matching archives.
    fn hashes(&self, device: &TargetId, tries: usize) -> Vec<Option<u128>> {
        let candidates = lookup::candidates_for(device);
        let place = |archive: &InstalledArchive| match &archive.target {
            Some(target) => candidates.iter().position(|it| *target == self.split.marker.label(it)),
            None => Some(0),
        };
        let mut open: Vec<_> = self
            .archives
            .iter()
            .filter_map(|(it, read)| Some(((it.search_path, place(it)?), *read)))
            .collect();
        open.sort_by_key(|(order, _)| *order);
        let archives: Vec<_> = open.iter().map(|(_, it)| &*it.archive).collect();
        let matches: Vec<_> = lookup::matches(&archives, &candidates).take(tries).collect();
        let load = |key: String| {
            matches.iter().find_map(|&(at, target)| {
                Some(open[at].1.hashes[&archives[at].entry(&key, target)?.place()])
            })
        };
        self.split.wrappers.iter().map(|index| load(self.key((*index)?))).collect()
    }
}

/// Checks that each wrapper of a split binary leads to its code. Returns whether any `chosen` device gets some.
pub(super) fn check(file: &CodeFile, intact: &IntactArchives, chosen: &Targets) -> Result<bool> {
    let Some(split) = file.split() else { return Ok(false) };
    let installed = &file.installed;
    let fault = |cause: String| Err(Error::at(&file.input.source, cause));
    let code = SplitCode::new(split, installed, intact);
    // An archive that is missing or damaged has been reported as that.
    let is_readable = !installed.is_empty() && code.archives.len() == installed.len();
    for (wrapper, index) in split.wrappers.iter().enumerate() {
        let Some(key) = index.map(|index| code.key(index)) else {
            return fault(format!("wrapper {wrapper} does not point at the marker"));
        };
        if is_readable && !code.archives.iter().any(|(_, it)| it.archive.has_name(&key)) {
            return fault(format!("wrapper {wrapper} finds no code: no archive has {key}"));
        }
    }

    let served = Served::of_split(file, split, installed, intact);
    let mut reachable = false;
    for device in devices(&served.targets(), chosen)? {
        let first = served.hashes(&device);
        if let Served::Loaded(code) = &served
            && let Some(wrapper) = first
                .iter()
                .zip(code.hashes(&device, usize::MAX))
                .position(|(first, any)| *first != any)
        {
            return fault(format!(
                "on {device}, an archive without the code of wrapper {wrapper} hides one that has it"
            ));
        }
        reachable |= first.iter().any(Option::is_some);
    }
    Ok(reachable)
}

/// Every kind of device, among the `chosen`, that code for `targets` runs on and treats differently.
pub(super) fn devices(targets: &BTreeSet<TargetId>, chosen: &Targets) -> Result<Vec<TargetId>> {
    let named = || targets.iter().chain(chosen.named());
    let own = targets.iter().map(TargetId::processor);
    let processors: BTreeSet<Processor> =
        own.flat_map(|it| it.served().chain([it.clone()])).collect();
    let mut devices = Vec::new();
    for processor in processors {
        devices.extend(
            lookup::devices(&processor, named())?
                .into_iter()
                .filter(|it| it == TargetId::spirv() || chosen.includes(it)),
        );
    }
    Ok(devices)
}
