//! Which device packages there are, and what each needs.

use super::{Config, HOST};
use crate::error::Result;
use kpack_format::target::generic_of;
use std::collections::{BTreeMap, BTreeSet};

/// For each binary, the processors that it has archives for.
pub(crate) type Coverage = BTreeSet<BTreeSet<String>>;

#[derive(Debug)]
pub(crate) struct DevicePackage {
    /// The members that it serves, together with its dependencies.
    pub processors: Vec<String>,
    /// `host` first.
    pub depends: Vec<String>,
}

impl Config {
    /// The packages that serve some processor of `coverage`, of a family, or of `declared`.
    pub(crate) fn packages(
        &self,
        coverage: &Coverage,
        declared: &[String],
    ) -> Result<BTreeMap<String, DevicePackage>> {
        let members = self.families.processors().chain(declared.iter().map(String::as_str));
        let chosen =
            members.filter(|it| it.parse().is_ok_and(|target| self.targets.keeps(&target)));
        let processors: BTreeSet<&str> =
            coverage.iter().flatten().map(String::as_str).chain(chosen).collect();
        let mut packages = BTreeMap::new();
        for processor in processors {
            // A processor's own archive is closed over generic code, so only a binary without one counts.
            let relies_on = |generic: &&str| {
                coverage.iter().any(|it| it.contains(*generic) && !it.contains(processor))
            };
            let generic = generic_of(processor).filter(relies_on);
            if generic.is_none() && !coverage.iter().any(|it| it.contains(processor)) {
                continue;
            }
            let name = self.families.package_of(processor)?;
            let generic = generic
                .map(|it| self.families.package_of(it))
                .transpose()?
                .filter(|it| *it != name);
            let new = || DevicePackage { processors: Vec::new(), depends: vec![HOST.to_owned()] };
            let package = packages.entry(name).or_insert_with(new);
            package.processors.push(processor.to_owned());
            package.depends.extend(generic.filter(|it| !package.depends.contains(it)));
        }
        Ok(packages)
    }
}
