//! Which members go in which wheel, and which wheels each extra brings.

use super::convention::Convention;
use super::metadata::{ALL, Distribution, escape};
use super::record::Digest;
use super::report::Extra;
use super::schemes::{package_folder, scheme_of};
use super::source::{Member, Source};
use super::write::{Data, NewMember};
use crate::config::{HOST, PackageName};
use crate::fs::portable;
use crate::report::{Package, Report};
use kpack_format::Marker;
use kpack_format::target::is_generic;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use zip::DateTime;

pub(super) struct Wheel<'a> {
    pub package: PackageName,
    /// Its file name without `.whl`.
    pub stem: String,
    pub entries: Vec<NewMember<'a>>,
    pub record: NewMember<'a>,
}

pub(super) struct Assembly<'a> {
    pub source: &'a Source,
    /// For each member its hash, unless it is in `scratch`.
    pub digests: &'a [Option<Digest>],
    pub scratch: &'a Path,
    pub distribution: &'a Distribution,
    pub convention: &'a Convention,
    pub report: &'a Report,
    pub fixed_time: Option<DateTime>,
    /// The time of the input's newest member. New ones get it, so that the same input gives the same bytes.
    pub newest: DateTime,
}

impl<'a> Assembly<'a> {
    /// A family that only generic code serves has no files, and needs no wheel.
    fn devices(&self) -> impl Iterator<Item = &'a Package> + Clone {
        self.report.packages.iter().filter(|it| it.name != HOST && !it.files.is_empty())
    }

    fn device_name(&self, package: &str) -> String {
        format!("{}-{package}", self.convention.device_prefix)
    }

    pub fn extras(&self) -> Vec<Extra> {
        let is_offered = |it: &&Package| {
            it.name != HOST && (self.convention.offers_families || !is_family_key(it))
        };
        let extra = |package: &Package| Extra {
            name: format!("device-{}", package.name),
            processors: package.processors.clone(),
            packages: std::iter::once(&package.name)
                .chain(&package.depends)
                .filter(|name| self.devices().any(|it| it.name == **name))
                .cloned()
                .collect(),
        };
        let all = Extra {
            name: ALL.into(),
            processors: Vec::new(),
            packages: self.devices().filter(|it| !it.is_debug).map(|it| it.name.clone()).collect(),
        };
        self.report.packages.iter().filter(is_offered).map(extra).chain([all]).collect()
    }

    /// The host's is first.
    pub fn wheels(&self, extras: &[Extra]) -> Vec<Wheel<'a>> {
        let places: HashMap<&str, usize> =
            self.source.members.iter().map(|it| it.name.as_str()).zip(0..).collect();
        std::iter::once(self.host(extras))
            .chain(self.devices().map(|it| self.device(it, &places)))
            .collect()
    }

    fn member_name(&self, path: &Path) -> String {
        self.convention.root.clone() + &portable(path)
    }

    fn member(&self, index: usize) -> NewMember<'a> {
        let member = &self.source.members[index];
        let content = match &self.digests[index] {
            Some(digest) => Data::Untouched(member, digest.clone()),
            None => Data::File(self.scratch.join(&member.name)),
        };
        NewMember {
            name: member.name.clone(),
            mode: member.mode,
            time: self.fixed_time.unwrap_or(member.time),
            content,
        }
    }

    fn new_entry(&self, name: String, content: Data<'a>) -> NewMember<'a> {
        NewMember { name, mode: 0o644, time: self.fixed_time.unwrap_or(self.newest), content }
    }

    fn in_dist_info<'m>(&self, member: &'m Member) -> Option<&'m str> {
        member.name.strip_prefix(&self.distribution.dist_info)?.strip_prefix('/')
    }

    fn host(&self, extras: &[Extra]) -> Wheel<'a> {
        let stays: HashSet<String> =
            self.report.packages[0].files.iter().map(|it| self.member_name(it)).collect();
        let seen: HashSet<String> =
            self.report.files.iter().map(|it| self.member_name(&it.path)).collect();
        let mut entries = Vec::new();
        for (index, member) in self.source.members.iter().enumerate() {
            match self.in_dist_info(member) {
                // A signature of the old one is void.
                Some("RECORD" | "RECORD.jws" | "RECORD.p7s") => {}
                Some("METADATA") => {
                    let devices =
                        |it: &Extra| it.packages.iter().map(|it| self.device_name(it)).collect();
                    let extras: Vec<_> =
                        extras.iter().map(|it| (it.name.clone(), devices(it))).collect();
                    let content = Data::Bytes(self.distribution.with_extras(&extras).into());
                    entries.push(NewMember { content, ..self.member(index) });
                }
                _ if seen.contains(&member.name) && !stays.contains(&member.name) => {}
                _ => entries.push(self.member(index)),
            }
        }
        let record = self
            .new_entry(format!("{}/RECORD", self.distribution.dist_info), Data::Bytes(Vec::new()));
        Wheel { package: HOST.clone(), stem: self.distribution.stem.clone(), entries, record }
    }

    fn device(&self, package: &Package, places: &HashMap<&str, usize>) -> Wheel<'a> {
        let name = self.device_name(&package.name);
        let (stem, base) = self.distribution.device_names(&name);
        let mut entries = Vec::new();
        for path in package.files.iter().map(|it| self.member_name(it)) {
            let mut entry = match places.get(path.as_str()) {
                Some(&index) => self.member(index),
                None => self.new_entry(path.clone(), Data::File(self.scratch.join(&path))),
            };
            if let Some((scheme, rest)) = scheme_of(&path) {
                entry.name = format!("{base}.data/{scheme}/{rest}");
            }
            entries.push(entry);
        }

        let folders = entries
            .iter()
            .filter_map(|it| package_folder(&it.name))
            .filter(|_| self.convention.marks_folders);
        for folder in folders.map(str::to_owned).collect::<BTreeSet<_>>() {
            entries.push(
                self.new_entry(format!("{folder}.{}", escape(&name)), Data::Bytes(Vec::new())),
            );
        }
        let is_licence = |file: &&str| {
            ["LICEN", "COPYING", "NOTICE"]
                .iter()
                .any(|it| file.to_ascii_uppercase().starts_with(it))
        };
        for (index, member) in self.source.members.iter().enumerate() {
            let file = self.in_dist_info(member).filter(is_licence);
            entries.extend(file.map(|file| NewMember {
                name: format!("{base}.dist-info/{file}"),
                ..self.member(index)
            }));
        }

        let is_one_target = !is_family_key(package) && !is_generic(&package.name);
        let requirements = self
            .convention
            .device_requirements
            .iter()
            .filter(|it| is_one_target || !it.contains(Marker::PLACEHOLDER));
        let requirements: Vec<_> =
            requirements.map(|it| it.replace(Marker::PLACEHOLDER, &package.name)).collect();
        let info = |file: &str, text: String| {
            self.new_entry(format!("{base}.dist-info/{file}"), Data::Bytes(text.into()))
        };
        entries.push(info(
            "METADATA",
            self.distribution.device_metadata(&name, &package.name, &requirements),
        ));
        entries.push(info("WHEEL", self.distribution.device_wheel_file()));
        if let Some(root) = self.convention.root.strip_suffix('/') {
            entries.push(info("top_level.txt", format!("{root}\n")));
        }
        Wheel {
            package: package.name.clone(),
            stem,
            entries,
            record: info("RECORD", String::new()),
        }
    }
}

/// Whether it holds only the database files of a built-in family, such as `gfx11`.
fn is_family_key(package: &Package) -> bool {
    package.processors.iter().all(|it| it.processor().is_none())
}
