//! The names of packages, and of what a package's files are for.

use crate::targets::{Family, Targets};
use kpack_format::Processor;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::path::Path;
use std::str::FromStr;

/// The name of a package: `host`, a family's name, or a processor's.
///
/// It holds only lower-case letters and digits, with `-` or `.` between them, so it is safe in a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct PackageName(Cow<'static, str>);

/// The package of everything that is not for one GPU.
pub(crate) static HOST: PackageName = PackageName(Cow::Borrowed("host"));

/// The package that depends on every other.
pub(crate) static ALL: PackageName = PackageName(Cow::Borrowed("all"));

impl PackageName {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The package that has the code of this one with its debug data.
    pub(crate) fn debug(&self) -> Self {
        Self(format!("{self}-debug").into())
    }

    /// Whether this is the package of everything that is not for one GPU.
    pub fn is_host(&self) -> bool {
        *self == HOST
    }
}

impl TryFrom<String> for PackageName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        match name.starts_with(plain) && name.chars().all(|c| plain(c) || "-.".contains(c)) {
            true => Ok(Self(name.into())),
            false => Err(format!("{name:?} is not a package name")),
        }
    }
}

impl From<&Audience> for PackageName {
    fn from(audience: &Audience) -> Self {
        Self(audience.replace('_', "-").into())
    }
}

impl AsRef<Path> for PackageName {
    fn as_ref(&self) -> &Path {
        self.as_str().as_ref()
    }
}

/// The GPUs that an archive or a database file is for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum Audience {
    /// One real or generic processor.
    Processor(Processor),
    /// A built-in family, as aotriton names one.
    Family(Family),
}

impl Audience {
    /// Whether a device of `targets` could use the files for this audience.
    pub(crate) fn is_wanted_by(&self, targets: &Targets) -> bool {
        let keeps = |processor: &Processor| targets.keeps(&processor.clone().into());
        match self {
            Self::Processor(processor) => {
                let mode = format!("{processor}-strict").parse();
                keeps(processor) || mode.is_ok_and(|it| keeps(&it))
            }
            // A family that is newer than our table may have any GPU.
            Self::Family(family) => {
                family.members().is_empty()
                    || family.members().iter().any(keeps)
                    || targets.named().any(|it| family.contains(it.processor()))
            }
        }
    }

    /// The processor, or the family's known members.
    pub(crate) fn processors(&self) -> Vec<Processor> {
        match self {
            Self::Processor(processor) => vec![processor.clone()],
            Self::Family(family) => family.members().to_vec(),
        }
    }

    /// Whether `gpu` can use the files that are for this audience.
    pub(crate) fn serves(&self, gpu: &Processor) -> bool {
        match self {
            Self::Family(family) => family.contains(gpu),
            Self::Processor(own) => {
                own == gpu || [gpu.base(), gpu.generic()].contains(&Some(own.clone()))
            }
        }
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Processor(processor) => processor,
            Self::Family(family) => family.name(),
        }
    }

    /// The processor, unless it is a family.
    pub fn processor(&self) -> Option<&Processor> {
        if let Self::Processor(processor) = self {
            Some(processor)
        } else {
            None
        }
    }
}

impl From<Processor> for Audience {
    fn from(processor: Processor) -> Self {
        Self::Processor(processor)
    }
}

impl FromStr for Audience {
    type Err = kpack_format::Error;

    fn from_str(name: &str) -> kpack_format::Result<Self> {
        Family::named(name).map_or_else(
            || name.parse().map(Self::Processor),
            |it| Ok(Self::Family(it)),
        )
    }
}

impl TryFrom<String> for Audience {
    type Error = kpack_format::Error;

    fn try_from(name: String) -> kpack_format::Result<Self> {
        name.parse()
    }
}

impl Ord for Audience {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl PartialOrd for Audience {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

/// Lets a name be read, printed and compared as the text that it is.
macro_rules! reads_as_text {
    ($($name:ty),*) => {$(
        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                self.as_str()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self)
            }
        }

        impl PartialEq<str> for $name {
            fn eq(&self, text: &str) -> bool {
                self.as_str() == text
            }
        }

        impl PartialEq<&str> for $name {
            fn eq(&self, text: &&str) -> bool {
                self.as_str() == *text
            }
        }

        impl From<$name> for String {
            fn from(name: $name) -> Self {
                name.as_str().to_owned()
            }
        }
    )*};
}

reads_as_text!(PackageName, Audience);
