use crate::error::{Error, ErrorKind, Result};
use crate::map::text;
use kpack_wire::key;
use kpack_wire::marker as wire;
use kpack_wire::msgpack::Value;
use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde::ser::{Serialize, SerializeMap, Serializer};
use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;

/// What a split binary holds in place of its device code: where its archives are, and its name in
/// them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marker {
    /// Archive paths, absolute or relative to the binary's real folder. See [`Self::PLACEHOLDER`].
    pub search_paths: Vec<String>,
    /// The binary's name in an archive, before `#` and a wrapper's index.
    pub kernel_name: String,
    /// Our addition, which loaders ignore: each processor that the binary has an archive for, and
    /// the package of that archive. It may be empty or incomplete.
    pub packages: BTreeMap<String, String>,
    /// Our addition: a digest of the binary's path and code, which each of its own archives records too.
    pub identity: Option<u64>,
    /// Our addition: each processor whose code is in a shared archive, and what stands for the placeholder
    /// in that archive's name.
    pub shared: BTreeMap<String, String>,
    /// Our addition: how many of the first search paths lead to archives with debug data.
    pub debug_paths: usize,
    /// Our addition: the Python distribution that the binary is in.
    pub wheel: Option<String>,
    /// Our addition: what a package manager's name for each of its packages begins with.
    pub package_prefix: Option<String>,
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
        let texts = |map: Value<'_>| {
            let pairs = map
                .map()
                .unwrap_or_default()
                .filter_map(|(key, value)| Some(text(key).zip(text(value.str()?))));
            pairs.collect::<Option<_>>()
        };
        Some(Self {
            search_paths: marker.search_paths().map(text).collect::<Option<_>>()?,
            kernel_name: text(marker.kernel_name()?)?,
            packages: texts(marker.packages())?,
            shared: texts(marker.shared())?,
            debug_paths: marker.debug_paths().try_into().ok()?,
            identity: marker.identity(),
            wheel: marker.wheel().and_then(text),
            package_prefix: marker.package_prefix().and_then(text),
        })
    }

    /// The first search path that does not lead to debug data.
    pub fn main_path(&self) -> &str {
        self.search_paths
            .get(self.debug_paths)
            .or(self.search_paths.first())
            .map_or("", String::as_str)
    }

    /// What stands for the placeholder in the name of the archive of `target`.
    pub fn label<'a>(&'a self, target: &'a str) -> &'a str {
        self.shared.get(target).map_or(target, String::as_str)
    }

    /// What to do if the archive of `processor` is not installed, if the marker tells.
    pub fn advice(&self, processor: &str) -> Option<String> {
        let prefix = self.package_prefix.as_deref().unwrap_or_default();
        let package = self.packages.get(processor)?;
        let parts = kpack_wire::verdict::advice(
            processor.as_bytes(),
            prefix.as_bytes(),
            package.as_bytes(),
            self.wheel.as_deref().map(str::as_bytes),
        );
        text(&parts.concat())
    }

    /// The processors of the archive with this `label`.
    pub fn processors_in<'a>(&'a self, label: &'a str) -> Vec<&'a str> {
        let members: Vec<&str> = self
            .shared
            .iter()
            .filter(|it| it.1 == label)
            .map(|it| it.0.as_str())
            .collect();
        if members.is_empty() {
            vec![label]
        } else {
            members
        }
    }

    /// The marker as MessagePack.
    pub fn to_bytes(&self) -> Vec<u8> {
        rmp_serde::to_vec(self).expect("strings always encode")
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

// serde's derives take only literals as keys, so they cannot use those of `kpack-wire`.
impl Serialize for Marker {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(key::marker::SEARCH_PATHS, &self.search_paths)?;
        map.serialize_entry(key::marker::KERNEL_NAME, &self.kernel_name)?;
        if !self.packages.is_empty() {
            map.serialize_entry(key::marker::PACKAGES, &self.packages)?;
        }
        if let Some(identity) = &self.identity {
            map.serialize_entry(key::marker::IDENTITY, identity)?;
        }
        if !self.shared.is_empty() {
            map.serialize_entry(key::marker::SHARED, &self.shared)?;
        }
        if self.debug_paths > 0 {
            map.serialize_entry(key::marker::DEBUG_PATHS, &self.debug_paths)?;
        }
        if let Some(wheel) = &self.wheel {
            map.serialize_entry(key::marker::WHEEL, wheel)?;
        }
        if let Some(package_prefix) = &self.package_prefix {
            map.serialize_entry(key::marker::PACKAGE_PREFIX, package_prefix)?;
        }
        map.end()
    }
}

impl<'de> Deserialize<'de> for Marker {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_map(MarkerVisitor)
    }
}

struct MarkerVisitor;

impl<'de> Visitor<'de> for MarkerVisitor {
    type Value = Marker;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a marker")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<Marker, A::Error> {
        let mut search_paths = None;
        let mut kernel_name = None;
        let mut marker = Marker::default();
        while let Some(name) = map.next_key::<String>()? {
            match name.as_str() {
                key::marker::SEARCH_PATHS => search_paths = Some(map.next_value()?),
                key::marker::KERNEL_NAME => kernel_name = Some(map.next_value()?),
                key::marker::PACKAGES => marker.packages = map.next_value()?,
                key::marker::IDENTITY => marker.identity = map.next_value()?,
                key::marker::SHARED => marker.shared = map.next_value()?,
                key::marker::DEBUG_PATHS => marker.debug_paths = map.next_value()?,
                key::marker::WHEEL => marker.wheel = map.next_value()?,
                key::marker::PACKAGE_PREFIX => marker.package_prefix = map.next_value()?,
                _ => {
                    map.next_value::<IgnoredAny>()?;
                }
            }
        }
        marker.search_paths =
            search_paths.ok_or_else(|| de::Error::missing_field(key::marker::SEARCH_PATHS))?;
        marker.kernel_name =
            kernel_name.ok_or_else(|| de::Error::missing_field(key::marker::KERNEL_NAME))?;
        Ok(marker)
    }
}
