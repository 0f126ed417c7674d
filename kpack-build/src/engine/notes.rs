//! What the user should know of a run, beyond its sizes.

use super::archives::Stored;
use super::item::Item;
use super::plan::Plan;
use super::units::Sample;
use super::{already_split, databases, loading};
use crate::config::{DebugData, PackageName, Settings};
use crate::error::Error;
use crate::report::text::size;
use crate::report::{Outcome, Report};
use kpack_format::Processor;
use std::collections::{BTreeMap, BTreeSet};

/// Less GPU code than this is little in any tree, as is less than a tenth of the tree.
const LITTLE_CODE: u64 = 1_000_000;

/// `faults` are those of the binaries that were split already.
pub(super) fn all(
    items: &[Item],
    plan: &Plan<'_>,
    stored: &Stored,
    faults: &[Error],
    report: &Report,
    settings: &Settings,
) -> Vec<String> {
    let mut notes = on_exclude(items, settings);
    notes.extend(on_compression(plan));

    notes.extend(on_targets(items, plan, settings));
    notes.extend(on_debug_data(items, plan, stored));
    notes.extend(on_savings(plan, report));
    notes.extend(on_families(plan, stored));
    notes.extend(already_split::notes(items));
    notes.extend(faults.iter().map(Error::first_line));
    notes
}

/// A pattern that matches nothing is usually misspelt.
fn on_exclude(items: &[Item], settings: &Settings) -> Vec<String> {
    let paths = items.iter().map(|item| item.input.path.as_path());
    let mut notes = Vec::new();
    for pattern in settings.exclude.unused(paths) {
        notes.push(format!("`{pattern}` in `exclude` matches no file"));
    }
    notes
}

fn on_compression(plan: &Plan<'_>) -> Option<String> {
    for binary in &plan.binaries {
        if plan.is_compressed(&binary.bundles)
            && loading::compression_needs_hip_6_2(binary.fat, binary.loader)
        {
            return Some(
                "with `compression = \"zstd\"`, binaries for HIP 6 need 6.2 or later".into(),
            );
        }
    }
    None
}

fn on_targets(items: &[Item], plan: &Plan<'_>, settings: &Settings) -> Vec<String> {
    let mut in_old_archives: BTreeSet<&Processor> = BTreeSet::new();
    for archive in items.iter().flat_map(|item| item.archives.values()) {
        in_old_archives.extend(&archive.processors);
    }
    let mut notes = Vec::new();
    if in_old_archives
        .iter()
        .any(|&processor| !settings.targets.keeps(&processor.clone().into()))
    {
        notes.push(
            "`targets` does not apply to binaries that are already split; `split` sorts their \
             archives by package"
                .into(),
        );
    }
    if in_old_archives.is_empty() && items.iter().any(Item::is_hip) {
        let mut found = plan.targets();
        found.extend(databases::database_targets(items));
        notes.extend(settings.targets.notes(&found));
        notes.extend(settings.families.notes(&found));
    }
    notes
}

fn on_debug_data(items: &[Item], plan: &Plan<'_>, stored: &Stored) -> Option<String> {
    let code = plan.code_size();
    if plan.debug == DebugData::Keep && stored.debug_bytes > code / 100 {
        return Some(format!(
            "{} of the {} of GPU code is debug data, which `--debug strip` would remove",
            size(stored.debug_bytes),
            size(code)
        ));
    }
    if plan.debug != DebugData::Strip {
        return None;
    }
    for installation in items.iter().filter_map(Item::installation) {
        for (_, archive) in installation.whole() {
            if archive
                .entries()
                .any(|(_, _, entry)| entry.debug_size > Some(0))
            {
                return Some(
                    "`debug` does not apply to binaries that are already split; unpack them first"
                        .into(),
                );
            }
        }
    }
    None
}

fn on_savings(plan: &Plan<'_>, report: &Report) -> Option<String> {
    if plan.binaries.is_empty() {
        return None;
    }
    let families = report
        .packages
        .iter()
        .filter(|package| !package.processors.is_empty());
    let smallest_install = families.map(|package| package.installed_bytes).min()?;
    if smallest_install > report.bytes_before {
        let mut note = String::from("splitting makes this tree larger for each user");
        if gpu_bytes(plan, report) < LITTLE_CODE.max(report.bytes_before / 10) {
            note += ", because it has little GPU code";
        }
        Some(note)
    } else if smallest_install > report.bytes_before / 10 * 9 {
        Some("splitting saves each user under a tenth of this tree".into())
    } else {
        None
    }
}

/// The bytes of the input that are bundles, database files or loose code.
fn gpu_bytes(plan: &Plan<'_>, report: &Report) -> u64 {
    let mut bytes = 0;
    for binary in &plan.binaries {
        let section = binary.rewriter.section();
        bytes += section.end - section.start;
    }
    for file in &report.files {
        bytes += match (&file.outcome, &file.loose) {
            (Outcome::Moved { .. } | Outcome::LeftFat(_), _) => file.bytes_before,
            (_, Some(loose)) => loose.bytes(),
            _ => 0,
        };
    }
    bytes
}

/// Names the families whose shared archives save less than a fifth.
fn on_families(plan: &Plan<'_>, stored: &Stored) -> Vec<String> {
    let mut totals = BTreeMap::<&PackageName, Sample>::new();
    for archive in &plan.archives {
        if archive.processors.len() < 2 || archive.is_debug {
            continue;
        }
        let total = totals.entry(&archive.package).or_default();
        for &unit in &archive.contents.units {
            if let Some(sample) = stored.samples[unit] {
                total.together += sample.together;
                total.apart += sample.apart;
            }
        }
    }
    let mut notes = Vec::new();
    for (package, total) in totals {
        if 10 * total.together > 8 * total.apart {
            notes.push(format!(
                "`{package}` gains little from holding its processors together; a package for each \
                 would be a smaller download"
            ));
        }
    }
    notes
}
