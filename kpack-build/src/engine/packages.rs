//! The device packages of a run.

use super::item::Item;
use super::plan::Plan;
use crate::config::{Audience, Coverage, DevicePackage, PackageName, Settings, add_debug_package};
use crate::error::Result;
use std::collections::{BTreeMap, BTreeSet};

/// The GPUs that each binary and database file has code for.
pub(super) fn coverage(items: &[Item], plan: &Plan<'_>) -> Coverage {
    let old = items.iter().filter_map(Item::already_split);
    let old = old.map(|it| {
        it.archives.values().flat_map(|it| &it.processors).cloned().map(Audience::from).collect()
    });
    let mut new = vec![BTreeSet::new(); plan.binaries.len()];
    for archive in &plan.archives {
        for &binary in &archive.binaries {
            new[binary].extend(archive.processors.iter().cloned().map(Audience::from));
        }
    }
    let databases = items
        .iter()
        .filter(|item| !item.package.is_host())
        .filter_map(|item| Some([item.audience.clone()?].into()));
    new.into_iter().chain(old).chain(databases).collect()
}

pub(super) fn devices(
    items: &[Item],
    plan: &Plan<'_>,
    coverage: &Coverage,
    settings: &Settings,
) -> Result<BTreeMap<PackageName, DevicePackage>> {
    let mut devices = settings.packages(coverage, &[])?;
    let adopted =
        || items.iter().filter_map(Item::already_split).flat_map(|it| it.archives.values());
    for archive in adopted().filter(|it| it.debug_of.is_none() && it.processors.len() > 1) {
        let mut users: BTreeSet<PackageName> = archive
            .processors
            .iter()
            .map(|it| settings.families.package_of(&it.clone().into()))
            .collect::<Result<_>>()?;
        // A package may need the shared archive only for the generic code in it.
        users.extend(
            devices
                .iter()
                .filter(|(_, it)| it.depends.iter().any(|it| users.contains(it)))
                .map(|(name, _)| name.clone())
                .collect::<Vec<_>>(),
        );
        devices.entry(archive.package.clone()).or_default();
        for user in users.into_iter().filter(|it| *it != archive.package) {
            let depends = &mut devices.entry(user).or_default().depends;
            if !depends.contains(&archive.package) {
                depends.push(archive.package.clone());
            }
        }
    }
    let stripped = plan
        .archives
        .iter()
        .filter(|it| !it.is_debug && plan.has_debug_archives())
        .map(|it| &it.package);
    for package in stripped.chain(adopted().filter_map(|it| it.debug_of.as_ref())) {
        add_debug_package(&mut devices, package)?;
    }
    Ok(devices)
}
