//! The name of a processor, and the generic processors that serve real ones.

use crate::error::{Error, Result};
use kpack_wire::processor::{self as wire, SPIRV};
use serde::{Deserialize, Serialize};
use std::borrow::{Borrow, Cow};
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::LazyLock;

/// Each generic processor, and the processors that run its code.
static GENERICS: LazyLock<Vec<(&str, Vec<&str>)>> = LazyLock::new(|| {
    let lines = wire::GENERICS.lines().filter_map(|line| line.split_once(' '));
    lines.map(|(generic, members)| (generic, members.split(' ').collect())).collect()
});

/// Whether `processor` names generic code instead of a real GPU.
pub fn is_generic(processor: &str) -> bool {
    processor.ends_with("-generic")
}

/// The generic processor whose code `processor` runs, if there is one.
pub fn generic_of(processor: &str) -> Option<&'static str> {
    str::from_utf8(wire::generic_of(processor.as_bytes())?).ok()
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

/// A real or generic processor, such as `gfx90a` or `gfx11-generic`.
///
/// A name holds only lower-case letters, digits and `-`, so it is safe in a file name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Processor(Cow<'static, str>);

impl Processor {
    /// What stands for the processor of SPIR-V, which HIP compiles for any GPU.
    pub const SPIRV: Self = Self(Cow::Borrowed(SPIRV));

    /// The processors of [`known_processors`].
    pub fn known() -> impl Iterator<Item = Self> {
        known_processors().map(|name| Self(name.into()))
    }

    /// Its name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The generic processor whose code this one runs, if there is one.
    pub fn generic(&self) -> Option<Self> {
        generic_of(self).map(|name| Self(name.into()))
    }

    /// For a generic processor, the known processors that run its code.
    pub fn served(&self) -> impl Iterator<Item = Self> + use<> {
        served_by(self).iter().map(|&name| Self(name.into()))
    }
}

/// Whether `text` can name a processor or a feature.
pub(crate) fn is_name(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.len() <= 64
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || c == '-')
}

impl FromStr for Processor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.to_owned().try_into()
    }
}

impl TryFrom<String> for Processor {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        match is_name(&text) {
            true => Ok(Self(text.into())),
            false => Err(Error::invalid(format!("{text:?} is not a processor such as gfx90a"))),
        }
    }
}

impl Deref for Processor {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Processor {
    fn borrow(&self) -> &str {
        self
    }
}

impl PartialEq<str> for Processor {
    fn eq(&self, name: &str) -> bool {
        self.0 == name
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}
