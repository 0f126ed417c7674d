//! The steps of packing, in their order.

use super::archives::{self, Stored};
use super::item::{Fate, Item};
use super::job::{Job, MisspeltTargets, Progress};
use super::markers::Markers;
use super::packages::Packages;
use super::plan::Plan;
use super::write::{self, Rewrites};
use super::{account, already_split, classify, databases, fates, loading, notes, superseded};
use crate::error::{At, Error, Result};
use crate::fs::Input;
use crate::output::{Action, PlannedFile, TreeWriter};
use crate::report::{Outcome, Report};
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

/// Stages the packed form of `inputs` in `writer`.
pub(crate) fn pack(job: &Job<'_>, inputs: Vec<Input>, writer: &mut TreeWriter) -> Result<Report> {
    let mut items = classify_inputs(job, inputs, writer)?;
    fates::choose(&mut items, job)?;
    already_split::adopt_archives(&mut items, job)?;
    superseded::mark(&mut items, job, &writer.layout)?;
    let faults = already_split::check(&items, job)?;
    already_split::plan_updates(&mut items, job, &writer.layout)?;

    let plan = Plan::new(&items, job)?;
    refuse_misspelt_targets(&items, &plan, job)?;
    let runtime = loading::probe_runtime(&items, job)?;
    fates::refuse_code_in_host(&items, job)?;
    refuse_taken_names(&items, &plan, job)?;
    let packages = Packages::assign(&items, &plan, job.settings)?;

    let files = write::prepare(&items, &packages.folders(&plan), writer)?;
    let mut stored = store_code_and_copy(&plan, &files, writer, job)?;
    let markers = Markers::new(&items, &plan, &stored.hashes, job)?;
    let rewrites = write_hosts_and_archives(&items, &plan, &files, &markers, &mut stored, writer)?;

    let mut report =
        account::account_for_packing(&items, &rewrites, &plan, &markers, &stored, packages);
    report.runtime = runtime;
    report.notes = notes::all(&items, &plan, &stored, &faults, &report, job.settings);
    Ok(report)
}

fn classify_inputs(job: &Job<'_>, inputs: Vec<Input>, writer: &TreeWriter) -> Result<Vec<Item>> {
    let mut items = classify::list(inputs, job.settings, writer)?;
    databases::find_databases(&mut items, job);
    let mut items = databases::assign_packages(items, job)?;
    classify::join_hard_links(&mut items);
    classify::examine(&mut items)?;
    classify::refuse_damaged(&items)?;
    classify::find_loose_code(&mut items, classify::Excluded::Skipped)?;
    Ok(items)
}

fn refuse_misspelt_targets(items: &[Item], plan: &Plan<'_>, job: &Job<'_>) -> Result<()> {
    let drops_files = items.iter().any(|item| matches!(item.fate, Fate::Drop));
    if job.misspelt_targets == MisspeltTargets::Note || (plan.dropped.is_empty() && !drops_files) {
        return Ok(());
    }
    let mut found = plan.targets();
    found.extend(databases::database_targets(items));
    job.settings.targets.check_spelling(&found)
}

/// Fails if new archives would replace those of binaries that are already split, as they can
/// without a digest in their names.
fn refuse_taken_names(items: &[Item], plan: &Plan<'_>, job: &Job<'_>) -> Result<()> {
    let mut names = HashSet::new();
    for archive in &plan.archives {
        if archive.owner.is_none() {
            names.insert(OsString::from(job.naming.file_name(
                Path::new(""),
                0,
                &archive.label,
            )));
        }
    }
    for item in items {
        let name = item.input.path.file_name().unwrap_or_default();
        if item.original(items).is_archive() && names.contains(name) {
            let cause = "binaries that are already split need this archive, and the fat ones would \
                         replace it";
            return Err(Error::at(&item.input.source, cause)
                .with_ways(&["Start from an input in which every binary is fat."]));
        }
    }
    Ok(())
}

/// The two long steps run side by side, since one waits for the disk and the other for the cores.
fn store_code_and_copy(
    plan: &Plan<'_>,
    files: &[PlannedFile<'_>],
    writer: &TreeWriter,
    job: &Job<'_>,
) -> Result<Stored> {
    let mut total = plan.code_size();
    for file in files {
        if file.action == Action::Copy && !writer.is_dry_run() {
            total += file.input.stat.size;
        }
    }
    let progress = Progress::new(job.on_progress, total);
    let (stored, copied) = rayon::join(
        || archives::store(plan, writer, &progress),
        || writer.copy(files, |bytes| progress.advance(bytes)),
    );
    copied?;
    stored
}

fn write_hosts_and_archives(
    items: &[Item],
    plan: &Plan<'_>,
    files: &[PlannedFile<'_>],
    markers: &Markers,
    stored: &mut Stored,
    writer: &TreeWriter,
) -> Result<Rewrites> {
    let write_hosts = || {
        write::rewrite(items, files, writer, |item_position, old, new| {
            let position = plan
                .binaries
                .partition_point(|binary| binary.item < item_position);
            let binary = &plan.binaries[position];
            let host = &markers.hosts[position];
            host.edit.apply(old, new)?;
            binary
                .rewriter
                .check(new, &host.marker, binary.loader)
                .at(&binary.input.source)?;
            Ok(Outcome::Split {
                freed: host.edit.freed,
            })
        })
    };
    let (rewrites, added) = rayon::join(write_hosts, || {
        stored.hand_over(items, plan, markers, writer)
    });
    let rewrites = rewrites?;
    added?;
    Ok(rewrites)
}
