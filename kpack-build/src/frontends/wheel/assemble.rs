//! Which members go in which wheel.

use super::data_folder::{package_folder, place_of};
use super::metadata::{escape, names};
use super::packed::Packed;
use super::pyinstaller;
use super::record::hash_text;
use super::release::{EMPTY_SELECTOR, Release, SELECTOR_VERSIONS, is_family_key};
use super::source::Source;
use super::tags::Tags;
use super::write::{Data, NewMember};
use crate::config::{HOST, PackageName};
use crate::error::{At, Result};
use crate::paths::portable;
use kpack_format::Marker;
use kpack_format::target::is_generic;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use zip::DateTime;

/// A variant wheel says in this file of its `.dist-info` what its label stands for.
const VARIANT: &str = "variant.json";

pub(super) struct Wheel<'a> {
    /// `None` for a selector.
    pub package: Option<PackageName>,
    /// The input that it is made from.
    pub source: &'a Source,
    /// Its file name without `.whl`.
    pub stem: String,
    pub entries: Vec<NewMember<'a>>,
    pub record: NewMember<'a>,
}

/// Makes the wheels that come from one wheel of the input.
struct Assembly<'a> {
    release: &'a Release<'a>,
    input: &'a Packed,
    /// By name, the position of each member.
    places: HashMap<&'a str, usize>,
    fixed_time: Option<DateTime>,
    /// The time of the input's newest member. New ones get it, so that the same input gives the same bytes.
    newest: DateTime,
}

/// The host wheels first, in the order of the input.
pub(super) fn wheels<'a>(
    release: &'a Release<'a>,
    fixed_time: Option<DateTime>,
) -> Result<Vec<Wheel<'a>>> {
    let assembly = |input: &'a Packed| {
        let members = input.source.members.iter();
        let (places, newest) = (
            members
                .clone()
                .map(|it| it.name.as_str())
                .zip(0..)
                .collect(),
            members.map(|it| it.time).max(),
        );
        Assembly {
            release,
            input,
            places,
            fixed_time,
            newest: newest.unwrap_or_default(),
        }
    };
    let (assemblies, requirements) = (
        Vec::from_iter(release.wheels.iter().map(assembly)),
        release.host_requirements(),
    );
    let mut wheels: Vec<_> = assemblies.iter().map(|it| it.host(&requirements)).collect();
    for package in release.devices.keys() {
        // If no platform marker can tell a wheel that lacks the package from one that has it, the first gets
        // an empty device wheel.
        let users: Vec<_> = assemblies
            .iter()
            .filter(|it| release.may_require(it.input, package))
            .collect();
        let contents = users
            .iter()
            .map(|it| {
                if users.len() > 1 {
                    it.contents(package)
                } else {
                    Ok(Vec::new())
                }
            })
            .collect::<Result<Vec<_>>>()?;
        for (index, user) in users.iter().enumerate() {
            let tags = &user.input.distribution.tags;
            // Sharing is sound only if no machine could take this device wheel in place of another.
            let rivals: Vec<usize> = (0..users.len())
                .filter(|&it| {
                    users[it]
                        .input
                        .distribution
                        .tags
                        .machines()
                        .overlap(&tags.machines())
                })
                .collect();
            let is_alike = |&it: &usize| {
                contents[it] == contents[index]
                    && users[it].input.distribution.tags.for_any_python() == tags.for_any_python()
            };
            match rivals.len() > 1 && rivals.iter().all(is_alike) {
                true if rivals[0] == index => {
                    let others = rivals.iter().map(|&it| &users[it].input.distribution.tags);
                    wheels.push(user.device(package, &tags.joined(others)))
                }
                true => {}
                false => wheels.push(user.device(package, tags)),
            }
        }
    }
    if let Some((name, prefix)) = release.selector() {
        for number in SELECTOR_VERSIONS {
            let requirements = if number == EMPTY_SELECTOR {
                Vec::new()
            } else {
                release.everything()
            };
            wheels.push(assemblies[0].selector(&name, format!("{prefix}.{number}"), &requirements));
        }
    }
    Ok(wheels)
}

impl<'a> Assembly<'a> {
    fn member_name(&self, path: &Path) -> String {
        self.release.convention.root.clone() + &portable(path)
    }

    fn member(&self, index: usize) -> NewMember<'a> {
        let member = &self.input.source.members[index];
        let content = match &self.input.digests[index] {
            Some(digest) => Data::Untouched(member, digest.clone()),
            None => Data::File(self.input.tree.join(&member.name)),
        };
        NewMember {
            name: member.name.clone(),
            mode: member.mode,
            time: self.fixed_time.unwrap_or(member.time),
            content,
        }
    }

    fn new_entry(&self, name: String, content: Data<'a>) -> NewMember<'a> {
        NewMember {
            name,
            mode: 0o644,
            time: self.fixed_time.unwrap_or(self.newest),
            content,
        }
    }

    fn host(&self, requirements: &[String]) -> Wheel<'a> {
        let Packed {
            source,
            distribution,
            report,
            ..
        } = self.input;
        let stays: HashSet<String> = report.packages[0]
            .files
            .iter()
            .map(|it| self.member_name(it))
            .collect();
        let seen: HashSet<String> = report
            .files
            .iter()
            .map(|it| self.member_name(&it.path))
            .collect();
        let mut entries = Vec::new();
        for (index, member) in source.members.iter().enumerate() {
            match distribution.in_dist_info(&member.name) {
                // RECORD is written anew, so a signature of the old one would be invalid.
                Some("RECORD" | "RECORD.jws" | "RECORD.p7s") => {}
                Some("METADATA") => {
                    let content = Data::Bytes(
                        distribution
                            .host_metadata(self.release.extras.keys(), requirements)
                            .into(),
                    );
                    entries.push(NewMember {
                        content,
                        ..self.member(index)
                    });
                }
                _ if seen.contains(&member.name) && !stays.contains(&member.name) => {}
                _ => entries.push(self.member(index)),
            }
        }
        if self.release.convention.marks_folders {
            entries.extend(self.archive_folder_marks());
        }
        let record = self.new_entry(
            format!("{}/RECORD", distribution.dist_info),
            Data::Bytes(Vec::new()),
        );
        Wheel {
            package: Some(HOST.clone()),
            source,
            stem: distribution.stem.clone(),
            entries,
            record,
        }
    }

    /// An empty file for the host in each folder of archives. A binary that finds no such folder then knows
    /// that it was moved, and not that a device wheel is missing.
    fn archive_folder_marks(&self) -> Vec<NewMember<'a>> {
        let mark = format!(".{}", escape(&self.input.distribution.name));
        let mut names = BTreeSet::new();
        for path in self.input.devices().flat_map(|it| &it.files) {
            if path.extension().is_some_and(|it| it == "kpack") {
                names.insert(self.member_name(&path.with_file_name(&mark)));
            }
        }
        // The folder of scripts is always there.
        names.retain(|name| !matches!(place_of(name), Some(("scripts", _))));
        names.retain(|name| !self.places.contains_key(name.as_str()));
        let empty = |name| self.new_entry(name, Data::Bytes(Vec::new()));
        names.into_iter().map(empty).collect()
    }

    /// The files of `package`, under the names that they would have in the host.
    fn files(&self, package: &PackageName) -> impl Iterator<Item = NewMember<'a>> {
        let paths = self
            .input
            .devices()
            .filter(move |it| it.name == *package)
            .flat_map(|it| &it.files);
        paths
            .map(|it| self.member_name(it))
            .map(|path| match self.places.get(path.as_str()) {
                Some(&index) => self.member(index),
                None => self.new_entry(path.clone(), Data::File(self.input.tree.join(&path))),
            })
    }

    /// The name and hash of each file of `package`.
    fn contents(&self, package: &PackageName) -> Result<Vec<(String, String)>> {
        let hashed = |file: NewMember<'_>| match file.content {
            Data::Untouched(_, digest) => Ok((file.name, hash_text(digest))),
            _ => {
                let digest = file.copy_to(&self.input.source, std::io::sink());
                Ok((file.name.clone(), hash_text(digest.at(&file.name)?)))
            }
        };
        self.files(package).map(hashed).collect()
    }

    fn device(&self, package: &PackageName, tags: &Tags) -> Wheel<'a> {
        let (convention, host) = (self.release.convention, &self.input.distribution);
        let name = self.release.device_name(package);
        let base = names(&name, tags).1;
        let mut entries: Vec<_> = self.files(package).collect();
        for entry in &mut entries {
            if let Some((place, rest)) = place_of(&entry.name) {
                entry.name = format!("{base}.data/{place}/{rest}");
            }
        }
        let folders = entries
            .iter()
            .filter_map(|it| package_folder(&it.name))
            .filter(|_| convention.marks_folders);
        for folder in folders.map(str::to_owned).collect::<BTreeSet<_>>() {
            entries.push(self.new_entry(
                format!("{folder}.{}", escape(&name)),
                Data::Bytes(Vec::new()),
            ));
        }
        if let Some(root) = convention.root.strip_suffix('/') {
            entries.push(self.new_entry(
                format!("{base}.dist-info/top_level.txt"),
                Data::Bytes(format!("{root}\n").into()),
            ));
        }
        let is_one_target = !is_generic(package)
            && !self
                .input
                .devices()
                .any(|it| it.name == *package && is_family_key(it));
        let others = convention
            .device_requirements
            .iter()
            .filter(|it| is_one_target || !it.contains(Marker::PLACEHOLDER));
        let requirements = [format!("{} == {}", host.name, host.version)]
            .into_iter()
            .chain(others.map(|it| it.replace(Marker::PLACEHOLDER, package)));
        let summary = format!("AMD device kernels ({package}) for {}", host.name);
        let metadata = host.part_metadata(
            &name,
            &host.version,
            &summary,
            &Vec::from_iter(requirements),
            &self.input.licence_files(),
        );
        Wheel {
            package: Some(package.clone()),
            ..self.part(&name, tags, entries, metadata)
        }
    }

    fn selector(&self, name: &str, version: String, requirements: &[String]) -> Wheel<'a> {
        let host = &self.input.distribution;
        let metadata = host.part_metadata(
            name,
            &version,
            &format!("Chooses the AMD device kernels for {}", host.name),
            requirements,
            &self.input.licence_files(),
        );
        let tags = Tags {
            version,
            build: None,
            platform: "any".into(),
            label: None,
            ..host.tags.for_any_python()
        };
        let (mut files, entry_points) = pyinstaller::hooks(self.release, name);
        let (_, base) = names(name, &tags);
        files.push((format!("{base}.dist-info/entry_points.txt"), entry_points));
        let mut entries = Vec::new();
        for (name, text) in files {
            entries.push(self.new_entry(name, Data::Bytes(text.into())));
        }
        // Its version follows its contents, so it must not have times and modes that differ between runs.
        let mut wheel = self.part(name, &tags, entries, metadata);
        for entry in wheel.entries.iter_mut().chain([&mut wheel.record]) {
            entry.time = DateTime::default();
            entry.mode = 0o644;
        }
        wheel
    }

    /// A wheel of the distribution `name`, with these `entries` and the host's licence files.
    fn part(
        &self,
        name: &str,
        tags: &Tags,
        mut entries: Vec<NewMember<'a>>,
        metadata: String,
    ) -> Wheel<'a> {
        let (stem, base) = names(name, tags);
        let mut inherited = Vec::new();
        for (index, file) in self.input.licence_files() {
            inherited.push((index, format!("licenses/{file}")));
        }
        let variant = format!("{}/{VARIANT}", self.input.distribution.dist_info);
        if let (Some(&index), Some(_)) = (self.places.get(variant.as_str()), &tags.label) {
            inherited.push((index, VARIANT.to_owned()));
        }
        for (index, file) in inherited {
            entries.push(NewMember {
                name: format!("{base}.dist-info/{file}"),
                ..self.member(index)
            });
        }
        let info = |file: &str, text: String| {
            self.new_entry(format!("{base}.dist-info/{file}"), Data::Bytes(text.into()))
        };
        entries.extend([
            info("METADATA", metadata),
            info("WHEEL", self.input.distribution.wheel_file(tags)),
        ]);
        Wheel {
            package: None,
            source: &self.input.source,
            stem,
            entries,
            record: info("RECORD", String::new()),
        }
    }
}
