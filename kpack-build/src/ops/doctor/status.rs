//! Whether one binary runs on one GPU.

use super::runtime::{Hip, Runtimes};
use crate::binary::installation::Verdict;
use crate::binary::{CodeFile, DeviceCode, Installation, Runtime};
use crate::error::Result;
use kpack_format::target::is_generic;
use kpack_format::{Marker, TargetId, lookup};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

/// Whether a binary loads on a GPU, and why not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "status")]
#[non_exhaustive]
pub enum Status {
    /// Every wrapper has code for the GPU.
    Loads,
    /// Some wrappers have no code for the GPU, as in the fat original.
    LoadsInPart {
        /// How many wrappers have code.
        wrappers: usize,
        /// How many wrappers there are.
        of: usize,
    },
    /// The archive for the GPU is not installed.
    Missing {
        /// The archive's path from the binary's folder.
        archive: String,
        /// The package that holds the archive, if the marker names it.
        package: Option<String>,
        /// How to install that package.
        advice: Option<String>,
    },
    /// The archive is there, but it cannot be read or belongs to another binary.
    Damaged {
        /// What is wrong with the archive.
        cause: String,
    },
    /// The binary was built only for other GPUs.
    NotBuilt,
    /// The binary has code for the GPU, but its HIP runtime cannot load that code.
    Runtime {
        /// What the runtime lacks.
        cause: String,
    },
    /// HIP would get a compressed bundle without a hash, and could run another bundle's kernels.
    NoHash {
        /// That, and the cure.
        cause: String,
    },
}

impl Status {
    /// Whether the binary runs as its fat original did.
    pub fn loads(&self) -> bool {
        matches!(self, Self::Loads | Self::LoadsInPart { .. })
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loads => write!(f, "it loads"),
            Self::LoadsInPart { wrappers, of } => {
                write!(
                    f,
                    "it loads, but was built for this GPU only in part ({wrappers} of {of} wrappers)"
                )
            }
            Self::Missing { archive, advice: Some(advice), .. } => {
                write!(f, "{advice} ({archive} is missing)")
            }
            Self::Missing { archive, .. } => {
                write!(f, "{archive} is missing, or was never built")
            }
            Self::Damaged { cause } => {
                write!(f, "its archive is damaged; reinstall its package: {cause}")
            }
            Self::NotBuilt => write!(f, "it was not built for this GPU"),
            Self::Runtime { cause } | Self::NoHash { cause } => f.write_str(cause),
        }
    }
}

/// A fat or split binary, with all that decides its status.
pub(super) struct ExaminedBinary<'a> {
    pub file: &'a CodeFile,
    pub hip: Hip,
    /// Whether it is split, and has no resolver.
    pub needs_kpack: bool,
    installed: Option<&'a Installation>,
    /// For each wrapper, its bundle.
    wrappers: Vec<Option<u32>>,
    /// For each bundle, the targets of the code that is installed.
    bundles: BTreeMap<u32, BTreeSet<TargetId>>,
}

impl<'a> ExaminedBinary<'a> {
    /// `None` for a file that is no binary.
    pub fn new(file: &'a CodeFile, runtimes: &mut Runtimes) -> Result<Option<Self>> {
        let (installed, mut bundles) = (file.installation(), BTreeMap::<_, BTreeSet<_>>::new());
        let (needs, wrappers) = match &file.code {
            DeviceCode::Fat(fat) => {
                bundles.extend((0..).zip(
                    fat.bundles.iter().map(|it| {
                        it.entries.iter().filter_map(|it| it.target().cloned()).collect()
                    }),
                ));
                (&fat.needs, fat.wrappers.iter().copied().map(Some).collect())
            }
            DeviceCode::Split(split) if split.needs.resolver.is_some() => {
                let served = installed.and_then(Installation::served).unwrap_or_default();
                for (index, objects) in (0..).zip(served) {
                    bundles.insert(index, objects.into_iter().map(|code| code.target).collect());
                }
                (&split.needs, split.wrappers.clone())
            }
            DeviceCode::Split(split) => {
                for (_, archive) in installed.into_iter().flat_map(Installation::whole) {
                    for index in 0..split.bundles().min(split.wrappers.len() as u32) {
                        let key = Marker::key(&split.marker.kernel_name, index);
                        let entries = archive.entries_of(&key);
                        bundles
                            .entry(index)
                            .or_default()
                            .extend(entries.filter_map(|(listed, entry)| entry.target(listed)));
                    }
                }
                (&split.needs, split.wrappers.clone())
            }
            _ => return Ok(None),
        };
        let (hip, needs_kpack) =
            (runtimes.of(&file.input.source, needs)?, installed.is_some() && !needs.runs_anywhere);
        Ok(Some(Self { file, hip, needs_kpack, installed, wrappers, bundles }))
    }

    /// How many wrappers have code for `gpu`. Features that it does not name may have any setting.
    fn served(&self, gpu: &TargetId, with_generic: bool) -> Result<usize> {
        let devices =
            lookup::devices(gpu.processor(), self.bundles.values().flatten().chain([gpu]))?;
        let has_code = |targets: &BTreeSet<TargetId>| {
            let usable = targets.iter().filter(|it| with_generic || !is_generic(it.processor()));
            let mut devices =
                devices.iter().filter(|it| gpu.features_suit(it)).chain([TargetId::spirv()]);
            devices.any(|device| lookup::select(usable.clone(), device).is_some())
        };
        Ok(self
            .wrappers
            .iter()
            .flatten()
            .filter(|index| self.bundles.get(index).is_some_and(has_code))
            .count())
    }

    pub fn status(&self, gpu: &TargetId) -> Result<Status> {
        let no_generic = self.hip.why_no_generic_code(gpu.processor());
        let wrappers = self.served(gpu, no_generic.is_none())?;
        let of = self.wrappers.len();
        let runtime = |cause: &str| Status::Runtime { cause: cause.to_owned() };
        let verdict =
            self.installed.as_ref().map(|it| it.judge(gpu.processor())).zip(self.file.marker());
        Ok(match (verdict, &self.hip.fault, &self.hip.kpack) {
            (Some((Verdict::Damaged(error), _)), ..) => {
                Status::Damaged { cause: error.to_string() }
            }
            // Generic code or SPIR-V that is installed may stand in for the missing archive.
            (Some((Verdict::Missing(processor), marker)), ..) if wrappers < of => {
                let archive =
                    marker.main_path().replacen(Marker::PLACEHOLDER, marker.label(&processor), 1);
                Status::Missing {
                    archive,
                    package: marker.packages.get(&processor).cloned(),
                    advice: marker.advice(&processor),
                }
            }
            _ if wrappers < self.served(gpu, true)? => runtime(&format!(
                "it has only generic code for this GPU, which {}",
                no_generic.unwrap_or_default()
            )),
            _ if wrappers == 0 && of > 0 => Status::NotBuilt,
            (_, Some(fault), _) => runtime(fault),
            (.., Runtime::No(cause)) if self.needs_kpack => runtime(&format!(
                "it has no resolver, and {cause}; unpack it, and pack it without --assume-runtime"
            )),
            _ => match self.file.missing_hash() {
                Some(cause) => Status::NoHash { cause },
                None if wrappers < of => Status::LoadsInPart { wrappers, of },
                None => Status::Loads,
            },
        })
    }
}
