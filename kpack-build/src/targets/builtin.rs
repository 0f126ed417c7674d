//! The family names of TheRock and rocm-bootstrap. A name's shape says which processors it has, so a
//! new GPU or family needs no new release.

use kpack_format::Processor;
use kpack_wire::processor::{Known, known};
use std::collections::BTreeSet;

/// The kinds of GPU that TheRock's names end in.
const KINDS: [&str; 3] = ["dgpu", "igpu", "dcgpu"];

/// The parts of a processor's name: `gfx90a` has the major version `9`, the minor `0` and the stepping `a`.
fn version(processor: &str) -> Option<[&str; 3]> {
    let digits = processor.strip_prefix("gfx")?;
    let (major, rest) = digits.split_at_checked(digits.len().checked_sub(2)?)?;
    (is_major(major) && rest.bytes().all(|it| it.is_ascii_hexdigit()))
        .then(|| [major, &rest[..1], &rest[1..]])
}

fn is_major(text: &str) -> bool {
    text.starts_with(|c: char| matches!(c, '1'..='9')) && matches!(text.parse::<u8>(), Ok(6..60))
}

fn name_of(processor: Known) -> &'static str {
    str::from_utf8(processor.name).expect("the table is text")
}

/// TheRock's kind for `processor`. One that TheRock does not list has the kind that all its siblings have.
fn kind_of(processor: &str) -> Option<&'static str> {
    let kinds = |is_meant: &dyn Fn(&str) -> bool| -> BTreeSet<&'static str> {
        let meant = known().filter(|&it| is_meant(name_of(it)));
        meant
            .filter_map(|it| KINDS.into_iter().find(|kind| kind.as_bytes() == it.kind))
            .collect()
    };
    let without_stepping = &processor[..processor.len() - 1];
    let mut siblings = kinds(&|name| name[..name.len() - 1] == *without_stepping);
    kinds(&|name| name == processor)
        .pop_first()
        .or(siblings.pop_first().filter(|_| siblings.is_empty()))
}

/// The names of the families that a processor may be in, narrowest first.
fn names_for(processor: &str) -> Vec<String> {
    let Some([major, minor, _]) = version(processor) else {
        return Vec::new();
    };
    let kind = kind_of(processor);
    let by_minor = ["all"]
        .into_iter()
        .chain(kind)
        .map(|it| format!("gfx{major}{minor}X-{it}"));
    let bootstrap = [format!("gfx{major}_{minor}"), format!("gfx{major}")];
    by_minor
        .chain(kind.map(|it| format!("{it}-all")))
        .chain(bootstrap)
        .collect()
}

/// The names of the families of all known processors.
pub(super) fn names() -> BTreeSet<String> {
    known().flat_map(|it| names_for(name_of(it))).collect()
}

/// A built-in family of processors, such as `gfx11` or `gfx110X-all`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Family {
    /// In lower case.
    name: String,
    /// How the version of each member begins.
    version: Vec<String>,
    kind: Option<&'static str>,
    members: Vec<Processor>,
}

impl Family {
    /// The family `name`, in any letter case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let name = name.to_ascii_lowercase();
        let kind_named = |word: &str| KINDS.into_iter().find(|it| *it == word);
        let (version, kind) = match name.split_once('-') {
            None => (parse_version(&name)?, None),
            Some((kind, "all")) if KINDS.contains(&kind) => (Vec::new(), kind_named(kind)),
            Some((start, end)) => (
                version(start)
                    .map(Vec::from)
                    .or_else(|| parse_version(start))?,
                if end == "all" {
                    None
                } else {
                    Some(kind_named(end)?)
                },
            ),
        };
        let version = version.into_iter().map(str::to_owned).collect();
        let mut family = Self {
            name,
            version,
            kind,
            members: Vec::new(),
        };
        family.members = Processor::known()
            .filter(|it| family.contains(it))
            .collect();
        Some(family)
    }

    /// The names of the families that have `processor`.
    pub(crate) fn names_with(processor: &Processor) -> Vec<String> {
        names_for(processor.base().as_ref().unwrap_or(processor))
    }

    /// Its name, in lower case.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its known processors.
    pub fn members(&self) -> &[Processor] {
        &self.members
    }

    /// Whether it has `processor`, which may be newer than this release.
    pub fn contains(&self, processor: &Processor) -> bool {
        let base = processor.base();
        let name = base.as_ref().unwrap_or(processor);
        version(name)
            .is_some_and(|parts| self.version.iter().zip(parts).all(|(own, its)| own == its))
            && (self.kind.is_none() || self.kind == kind_of(name))
    }

    /// Whether the name of the generic processor `generic` has this family's major version.
    pub(super) fn has_major_of(&self, generic: &str) -> bool {
        let major = generic
            .strip_prefix("gfx")
            .and_then(|it| it.split('-').next());
        self.version.first().map(String::as_str) == major
    }

    /// The members that TheRock or rocm-bootstrap builds under this name, or all if they build none.
    pub(crate) fn listed(&self) -> Vec<Processor> {
        let is_of_therock = self.name.contains('-');
        let is_listed = |it: &Known| it.kind != b"rare" && !(is_of_therock && it.kind == b"other");
        let listed =
            |member: &&Processor| known().any(|it| it.name == member.as_bytes() && is_listed(&it));
        let listed: Vec<_> = self.members.iter().filter(listed).cloned().collect();
        if listed.is_empty() {
            self.members.clone()
        } else {
            listed
        }
    }
}

/// The major version in `gfx11` or `gfx11xx`, and the minor one too in `gfx110x` or `gfx11_0`.
fn parse_version(name: &str) -> Option<Vec<&str>> {
    let digits = name.strip_prefix("gfx")?;
    let digits = digits.strip_suffix("xx").unwrap_or(digits);
    let with_x = digits
        .strip_suffix('x')
        .and_then(|it| it.split_at_checked(it.len().checked_sub(1)?));
    match with_x.or(digits.split_once('_')) {
        None => is_major(digits).then(|| vec![digits]),
        Some((major, minor)) => (is_major(major) && matches!(minor.as_bytes(), [b'0'..=b'9']))
            .then(|| vec![major, minor]),
    }
}

#[cfg(test)]
mod tests {
    use super::Family;
    use crate::config::Audience;

    fn has(family: &str, processor: &str) -> bool {
        Family::named(family)
            .unwrap()
            .contains(&processor.parse().unwrap())
    }

    #[test]
    fn the_shape_of_a_name_gives_its_members() {
        for (family, inside, outside) in [
            (
                "gfx11",
                "gfx1100 gfx1154 gfx1172 gfx1199",
                "gfx1200 gfx11-generic gfx110",
            ),
            ("gfx115X-igpu", "gfx1150 gfx1154 gfx115f", "gfx1103"),
            ("gfx110X-dgpu", "gfx1102", "gfx1103 gfx1109"),
            (
                "igpu-all",
                "gfx90c gfx1103 gfx1154",
                "gfx1100 gfx1400 amdgcnspirv",
            ),
            ("gfx125X-all", "gfx1250 gfx1250-strict", "gfx1200"),
            ("gfx90a-dcgpu", "gfx90a", "gfx908"),
            ("gfx14", "gfx1400 gfx1451", "gfx1310"),
            ("gfx140X-all", "gfx1400 gfx1402", "gfx1410"),
            ("gfx14_5", "gfx1450", "gfx1400"),
        ] {
            assert!(inside.split(' ').all(|it| has(family, it)), "{family}");
            assert!(!outside.split(' ').any(|it| has(family, it)), "{family}");
        }
    }

    #[test]
    fn a_processor_is_no_family() {
        for name in [
            "gfx90a",
            "gfx942",
            "gfx1100",
            "gfx11-generic",
            "gfx9-4-generic",
            "gfx1250-strict",
        ] {
            assert!(
                name.parse::<Audience>().unwrap().processor().is_some(),
                "{name}"
            );
        }
    }

    #[test]
    fn a_compiler_gets_the_members_that_amd_builds() {
        for (family, expected) in [
            ("gfx94X-all", "gfx942"),
            ("gfx101X-all", "gfx1010 gfx1011 gfx1012"),
            ("gfx10_1", "gfx1010 gfx1011 gfx1012 gfx1013"),
            ("gfx115x", "gfx1150 gfx1151 gfx1152 gfx1153"),
            ("dcgpu-all", "gfx908 gfx90a gfx942 gfx950 gfx1250"),
            ("gfx117X-all", "gfx1170 gfx1171 gfx1172"),
        ] {
            let listed = Family::named(family).unwrap().listed();
            assert_eq!(
                listed
                    .iter()
                    .map(|it| it.as_str())
                    .collect::<Vec<_>>()
                    .join(" "),
                expected
            );
        }
    }

    #[test]
    fn each_processor_is_in_the_families_that_are_named_for_it() {
        for processor in kpack_format::Processor::known() {
            assert!(
                Family::names_with(&processor)
                    .iter()
                    .all(|it| has(it, &processor)),
                "{processor}"
            );
        }
    }
}
