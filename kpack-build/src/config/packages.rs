//! Which device packages there are, and what each needs.

use super::{Config, HOST, builtin};
use crate::error::Result;
use kpack_format::target::generic_of;
use std::collections::{BTreeMap, BTreeSet};

/// For each binary, the processors that it has archives for; and for each database file, its key.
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
            let has_own = coverage.iter().any(|it| it.contains(processor));
            if generic.is_none() && !has_own {
                continue;
            }
            let is_its_family = |key: &&str| {
                builtin::members(key).is_some_and(|members| members.contains(&processor))
            };
            let shared = generic
                .into_iter()
                .chain(coverage.iter().flatten().map(String::as_str).filter(is_its_family));
            let name = self.families.package_of(processor)?;
            let new = || DevicePackage { processors: Vec::new(), depends: vec![HOST.to_owned()] };
            let package = packages.entry(name.clone()).or_insert_with(new);
            package.processors.push(processor.to_owned());
            for key in shared {
                let other = self.families.package_of(key)?;
                package
                    .depends
                    .extend((other != name && !package.depends.contains(&other)).then_some(other));
            }
        }
        Ok(packages)
    }
}
