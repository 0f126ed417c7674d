//! What code each wrapper of a binary gets on a device, as a hash.

use crate::binary::{
    CodeFile, DeviceCode, Installation, Library, OpenArchive, Split, read_entries, strip,
};
use crate::error::{At, Error, Result};
use crate::fs::Phase;
use crate::ops::inspect::chosen_objects;
use crate::targets::Targets;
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
        Self::read_chosen(files, |_| true)
    }

    /// Like [`read`](Self::read), for the archives whose real path `is_chosen`.
    pub fn read_chosen(
        files: &[CodeFile],
        is_chosen: impl Fn(&Path) -> bool + Sync,
    ) -> (Self, Vec<Error>) {
        let _phase = Phase::start("reading archives");
        let mut libraries: BTreeMap<&Path, &Library> = BTreeMap::new();
        for file in files {
            for path in file.archives() {
                libraries.insert(path, &file.library);
            }
        }
        let results = Vec::from_iter(libraries)
            .into_par_iter()
            .with_max_len(1)
            .filter(|(path, _)| is_chosen(path))
            .map(|(path, library)| (path, IntactArchive::read(path, library)));
        let mut intact = HashMap::new();
        let mut faults = Vec::new();
        for (path, result) in results.collect::<Vec<_>>() {
            match result {
                Ok(archive) => {
                    intact.insert(path.to_owned(), archive);
                }
                Err(error) => faults.push(error),
            }
        }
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
        let mut distinct = BTreeMap::new();
        for (_, _, entry) in archive.entries() {
            distinct.insert((entry.place(), entry.whole().original_size), entry);
        }
        let entries = distinct.into_values().map(|entry| (entry.place(), entry));
        let hashes = read_entries(&archive, path, entries, |place, code| {
            Ok((place, hash(code)))
        })?;
        Ok(Self {
            archive,
            hashes: hashes.into_iter().collect(),
        })
    }
}

/// The hash of each object without its debug data, by the object's own hash.
pub(super) type StrippedHashes = HashMap<u128, u128>;

pub(super) enum Served<'a> {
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

pub(super) struct SplitCode<'a> {
    split: &'a Split,
    archives: Vec<(&'a InstalledArchive, &'a IntactArchive)>,
}

impl<'a> Served<'a> {
    /// The objects of a fat binary are added to `stripped`.
    pub fn of(
        file: &'a CodeFile,
        intact: &'a IntactArchives,
        targets: &Targets,
        stripped: &mut StrippedHashes,
    ) -> Result<Self> {
        match &file.code {
            DeviceCode::Fat(fat) => Self::of_bundles(file, fat.wrappers.clone(), targets, stripped),
            DeviceCode::Bundles(scan) => Self::of_bundles(
                file,
                (0..scan.bundles.len() as u32).collect(),
                targets,
                stripped,
            ),
            DeviceCode::Split(split) => Ok(Self::of_split(file, split, intact)),
            _ => Err(Error::at(
                &file.input.source,
                "it is no longer a HIP binary",
            )),
        }
    }

    /// `wrappers` has the position of the bundle that each one leads to.
    fn of_bundles(
        file: &CodeFile,
        wrappers: Vec<u32>,
        targets: &Targets,
        stripped: &mut StrippedHashes,
    ) -> Result<Self> {
        let objects = chosen_objects(file, targets)?;
        let hashes = vec![OnceLock::new(); objects.len()];
        let stripped = Mutex::new(stripped);
        file.read_each(&objects, |index, code| {
            let whole = *hashes[index].get_or_init(|| hash(code));
            if let Cow::Owned(code) = strip(code) {
                let hash = hash(&code);
                stripped.lock().unwrap().insert(whole, hash);
            }
            Ok(())
        })?;
        let mut bundles = vec![Vec::new(); file.bundles().len()];
        for (object, hash) in objects.into_iter().zip(hashes) {
            if let Some(hash) = hash.into_inner()
                && object.target != TargetId::unknown()
            {
                bundles[object.bundle as usize].push((object.target, hash));
            }
        }
        let wrappers = wrappers.into_iter().map(Some).collect();
        Ok(Self::Bundles { wrappers, bundles })
    }

    fn of_split(file: &'a CodeFile, split: &'a Split, intact: &'a IntactArchives) -> Self {
        let Some(served) = file.installation().and_then(Installation::served) else {
            return Self::Loaded(SplitCode::new(split, &file.installed, intact));
        };
        let mut bundles = Vec::new();
        for objects in served {
            let mut bundle = Vec::new();
            for code in objects {
                // An archive that is not intact has been reported as damaged.
                if let Some(archive) = intact.0.get(&code.archive.real)
                    && let Some(&hash) = archive.hashes.get(&code.place)
                {
                    bundle.push((code.target, hash));
                }
            }
            bundles.push(bundle);
        }
        Self::Bundles {
            wrappers: split.wrappers.clone(),
            bundles,
        }
    }

    pub fn wrappers(&self) -> usize {
        match self {
            Self::Bundles { wrappers, .. } => wrappers.len(),
            Self::Loaded(code) => code.split.wrappers.len(),
        }
    }

    pub fn targets(&self) -> BTreeSet<TargetId> {
        match self {
            Self::Bundles { bundles, .. } => bundles
                .iter()
                .flatten()
                .map(|(target, _)| target.clone())
                .collect(),
            Self::Loaded(code) => code.targets(),
        }
    }

    /// For each wrapper, the hash of the code that it gets on `device`.
    pub fn hashes(&self, device: &TargetId) -> Vec<Option<u128>> {
        match self {
            Self::Bundles { wrappers, bundles } => {
                let select = |position: &Option<u32>| {
                    let bundle = bundles.get((*position)? as usize)?;
                    let chosen = lookup::select(bundle.iter().map(|(target, _)| target), device)?;
                    let (_, hash) = bundle[chosen];
                    Some(hash)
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
        let mut archives = Vec::new();
        for archive in installed {
            if let Some(read) = intact.0.get(&archive.real) {
                archives.push((archive, read));
            }
        }
        Self { split, archives }
    }

    fn key(&self, index: u32) -> String {
        Marker::key(&self.split.marker.kernel_name, index)
    }

    fn targets(&self) -> BTreeSet<TargetId> {
        let listed = self
            .archives
            .iter()
            .flat_map(|(_, read)| read.archive.targets());
        listed.filter_map(|target| target.parse().ok()).collect()
    }

    /// What each wrapper gets from a loader that gives up after `tries` matching archives.
    fn hashes(&self, device: &TargetId, tries: usize) -> Vec<Option<u128>> {
        let candidates = lookup::candidates_for(device);
        let opened = self.opened_for(&candidates);
        let archives: Vec<_> = opened.iter().map(|read| &*read.archive).collect();
        let matches: Vec<_> = lookup::matches(&archives, &candidates)
            .take(tries)
            .collect();
        let load = |index: u32| {
            let key = self.key(index);
            for &(position, target) in &matches {
                if let Some(entry) = archives[position].entry(&key, target) {
                    return Some(opened[position].hashes[&entry.place()]);
                }
            }
            None
        };
        self.split
            .wrappers
            .iter()
            .map(|index| index.and_then(load))
            .collect()
    }

    /// The archives that a loader opens for these `candidates`, in its order.
    fn opened_for(&self, candidates: &[String]) -> Vec<&'a IntactArchive> {
        let marker = &self.split.marker;
        let mut ranked = Vec::new();
        for &(installed, read) in &self.archives {
            let rank = match &installed.target {
                Some(target) => candidates
                    .iter()
                    .position(|name| *target == marker.label(name)),
                None => Some(0),
            };
            if let Some(rank) = rank {
                ranked.push(((installed.search_path, rank), read));
            }
        }
        ranked.sort_by_key(|&(order, _)| order);
        ranked.into_iter().map(|(_, read)| read).collect()
    }
}

/// Checks that each wrapper of a split binary leads to its code. Returns whether any `chosen` device gets some.
pub(super) fn check(file: &CodeFile, intact: &IntactArchives, chosen: &Targets) -> Result<bool> {
    let Some(split) = file.split() else {
        return Ok(false);
    };
    let installed = &file.installed;
    let fault = |cause: String| Err(Error::at(&file.input.source, cause));
    let code = SplitCode::new(split, installed, intact);
    // An archive that is missing or damaged has been reported as that.
    let is_readable = !installed.is_empty() && code.archives.len() == installed.len();
    for (wrapper, index) in split.wrappers.iter().enumerate() {
        let Some(key) = index.map(|index| code.key(index)) else {
            return fault(format!("wrapper {wrapper} does not point at the marker"));
        };
        if is_readable
            && !code
                .archives
                .iter()
                .any(|(_, read)| read.archive.has_name(&key))
        {
            return fault(format!(
                "wrapper {wrapper} finds no code: no archive has {key}"
            ));
        }
    }

    let served = Served::of_split(file, split, intact);
    let mut reachable = false;
    for device in devices(&served.targets(), chosen)? {
        let first = served.hashes(&device);
        if let Served::Loaded(code) = &served {
            let any = code.hashes(&device, usize::MAX);
            if let Some(wrapper) = (0..first.len()).find(|&wrapper| first[wrapper] != any[wrapper])
            {
                return fault(format!(
                    "on {device}, an archive without the code of wrapper {wrapper} hides one that \
has it"
                ));
            }
        }
        reachable |= first.iter().any(Option::is_some);
    }
    Ok(reachable)
}

/// Every kind of device, among the `chosen`, that code for `targets` runs on and treats differently.
pub(super) fn devices(targets: &BTreeSet<TargetId>, chosen: &Targets) -> Result<Vec<TargetId>> {
    let mut processors = BTreeSet::<Processor>::new();
    for target in targets {
        processors.insert(target.processor().clone());
        processors.extend(target.processor().served());
    }
    let mut devices = Vec::new();
    for processor in processors {
        for device in lookup::devices(&processor, targets.iter().chain(chosen.named()))? {
            if &device == TargetId::spirv() || chosen.includes(&device) {
                devices.push(device);
            }
        }
    }
    Ok(devices)
}
