//! Which device packages there are, and what each needs.

use super::names::{Audience, HOST, PackageName};
use super::settings::Settings;
use crate::error::{Error, Result};
use kpack_format::Processor;
use std::collections::{BTreeMap, BTreeSet};

/// For each binary, the processors that it has archives for; and for each database file, its audience.
pub(crate) type Coverage = BTreeSet<BTreeSet<Audience>>;

#[derive(Debug)]
pub(crate) struct DevicePackage {
    /// Whether this is a debug package. Its last dependency then holds the same code, stripped.
    pub is_debug: bool,
    /// The GPUs that the package serves once its dependencies are installed too.
    pub processors: Vec<Audience>,
    /// `host` first.
    pub depends: Vec<PackageName>,
}

impl Default for DevicePackage {
    fn default() -> Self {
        Self {
            is_debug: false,
            processors: Vec::new(),
            depends: vec![HOST.clone()],
        }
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

impl Settings {
    /// The packages that serve some processor of `coverage`, of a family, or of `declared`.
    pub(crate) fn packages(
        &self,
        coverage: &Coverage,
        declared: &[Processor],
    ) -> Result<BTreeMap<PackageName, DevicePackage>> {
        let covered: BTreeSet<&Audience> = coverage.iter().flatten().collect();
        let members = self
            .families
            .processors()
            .chain(declared.iter().cloned())
            .map(Audience::from);
        let chosen = members.filter(|it| it.is_wanted_by(&self.targets));
        let audiences: BTreeSet<Audience> =
            covered.iter().copied().cloned().chain(chosen).collect();
        // HIP falls back on SPIR-V for any GPU.
        let spirv = covered.get(&Audience::from(Processor::SPIRV)).copied();
        let mut packages = BTreeMap::<_, DevicePackage>::new();
        for audience in audiences {
            // A processor's own archive already holds the generic code that it needs. So the generic package
            // is needed only for a binary that has no such archive.
            let relies_on = |generic: &Audience| {
                coverage
                    .iter()
                    .any(|it| it.contains(generic) && !it.contains(&audience))
            };
            let processor = audience.processor();
            let generic = processor
                .and_then(Processor::generic)
                .map(Audience::from)
                .filter(relies_on);
            if generic.is_none() && spirv.is_none() && !covered.contains(&audience) {
                continue;
            }
            let is_its_family = |other: &&Audience| matches!((other, processor), (Audience::Family(family), Some(it)) if family.contains(it));
            let base = processor
                .and_then(Processor::base)
                .map(Audience::from)
                .filter(relies_on);
            let name = self.families.package_of(&audience)?;

            let package = packages.entry(name.clone()).or_default();
            for needed in generic
                .iter()
                .chain(&base)
                .chain(spirv)
                .chain(covered.iter().copied().filter(is_its_family))
            {
                let other = self.families.package_of(needed)?;
                if other != name && !package.depends.contains(&other) {
                    package.depends.push(other);
                }
            }
            package.processors.push(audience);
        }
        Ok(packages)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each package with its dependencies, for binaries that have code for these lists of processors.
    fn packages(binaries: &[&str]) -> Vec<String> {
        let coverage = binaries
            .iter()
            .map(|it| it.split(' ').map(|it| it.parse().unwrap()).collect())
            .collect();
        let packages = Settings::default()
            .packages(&coverage, &[])
            .unwrap()
            .into_iter();
        packages
            .map(|(name, it)| {
                format!(
                    "{name}: {}",
                    it.depends
                        .iter()
                        .map(|it| it.as_str())
                        .collect::<Vec<_>>()
                        .join(" ")
                )
            })
            .collect()
    }

    #[test]
    fn generic_code_is_needed_only_for_a_binary_without_native_code() {
        assert_eq!(
            packages(&["gfx1100 gfx11-generic"]),
            ["gfx11-generic: host", "gfx1100: host"]
        );
        assert_eq!(
            packages(&["gfx1100", "gfx11-generic"]),
            ["gfx11-generic: host", "gfx1100: host gfx11-generic"]
        );
    }

    #[test]
    fn every_package_needs_spirv_and_the_files_of_its_family() {
        assert_eq!(
            packages(&["gfx1154 amdgcnspirv", "gfx11"])[2],
            "gfx1154: host amdgcnspirv gfx11"
        );
    }
}
