//! The status of each binary on each GPU.

use crate::binary::Runtime;
use crate::binary::Split;
use crate::binary::{CodeFile, Holding};
use crate::config::{Excludes, Targets};
use crate::error::{Error, OneLine, Result};
use crate::ops::verify::served::{Served, Shelf};
use crate::report::text::{count, table};
use kpack_format::{Marker, TargetId, lookup};
use kpack_runtime::Gpus;
use serde::Serialize;
use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Debug, Serialize)]
pub(crate) struct Diagnosis {
    gpus: Vec<Gpu>,
    /// `None` if no binary is split, so that any will do.
    runtime: Option<Runtime>,
    /// The files that cannot be read.
    problems: Vec<String>,
    warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Gpu {
    name: String,
    binaries: Vec<Finding>,
}

#[derive(Debug, Serialize)]
struct Finding {
    #[serde(serialize_with = "crate::report::path")]
    path: PathBuf,
    #[serde(flatten)]
    status: Status,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "status")]
enum Status {
    Loads,
    /// Some of its wrappers have no code for this GPU, as in the fat original.
    LoadsInPart {
        wrappers: usize,
        of: usize,
    },
    Missing {
        archive: String,
        package: Option<String>,
    },
    /// Its archive is there, but cannot be read.
    Damaged,
    NotBuilt,
}

impl Status {
    fn loads(&self) -> bool {
        matches!(self, Self::Loads | Self::LoadsInPart { .. })
    }
}

/// `named` GPUs stand for this machine's.
pub(crate) fn doctor(tree: &Path, named: Option<&Targets>) -> Result<Diagnosis> {
    let names: Vec<TargetId> = match named.map(Targets::spelt_out).ok_or_else(Gpus::detect) {
        Ok(names) if !names.is_empty() => names,
        Err(Gpus::Known(names)) if !names.is_empty() => {
            names.into_iter().map(TargetId::from).collect()
        }
        Ok(_) | Err(Gpus::Known(_)) => {
            return Err(Error::new("this machine has no AMD GPU; name one with --gpu"));
        }
        Err(Gpus::Unknown) => {
            return Err(Error::new(
                "this machine does not say which GPU it has; name it with --gpu",
            ));
        }
    };
    let (mut files, mut problems) = (Vec::new(), Vec::new());
    for file in crate::binary::survey::survey(tree, None, &Excludes::default())? {
        file.map(|file| files.push(file)).unwrap_or_else(|error| problems.push(error));
    }
    files.retain(|file| file.is_fat() || file.marker().is_some());
    if files.is_empty() && problems.is_empty() {
        return Err(Error::at(tree, "it has no HIP binary"));
    }
    let (shelf, unreadable) = Shelf::list(&files);
    problems.extend(unreadable);

    let code = files.iter().map(|file| Served::listed(file, &shelf)).collect::<Result<Vec<_>>>()?;
    let mut gpus = Vec::new();
    for gpu in &names {
        let binary = |(file, code): (&CodeFile, _)| {
            Ok(Finding { status: status(file, code, gpu)?, path: file.input.path.clone() })
        };
        gpus.push(Gpu {
            name: gpu.to_string(),
            binaries: files.iter().zip(&code).map(binary).collect::<Result<_>>()?,
        });
    }

    let split: Vec<(&CodeFile, &Split)> = files
        .iter()
        .filter_map(|it| {
            if let Holding::Split(split, _) = &it.content { Some((it, split)) } else { None }
        })
        .collect();
    let runtime = if split.is_empty() { None } else { Some(super::runtime::find(tree, &split)?) };
    let processors: BTreeSet<_> = names.iter().map(TargetId::processor).collect();
    let mixed = "HIP of July 2026 serves one processor per process: it gives every GPU the same code of a split \
                 binary. With different GPUs in one machine, choose one kind with ROCR_VISIBLE_DEVICES";
    let warnings = (processors.len() > 1 && split.iter().any(|(_, it)| !it.needs.runs_anywhere))
        .then(|| mixed.to_owned());
    Ok(Diagnosis {
        gpus,
        runtime,
        problems: problems.iter().map(Error::to_string).collect(),
        warnings: warnings.into_iter().collect(),
    })
}

fn status(file: &CodeFile, code: &Served<'_>, gpu: &TargetId) -> Result<Status> {
    // Features that are not named may have any setting.
    let targets = code.targets();
    let mut served = vec![false; code.wrappers()];
    for device in lookup::devices(gpu.processor(), targets.iter().chain([gpu]))?
        .iter()
        .filter(|it| gpu.features_suit(it))
        .chain([TargetId::spirv()])
    {
        served
            .iter_mut()
            .zip(code.hashes(device))
            .for_each(|(served, code)| *served |= code.is_some());
    }
    let (wrappers, of) = (served.iter().filter(|&&it| it).count(), served.len());
    let partial =
        if wrappers == 0 { Status::NotBuilt } else { Status::LoadsInPart { wrappers, of } };
    let Holding::Split(Split { marker, .. }, installed) = &file.content else {
        return Ok(if wrappers == of { Status::Loads } else { partial });
    };
    let missing = |processor: &str| {
        let archive = marker.search_paths[0].replacen(Marker::PLACEHOLDER, processor, 1);
        Status::Missing { archive, package: marker.packages.get(processor).cloned() }
    };
    // The best archive that the binary was built with. It holds any generic code that the GPU needs.
    let generic = gpu.generic();
    let built = [Some(gpu), generic.as_ref(), Some(TargetId::spirv())]
        .into_iter()
        .flatten()
        .map(TargetId::processor)
        .find(|it| marker.packages.contains_key(it.as_str()));
    let is_installed = |processor: &str| {
        installed.iter().any(|it| it.processor().is_some_and(|it| it == processor))
    };
    Ok(match built {
        _ if wrappers == of => Status::Loads,
        Some(processor) if !is_installed(processor) => missing(processor),
        Some(_) if installed.iter().any(|it| file.library.open(&it.real).is_err()) => {
            Status::Damaged
        }
        // Other tools do not record what they built.
        None if marker.packages.is_empty() && wrappers == 0 => missing(gpu.processor()),
        _ => partial,
    })
}

impl Diagnosis {
    pub fn is_healthy(&self) -> bool {
        self.problems.is_empty()
            && !matches!(self.runtime, Some(Runtime::No(_)))
            && self.gpus.iter().flat_map(|it| &it.binaries).all(|it| it.status.loads())
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Gpu { name, binaries } in &self.gpus {
            let loading = binaries.iter().filter(|it| it.status.loads()).count();
            writeln!(f, "{name}: {loading} of {} can load.", count(binaries.len(), "binary"))?;
            let cause = |status: &Status| match status {
                Status::Loads => None,
                Status::LoadsInPart { wrappers, of } => {
                    Some(format!("only {wrappers} of its {of} wrappers have code for it"))
                }
                Status::Missing { archive, package: Some(package) } => Some(format!(
                    "install the device package for `{package}`: {archive} is missing"
                )),
                Status::Missing { archive, package: None } => {
                    Some(format!("{archive} is missing, or was never built"))
                }
                Status::Damaged => Some("its archive is damaged".to_owned()),
                Status::NotBuilt => Some("it was not built for this GPU".to_owned()),
            };
            let rows: Vec<_> = binaries
                .iter()
                .filter_map(|it| Some([it.path.display().to_string(), cause(&it.status)?]))
                .collect();
            table(f, &rows, &[])?;
        }
        match &self.runtime {
            None => writeln!(f, "No binary is split, so any HIP runtime will do.")?,
            Some(Runtime::Yes) => writeln!(f, "The HIP runtime can load split binaries.")?,
            Some(Runtime::No(reason)) => writeln!(
                f,
                "Split binaries will not run: {}. Use `kpack-build unpack`, and pack again with --compat.",
                OneLine(reason)
            )?,
            Some(Runtime::Unknown) => {
                writeln!(f, "No HIP runtime was found. Split binaries need one with kpack.")?
            }
        }
        self.problems.iter().try_for_each(|problem| writeln!(f, "Problem: {problem}."))?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "Warning: {warning}."))
    }
}
