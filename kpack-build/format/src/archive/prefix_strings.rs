//! The strings in a plain code object that conda rewrites when it installs a package.
//!
//! conda builds in a long prefix. On install it edits each C string that has this prefix, such as a `__FILE__`,
//! and pads it to its old length. A second checksum leaves those strings out.

use super::toc::hex;
use crate::map::text;
use crate::object::hash;
use kpack_wire::key::prefix_strings as key;
use kpack_wire::msgpack::Value;
use memchr::{memchr, memmem, memrchr};
use serde::ser::{Serialize, SerializeMap, Serializer};

/// What conda-build and rattler-build repeat to make their prefix long.
const FILLER: &[u8] = b"_placehold";

#[derive(Debug)]
pub(super) struct PrefixStrings {
    /// The start and end of each string in the object.
    ranges: Vec<[usize; 2]>,
    /// In hex, the hash of the object with zeros in their place.
    xxh3_128: String,
}

impl PrefixStrings {
    /// `None` if `object` has no such string.
    pub fn find(object: &[u8]) -> Option<Self> {
        let mut ranges = Vec::new();
        let mut end = 0;
        while let Some(distance) = memmem::find(&object[end..], FILLER) {
            let filler = end + distance;
            let start = memrchr(0, &object[..filler]).map_or(0, |zero| zero + 1);
            end = memchr(0, &object[filler..]).map_or(object.len(), |length| filler + length);
            ranges.push([start, end]);
        }
        if ranges.is_empty() {
            return None;
        }
        let xxh3_128 = hash_without(object, &ranges)?;
        Some(Self { ranges, xxh3_128 })
    }

    pub fn parse(value: Value<'_>) -> Option<Self> {
        let mut ranges = Vec::new();
        for range in value.field(key::RANGES).array()? {
            let mut ends = range.array()?;
            ranges.push([ends.next()?.uint()? as usize, ends.next()?.uint()? as usize]);
        }
        let xxh3_128 = text(value.field(key::XXH3_128).str()?)?;
        Some(Self { ranges, xxh3_128 })
    }

    /// Whether all of `object` but these strings is as it was stored.
    pub fn rest_matches(&self, object: &[u8]) -> bool {
        hash_without(object, &self.ranges).as_ref() == Some(&self.xxh3_128)
    }
}

fn hash_without(object: &[u8], ranges: &[[usize; 2]]) -> Option<String> {
    let mut rest = object.to_vec();
    for &[start, end] in ranges {
        rest.get_mut(start..end)?.fill(0);
    }
    Some(hex(hash(&rest)))
}

impl Serialize for PrefixStrings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(key::RANGES, &self.ranges)?;
        map.serialize_entry(key::XXH3_128, &self.xxh3_128)?;
        map.end()
    }
}
