//! What is installed of a split binary's code, and whether a tree's packages are whole.

use super::library::{Library, OpenArchive, may_have_debug_data};
use super::split::Split;
use crate::error::{At, Error, ErrorKind, Result};
use crate::fs::Input;
use crate::targets::Targets;
use kpack_format::bundle::EntryKind;
use kpack_format::installed::InstalledArchive;
use kpack_format::{Marker, Processor, TargetId};
use kpack_resolver::forecast::{Forecast, Use};
use kpack_wire::verdict::{self, State};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

/// The archives that one split binary leads to.
#[derive(Debug)]
pub(crate) struct Installation {
    binary: PathBuf,
    marker: Marker,
    /// Each archive, opened, or the error that shows it to be damaged or another binary's.
    archives: Vec<(InstalledArchive, Result<Arc<OpenArchive>>)>,
    /// For a binary with the resolver, what that makes of the archives.
    forecast: Option<Forecast>,
}

/// One code object that the resolver hands to HIP.
pub(crate) struct ServedCode<'a> {
    pub target: TargetId,
    pub archive: &'a InstalledArchive,
    /// Its ordinal in that archive, and its offset in the frame.
    pub place: (u32, u64),
}

/// Whether one binary has its code for one GPU.
#[derive(Debug)]
pub(crate) enum Verdict<'a> {
    Served,
    NotBuilt,
    /// The archive of this processor is not installed.
    Missing(String),
    Damaged(&'a Error),
}

impl Installation {
    pub fn new(
        binary: &Input,
        split: &Split,
        archives: &[InstalledArchive],
        library: &Library,
    ) -> Self {
        let open = |it: &InstalledArchive| {
            let archive = library.open(&it.real)?;
            archive
                .check_fit(&split.marker, it.target.as_ref(), split.bundles())
                .at(&it.real)?;
            Ok(archive)
        };
        let forecast = split.needs.resolver.and_then(|_| forecast(split, archives));
        let mut archives: Vec<_> = archives.iter().map(|it| (it.clone(), open(it))).collect();
        let uses = forecast.iter().flat_map(|forecast| &forecast.archives);
        for ((installed, archive), used) in archives.iter_mut().zip(uses) {
            let is_listed = |label: &Processor| {
                let marker = &split.marker;
                marker.packages.is_empty()
                    || marker.packages.keys().any(|it| label == marker.label(it))
            };
            let cause = match used {
                Use::Refused => "the resolver takes it for damaged",
                Use::PassedOver if !installed.processor().is_some_and(is_listed) => {
                    "its binary's marker does not list it, so the resolver never opens it"
                }
                Use::Served | Use::PassedOver => continue,
            };
            if archive.is_ok() {
                *archive = Err(Error::at(&installed.real, cause));
            }
        }
        Self {
            binary: binary.source.clone(),
            marker: split.marker.clone(),
            archives,
            forecast,
        }
    }

    /// If the binary has the resolver: for each bundle, the objects that HIP gets.
    pub fn served(&self) -> Option<Vec<Vec<ServedCode<'_>>>> {
        let mut bundles = Vec::new();
        for objects in &self.forecast.as_ref()?.bundles {
            let mut bundle = Vec::new();
            for object in objects {
                if let Some(target) = EntryKind::of(&object.entry_id).target() {
                    bundle.push(ServedCode {
                        target: target.clone(),
                        archive: &self.archives[object.archive].0,
                        place: (object.ordinal, object.frame_offset),
                    });
                }
            }
            bundles.push(bundle);
        }
        Some(bundles)
    }

    /// The error of each archive that is damaged, or is another binary's.
    pub fn damaged(&self) -> impl Iterator<Item = &Error> {
        self.archives
            .iter()
            .filter_map(|(_, archive)| archive.as_ref().err())
    }

    pub fn whole(&self) -> impl Iterator<Item = (&InstalledArchive, &OpenArchive)> {
        self.archives
            .iter()
            .filter_map(|(installed, archive)| Some((installed, &**archive.as_ref().ok()?)))
    }

    /// Whether any archive has debug data, or is too old to say.
    pub fn may_have_debug_data(&self) -> bool {
        self.whole()
            .any(|(_, archive)| may_have_debug_data(archive))
    }

    /// The archives that a loader opens for `processor`. An archive without a processor in its name serves
    /// every target that it lists.
    fn of<'a>(&'a self, processor: &[u8]) -> impl Iterator<Item = &'a Result<Arc<OpenArchive>>> {
        let is_its = move |target: &str| {
            target
                .split(':')
                .next()
                .is_some_and(|it| it.as_bytes() == processor)
        };
        let fits =
            move |(installed, archive): &&(InstalledArchive, Result<Arc<OpenArchive>>)| match (
                installed.processor(),
                archive,
            ) {
                (Some(label), _) => self.marker.processors_in(label).into_iter().any(is_its),
                (None, Ok(archive)) => archive.targets().iter().any(|it| is_its(it)),
                (None, Err(_)) => true,
            };
        self.archives
            .iter()
            .filter(fits)
            .map(|(_, archive)| archive)
    }

    fn damage(&self, processor: &[u8]) -> Option<&Error> {
        self.of(processor)
            .find_map(|archive| archive.as_ref().err())
    }

    /// Whether the binary has its code for `gpu`, by the rule that the loaders follow too.
    pub fn judge(&self, gpu: &str) -> Verdict<'_> {
        let state = |processor: &[u8]| match &self.forecast {
            Some(forecast) => {
                let processor = String::from_utf8_lossy(processor);
                forecast
                    .states
                    .get(self.marker.label(&processor))
                    .copied()
                    .unwrap_or(State::Absent)
            }
            None if self.of(processor).next().is_none() => State::Absent,
            None if self.damage(processor).is_some() => State::Damaged,
            None => State::Whole,
        };
        let is_built = |processor: &[u8]| {
            str::from_utf8(processor).is_ok_and(|it| self.marker.packages.contains_key(it))
        };
        match verdict::judge(gpu.as_bytes(), is_built, state) {
            verdict::Verdict::Served(_) => Verdict::Served,
            verdict::Verdict::Missing(processor) => {
                Verdict::Missing(String::from_utf8_lossy(processor).into())
            }
            // Other tools do not record what they built, so an archive that is not there may be missing.
            verdict::Verdict::NotBuilt if self.marker.packages.is_empty() => {
                Verdict::Missing(gpu.to_owned())
            }
            verdict::Verdict::NotBuilt => Verdict::NotBuilt,
            verdict::Verdict::Damaged(processor) => {
                Verdict::Damaged(self.damage(processor).expect("it is damaged"))
            }
        }
    }

    /// The processors that the binary was built for, with their packages. `is_there` chooses those whose
    /// archives are installed, or the others.
    pub fn built(&self, is_there: bool) -> impl Iterator<Item = (&String, &String)> {
        self.marker.packages.iter().filter(move |(processor, _)| {
            self.of(processor.as_bytes()).next().is_some() == is_there
        })
    }

    /// The binary's damaged archives, and those that it lacks for `gpus`. With `may_have_none`, having no
    /// archive is fine if the binary was built only for other GPUs.
    fn faults(&self, gpus: &BTreeSet<&str>, may_have_none: bool) -> Vec<Error> {
        let missing = gpus.iter().filter_map(|gpu| {
            if let Verdict::Missing(it) = self.judge(gpu) {
                Some(it)
            } else {
                None
            }
        });
        let missing: BTreeSet<String> = missing.collect();
        let lacking =
            |cause: String| Error::at(&self.binary, cause).of_kind(ErrorKind::MissingArchive);
        if self.archives.is_empty() && !(may_have_none && missing.is_empty()) {
            let path = self.marker.main_path();
            let cause = format!(
                "no archive matches {path}: its archives are missing, or are from another build"
            );
            return vec![lacking(cause).with_ways(&[
                "Install the package for at least one GPU family, from the same build.",
            ])];
        }
        let missing = missing
            .iter()
            .map(|processor| match self.marker.packages.get(processor) {
                Some(package) => {
                    format!("its {processor} archive, of the package {package}, is missing")
                }
                None => format!("its {processor} archive is missing, or was never built"),
            });
        self.damaged()
            .cloned()
            .chain(missing.map(lacking))
            .collect()
    }
}

/// Runs the resolver's code over the `archives` of `split`.
fn forecast(split: &Split, archives: &[InstalledArchive]) -> Option<Forecast> {
    let labels: Vec<String> = archives
        .iter()
        .map(|it| {
            it.target
                .as_ref()
                .map(TargetId::to_string)
                .unwrap_or_default()
        })
        .collect();
    let files: Vec<_> = labels
        .iter()
        .zip(archives)
        .map(|(label, it)| (label.as_str(), it.real.as_path()))
        .collect();
    let bundles = (split.bundles() as usize).min(split.wrappers.len()).max(1);
    Forecast::new(&split.marker.to_bytes(), bundles, &files)
}

/// What is wrong with the split `binaries` of one tree. A package is installed whole or not at all: if
/// one of its archives is there, every binary must have its code for each of that package's processors.
/// The same holds for the `chosen` GPUs.
pub(crate) fn faults(binaries: &[&Installation], chosen: &Targets) -> Vec<Error> {
    let installed: BTreeSet<_> = binaries
        .iter()
        .flat_map(|it| it.built(true))
        .map(|(_, package)| package)
        .collect();
    let is_chosen = |processor: &str| {
        !chosen.0.is_empty() && processor.parse().is_ok_and(|it| chosen.includes(&it))
    };
    let built = binaries.iter().flat_map(|it| &it.marker.packages);
    let wanted =
        built.filter(|(processor, package)| installed.contains(package) || is_chosen(processor));
    let named: BTreeSet<&str> = chosen.named().map(|it| it.processor().as_str()).collect();
    let mut gpus: BTreeSet<&str> = wanted
        .map(|(processor, _)| processor.as_str())
        .chain(named.iter().copied())
        .collect();
    // Every family depends on SPIR-V.
    let spirv = Processor::SPIRV;
    gpus.extend((!gpus.is_empty()).then_some(spirv.as_str()));
    let faults = |it: &&Installation| match it.marker.packages.is_empty() {
        true => it.faults(&named, false),
        false => it.faults(&gpus, !gpus.is_empty()),
    };
    binaries.iter().flat_map(faults).collect()
}
