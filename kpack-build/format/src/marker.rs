use crate::error::{Error, ErrorKind, Result};
use crate::map::text;
use kpack_wire::marker as wire;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::Read;

/// What a split binary holds in place of its device code: where its archives are, and its name in
/// them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marker {
    /// Archive paths, absolute or relative to the binary's real folder. See [`Self::PLACEHOLDER`].
    #[serde(rename = "kpack_search_paths")]
    pub search_paths: Vec<String>,
    /// The binary's name in an archive, before `#` and a wrapper's index.
    pub kernel_name: String,
    /// Our addition, which loaders ignore: each processor that the binary has an archive for, and
    /// the package of that archive. It may be empty or incomplete.
    #[serde(rename = "kpack_packages", default, skip_serializing_if = "BTreeMap::is_empty")]
    pub packages: BTreeMap<String, String>,
    /// Our addition: a digest of the binary's path and code, which each of its own archives records too.
    #[serde(rename = "kpack_identity", default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<u64>,
}

impl Marker {
    /// What a loader replaces with the device's target in a search path.
    pub const PLACEHOLDER: &str = wire::PLACEHOLDER;

    /// The most bytes that a loader reads.
    pub const MAX_SIZE: usize = 64 << 10;

    /// Reads a marker, and no byte beyond it.
    pub fn read(reader: impl Read) -> Result<Self> {
        let bad =
            |cause: String| Error::new(ErrorKind::MessagePack, format!("bad marker: {cause}"));
        let bytes = crate::map::read(reader.take(Self::MAX_SIZE as u64)).map_err(bad)?;
        Self::parse(&bytes)
            .ok_or_else(|| bad("it is no map of text with a kernel_name and a search path".into()))
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let marker = wire::Marker::new(bytes);
        marker.search_paths().next()?;
        let packages = marker
            .packages()
            .map()
            .unwrap_or_default()
            .filter_map(|(processor, package)| Some(text(processor).zip(text(package.str()?))));
        Some(Self {
            search_paths: marker.search_paths().map(text).collect::<Option<_>>()?,
            kernel_name: text(marker.kernel_name()?)?,
            packages: packages.collect::<Option<_>>()?,
            identity: marker.identity(),
        })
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
        let (kernel_name, index) = wire::split_key(key.as_bytes())?;
        Some((&key[..kernel_name.len()], index))
    }
}
