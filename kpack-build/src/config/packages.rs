//! Which device packages there are, and what each needs.

use super::names::{Audience, HOST, PackageName};
use super::settings::Config;
use crate::error::Result;
use kpack_format::Processor;
use std::collections::{BTreeMap, BTreeSet};

/// For each binary, the processors that it has archives for; and for each database file, its audience.
pub(crate) type Coverage = BTreeSet<BTreeSet<Audience>>;

#[derive(Debug)]
pub(crate) struct DevicePackage {
    /// The members that it serves, together with its dependencies.
    pub processors: Vec<Audience>,
    /// `host` first.
    pub depends: Vec<PackageName>,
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
        let mut packages = BTreeMap::new();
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
            let is_its_family = |other: &&Audience| matches!((other, processor), (Audience::Family(family), Some(it)) if family.members().contains(it));
            let name = self.families.package_of(&audience)?;
            let new = || DevicePackage { processors: Vec::new(), depends: vec![HOST.clone()] };
            let package = packages.entry(name.clone()).or_insert_with(new);
            for shared in
                generic.iter().chain(spirv).chain(covered.iter().copied().filter(is_its_family))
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
