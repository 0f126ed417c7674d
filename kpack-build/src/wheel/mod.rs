//! The front end for Python wheels: `scan → engine → assemble → write → publish`.

mod assemble;
mod metadata;
mod output;
mod record;
mod report;
mod scan;
mod schemes;
mod source;
mod write;

pub(crate) use metadata::{Distribution, token};
pub(crate) use report::WheelReport;

use crate::engine::{Layout, Shared, staged};
use crate::error::{At, Error, Result};
use crate::input::{Input, Tree, resolve};
use crate::{Outcome, Packer, Report};
use assemble::{Assembly, Wheel};
use rayon::prelude::*;
use record::Digest;
use report::Written;
use source::{Member, Source};
use std::path::Path;

/// The names and places of what is written.
pub(crate) struct Convention {
    /// A device distribution is `<prefix>-<package>`.
    pub device_prefix: String,
    /// Only the members that begin with this are split. It ends in `/` unless it is empty.
    pub root: String,
    /// The archives' layout, with their folder in `root`.
    pub shared: Option<(Shared, &'static str)>,
    /// What device wheels require besides the host.
    pub device_requirements: Vec<String>,
    pub as_folders: bool,
}

impl Convention {
    pub fn own(distribution: &Distribution) -> Self {
        let device_prefix = format!("{}-device", distribution.name);
        Self {
            device_prefix,
            root: String::new(),
            shared: None,
            device_requirements: Vec::new(),
            as_folders: false,
        }
    }
}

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
    let file_name =
        |stem: &str| if convention.as_folders { stem.to_owned() } else { format!("{stem}.whl") };
    if real_output.starts_with(&real_input)
        || real_input.starts_with(resolve(&output.join(file_name(&distribution.stem)))?)
    {
        return Err(Error::at(
            input,
            "the host wheel has the same name, so the output must be another folder",
        ));
    }

    let _lock = (!packer.dry_run).then(|| staged::lock(output)).transpose()?;
    let scratch = output::scratch((!packer.dry_run).then_some(&real_output))?;
    let tree = scratch.path().join("members");
    let (digests, mut report) = pack(packer, &source, &distribution, &convention, &tree)
        .map_err(|error| error.relocated(&tree, input))?;
    if let crate::Runtime::No(reason) = &mut report.runtime {
        *reason = reason.replace(&tree.display().to_string(), &input.display().to_string());
    }
    report.dry_run = packer.dry_run;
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
    output::check(output, &names, &convention, packer.overwrite)?;

    let write = |Wheel { package, stem, entries, record }| {
        let (file, write) =
            (file_name(&stem), if convention.as_folders { write::folder } else { write::zip_file });
        let path = scratch.path().join(&file);
        write(&source, &entries, record, &path).at(output.join(&file))?;
        Ok(Written { bytes: size_of(&path)?, file, package })
    };
    let wheels = wheels.into_par_iter().with_max_len(1).map(write).collect::<Result<Vec<_>>>()?;
    let stale = output::stale(output, &names, &distribution, &convention);
    if !packer.dry_run {
        output::publish(scratch.path(), output, &names, &stale)?;
    }
    report
        .notes
        .extend(stale.iter().map(|it| format!("{} is of an earlier run, and goes", it.display())));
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
    let digests: Vec<_> = digests.into_iter().map(|(_, digest)| digest).collect();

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
    let layout = match &convention.shared {
        Some((shared, folder)) => {
            Layout { shared: Some(shared.clone()), ..Layout::scratch(&root, folder.into()) }
        }
        None => schemes::layout(
            &root,
            &source.members,
            distribution,
            packer.config.archive_dir.clone().map(Into::into),
        ),
    };
    let mut packer = packer.clone();
    if source.members.iter().any(schemes::is_header) {
        packer.config.exclude.add("*.data/headers/**").expect("it is a glob");
    }
    let report = packer.dry_run(false).run(&layout, || Ok(inputs))?;

    if report.packages.len() == 1 {
        let left_fat = report.files.iter().find_map(|file| match &file.outcome {
            Outcome::LeftFat(reason) => Some(format!(
                "nothing can be split: {} stays fat, as {reason}",
                file.path.display()
            )),
            _ => None,
        });
        let cause = match distribution.is_split(&convention.device_prefix) {
            true => "it is split already".to_owned(),
            false if convention.root.is_empty() => "it has no fat HIP binary".to_owned(),
            false => format!("it has no fat HIP binary under {}", convention.root),
        };
        return Err(Error::at(&source.path, left_fat.unwrap_or(cause)));
    }
    Ok((digests, report))
}

fn size_of(path: &Path) -> Result<u64> {
    if path.is_file() {
        return Ok(path.metadata().at(path)?.len());
    }
    Ok(Tree::new(path)?.inputs(None)?.iter().map(|it| it.stat.size).sum())
}
