//! Whether one binary runs on one GPU.

use super::runtime::{Hip, Runtimes};
use crate::binary::installation::Verdict;
use crate::binary::{CodeFile, DeviceCode, Runtime};
use crate::error::Result;
use kpack_format::bundle::Entry;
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
    /// A library's database has no files for the GPU.
    NoDatabase {
        /// Which library, and which GPUs it has files for.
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
            Self::Missing {
                archive,
                advice: Some(advice),
                ..
            } => {
                write!(f, "{advice} ({archive} is missing)")
            }
            Self::Missing { archive, .. } => {
                write!(f, "{archive} is missing, or was never built")
            }
            Self::Damaged { cause } => {
                write!(f, "its archive is damaged; reinstall its package: {cause}")
            }
            Self::NotBuilt => write!(f, "it was not built for this GPU"),
            Self::Runtime { cause } | Self::NoHash { cause } | Self::NoDatabase { cause } => {
                f.write_str(cause)
            }
        }
    }
}

/// A fat or split binary, with all that decides its status.
pub(super) struct ExaminedBinary<'a> {
    pub file: &'a CodeFile,
    pub hip: Hip,
    /// Whether it is split, and has no resolver.
    pub needs_kpack: bool,
    /// For each wrapper, its bundle.
    wrappers: Vec<Option<u32>>,
    /// For each bundle, the targets of the code that is installed.
    bundles: BTreeMap<u32, BTreeSet<TargetId>>,
}

impl<'a> ExaminedBinary<'a> {
    /// `None` for a file that is no binary.
    pub fn new(file: &'a CodeFile, runtimes: &mut Runtimes) -> Result<Option<Self>> {
        let (needs, wrappers) = match &file.code {
            DeviceCode::Fat(fat) => (&fat.needs, fat.wrappers.iter().copied().map(Some).collect()),
            DeviceCode::Split(split) => (&split.needs, split.wrappers.clone()),
            _ => return Ok(None),
        };
        Ok(Some(Self {
            file,
            hip: runtimes.of(&file.input.source, needs)?,
            needs_kpack: file.split().is_some() && !needs.runs_anywhere,
            wrappers,
            bundles: installed_targets(file),
        }))
    }

    /// How many wrappers have code for `gpu`. Features that it does not name may have any setting.
    fn served(&self, gpu: &TargetId, with_generic: bool) -> Result<usize> {
        let mut devices = lookup::devices(
            gpu.processor(),
            self.bundles.values().flatten().chain([gpu]),
        )?;
        devices.retain(|device| gpu.features_suit(device));
        devices.push(TargetId::spirv().clone());
        let mut served = 0;
        for index in self.wrappers.iter().flatten() {
            let Some(targets) = self.bundles.get(index) else {
                continue;
            };
            let usable = targets
                .iter()
                .filter(|target| with_generic || !is_generic(target.processor()));
            if devices
                .iter()
                .any(|device| lookup::select(usable.clone(), device).is_some())
            {
                served += 1;
            }
        }
        Ok(served)
    }

    pub fn status(&self, gpu: &TargetId) -> Result<Status> {
        let no_generic = self.hip.why_no_generic_code(gpu.processor());
        let served = self.served(gpu, no_generic.is_none())?;
        let all = self.wrappers.len();
        if let Some(status) = self.archive_fault(gpu, served == all) {
            return Ok(status);
        }
        if let Some(why) = no_generic
            && served < self.served(gpu, true)?
        {
            let cause = format!("it has only generic code for this GPU, which {why}");
            return Ok(Status::Runtime { cause });
        }
        if served == 0 && all > 0 {
            return Ok(Status::NotBuilt);
        }
        if let Some(cause) = self.runtime_fault() {
            return Ok(Status::Runtime { cause });
        }
        if let Some(cause) = self.file.missing_hash() {
            return Ok(Status::NoHash { cause });
        }
        if served < all {
            return Ok(Status::LoadsInPart {
                wrappers: served,
                of: all,
            });
        }
        Ok(Status::Loads)
    }

    fn archive_fault(&self, gpu: &TargetId, is_all_served: bool) -> Option<Status> {
        let marker = self.file.marker()?;
        match self.file.installation()?.judge(gpu.processor()) {
            Verdict::Damaged(error) => Some(Status::Damaged {
                cause: error.to_string(),
            }),
            // Generic code or SPIR-V that is installed may stand in for the missing archive.
            Verdict::Missing(processor) if !is_all_served => Some(Status::Missing {
                archive: marker.main_path().replacen(
                    Marker::PLACEHOLDER,
                    marker.label(&processor),
                    1,
                ),
                package: marker.packages.get(&processor).cloned(),
                advice: marker.advice(&processor),
            }),
            _ => None,
        }
    }

    fn runtime_fault(&self) -> Option<String> {
        match (&self.hip.fault, &self.hip.kpack) {
            (Some(fault), _) => Some(fault.clone()),
            (None, Runtime::No(cause)) if self.needs_kpack => Some(format!(
                "it has no resolver, and {cause}; unpack it, and pack it without --assume-runtime"
            )),
            _ => None,
        }
    }
}

/// For each bundle of the binary `file`, the targets of the code that HIP can get.
fn installed_targets(file: &CodeFile) -> BTreeMap<u32, BTreeSet<TargetId>> {
    let mut bundles = BTreeMap::<u32, BTreeSet<TargetId>>::new();
    for (index, bundle) in (0..).zip(file.bundles()) {
        bundles.insert(
            index,
            bundle
                .entries
                .iter()
                .filter_map(Entry::target)
                .cloned()
                .collect(),
        );
    }
    let (Some(split), Some(installation)) = (file.split(), file.installation()) else {
        return bundles;
    };
    if split.needs.resolver.is_some() {
        for (index, objects) in (0..).zip(installation.served().unwrap_or_default()) {
            bundles.insert(index, objects.into_iter().map(|code| code.target).collect());
        }
        return bundles;
    }
    for (_, archive) in installation.whole() {
        for index in 0..split.bundles().min(split.wrappers.len() as u32) {
            let key = Marker::key(&split.marker.kernel_name, index);
            for (listed, entry) in archive.entries_of(&key) {
                bundles
                    .entry(index)
                    .or_default()
                    .extend(entry.target(listed));
            }
        }
    }
    bundles
}
