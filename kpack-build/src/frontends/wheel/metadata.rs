//! A wheel's names and `.dist-info`, and those of its device wheels.

use super::source::Source;
use super::tags::Tags;
use crate::error::{Error, Result};
use regex::Regex;
use std::collections::BTreeSet;
use std::sync::LazyLock;

const GENERATOR: &str = "Generator: kpack-build";
pub(super) const ALL: &str = "device-all";

const NAME_PUNCTUATION: &str = "._-";
const VERSION_PUNCTUATION: &str = "._-+!";

/// The metadata fields that a device wheel copies from the host wheel.
const INHERITED: &[&str] = &[
    "Author",
    "Author-email",
    "Maintainer",
    "Maintainer-email",
    "Home-page",
    "Project-URL",
    "License",
    "License-Expression",
    "Requires-Python",
];

/// A file of `Name: value` headers, which end at the first empty line.
struct Fields {
    /// Each with its continuation lines and line ends.
    fields: Vec<String>,
    body: String,
}

impl Fields {
    fn parse(text: &str) -> Self {
        let (mut fields, mut lines) = (Vec::<String>::new(), text.split_inclusive('\n').peekable());
        while let Some(line) = lines.next_if(|line| !["\n", "\r\n"].contains(line)) {
            match fields.last_mut() {
                Some(field) if line.starts_with([' ', '\t']) => field.push_str(line),
                _ => fields.push(line.to_owned()),
            }
        }
        fields
            .iter_mut()
            .filter(|it| !it.ends_with('\n'))
            .for_each(|it| it.push('\n'));
        Self {
            fields,
            body: lines.collect(),
        }
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        let fields = self.fields.iter().filter_map(|field| field.split_once(':'));
        fields
            .filter(move |(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.trim())
    }
}

pub(crate) struct Distribution {
    pub name: String,
    pub(super) version: String,
    pub(super) tags: Tags,
    /// The host wheel's file name, without `.whl`.
    pub(super) stem: String,
    pub(super) dist_info: String,
    metadata: Fields,
    pub(super) is_purelib: bool,
}

/// A distribution's name as file names have it.
pub(crate) fn escape(name: &str) -> String {
    let words: Vec<_> = name
        .split(['-', '_', '.'])
        .filter(|it| !it.is_empty())
        .collect();
    words.join("_").to_ascii_lowercase()
}

/// A name of a distribution or an extra in its normal form (PEP 503 and PEP 685).
pub(super) fn normalize(name: &str) -> String {
    escape(name).replace('_', "-")
}

/// Checks the field `what`, which goes into file names and requirements. It may hold `punctuation`.
fn token<'a>(text: &'a str, what: &str, punctuation: &str) -> Result<&'a str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || punctuation.contains(c);
    match text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_allowed) {
        true => Ok(text),
        false => Err(Error::new(format!("{text:?} is not a valid {what}"))),
    }
}

/// Checks a distribution's name, or a part of one.
pub(crate) fn name_token<'a>(text: &'a str, what: &str) -> Result<&'a str> {
    token(text, what, NAME_PUNCTUATION)
}

impl Distribution {
    pub(super) fn read(source: &Source) -> Result<Self> {
        let tops = source
            .members
            .iter()
            .filter_map(|it| Some(it.name.split_once('/')?.0));
        let dist_infos = Vec::from_iter(BTreeSet::from_iter(
            tops.filter(|it| it.ends_with(".dist-info")),
        ));
        let [dist_info] = dist_infos[..] else {
            let cause = format!(
                "a wheel has one .dist-info folder, and it has {}",
                dist_infos.len()
            );
            return Err(Error::at(&source.path, cause));
        };
        let place = |file: &str| source.path.join(dist_info).join(file);
        let headers = |file: &str| {
            let member = source
                .members
                .iter()
                .find(|it| it.name == format!("{dist_info}/{file}"));
            let text =
                source.text(member.ok_or_else(|| Error::at(place(file), "it is missing"))?)?;
            Ok::<_, Error>(Fields::parse(text.trim_start_matches('\u{feff}')))
        };
        let (metadata, wheel) = (headers("METADATA")?, headers("WHEEL")?);
        let field = |headers: &Fields, file: &str, name: &str, punctuation: &str| {
            let value = headers
                .values(name)
                .next()
                .ok_or_else(|| Error::new(format!("it has no {name}")));
            value
                .and_then(|it| Ok(token(it, name, punctuation)?.to_owned()))
                .map_err(|it| it.or_at(place(file)))
        };
        let (name, version) = (
            field(&metadata, "METADATA", "Name", NAME_PUNCTUATION)?,
            field(&metadata, "METADATA", "Version", VERSION_PUNCTUATION)?,
        );
        let stem = match source.path.is_dir() {
            true => format!(
                "{}-{}-{}",
                name.replace('-', "_"),
                version.replace('-', "_"),
                field(&wheel, "WHEEL", "Tag", NAME_PUNCTUATION)?
            ),
            false => {
                let file_name = source.path.file_name().and_then(|it| it.to_str());
                file_name
                    .and_then(|it| it.strip_suffix(".whl"))
                    .unwrap_or_default()
                    .to_owned()
            }
        };
        let Some(tags) = Tags::parse(&stem) else {
            return Err(Error::at(
                &source.path,
                "a wheel is called NAME-VERSION-PYTHON-ABI-PLATFORM.whl; was it renamed?",
            ));
        };
        let is_purelib = wheel
            .values("Root-Is-Purelib")
            .any(|it| it.eq_ignore_ascii_case("true"));
        Ok(Self {
            name,
            version,
            tags,
            stem,
            dist_info: dist_info.to_owned(),
            metadata,
            is_purelib,
        })
    }

    /// The path of the member `name` in the `.dist-info`, if it lies there.
    pub(super) fn in_dist_info<'m>(&self, name: &'m str) -> Option<&'m str> {
        name.strip_prefix(&self.dist_info)?.strip_prefix('/')
    }

    pub(super) fn requirements(&self) -> impl Iterator<Item = &str> {
        self.metadata.values("Requires-Dist")
    }

    /// What the extra `from` requires, as requirements of the extra `to`.
    pub(super) fn requirements_moved(&self, from: &str, to: &str) -> Vec<String> {
        static EXTRA: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?-u)extra *== *["']([\w.-]+)["']"#).expect("it is valid")
        });
        let mut moved = Vec::new();
        for requirement in self.requirements() {
            let mut markers = EXTRA.captures_iter(requirement);
            if let Some(marker) = markers.find(|marker| normalize(&marker[1]) == from) {
                moved.push(requirement.replacen(&marker[0], &format!("extra == \"{to}\""), 1));
            }
        }
        moved
    }

    fn has_extra(&self, extra: &str) -> bool {
        self.metadata
            .values("Provides-Extra")
            .any(|it| escape(it) == escape(extra))
    }

    /// For a host wheel, the device distributions that begin with `prefix`, as far as its own platform needs them.
    pub(super) fn devices(&self, prefix: &str) -> Vec<String> {
        let start = format!("{}_", escape(prefix));
        let own_machines = self.tags.machines().marker().unwrap_or_default();
        let mut names = Vec::new();
        for requirement in self.requirements() {
            let Some((name, marker)) = requirement.split_once(&format!(" == {};", self.version))
            else {
                continue;
            };
            let is_needed = !marker.contains("sys_platform") || marker.contains(&own_machines);
            let is_device = escape(name).starts_with(&start) && name_token(name, "name").is_ok();
            if is_device && is_needed && marker.ends_with(&format!("extra == \"{ALL}\"")) {
                names.push(name.to_owned());
            }
        }
        names
    }

    /// For a host wheel, what the versions of its selector begin with.
    pub(super) fn selector_prefix(&self, selector: &str) -> Option<&str> {
        let start = format!("{} == ", normalize(selector));
        self.requirements()
            .find_map(|it| it.strip_prefix(&start)?.strip_suffix(".*"))
    }

    /// The host's METADATA with these further `extras` and `requirements`.
    pub(super) fn host_metadata<'a>(
        &self,
        extras: impl Iterator<Item = &'a String>,
        requirements: &[String],
    ) -> String {
        let mut text = self.metadata.fields.concat();
        let end = if text.ends_with("\r\n") { "\r\n" } else { "\n" };
        // Extras came with version 2.1.
        if let Some(old) = self
            .metadata
            .values("Metadata-Version")
            .find(|it| *it < "2.1")
        {
            text = text.replacen(
                &format!("Metadata-Version: {old}"),
                "Metadata-Version: 2.1",
                1,
            );
        }
        text.extend(
            extras
                .filter(|it| !self.has_extra(it))
                .map(|it| format!("Provides-Extra: {it}{end}")),
        );
        text.extend(
            requirements
                .iter()
                .map(|it| format!("Requires-Dist: {it}{end}")),
        );
        text + &self.metadata.body
    }

    /// The METADATA of another distribution that is a part of this one's release.
    pub(super) fn part_metadata(
        &self,
        name: &str,
        version: &str,
        summary: &str,
        requirements: &[String],
        licence_files: &[(usize, &str)],
    ) -> String {
        let mut text = format!(
            "Metadata-Version: 2.4\nName: {name}\nVersion: {version}\nSummary: {summary}\n"
        );
        for field in INHERITED {
            text.extend(
                self.metadata
                    .values(field)
                    .map(|value| format!("{field}: {value}\n")),
            );
        }
        text.extend(
            licence_files
                .iter()
                .map(|(_, file)| format!("License-File: {file}\n")),
        );
        // A `Private ::` classifier keeps a wheel off PyPI, so the device wheels need it too.
        let private = self
            .metadata
            .values("Classifier")
            .filter(|it| it.starts_with("Private ::"));
        text.extend(private.map(|it| format!("Classifier: {it}\n")));
        text.extend(
            requirements
                .iter()
                .map(|it| format!("Requires-Dist: {it}\n")),
        );
        text + &format!(
            "Description-Content-Type: text/plain\n\n{summary}. Install {}, which brings it.\n",
            self.name
        )
    }

    pub(super) fn wheel_file(&self, tags: &Tags) -> String {
        format!(
            "Wheel-Version: 1.0\n{GENERATOR}\nRoot-Is-Purelib: {}\n{}",
            self.is_purelib,
            tags.lines()
        )
    }
}

/// The file name without `.whl` of a wheel of the distribution `name`, and its `.dist-info` without that ending.
pub(super) fn names(name: &str, tags: &Tags) -> (String, String) {
    (
        format!("{}-{tags}", escape(name)),
        format!("{}-{}", escape(name), tags.version),
    )
}
