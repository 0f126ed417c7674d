//! One verdict for each GPU.

use super::runtime::Runtimes;
use super::status::{ExaminedBinary, Status};
use crate::binary::survey::Survey;
use crate::binary::{DeviceCode, Installation, ResolverAge, Runtime};
use crate::config::{Excludes, Family, Targets};
use crate::error::{Error, Result};
use crate::report::Problem;
use crate::report::text::{count, joined, table};
use kpack_format::Gpus;
use kpack_format::TargetId;
use serde::Serialize;
use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

const NAME_A_GPU: &[&str] = &["Name a GPU, such as gfx90a, with {gpu}."];

/// The result of [`doctor`].
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// One verdict for each GPU.
    pub gpus: Vec<Gpu>,
    /// Whether HIP can load the split binaries. `None` if the tree has no split binary.
    pub runtime: Option<Runtime>,
    /// The files that cannot be read.
    pub problems: Vec<Problem>,
    /// What may go wrong although every binary has its code.
    pub warnings: Vec<String>,
}

/// The verdict for one GPU.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Gpu {
    /// The GPU's target ID.
    pub name: TargetId,
    /// The generic processor and the built-in families that the GPU belongs to.
    pub families: Vec<String>,
    /// Whether every binary of the tree can load. `None` without a tree.
    pub runs: Option<bool>,
    /// Every HIP binary of the tree.
    pub binaries: Vec<Finding>,
}

/// Whether one binary runs on one GPU.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The binary's path in the tree.
    #[serde(serialize_with = "crate::report::path")]
    pub path: PathBuf,
    /// Whether the binary loads, and why not.
    #[serde(flatten)]
    pub status: Status,
}

/// `named` GPUs stand for this machine's.
fn gpus(named: Option<&Targets>) -> Result<Vec<TargetId>> {
    match named.map(Targets::spelt_out).ok_or_else(Gpus::detect) {
        Ok(names) if !names.is_empty() => Ok(names),
        Err(Gpus::Known(names)) if !names.is_empty() => {
            Ok(names.into_iter().map(TargetId::from).collect())
        }
        Ok(_) | Err(Gpus::Known(_)) => {
            Err(Error::settings("this machine has no AMD GPU").with_ways(NAME_A_GPU))
        }
        Err(Gpus::Unknown) => {
            Err(Error::settings("this machine does not say which GPU it has").with_ways(NAME_A_GPU))
        }
    }
}

/// Says whether the binaries of `tree` can load on the `named` GPUs, or else on this machine's. Without a
/// `tree`, it only lists the GPUs and their families.
///
/// ```no_run
/// let diagnosis = kpack_build::doctor(Some("/opt/app".as_ref()), Some(&"gfx90a".parse()?))?;
/// assert!(diagnosis.is_healthy(), "{diagnosis}");
/// # Ok::<(), kpack_build::Error>(())
/// ```
pub fn doctor(tree: Option<&Path>, named: Option<&Targets>) -> Result<Diagnosis> {
    let (gpus, mut diagnosis) = (gpus(named)?, Diagnosis::default());
    for gpu in &gpus {
        let generic = gpu.processor().generic().map(|it| it.to_string());
        let families = generic.into_iter().chain(Family::names_with(gpu.processor())).collect();
        diagnosis.gpus.push(Gpu { name: gpu.clone(), families, runs: None, binaries: Vec::new() });
    }
    let Some(tree) = tree else { return Ok(diagnosis) };

    let survey = Survey::new(tree, None)?;
    let (files, problems) = Problem::sift(survey.installed(&Excludes::default())?);
    diagnosis.problems = problems;
    let mut runtimes = Runtimes::new(&survey.inputs);
    let binaries = files
        .iter()
        .filter_map(|file| ExaminedBinary::new(file, &mut runtimes).transpose())
        .collect::<Result<Vec<_>>>()?;
    if binaries.is_empty() && diagnosis.problems.is_empty() {
        return Err(Error::at(tree, "it has no HIP binary"));
    }
    for (gpu, verdict) in gpus.iter().zip(&mut diagnosis.gpus) {
        let finding = |it: &ExaminedBinary<'_>| {
            Ok(Finding { path: it.file.input.path.clone(), status: it.status(gpu)? })
        };
        verdict.binaries = binaries.iter().map(finding).collect::<Result<_>>()?;
        verdict.runs = Some(
            diagnosis.problems.is_empty() && verdict.binaries.iter().all(|it| it.status.loads()),
        );
    }

    let split = || binaries.iter().filter(|it| it.file.marker().is_some());
    let answers =
        split().map(|it| if it.needs_kpack { it.hip.kpack.clone() } else { Runtime::Yes });
    diagnosis.runtime =
        answers.max_by_key(|it| (matches!(it, Runtime::No(_)), *it == Runtime::Unknown));
    if diagnosis.runtime == Some(Runtime::Unknown) {
        diagnosis.warnings.push(
            "no HIP runtime was found. Split binaries without the resolver need one with kpack"
                .into(),
        );
    }
    for binary in split() {
        let path = binary.file.input.path.display();
        if let DeviceCode::Split(split) = &binary.file.code
            && split.needs.resolver == Some(ResolverAge::Unhashed)
            && binary.file.missing_hash().is_none()
        {
            diagnosis.warnings.push(format!(
                "{path} has the first resolver, which fails with some settings of HIP; `kpack-build pack TREE --in-place` renews it"
            ));
        }
    }
    if diagnosis.is_healthy() {
        // The resolver names such an archive too, and goes on without it.
        let damaged =
            split().filter_map(|it| it.file.installation()).flat_map(Installation::damaged);
        diagnosis.warnings.extend(damaged.map(Error::first_line));
    }
    let processors: BTreeSet<_> = gpus.iter().map(TargetId::processor).collect();
    if processors.len() > 1 && split().any(|it| it.needs_kpack) {
        let mixed = "through ROCm 7.14, AMD's loader serves one processor per process. With different GPUs in one machine, \
            choose one kind with ROCR_VISIBLE_DEVICES";
        diagnosis.warnings.push(mixed.into());
    }
    Ok(diagnosis)
}

impl Diagnosis {
    /// Whether every binary can load on every GPU.
    pub fn is_healthy(&self) -> bool {
        self.gpus.iter().all(|gpu| gpu.runs != Some(false))
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Gpu { name, families, runs, binaries } in &self.gpus {
            let loading = binaries.iter().filter(|it| it.status.loads()).count();
            let all = count(binaries.len() + self.problems.len(), "binary");
            match runs {
                Some(true) => writeln!(f, "{name}: ready; {loading} of {all} can load.")?,
                Some(false) => writeln!(f, "{name}: not ready; {loading} of {all} can load.")?,
                None if families.is_empty() => writeln!(f, "{name} is in no known family.")?,
                None => writeln!(f, "{name} is in the families {}.", joined(families, ", "))?,
            }
            let remarkable = binaries.iter().filter(|it| it.status != Status::Loads);
            table(
                f,
                &remarkable
                    .map(|it| [it.path.display().to_string(), it.status.to_string()])
                    .collect::<Vec<_>>(),
                &[],
            )?;
        }
        self.problems.iter().try_for_each(|problem| writeln!(f, "Cannot be read: {problem}."))?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "Warning: {warning}."))
    }
}
