//! The steps of a run, in their order.

use super::archives::Body;
use super::item::{AlreadySplit, Item, Role};
use super::job::{Delivery, Job, MisspeltTargets, Progress};
use super::naming::Named;
use super::plan::Plan;
use super::scheme::Scheme;
use super::{
    account, already_split, archives, classify, loading, naming, notes, packages, superseded,
};

use crate::binary::{Loader, Reason, Runtime};
use crate::config::{HOST, Loading};
use crate::error::{At, Error, ErrorKind, Result};
use crate::fs::{Access, Input};
use crate::output::{Action, Part, TreeWriter, finish_hard_links};
use crate::report::Report;
use kpack_format::archive::set_identity;
use rayon::prelude::*;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Cursor;
use std::path::Path;

/// Stages the packed form of `inputs`, whose paths start from the real folder `tree`, in `writer`.
pub(crate) fn run(
    job: &Job<'_>,
    mut inputs: Vec<Input>,
    writer: &mut TreeWriter,
) -> Result<Report> {
    let (settings, scheme, tree) = (job.settings, &job.scheme, job.tree);
    let in_place = writer.layout.is_in_place();
    if in_place && !writer.is_dry_run() {
        finish_hard_links(&mut inputs)?;
    }
    let mut items = classify::classify(inputs, tree, job, scheme)?;
    superseded::mark(&mut items, tree, scheme, in_place)?;
    let faults = already_split::faults(&items);
    if let Some(fault) = faults.first().filter(|_| job.settings.strict) {
        return Err(fault.clone());
    }
    let renames = writer.layout.has_packages() || job.delivery != Delivery::Folders;
    already_split::plan_updates(&mut items, job, renames)?;
    let plan = Plan::new(&items, job, scheme)?;
    if job.misspelt_targets == MisspeltTargets::Refuse && !plan.dropped.is_empty() {
        settings.targets.check_spelling(&plan.targets())?;
    }
    let runtime = probe(&items, &plan, job)?;
    if let Some(binary) = plan.binaries.iter().find(|it| !it.fat.can_have_resolver())
        && settings.loading == Loading::Resolver
        && !writer.is_dry_run()
    {
        runtime.require().at(&binary.input.source)?;
    }
    if job.settings.strict {
        refuse_left_fat(&items)?;
    }
    refuse_taken_names(&items, &plan, scheme)?;

    let coverage = packages::coverage(&items, &plan);
    let devices = packages::devices(&items, &plan, &coverage, settings)?;
    // A family that only generic code serves has no file, but is still a package.
    let roots = devices.keys().chain([&HOST]).map(|package| (package, Path::new("")));
    let folders: Vec<_> =
        plan.archives.iter().map(|it| (&it.package, it.folder.as_path())).chain(roots).collect();
    let files = items.iter().map(|item| item.planned(&items, &writer.layout)).collect();
    let files = writer.plan(files, &folders)?;

    let copies = files.iter().filter(|it| it.action == Action::Copy && !writer.is_dry_run());
    let sizes =
        copies.map(|it| it.input.stat.size).chain(plan.objects.iter().map(|it| it.entry.size));
    let progress = Progress::new(job.on_progress, sizes.sum());
    let layout = Some(&writer.layout).filter(|_| !writer.is_dry_run());
    let (stored, copied) = rayon::join(
        || archives::write(&plan, layout, &progress),
        || writer.copy(&files, |bytes| progress.advance(bytes)),
    );
    let mut stored = copied.and(stored)?;

    let named = naming::name(&items, &plan, scheme, &stored.hashes, job)?;
    let sizes: Vec<u64> = stored.archives.iter().map(|archive| archive.size).collect();
    let edits: HashMap<&Path, _> =
        plan.binaries.iter().zip(&named.edits).map(|it| (it.0.input.path.as_path(), it)).collect();
    let already_split: HashMap<&Path, _> = items
        .iter()
        .filter_map(|it| Some((it.input.path.as_path(), it.already_split()?)))
        .collect();
    let rewrite = |input: &Input, old: &_, new: &_| {
        if let Some(AlreadySplit { split, edit: Some(edit), .. }) =
            already_split.get(input.path.as_path())
        {
            return split.update(edit, old, new).at(&input.source);
        }
        let (binary, (marker, edit)) = edits[input.path.as_path()];
        edit.apply(old, new)?;
        binary.rewriter.check(new, marker, binary.loader).at(&input.source)
    };
    let (hosts, archives) = rayon::join(
        || writer.rewrite(&files, rewrite),
        || add_archives(&items, &plan, &named, std::mem::take(&mut stored.archives), writer),
    );
    hosts.and(archives)?;

    let mut report = account::account(&items, &plan, &named, &sizes, devices);
    (report.runtime, report.coverage, report.dry_run) = (runtime, coverage, writer.is_dry_run());
    report.notes =
        [notes::on_settings(&items, &plan, settings), notes::on_sizes(&plan, &stored, &report)]
            .concat();
    report.notes.extend(already_split::notes(&items));
    report.notes.extend(faults.iter().map(Error::first_line));
    Ok(report)
}

fn add_archives(
    items: &[Item],
    plan: &Plan<'_>,
    named: &Named,
    stored: Vec<archives::StoredArchive>,
    writer: &TreeWriter,
) -> Result<()> {
    stored.into_par_iter().zip(&plan.archives).zip(&named.archives).try_for_each(
        |((stored, archive), path)| {
            let access =
                Access::of_data(archive.binaries.iter().map(|&it| plan.binaries[it].input))?;
            let identity = archive.owner.and_then(|it| named.edits[it].0.identity);
            let part = archive
                .owner
                .map_or(Part::Data, |it| Part::Archive(items[plan.binaries[it].item].names(items)));
            let path = writer.layout.root(&archive.package).join(path);
            match stored.body {
                Body::None => writer.add(path, &part, None, None),
                Body::Memory(mut bytes) => {
                    identity
                        .map_or(Ok(()), |it| set_identity(Cursor::new(&mut bytes), it))
                        .at(&path)?;
                    writer.add_private(path, &part, &bytes, &access)
                }
                Body::File(staged) => {
                    let file =
                        File::options().read(true).write(true).open(staged.path()).at(&path)?;
                    identity.map_or(Ok(()), |it| set_identity(file, it)).at(&path)?;
                    writer.add(path, &part, Some(staged), Some(&access))
                }
            }
        },
    )
}

fn probe(items: &[Item], plan: &Plan<'_>, job: &Job<'_>) -> Result<Runtime> {
    if plan.binaries.is_empty() {
        return Ok(Runtime::Unknown);
    }
    let binaries = plan.binaries.iter().filter(|it| it.loader == Loader::Runtime);
    Runtime::probe(
        binaries.map(|it| (it.input.source.as_path(), &it.fat.needs)),
        loading::runtimes(items, job),
    )
}

fn refuse_left_fat(items: &[Item]) -> Result<()> {
    items.iter().try_for_each(|item| {
        let cause = match (&item.role, &item.loose) {
            (Role::LeftFat(reason), _) if *reason != Reason::Excluded => {
                format!("it would stay fat, because {reason}")
            }
            (_, Some(loose)) => format!("it would stay in the host package with {}", loose.kind),
            _ => return Ok(()),
        };
        let ways = &[
            "To accept that for this file, list it under `exclude`.",
            "To accept it for every file, do not use {strict}.",
        ];
        Err(Error::at(&item.input.source, cause).of_kind(ErrorKind::Strict).with_ways(ways))
    })
}

/// Fails if new archives would replace those of binaries that are already split, as they can without a digest
/// in their names.
fn refuse_taken_names(items: &[Item], plan: &Plan<'_>, scheme: &Scheme) -> Result<()> {
    let shared = plan.archives.iter().filter(|archive| archive.owner.is_none());
    let names: HashSet<String> =
        shared.map(|it| scheme.file_name(Path::new(""), 0, &it.label)).collect();
    let is_taken = |item: &&Item| {
        matches!(item.original(items).role, Role::Archive(_))
            && item
                .input
                .path
                .file_name()
                .and_then(|it| it.to_str())
                .is_some_and(|it| names.contains(it))
    };
    let cause =
        "binaries that are already split need this archive, and the fat ones would replace it";
    items.iter().find(is_taken).map_or(Ok(()), |item| {
        Err(Error::at(&item.input.source, cause)
            .with_ways(&["Start from an input in which every binary is fat."]))
    })
}
