//! The code of other GPUs that a pruned tree still has.

use super::summary::CodeLeft;
use crate::binary::{CodeFile, Loose, Reason};
use crate::config::Settings;
use crate::engine::{Fate, Item};
use crate::paths::portable;
use crate::report::text::joined;
use crate::report::{Outcome, Report};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

/// By path in the tree. No binary of the tree needs the `doubtful_archives`.
pub(super) fn code_left(
    items: &[Item],
    report: &Report,
    doubtful_archives: &HashSet<PathBuf>,
    settings: &Settings,
) -> BTreeMap<String, CodeLeft> {
    let mut outcomes: HashMap<&Path, &Outcome> = HashMap::new();
    for file in &report.files {
        // A further hard link to a file has no size of its own.
        if file.bytes_after > 0 {
            outcomes.insert(&file.path, &file.outcome);
        }
    }
    let archives = archives_with_other_gpus(items, settings);

    let mut all = BTreeMap::new();
    for item in items {
        let path = &item.input.path;
        let Some(&outcome) = outcomes.get(path.as_path()) else {
            continue;
        };
        let whole_file = |cause: &str| {
            Some(CodeLeft {
                bytes: item.input.stat.size,
                cause: cause.into(),
            })
        };
        let left = if doubtful_archives.contains(path) {
            whole_file("a binary outside this tree may need it")
        } else if let Some(cause) = archives.get(item.input.source.as_path()) {
            whole_file(cause)
        } else {
            in_file(item, outcome, settings)
        };
        if let Some(left) = left {
            all.insert(portable(path), left);
        }
    }
    all
}

/// The code of other GPUs in the bundles of `item`, and outside them.
fn in_file(item: &Item, outcome: &Outcome, settings: &Settings) -> Option<CodeLeft> {
    let mut bytes = 0;
    let mut cause = None;
    // A pruned file of bundles had no other code.
    if let Some(loose) = &item.loose
        && (item.fat().is_some() || *outcome != Outcome::Pruned)
    {
        bytes += loose_bytes(loose, settings);
        cause = Some(loose.kind.to_string());
    }
    if let Some(file) = item.file.as_deref()
        && file.is_fat()
        && *outcome != Outcome::Pruned
    {
        bytes += bundled_bytes(file, settings);
    }
    if item.is_excluded {
        cause = Some(Reason::Excluded.to_string());
    } else if let Outcome::LeftFat(reason) = outcome {
        cause = Some(reason.to_string());
    }
    if bytes == 0 {
        return None;
    }
    Some(CodeLeft {
        bytes,
        cause: cause?,
    })
}

fn loose_bytes(loose: &Loose, settings: &Settings) -> u64 {
    let mut bytes = 0;
    for (target, sizes) in &loose.targets {
        if !settings.targets.keeps(target) {
            bytes += sizes.iter().sum::<u64>();
        }
    }
    bytes
}

fn bundled_bytes(file: &CodeFile, settings: &Settings) -> u64 {
    let mut bytes = 0;
    for bundle in file.bundles() {
        for entry in &bundle.entries {
            if entry
                .target()
                .is_some_and(|target| !settings.targets.keeps(target))
            {
                bytes += crate::binary::share_in_file(bundle, entry);
            }
        }
    }
    bytes
}

/// By real path, why each archive that has code for other GPUs would stay.
fn archives_with_other_gpus<'a>(
    items: &'a [Item],
    settings: &Settings,
) -> HashMap<&'a Path, String> {
    let mut causes = HashMap::new();
    for item in items.iter().filter(|item| !matches!(item.fate, Fate::Drop)) {
        let Some(file) = item.file.as_deref() else {
            continue;
        };
        let Some(marker) = file.marker() else {
            continue;
        };
        for archive in &file.installed {
            let Some(label) = archive.processor() else {
                continue;
            };
            let mut others = super::tree::targets_in(marker, label);
            others.retain(|target| !settings.targets.keeps(target));
            if others.is_empty() {
                continue;
            }
            let cause = if item.is_excluded {
                "`exclude` matches its binary".to_owned()
            } else {
                format!("a shared archive, also for {}", joined(others, " "))
            };
            causes.insert(archive.real.as_path(), cause);
        }
    }
    causes
}
