//! Which device packages there are, and what each needs.

use super::names::{Audience, HOST, PackageName};
use super::settings::Config;
use crate::error::{Error, Result};
use kpack_format::Processor;
use std::collections::{BTreeMap, BTreeSet};

/// For each binary, the processors that it has archives for; and for each database file, its audience.
pub(crate) type Coverage = BTreeSet<BTreeSet<Audience>>;

#[derive(Debug)]
pub(crate) struct DevicePackage {
    /// Whether it holds the code of its last dependency with the debug data.
    pub is_debug: bool,
    /// The members that it serves, together with its dependencies.
    pub processors: Vec<Audience>,
    /// `host` first.
    pub depends: Vec<PackageName>,
}

impl Default for DevicePackage {
    fn default() -> Self {
        Self { is_debug: false, processors: Vec::new(), depends: vec![HOST.clone()] }
    }
}

/// Adds the debug package of the package `name`.
pub(crate) fn add_debug_package(
    packages: &mut BTreeMap<PackageName, DevicePackage>,
    name: &PackageName,
) -> Result<()> {
    let package = DevicePackage {
        is_debug: true,
        processors: Vec::new(),
        depends: vec![HOST.clone(), name.clone()],
    };
    match packages.entry(name.debug()).or_insert(package).is_debug {
        true => Ok(()),
        false => Err(Error::settings(format!(
            "the family `{}` has the name of the debug package of `{name}`",
            name.debug()
        ))),
    }
}

impl Config {
    /// The packages that serve some processor of `coverage`, of a family, or of `declared`.
    pub(crate) fn packages(
        &self,
        coverage: &Coverage,
        declared: &[Processor],
    ) -> Result<BTreeMap<PackageName, DevicePackage>> {
        let covered: BTreeSet<&Audience> = coverage.iter().flatten().collect();
        let members =
            self.families.processors().chain(declared.iter().cloned()).map(Audience::from);
        let chosen = members.filter(|it| self.targets.keeps_files_for(it));
        let audiences: BTreeSet<Audience> =
            covered.iter().copied().cloned().chain(chosen).collect();
        // HIP falls back on SPIR-V for any GPU.
        let spirv = covered.get(&Audience::from(Processor::SPIRV)).copied();
        let mut packages = BTreeMap::<_, DevicePackage>::new();
        for audience in audiences {
            // A processor's own archive is closed over generic code, so only a binary without one counts.
            let relies_on = |generic: &Audience| {
                coverage.iter().any(|it| it.contains(generic) && !it.contains(&audience))
            };
            let processor = audience.processor();
            let generic =
                processor.and_then(Processor::generic).map(Audience::from).filter(relies_on);
            if generic.is_none() && spirv.is_none() && !covered.contains(&audience) {
                continue;
            }
            let is_its_family = |other: &&Audience| matches!((other, processor), (Audience::Family(family), Some(it)) if family.contains(it));
            let base = processor.and_then(Processor::base).map(Audience::from).filter(relies_on);
            let name = self.families.package_of(&audience)?;

            let package = packages.entry(name.clone()).or_default();
            for shared in generic
                .iter()
                .chain(&base)
                .chain(spirv)
                .chain(covered.iter().copied().filter(is_its_family))
            {
                let other = self.families.package_of(shared)?;
                if other != name && !package.depends.contains(&other) {
                    package.depends.push(other);
                }
            }
            package.processors.push(audience);
        }
        Ok(packages)
    }
}
