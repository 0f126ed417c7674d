//! GPU target IDs, such as `gfx90a:xnack-`, and the generic processors that serve real ones.

use crate::{Error, Result};
use std::fmt;
use std::str::FromStr;

/// Each generic processor and the processors that run its code, from LLVM's `GCNProcessors.td`.
const GENERICS: &[(&str, &[&str])] = &[
    ("gfx9-generic", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("gfx9-4-generic", &["gfx942", "gfx950"]),
    ("gfx10-1-generic", &["gfx1010", "gfx1011", "gfx1012", "gfx1013"]),
    (
        "gfx10-3-generic",
        &["gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"],
    ),
    (
        "gfx11-generic",
        &[
            "gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153",
            "gfx1154",
        ],
    ),
    ("gfx11-7-generic", &["gfx1170", "gfx1171", "gfx1172"]),
    ("gfx12-generic", &["gfx1200", "gfx1201"]),
    ("gfx12-5-generic", &["gfx1250", "gfx1251"]),
    ("gfx13-generic", &["gfx1310"]),
];

/// Whether `processor` names generic code instead of a real GPU.
pub fn is_generic(processor: &str) -> bool {
    processor.ends_with("-generic")
}

/// The generic processor whose code `processor` runs, if there is one.
pub fn generic_of(processor: &str) -> Option<&'static str> {
    GENERICS.iter().find(|(_, members)| members.contains(&processor)).map(|(name, _)| *name)
}

/// The known processors that run the code of `generic`.
pub fn served_by(generic: &str) -> &'static [&'static str] {
    GENERICS.iter().find(|(name, _)| *name == generic).map_or(&[], |(_, members)| members)
}

/// The processors known by name. Others work too: only the generic that serves them is unknown.
pub fn known_processors() -> impl Iterator<Item = &'static str> {
    let without_generic = ["gfx803", "gfx908", "gfx90a", "gfx940", "gfx941"];
    GENERICS.iter().flat_map(|(_, members)| members.iter().copied()).chain(without_generic)
}

/// A processor with feature settings, in canonical form. It describes code or a device.
///
/// A name holds only lower-case letters, digits and `-`, so it is safe in a file name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TargetId {
    processor: String,
    /// Sorted by name.
    features: Vec<(String, bool)>,
}

impl TargetId {
    /// The processor, such as `gfx90a`.
    pub fn processor(&self) -> &str {
        &self.processor
    }

    /// The features that are set, in alphabetical order: `("xnack", false)` for `:xnack-`.
    pub fn features(&self) -> impl Iterator<Item = (&str, bool)> {
        self.features.iter().map(|(name, on)| (name.as_str(), *on))
    }

    /// Whether `device` has every feature setting that this target asks for.
    pub fn features_suit(&self, device: &TargetId) -> bool {
        self.features.iter().all(|setting| device.features.contains(setting))
    }

    /// The same features on the generic processor that serves this one.
    pub fn generic(&self) -> Option<TargetId> {
        let processor = generic_of(&self.processor)?.to_owned();
        Some(TargetId { processor, features: self.features.clone() })
    }

    /// `processor` with every combination of `+`, `-` and absent for `features`, which are sorted.
    pub(crate) fn combinations<'a>(
        processor: &str,
        features: impl IntoIterator<Item = &'a str>,
    ) -> Vec<TargetId> {
        let mut all = vec![TargetId { processor: processor.to_owned(), features: Vec::new() }];
        for feature in features {
            let absent = all.clone();
            for on in [true, false] {
                all.extend(absent.iter().cloned().map(|mut target| {
                    target.features.push((feature.to_owned(), on));
                    target
                }));
            }
        }
        all
    }
}

fn is_name(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 64
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || c == '-')
}

impl FromStr for TargetId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid =
            || Error::invalid(format!("{text:?} is not a target ID such as gfx90a:xnack-"));
        let mut parts = text.split(':');
        let processor = parts.next().filter(|name| is_name(name)).ok_or_else(invalid)?;
        let mut features = Vec::new();
        for part in parts {
            let name = part.strip_suffix(['+', '-']).filter(|name| is_name(name));
            features.push((name.ok_or_else(invalid)?.to_owned(), part.ends_with('+')));
        }
        features.sort();
        if features.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err(invalid());
        }
        Ok(Self { processor: processor.to_owned(), features })
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        self.features()
            .try_for_each(|(name, on)| write!(f, ":{name}{}", if on { '+' } else { '-' }))
    }
}
