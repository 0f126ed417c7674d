//! One wheel of the input, with its binaries split in a scratch folder.

use super::convention::Convention;
use super::metadata::{Distribution, normalize};
use super::source::{Member, Source};
use super::{data_folder, scan};
use crate::config::Settings;
use crate::engine::{Delivery, Job, Naming, OnProgress};
use crate::error::{Error, Result};
use crate::frontends::sha256::Digest;
use crate::fs::Input;
use crate::ops::pack::pack_files;
use crate::output::Layout;
use crate::report::{Outcome, Package, Report};
use rayon::prelude::*;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

pub(super) struct Packed {
    pub source: Source,
    pub distribution: Distribution,
    /// The hash of each member. A member that has changed has none, and lies in `tree`.
    pub digests: Vec<Option<Digest>>,
    pub tree: PathBuf,
    pub report: Report,
}

impl Packed {
    pub fn new(
        settings: &Settings,
        on_progress: &OnProgress,
        source: Source,
        distribution: Distribution,
        convention: &Convention,
        tree: PathBuf,
    ) -> Result<Self> {
        let (digests, mut report) = pack(
            settings,
            on_progress,
            &source,
            &distribution,
            convention,
            &tree,
        )
        .map_err(|it| it.relocated(&tree, &source.path))?;
        report.relocate(&tree, &source.path);
        report.dry_run = settings.dry_run;
        Ok(Self {
            source,
            distribution,
            digests,
            tree,
            report,
        })
    }

    /// The packages that get a wheel. A family that only generic code serves has no files, and needs none.
    pub fn devices(&self) -> impl Iterator<Item = &Package> + Clone {
        self.report
            .packages
            .iter()
            .filter(|it| !it.name.is_host() && !it.files.is_empty())
    }

    /// The position of each licence file among the members, with its path in a folder `licenses`.
    pub fn licence_files(&self) -> Vec<(usize, &str)> {
        let mut files = BTreeMap::new();
        for (index, member) in self.source.members.iter().enumerate() {
            let Some(file) = self.distribution.in_dist_info(&member.name) else {
                continue;
            };
            // Before metadata 2.4, they lay in the `.dist-info` itself.
            let is_named = ["LICEN", "COPYING", "NOTICE"]
                .iter()
                .any(|start| file.to_ascii_uppercase().starts_with(start));
            if is_named && !file.contains(char::is_control) {
                files.insert(file.strip_prefix("licenses/").unwrap_or(file), index);
            }
        }
        files
            .into_iter()
            .map(|(file, index)| (index, file))
            .collect()
    }

    /// The error that says why the wheel has no device package.
    pub fn refusal(&self, convention: &Convention) -> Error {
        let cause = self
            .report
            .files
            .iter()
            .find_map(|file| match &file.outcome {
                Outcome::LeftFat(reason) => Some(format!(
                    "nothing can be split: {} stays fat, as {reason}",
                    file.path.display()
                )),
                Outcome::AlreadySplit { .. } => Some(format!(
                    "{} is split already, and its archives are not in the wheel",
                    file.path.display()
                )),
                _ => None,
            });
        let place = if convention.root.is_empty() {
            String::new()
        } else {
            format!(" under {}", convention.root)
        };
        Error::at(
            &self.source.path,
            cause.unwrap_or(format!("it has no fat HIP binary{place}")),
        )
    }
}

/// Splits the fat members in `tree`, and returns the hashes of all others.
fn pack(
    settings: &Settings,
    on_progress: &OnProgress,
    source: &Source,
    distribution: &Distribution,
    convention: &Convention,
    tree: &Path,
) -> Result<(Vec<Option<Digest>>, Report)> {
    let path_of = |member: &Member| {
        let path = member.name.strip_prefix(&convention.root);
        path.filter(|_| !member.name.starts_with(&distribution.dist_info))
            .map(PathBuf::from)
    };
    // The largest go first, since each takes one thread.
    let mut order: Vec<(usize, &Member)> = source.members.iter().enumerate().collect();
    order.sort_by_key(|(_, member)| std::cmp::Reverse(member.size));
    let scan = |(index, member): (usize, &Member)| {
        Ok((
            index,
            scan::scan(
                source,
                member,
                path_of(member).map(|_| tree.join(&member.name)).as_deref(),
            )?,
        ))
    };
    let mut digests = order
        .into_iter()
        .par_bridge()
        .map(scan)
        .collect::<Result<Vec<_>>>()?;
    digests.sort_by_key(|(index, _)| *index);
    let mut digests: Vec<_> = digests.into_iter().map(|(_, digest)| digest).collect();

    let root = tree
        .join(&convention.root)
        .components()
        .collect::<PathBuf>();
    let mut inputs = Vec::new();
    for (member, digest) in source.members.iter().zip(&digests) {
        let Some(path) = path_of(member) else {
            continue;
        };
        inputs.push(match digest {
            Some(_) => Input::listed(path, member.size),
            None => Input::new(root.join(&path), path)?,
        });
    }
    inputs.sort_by(|a, b| a.path.cmp(&b.path));
    let naming = match &convention.group {
        Some(group) => Naming::Group(group.clone()),
        None => {
            let chosen = settings.archive_dir.clone();
            Naming::PerBinary(data_folder::archive_dirs(
                &source.members,
                distribution,
                chosen,
            ))
        }
    };
    let settings = settings_for(source, convention, settings);
    let mut delivery = Delivery::Folders;
    if convention.works_without_extra {
        delivery = Delivery::Wheels(normalize(&distribution.name));
    }
    let job = Job {
        naming,
        delivery,
        on_progress,
        ..Job::new(&settings, &root)
    };
    let report = pack_files(&job, Layout::scratch(&root), || Ok(inputs))?;

    // A member that was unpacked but not changed is copied from the input, like any other.
    let split: HashSet<&Path> = report
        .files
        .iter()
        .filter(|it| {
            matches!(
                it.outcome,
                Outcome::Split { .. } | Outcome::AlreadySplit { .. }
            )
        })
        .map(|it| it.path.as_path())
        .collect();
    digests
        .par_iter_mut()
        .zip(&source.members)
        .try_for_each(|(digest, member)| {
            let file = tree.join(&member.name);
            if digest.is_none()
                && file.exists()
                && path_of(member).is_some_and(|it| !split.contains(it.as_path()))
            {
                *digest = Some(Digest::of_file(&file)?);
            }
            Ok::<_, Error>(())
        })?;
    Ok((digests, report))
}

/// The user's `settings`, with what the form of a wheel adds to them.
fn settings_for(source: &Source, convention: &Convention, settings: &Settings) -> Settings {
    let mut families = settings.families.clone();
    if convention.works_without_extra {
        families = families.or_generations();
    }
    let mut exclude = settings.exclude.clone();
    if source.members.iter().any(data_folder::is_header) {
        exclude.add("*.data/headers/**").expect("it is a glob");
    }
    Settings {
        families,
        exclude,
        ..settings.clone()
    }
}
