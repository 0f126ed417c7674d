//! The name of a processor, and the generic processors that serve real ones.

use crate::error::{Error, Result};
use kpack_wire::processor::{self as wire, SPIRV};
use std::borrow::{Borrow, Cow};
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::LazyLock;

fn text(name: &'static [u8]) -> &'static str {
    str::from_utf8(name).expect("the table is text")
}

/// Each generic processor, and the processors that run its code.
static GENERICS: LazyLock<BTreeMap<&str, Vec<&str>>> = LazyLock::new(|| {
    let mut generics = BTreeMap::<_, Vec<_>>::new();
    for (generic, member) in wire::known().filter_map(|it| Some((it.generic?, it.name))) {
        generics
            .entry(text(generic))
            .or_default()
            .push(text(member));
    }
    generics.values_mut().for_each(|members| members.sort());
    generics
});

/// Whether `processor` names generic code instead of a real GPU.
pub fn is_generic(processor: &str) -> bool {
    processor.ends_with("-generic")
}

/// The generic processor whose code `processor` runs, if there is one.
pub fn generic_of(processor: &str) -> Option<&'static str> {
    wire::generic_of(processor.as_bytes()).map(text)
}

/// The known processors that run the code of `generic`.
pub fn served_by(generic: &str) -> &'static [&'static str] {
    GENERICS.get(generic).map_or(&[], Vec::as_slice)
}

/// The processors known by name. Others work too: only the generic that serves them is unknown.
pub fn known_processors() -> impl Iterator<Item = &'static str> {
    wire::known().map(|it| text(it.name))
}

/// A real or generic processor, such as `gfx90a` or `gfx11-generic`.
///
/// A name holds only lower-case letters, digits and `-`, so it is safe in a file name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(
    feature = "archives",
    derive(serde::Serialize, serde::Deserialize),
    serde(try_from = "String")
)]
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

    /// The processor that this one is a mode of: `gfx1250` for `gfx1250-strict`. The mode is a target
    /// of its own, but has that processor's packages, families and database files.
    pub fn base(&self) -> Option<Self> {
        self.strip_suffix("-strict")?.parse().ok()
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
            false => Err(Error::invalid(format!(
                "{text:?} is not a processor such as gfx90a"
            ))),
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
