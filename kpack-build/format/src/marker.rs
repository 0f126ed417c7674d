use crate::error::{Error, ErrorKind, Result};
use serde::de::{IgnoredAny, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeMap;
use std::io::Read;

/// What a split binary holds in place of its device code: where its archives are, and its name in
/// them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    /// Archive paths, absolute or relative to the binary's real folder. See [`Self::PLACEHOLDER`].
    #[serde(rename = "kpack_search_paths", deserialize_with = "strings")]
    pub search_paths: Vec<String>,
    /// The binary's name in an archive, before `#` and a wrapper's index.
    #[serde(deserialize_with = "string")]
    pub kernel_name: String,
    /// Our addition, which loaders ignore: each processor that the binary has an archive for, and
    /// the package of that archive. It may be empty or incomplete.
    #[serde(rename = "kpack_packages", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub packages: BTreeMap<String, String>,
}

/// Serde's own would take MessagePack's binary type too, which loaders do not.
fn string<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<String, D::Error> {
    struct Text;
    impl Visitor<'_> for Text {
        type Value = String;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_str<E>(self, text: &str) -> std::result::Result<String, E> {
            Ok(text.to_owned())
        }
    }
    from.deserialize_any(Text)
}

/// Loaders pass over elements that are not strings.
fn strings<'de, D: Deserializer<'de>>(from: D) -> std::result::Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Element {
        Text(#[serde(deserialize_with = "string")] String),
        Other(IgnoredAny),
    }
    let text = |element| match element {
        Element::Text(text) => Some(text),
        Element::Other(_) => None,
    };
    Ok(Vec::deserialize(from)?.into_iter().filter_map(text).collect())
}

impl Marker {
    /// What a loader replaces with the device's target in a search path.
    pub const PLACEHOLDER: &str = "@GFXARCH@";

    /// The most bytes that a loader reads.
    pub const MAX_SIZE: usize = 64 << 10;

    /// Reads a marker, and no byte beyond it.
    pub fn read(reader: impl Read) -> Result<Self> {
        let bad =
            |cause: String| Error::new(ErrorKind::MessagePack, format!("bad marker: {cause}"));
        let marker: Self = crate::map::read(reader.take(Self::MAX_SIZE as u64)).map_err(bad)?;
        if marker.search_paths.is_empty() {
            return Err(bad("it has no search path".into()));
        }
        Ok(marker)
    }

    /// The marker as MessagePack.
    pub fn to_bytes(&self) -> Vec<u8> {
        rmp_serde::to_vec_named(self).expect("strings always encode")
    }

    /// The name in an archive of the code for a wrapper that holds `index`.
    pub fn key(kernel_name: &str, index: u32) -> String {
        format!("{kernel_name}#{index}")
    }

    /// The reverse of [`Self::key`].
    pub fn split_key(key: &str) -> Option<(&str, u32)> {
        let (kernel_name, index) = key.rsplit_once('#')?;
        Some((kernel_name, index.parse().ok()?))
    }
}
