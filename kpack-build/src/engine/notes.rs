//! What the user should know of a run, beyond its sizes.

use super::archives::Stored;
use super::item::Item;
use super::plan::Plan;
use crate::config::{DebugData, Settings};
use crate::fs::Kind;
use crate::report::Report;
use crate::report::text::size;
use kpack_format::Processor;
use std::collections::{BTreeMap, BTreeSet};

/// Notes on settings that have no effect. A pattern that matches nothing is usually misspelt.
pub(super) fn on_settings(items: &[Item], plan: &Plan<'_>, settings: &Settings) -> Vec<String> {
    let paths = items.iter().map(|item| item.input.path.as_path());
    let excludes = settings
        .exclude
        .unused(paths)
        .into_iter()
        .map(|it| format!("`{it}` in `exclude` matches no file"));
    let mut notes: Vec<String> = excludes.collect();
    if plan.binaries.iter().any(|it| {
        plan.is_compressed(&it.bundles)
            && super::loading::compression_needs_hip_6_2(it.fat, it.loader)
    }) {
        notes.push("with `compression = \"zstd\"`, binaries for HIP 6 need 6.2 or later".into());
    }

    let files =
        items.iter().filter(|item| item.audience.is_none() && item.input.stat.kind == Kind::File);
    for (preset, number) in
        settings.databases.unused().tally(files.map(|item| item.input.path.as_path()))
    {
        let files = crate::report::text::count(number, "file");
        notes.push(format!(
            "the [[databases]] preset `{preset}` would move {files} to the packages of their GPUs"
        ));
    }

    let old: BTreeSet<&Processor> = items
        .iter()
        .filter_map(Item::already_split)
        .flat_map(|it| it.archives.values())
        .flat_map(|it| &it.processors)
        .collect();
    if old.iter().any(|&it| !settings.targets.keeps(&it.clone().into())) {
        notes.push("`targets` does not apply to binaries that are already split; `split` sorts their archives by package".into());
    }
    let mut entries = items
        .iter()
        .filter_map(Item::already_split)
        .flat_map(|it| it.installed.whole())
        .flat_map(|it| it.1.entries());
    if settings.debug == DebugData::Strip && entries.any(|(.., entry)| entry.debug_size > Some(0)) {
        notes.push(
            "`debug` does not apply to binaries that are already split; unpack them first".into(),
        );
    }
    if old.is_empty() && items.iter().any(Item::is_hip) {
        let found = plan.targets();
        notes.extend(settings.targets.notes(&found).chain(settings.families.notes(&found)));
    }
    notes
}

/// Notes on what would make the download smaller.
pub(super) fn on_sizes(plan: &Plan<'_>, stored: &Stored, report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    let code: u64 = plan.objects.iter().map(|it| it.entry.size).sum();
    if plan.debug == DebugData::Keep && stored.debug_bytes > code / 100 {
        notes.push(format!(
            "{} of the {} of GPU code is debug data, which `--debug strip` would remove",
            size(stored.debug_bytes),
            size(code)
        ));
    }
    let installs =
        report.packages.iter().filter(|it| !it.processors.is_empty()).map(|it| it.installed_bytes);
    match installs.min().filter(|_| !plan.binaries.is_empty()) {
        Some(least) if least > report.bytes_before => notes.push(
            "splitting makes this tree larger for each user, because it has little GPU code".into(),
        ),
        Some(least) if least > report.bytes_before / 10 * 9 => {
            notes.push("splitting saves each user under a tenth of this tree".into())
        }
        _ => {}
    }
    let mut packages = BTreeMap::<_, (u64, u64)>::new();
    for archive in plan.archives.iter().filter(|it| it.processors.len() > 1 && !it.is_debug) {
        let (together, apart) = packages.entry(&archive.package).or_default();
        for sample in archive.units.iter().filter_map(|&unit| stored.samples[unit]) {
            (*together, *apart) = (*together + sample.together, *apart + sample.apart);
        }
    }
    let weak = packages.into_iter().filter(|(_, (together, apart))| 10 * together > 8 * apart);
    notes.extend(weak.map(|(package, _)| format!("`{package}` gains little from holding its processors together; a package for each would be a smaller download")));
    notes
}
