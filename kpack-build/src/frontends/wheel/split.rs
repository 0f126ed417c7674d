//! Splits one wheel.

use super::assemble::{Assembly, Wheel};
use super::convention::Convention;
use super::metadata::Distribution;
use super::record::Digest;
use super::report::{WheelFile, WheelReport};
use super::source::{Member, Source};
use super::{output, scan, schemes, write};
use crate::binary::Runtime;
use crate::engine::Scheme;
use crate::error::{At, Error, Result};
use crate::fs::{Input, Tree, resolve};
use crate::ops::pack::Packer;
use crate::output::Layout;
use crate::report::{Outcome, Report};
use rayon::prelude::*;
use std::collections::HashSet;
use std::path::Path;

pub(crate) fn split(
    packer: &Packer,
    input: &Path,
    output: &Path,
    convention: impl FnOnce(&Distribution) -> Convention,
) -> Result<WheelReport> {
    let (source, fixed_time) = (Source::open(input)?, write::fixed_time()?);
    let distribution = Distribution::read(&source)?;
    let convention = convention(&distribution);
    let (real_input, real_output) = (resolve(input)?, resolve(output)?);
    let file_name = |stem: &str| convention.file_name(stem);
    if real_output.starts_with(&real_input)
        || real_input.starts_with(resolve(&output.join(file_name(&distribution.stem)))?)
    {
        return Err(Error::at(
            input,
            "the host wheel has the same name, so the output must be another folder",
        ));
    }

    let mut writer = output::open(&real_output, &distribution, &convention, packer.mode)?;
    let scratch = writer.scratch()?;
    let tree = scratch.path().join("members");
    let (digests, mut report) = pack(packer, &source, &distribution, &convention, &tree)
        .map_err(|error| error.relocated(&tree, input))?;
    if let Runtime::No(reason) = &mut report.runtime {
        *reason = reason.replace(&tree.display().to_string(), &input.display().to_string());
    }
    report.dry_run = packer.mode.dry_run;
    let assembly = Assembly {
        source: &source,
        digests: &digests,
        scratch: &tree,
        distribution: &distribution,
        convention: &convention,
        report: &report,
        fixed_time,
        newest: source.members.iter().map(|it| it.time).max().unwrap_or_default(),
    };
    let extras = assembly.extras();
    let wheels = assembly.wheels(&extras);
    let names: Vec<String> = wheels.iter().map(|it| file_name(&it.stem)).collect();

    let write = |Wheel { package, stem, entries, record }| {
        let (file, write) =
            (file_name(&stem), if convention.as_folders { write::folder } else { write::zip_file });
        let path = scratch.path().join(&file);
        write(&source, &entries, record, &path).at(output.join(&file))?;
        Ok(WheelFile { bytes: size_of(&path)?, file, package })
    };
    let wheels = wheels.into_par_iter().with_max_len(1).map(write).collect::<Result<Vec<_>>>()?;
    output::add(&mut writer, scratch.path(), &names)?;
    let finished = writer.finish()?;
    let stale = finished.removed.iter().filter(|it| it.extension().is_some_and(|it| it == "whl"));
    report.notes.extend(finished.notes);
    report.notes.extend(stale.map(|it| format!("{} is of an earlier run, and goes", it.display())));
    Ok(WheelReport { wheels, extras, bytes_before: size_of(input)?, contents: report })
}

/// Splits the fat members in `tree`, and returns the hashes of all others.
fn pack(
    packer: &Packer,
    source: &Source,
    distribution: &Distribution,
    convention: &Convention,
    tree: &Path,
) -> Result<(Vec<Option<Digest>>, Report)> {
    let path_of = |member: &Member| {
        let path = member.name.strip_prefix(&convention.root);
        path.filter(|_| !member.name.starts_with(&distribution.dist_info))
            .map(std::path::PathBuf::from)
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
    let mut digests = order.into_iter().par_bridge().map(scan).collect::<Result<Vec<_>>>()?;
    digests.sort_by_key(|(index, _)| *index);
    let mut digests: Vec<_> = digests.into_iter().map(|(_, digest)| digest).collect();

    let root = tree.join(&convention.root).components().collect::<std::path::PathBuf>();
    let mut inputs = Vec::new();
    for (member, digest) in source.members.iter().zip(&digests) {
        let Some(path) = path_of(member) else { continue };
        inputs.push(match digest {
            Some(_) => Input::listed(path, member.size),
            None => Input::new(root.join(&path), path)?,
        });
    }
    inputs.sort_by(|a, b| a.path.cmp(&b.path));
    let scheme = match &convention.shared {
        Some(shared) => Scheme::Shared(shared.clone()),
        None => {
            let chosen = packer.options.config.archive_dir.clone().map(Into::into);
            Scheme::PerBinary(schemes::archive_dirs(&source.members, distribution, chosen))
        }
    };
    let mut packer = packer.clone();
    if source.members.iter().any(schemes::is_header) {
        packer.options.config.exclude.add("*.data/headers/**").expect("it is a glob");
    }
    let report =
        packer.dry_run(false).pack_files(&scheme, &root, Layout::in_place(&root), || Ok(inputs))?;

    if report.packages.len() == 1 {
        let left_fat = report.files.iter().find_map(|file| match &file.outcome {
            Outcome::LeftFat(reason) => Some(format!(
                "nothing can be split: {} stays fat, as {reason}",
                file.path.display()
            )),
            _ => None,
        });
        let cause = match !distribution.devices(&convention.device_prefix).is_empty() {
            true => "it is split already".to_owned(),
            false if convention.root.is_empty() => "it has no fat HIP binary".to_owned(),
            false => format!("it has no fat HIP binary under {}", convention.root),
        };
        return Err(Error::at(&source.path, left_fat.unwrap_or(cause)));
    }
    // What was unpacked in vain is copied from the input, like any other member.
    let split: HashSet<&Path> = report
        .files
        .iter()
        .filter(|it| matches!(it.outcome, Outcome::Split { .. }))
        .map(|it| it.path.as_path())
        .collect();
    digests.par_iter_mut().zip(&source.members).try_for_each(|(digest, member)| {
        let file = tree.join(&member.name);
        if digest.is_none()
            && file.exists()
            && path_of(member).is_some_and(|it| !split.contains(it.as_path()))
        {
            *digest = Some(scan::hash(&file)?);
        }
        Ok::<_, Error>(())
    })?;
    Ok((digests, report))
}

fn size_of(path: &Path) -> Result<u64> {
    if path.is_file() {
        return Ok(path.metadata().at(path)?.len());
    }
    Ok(Tree::new(path)?.inputs(None)?.iter().map(|it| it.stat.size).sum())
}
