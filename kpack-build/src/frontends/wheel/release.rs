//! What the wheels of one release require of each other. Every host wheel gets the same metadata,
//! since `uv lock` reads only one wheel of a version.
//!
//! A plain install must work on every GPU, and an extra can only add requirements. So the host requires
//! a selector, `<name>-device==S.*`. Its versions S.0 and S.2 require every device wheel, and S.1 requires
//! none. An installer takes the highest or the lowest, unless an extra pins S.1.

use super::convention::Convention;
use super::metadata::{ALL, normalize};
use super::packed::Packed;
use super::pyinstaller;
use super::record::hash_text;
use super::report::Extra;
use super::tags::Machines;
use crate::config::{Audience, PackageName};
use crate::report::Package;
use std::collections::{BTreeMap, BTreeSet};

/// The last number of each version of the selector, and that of the one that requires nothing.
pub(super) const SELECTOR_VERSIONS: [u8; 3] = [0, 1, 2];
pub(super) const EMPTY_SELECTOR: u8 = 1;

pub(super) struct Release<'a> {
    pub wheels: &'a [Packed],
    pub convention: &'a Convention,
    /// For each package, the machines of the wheels that have it.
    pub devices: BTreeMap<&'a PackageName, BTreeSet<Machines<'a>>>,
    /// Each extra, aliases too, with the packages that it brings.
    pub extras: BTreeMap<String, BTreeSet<PackageName>>,
}

/// Whether `package` holds only the database files of a built-in family, such as `gfx11`.
pub(super) fn is_family_key(package: &Package) -> bool {
    package.processors.iter().all(|it| it.processor().is_none())
}

fn extra_name(of: &str) -> String {
    normalize(&format!("device-{of}"))
}

/// The extras of one wheel, without the aliases.
pub(super) fn extras_of(wheel: &Packed, convention: &Convention) -> Vec<Extra> {
    let is_offered = |it: &&Package| {
        !it.name.is_host() && (convention.works_without_extra || !is_family_key(it))
    };
    let with_dependencies = |package: &Package| {
        let direct = wheel
            .report
            .packages
            .iter()
            .filter(|it| it.name == package.name || package.depends.contains(&it.name));
        let names: BTreeSet<_> = direct
            .flat_map(|it| it.depends.iter().chain([&it.name]))
            .collect();
        wheel
            .devices()
            .filter(|it| names.contains(&it.name))
            .map(|it| it.name.clone())
            .collect()
    };
    let extra = |it: &Package| Extra {
        name: extra_name(&it.name),
        processors: it.processors.clone(),
        packages: with_dependencies(it),
    };
    let all = Extra {
        name: ALL.into(),
        processors: Vec::new(),
        packages: wheel
            .devices()
            .filter(|it| !it.is_debug)
            .map(|it| it.name.clone())
            .collect(),
    };
    wheel
        .report
        .packages
        .iter()
        .filter(is_offered)
        .map(extra)
        .chain([all])
        .collect()
}

impl<'a> Release<'a> {
    pub fn new(wheels: &'a [Packed], convention: &'a Convention) -> Self {
        let mut release = Self {
            wheels,
            convention,
            devices: BTreeMap::new(),
            extras: BTreeMap::new(),
        };
        for wheel in wheels {
            wheel.devices().for_each(|it| {
                _ = release
                    .devices
                    .entry(&it.name)
                    .or_default()
                    .insert(wheel.distribution.tags.machines())
            });
            for extra in extras_of(wheel, convention) {
                let aliases = extra
                    .processors
                    .iter()
                    .filter_map(Audience::processor)
                    .filter(|_| convention.works_without_extra);
                for name in aliases.map(|it| extra_name(it)).chain([extra.name]) {
                    release
                        .extras
                        .entry(name)
                        .or_default()
                        .extend(extra.packages.iter().cloned());
                }
            }
        }
        release
    }

    pub fn device_name(&self, package: &str) -> String {
        let name = format!("{}-{package}", self.convention.device_prefix);
        if self.convention.works_without_extra {
            normalize(&name)
        } else {
            name
        }
    }

    /// Whether a host `wheel` may come to require the device wheel of `package`.
    pub fn may_require(&self, wheel: &Packed, package: &PackageName) -> bool {
        self.devices[package]
            .iter()
            .any(|it| it.overlap(&wheel.distribution.tags.machines()))
    }

    /// The requirement of the device wheel of `package`, on the machines that have one, and under `extra`.
    fn requirement(&self, package: &PackageName, extra: Option<&str>) -> String {
        let is_everywhere = self
            .wheels
            .iter()
            .all(|wheel| self.may_require(wheel, package));
        let markers = self.devices[package]
            .iter()
            .map(Machines::marker)
            .collect::<Option<Vec<_>>>()
            .filter(|_| !is_everywhere);
        let conditions = markers
            .map(|it| format!("({})", it.join(" or ")))
            .into_iter()
            .chain(extra.map(|it| format!("extra == \"{it}\"")));
        let conditions = Some(Vec::from_iter(conditions).join(" and ")).filter(|it| !it.is_empty());
        let version = &self.wheels[0].distribution.version;
        format!(
            "{} == {version}{}",
            self.device_name(package),
            conditions.map(|it| format!("; {it}")).unwrap_or_default()
        )
    }

    /// What the full versions of the selector require.
    pub fn everything(&self) -> Vec<String> {
        self.extras[ALL]
            .iter()
            .map(|package| self.requirement(package, None))
            .collect()
    }

    /// The selector's name, and S. A digest after the release's own numbers keeps `S.*` from matching
    /// the selector of any other release, such as 1.0.1 or 1.0rc1 for 1.0. It follows all that the selector holds,
    /// so that two different ones never have one name.
    pub fn selector(&self) -> Option<(String, String)> {
        let version = &self.wheels[0].distribution.version;
        let numbers = version
            .rsplit('!')
            .next()
            .unwrap_or_default()
            .trim_start_matches(['v', 'V'])
            .split('.');
        let numbers = numbers.map_while(|it| {
            it.split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse::<u64>()
                .ok()
        });
        let name = normalize(&self.convention.device_prefix);
        let host = &self.wheels[0];
        let mut licences = Vec::new();
        for (index, file) in host.licence_files() {
            licences.push((file, host.digests[index].clone().map(hash_text)));
        }
        let contents = (
            env!("CARGO_PKG_VERSION"),
            host.distribution
                .part_metadata(&name, version, "", &self.everything(), &[]),
            host.distribution.is_purelib,
            pyinstaller::hooks(self, &name),
            licences,
        );
        let digest =
            kpack_format::hash(crate::fs::key(&contents).as_bytes()) % 900_000_000 + 100_000_000;
        let prefix: String = numbers
            .map(|it| format!("{it}."))
            .chain([digest.to_string()])
            .collect();
        self.convention
            .works_without_extra
            .then_some((name, prefix))
    }

    /// What each host wheel requires besides what it did.
    pub fn host_requirements(&self) -> Vec<String> {
        let selector = self.selector();
        let mut all = Vec::from_iter(
            selector
                .iter()
                .map(|(name, prefix)| format!("{name} == {prefix}.*")),
        );
        for (extra, packages) in &self.extras {
            all.extend(
                selector
                    .iter()
                    .filter(|_| extra != ALL)
                    .map(|(name, prefix)| {
                        format!("{name} == {prefix}.{EMPTY_SELECTOR}; extra == \"{extra}\"")
                    }),
            );
            all.extend(
                packages
                    .iter()
                    .map(|package| self.requirement(package, Some(extra))),
            );
        }
        if self.convention.works_without_extra {
            all.extend(self.requirements_of_members());
        }
        all
    }

    /// A wheel may have extras for single processors already. A family's extra then requires what they do.
    fn requirements_of_members(&self) -> BTreeSet<String> {
        let mut requirements = BTreeSet::new();
        for wheel in self.wheels {
            for family in extras_of(wheel, self.convention) {
                for member in family.processors.iter().map(|it| extra_name(it)) {
                    for extra in [&family.name, ALL] {
                        if member != extra {
                            requirements
                                .extend(wheel.distribution.requirements_moved(&member, extra));
                        }
                    }
                }
            }
        }
        requirements
    }
}
