//! The device packages of a run.

use super::already_split::Adopted;
use super::item::Item;
use super::plan::Plan;
use crate::config::{
    Audience, Coverage, DevicePackage, HOST, PackageName, Settings, add_debug_package,
};
use crate::error::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

#[derive(Default)]
pub(super) struct Packages {
    pub coverage: Coverage,
    pub devices: BTreeMap<PackageName, DevicePackage>,
}

impl Packages {
    pub fn assign(items: &[Item], plan: &Plan<'_>, settings: &Settings) -> Result<Self> {
        let coverage = coverage(items, plan);
        let devices = settings.packages(&coverage, &[])?;
        let mut packages = Self { coverage, devices };
        let adopted: Vec<&Adopted> = items
            .iter()
            .flat_map(|item| item.archives.values())
            .collect();
        for archive in &adopted {
            if archive.debug_of.is_none() && archive.processors.len() > 1 {
                packages.depend_on(archive, settings)?;
            }
        }
        for archive in &plan.archives {
            if plan.has_debug_archives() && !archive.is_debug {
                add_debug_package(&mut packages.devices, &archive.package)?;
            }
        }
        for archive in adopted {
            if let Some(package) = &archive.debug_of {
                add_debug_package(&mut packages.devices, package)?;
            }
        }
        Ok(packages)
    }

    /// The folders that the packages need besides those of the items. A family that only generic
    /// code serves has no file, but is still a package.
    pub fn folders<'a>(&'a self, plan: &'a Plan<'_>) -> Vec<(&'a PackageName, &'a Path)> {
        let mut folders = vec![(&HOST, Path::new(""))];
        for package in self.devices.keys() {
            folders.push((package, Path::new("")));
        }
        for archive in &plan.archives {
            folders.push((&archive.package, &archive.folder));
        }
        folders
    }

    /// Makes every package that needs the shared `archive` depend on the package that holds it.
    fn depend_on(&mut self, archive: &Adopted, settings: &Settings) -> Result<()> {
        let mut direct_users = BTreeSet::new();
        for processor in &archive.processors {
            direct_users.insert(settings.families.package_of(&processor.clone().into())?);
        }
        // A package may need the shared archive only for the generic code in it.
        let mut users = direct_users.clone();
        for (name, package) in &self.devices {
            if package
                .depends
                .iter()
                .any(|dependency| direct_users.contains(dependency))
            {
                users.insert(name.clone());
            }
        }
        users.remove(&archive.package);

        self.devices.entry(archive.package.clone()).or_default();
        for user in users {
            let depends = &mut self.devices.entry(user).or_default().depends;
            if !depends.contains(&archive.package) {
                depends.push(archive.package.clone());
            }
        }
        Ok(())
    }
}

/// The GPUs that each binary and database file has code for.
fn coverage(items: &[Item], plan: &Plan<'_>) -> Coverage {
    let mut of_binaries = vec![BTreeSet::new(); plan.binaries.len()];
    for archive in &plan.archives {
        for &binary in &archive.contents.binaries {
            of_binaries[binary].extend(archive.processors.iter().cloned().map(Audience::from));
        }
    }
    let mut coverage = Coverage::from_iter(of_binaries);
    for item in items {
        if item.split().is_some() {
            let processors = item
                .archives
                .values()
                .flat_map(|archive| &archive.processors);
            coverage.insert(processors.cloned().map(Audience::from).collect());
        }
        if let Some(audience) = &item.audience
            && !item.package.is_host()
        {
            coverage.insert(BTreeSet::from([audience.clone()]));
        }
    }
    coverage
}
