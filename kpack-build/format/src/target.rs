//! GPU target IDs, such as `gfx90a:xnack-`.

use crate::error::{Error, Result};
use crate::processor::{Processor, is_name};
pub use crate::processor::{generic_of, is_generic, known_processors, served_by};
use std::fmt;
use std::str::FromStr;

/// The prefix of a device's ISA name, before its target ID.
pub const ISA_PREFIX: &str = "amdgcn-amd-amdhsa--";

/// A processor with feature settings, in canonical form. It describes code or a device.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TargetId {
    processor: Processor,
    /// Sorted by name.
    features: Vec<(String, bool)>,
}

impl TargetId {
    /// What stands for the target of SPIR-V.
    pub fn spirv() -> &'static Self {
        static SPIRV: TargetId = TargetId {
            processor: Processor::SPIRV,
            features: Vec::new(),
        };
        &SPIRV
    }

    /// What stands for the target of code that names none, or that is not HIP code for an AMD GPU.
    pub fn unknown() -> Self {
        "unknown".parse().expect("it is a name")
    }

    /// The processor, such as `gfx90a`.
    pub fn processor(&self) -> &Processor {
        &self.processor
    }

    /// The features that are set, in alphabetical order: `("xnack", false)` for `:xnack-`.
    pub fn features(&self) -> impl Iterator<Item = (&str, bool)> {
        self.features.iter().map(|(name, on)| (name.as_str(), *on))
    }

    /// Whether `device` has every feature setting that this target asks for.
    pub fn features_suit(&self, device: &TargetId) -> bool {
        self.features
            .iter()
            .all(|setting| device.features.contains(setting))
    }

    /// The same features on the generic processor that serves this one.
    pub fn generic(&self) -> Option<TargetId> {
        let processor = self.processor.generic()?;
        Some(TargetId {
            processor,
            features: self.features.clone(),
        })
    }

    /// `processor` with every combination of `+`, `-` and absent for `features`, which are sorted.
    #[cfg(feature = "archives")]
    pub(crate) fn combinations<'a>(
        processor: &Processor,
        features: impl IntoIterator<Item = &'a str>,
    ) -> Vec<TargetId> {
        let mut all = vec![TargetId {
            processor: processor.clone(),
            features: Vec::new(),
        }];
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

impl From<Processor> for TargetId {
    fn from(processor: Processor) -> Self {
        Self {
            processor,
            features: Vec::new(),
        }
    }
}

impl FromStr for TargetId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid =
            || Error::invalid(format!("{text:?} is not a target ID such as gfx90a:xnack-"));
        let mut parts = text.split(':');
        let processor = parts
            .next()
            .and_then(|name| name.parse().ok())
            .ok_or_else(invalid)?;
        let mut features = Vec::new();
        for part in parts {
            let name = part.strip_suffix(['+', '-']).filter(|name| is_name(name));
            features.push((name.ok_or_else(invalid)?.to_owned(), part.ends_with('+')));
        }
        features.sort();
        if features.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err(invalid());
        }
        Ok(Self {
            processor,
            features,
        })
    }
}

impl PartialEq<str> for TargetId {
    fn eq(&self, text: &str) -> bool {
        text.parse().is_ok_and(|other: Self| other == *self)
    }
}

impl PartialEq<&str> for TargetId {
    fn eq(&self, text: &&str) -> bool {
        *self == **text
    }
}

#[cfg(feature = "archives")]
impl serde::Serialize for TargetId {
    fn serialize<S: serde::Serializer>(&self, to: S) -> std::result::Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        self.features()
            .try_for_each(|(name, on)| write!(f, ":{name}{}", if on { '+' } else { '-' }))
    }
}
