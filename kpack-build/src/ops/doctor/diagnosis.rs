//! One verdict for each GPU.

use super::runtime::Runtimes;
use super::status::{ExaminedBinary, Status};
use crate::binary::survey::Survey;
use crate::binary::{CodeFile, ResolverAge, Runtime};
use crate::config::{Excludes, local_gpus};
use crate::error::{Error, Result};
use crate::ops::databases::{Gap, InstalledDatabases};
use crate::report::Problem;
use crate::report::text::{count, joined, table};
use crate::targets::{Family, Targets};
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
    /// Whether every binary of the tree can load, and has its database files. `None` without a tree.
    pub runs: Option<bool>,
    /// Every HIP binary of the tree.
    pub binaries: Vec<Finding>,
    /// The databases that have no files for the GPU.
    pub databases: Vec<Finding>,
}

/// Whether one binary or database serves one GPU.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its path in the tree.
    #[serde(serialize_with = "crate::report::path")]
    pub path: PathBuf,
    /// Whether the binary loads, and why not.
    #[serde(flatten)]
    pub status: Status,
}

/// `named` GPUs stand for this machine's.
fn gpus(named: Option<&Targets>) -> Result<Vec<TargetId>> {
    if let Some(targets) = named {
        return Ok(targets.spelt_out());
    }
    let gpus = local_gpus(Gpus::detect()).map_err(|error| error.with_ways(NAME_A_GPU))?;
    Ok(gpus.into_iter().map(TargetId::from).collect())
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
    let mut diagnosis = Diagnosis::without_tree(gpus(named)?);
    let Some(tree) = tree else {
        return Ok(diagnosis);
    };

    let survey = Survey::new(tree, None)?;
    let (files, problems) = Problem::sift(survey.installed(&Excludes::default())?);
    diagnosis.problems = problems;
    let binaries = examine_binaries(&files, &survey)?;
    if binaries.is_empty() && diagnosis.problems.is_empty() {
        return Err(Error::at(tree, "it has no HIP binary"));
    }
    diagnosis.judge(&binaries, &InstalledDatabases::of(&survey)?)?;
    diagnosis.judge_runtime(&binaries);
    diagnosis.warn_of_old_resolvers(&files);
    diagnosis.warn_of_damaged_archives(&files);
    diagnosis.warn_of_mixed_gpus(&binaries);
    Ok(diagnosis)
}

fn examine_binaries<'a>(files: &'a [CodeFile], survey: &Survey) -> Result<Vec<ExaminedBinary<'a>>> {
    let mut runtimes = Runtimes::new(&survey.inputs);
    let mut binaries = Vec::new();
    for file in files {
        binaries.extend(ExaminedBinary::new(file, &mut runtimes)?);
    }
    Ok(binaries)
}

impl Diagnosis {
    fn without_tree(gpus: Vec<TargetId>) -> Self {
        let mut diagnosis = Self::default();
        for name in gpus {
            let mut families = Vec::new();
            families.extend(
                name.processor()
                    .generic()
                    .map(|generic| generic.to_string()),
            );
            families.extend(Family::names_with(name.processor()));
            diagnosis.gpus.push(Gpu {
                name,
                families,
                runs: None,
                binaries: Vec::new(),
                databases: Vec::new(),
            });
        }
        diagnosis
    }

    fn judge(
        &mut self,
        binaries: &[ExaminedBinary<'_>],
        databases: &InstalledDatabases,
    ) -> Result<()> {
        for gpu in &mut self.gpus {
            for binary in binaries {
                gpu.binaries.push(Finding {
                    path: binary.file.input.path.clone(),
                    status: binary.status(&gpu.name)?,
                });
            }
            for Gap { path, cause } in databases.gaps(gpu.name.processor()) {
                gpu.databases.push(Finding {
                    path,
                    status: Status::NoDatabase { cause },
                });
            }
            let all_load = gpu.binaries.iter().all(|finding| finding.status.loads());
            gpu.runs = Some(all_load && gpu.databases.is_empty() && self.problems.is_empty());
        }
        Ok(())
    }

    /// The worst answer for any split binary counts.
    fn judge_runtime(&mut self, binaries: &[ExaminedBinary<'_>]) {
        for binary in binaries
            .iter()
            .filter(|binary| binary.file.split().is_some())
        {
            let answer = if binary.needs_kpack {
                binary.hip.kpack.clone()
            } else {
                Runtime::Yes
            };
            let is_worse = match (&self.runtime, &answer) {
                (None, _) | (_, Runtime::No(_)) => true,
                (Some(worst), _) => *worst == Runtime::Yes,
            };
            if is_worse {
                self.runtime = Some(answer);
            }
        }
        if self.runtime == Some(Runtime::Unknown) {
            let warning =
                "no HIP runtime was found. Split binaries without the resolver need one with kpack";
            self.warnings.push(warning.into());
        }
    }

    fn warn_of_old_resolvers(&mut self, files: &[CodeFile]) {
        for file in files {
            if let Some(split) = file.split()
                && split.needs.resolver == Some(ResolverAge::Unhashed)
                && file.missing_hash().is_none()
            {
                self.warnings.push(format!(
                    "{} has the first resolver, which fails with some settings of HIP; \
`kpack-build pack TREE --in-place` renews it",
                    file.input.path.display()
                ));
            }
        }
    }

    /// The resolver names an archive that is damaged and not needed too, and goes on without it.
    fn warn_of_damaged_archives(&mut self, files: &[CodeFile]) {
        if !self.is_healthy() {
            return;
        }
        for installation in files.iter().filter_map(CodeFile::installation) {
            self.warnings
                .extend(installation.damaged().map(Error::first_line));
        }
    }

    fn warn_of_mixed_gpus(&mut self, binaries: &[ExaminedBinary<'_>]) {
        let processors: BTreeSet<_> = self.gpus.iter().map(|gpu| gpu.name.processor()).collect();
        if processors.len() > 1 && binaries.iter().any(|binary| binary.needs_kpack) {
            let warning = "through ROCm 7.14, AMD's loader serves one processor per process. With \
different GPUs in one machine, choose one kind with ROCR_VISIBLE_DEVICES";
            self.warnings.push(warning.into());
        }
    }

    /// Whether every binary can load on every GPU.
    pub fn is_healthy(&self) -> bool {
        self.gpus.iter().all(|gpu| gpu.runs != Some(false))
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Gpu {
            name,
            families,
            runs,
            binaries,
            databases,
        } in &self.gpus
        {
            let loading = binaries
                .iter()
                .filter(|finding| finding.status.loads())
                .count();
            let all = count(binaries.len() + self.problems.len(), "binary");
            match runs {
                Some(true) => writeln!(f, "{name}: ready; {loading} of {all} can load.")?,
                Some(false) => writeln!(f, "{name}: not ready; {loading} of {all} can load.")?,
                None if families.is_empty() => writeln!(f, "{name} is in no known family.")?,
                None => writeln!(f, "{name} is in the families {}.", joined(families, ", "))?,
            }
            let mut rows = Vec::new();
            for finding in binaries.iter().chain(databases) {
                if finding.status != Status::Loads {
                    rows.push([
                        finding.path.display().to_string(),
                        finding.status.to_string(),
                    ]);
                }
            }
            table(f, &rows, &[])?;
        }
        for problem in &self.problems {
            writeln!(f, "Cannot be read: {problem}.")?;
        }
        for warning in &self.warnings {
            writeln!(f, "Warning: {warning}.")?;
        }
        Ok(())
    }
}
