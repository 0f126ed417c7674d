//! The table of contents. Fields have the format's names, in its order.

use super::prefix_strings::PrefixStrings;
use crate::bundle::EntryKind;
use crate::map::text;
use crate::target::TargetId;
use kpack_wire::archive as wire;
use kpack_wire::key;
use kpack_wire::msgpack::Value;
use serde::ser::{Serialize, SerializeMap, Serializer};
use std::collections::BTreeMap;

#[derive(Debug, Default)]
pub(super) struct Toc {
    pub format_version: u32,
    pub group_name: String,
    pub gfx_arch_family: String,
    pub gfx_arches: Vec<String>,
    /// Name, then target.
    pub toc: BTreeMap<String, BTreeMap<String, Entry>>,
    pub compression_scheme: Option<String>,
    pub blobs: Option<Vec<Blob>>,
    /// Our addition: the header of each whole bundle, by the bundle's index.
    pub bundle_headers: Vec<Blob>,
    pub zstd_offset: Option<u64>,
    pub zstd_size: Option<u64>,
    /// Our addition, in hex: a hash of all the decoded frames. It makes the seal's checksum follow the code.
    pub xxh3_128: Option<String>,
}

impl Serialize for Toc {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(key::toc::FORMAT_VERSION, &self.format_version)?;
        map.serialize_entry(key::toc::GROUP_NAME, &self.group_name)?;
        map.serialize_entry(key::toc::GFX_ARCH_FAMILY, &self.gfx_arch_family)?;
        map.serialize_entry(key::toc::GFX_ARCHES, &self.gfx_arches)?;
        map.serialize_entry(key::toc::TOC, &self.toc)?;
        map.serialize_entry(key::toc::COMPRESSION_SCHEME, &self.compression_scheme)?;
        if let Some(blobs) = &self.blobs {
            map.serialize_entry(key::toc::BLOBS, blobs)?;
        }
        if !self.bundle_headers.is_empty() {
            map.serialize_entry(key::toc::BUNDLE_HEADERS, &self.bundle_headers)?;
        }
        if let Some(zstd_offset) = &self.zstd_offset {
            map.serialize_entry(key::toc::ZSTD_OFFSET, zstd_offset)?;
        }
        if let Some(zstd_size) = &self.zstd_size {
            map.serialize_entry(key::toc::ZSTD_SIZE, zstd_size)?;
        }
        if let Some(hash) = &self.xxh3_128 {
            map.serialize_entry(key::toc::XXH3_128, hash)?;
        }
        map.end()
    }
}

impl Toc {
    /// What a reader needs of `toc`. It gives `None` if a part is of the wrong type.
    pub fn new(toc: &wire::Toc<'_>) -> Option<Self> {
        let entry = |(target, entry)| {
            let wire::Entry {
                ordinal,
                original_size,
                entry_id,
                frame_offset,
                frame_size,
                debug_size,
            } = wire::Entry::parse(entry)?;
            let (frame_offset, frame_size) = (frame_size != original_size)
                .then_some((frame_offset, frame_size))
                .unzip();
            let metadata = entry_id.map(|id| Metadata { target: text(id) });
            Some((
                text(target)?,
                Entry {
                    ordinal,
                    original_size,
                    metadata,
                    frame_offset,
                    frame_size,
                    debug_size: debug_size.uint(),
                },
            ))
        };
        let blob = |blob: Value<'_>| {
            let wire::Blob {
                offset,
                size,
                xxh3_128,
                is_zstd,
            } = wire::Blob::parse(blob)?;
            Some(Blob {
                offset,
                size,
                xxh3_128: xxh3_128.str().and_then(text),
                prefix_strings: PrefixStrings::parse(blob.field(key::blob::PREFIX_STRINGS)),
                zstd: is_zstd,
            })
        };
        let rows = or_empty(toc.toc, Value::map)?
            .map(|(name, row)| Some((text(name)?, row.map()?.map(entry).collect::<Option<_>>()?)));
        Some(Self {
            group_name: text(or_empty(toc.group_name, Value::str)?)?,
            gfx_arches: or_empty(toc.gfx_arches, Value::array)?
                .map(|it| text(it.str()?))
                .collect::<Option<_>>()?,
            toc: rows.collect::<Option<_>>()?,
            blobs: Some(
                or_empty(toc.blobs, Value::array)?
                    .map(blob)
                    .collect::<Option<_>>()?,
            ),
            bundle_headers: or_empty(toc.bundle_headers, Value::array)?
                .map(blob)
                .collect::<Option<_>>()?,
            ..Self::default()
        })
    }
}

/// `None` if `value` is there, and of another type than `read` takes.
fn or_empty<'a, T: Default>(value: Value<'a>, read: fn(Value<'a>) -> Option<T>) -> Option<T> {
    if value.is_none() {
        Some(T::default())
    } else {
        read(value)
    }
}

/// Where one object is stored.
#[derive(Debug)]
pub(super) struct Blob {
    pub offset: u64,
    pub size: u64,
    /// Our addition, in hex: raw objects have no checksum of their own.
    pub xxh3_128: Option<String>,
    /// Our addition: what an installer may edit in a plain object.
    pub prefix_strings: Option<PrefixStrings>,
    /// Whether it is a zstd frame.
    pub zstd: bool,
}

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(key::blob::OFFSET, &self.offset)?;
        map.serialize_entry(key::blob::SIZE, &self.size)?;
        if let Some(hash) = &self.xxh3_128 {
            map.serialize_entry(key::blob::XXH3_128, hash)?;
        }
        if let Some(strings) = &self.prefix_strings {
            map.serialize_entry(key::blob::PREFIX_STRINGS, strings)?;
        }
        if self.zstd {
            map.serialize_entry(key::blob::ZSTD, &true)?;
        }
        map.end()
    }
}

impl Blob {
    /// For `bytes` that have this `hash`.
    pub fn plain(offset: u64, bytes: &[u8], hash: u128) -> Self {
        Self {
            offset,
            size: bytes.len() as u64,
            prefix_strings: PrefixStrings::find(bytes),
            xxh3_128: Some(hex(hash)),
            zstd: false,
        }
    }

    pub fn frame(offset: u64, size: u64) -> Self {
        Self {
            offset,
            size,
            xxh3_128: None,
            prefix_strings: None,
            zstd: true,
        }
    }

    /// Whether `bytes` are what was stored here, as far as a checksum tells.
    pub fn matches(&self, bytes: &[u8]) -> bool {
        match (&self.prefix_strings, &self.xxh3_128) {
            (Some(strings), _) => strings.rest_matches(bytes),
            (None, Some(stored)) => *stored == hex(crate::object::hash(bytes)),
            (None, None) => true,
        }
    }
}

pub(super) fn hex(hash: u128) -> String {
    format!("{hash:032x}")
}

/// What an archive says about the code object under one name and target.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Which stored object it is. Entries with the same code have the same ordinal.
    pub ordinal: u32,
    /// The size of the code object.
    pub original_size: u64,
    pub(super) metadata: Option<Metadata>,
    pub(super) frame_offset: Option<u64>,
    pub(super) frame_size: Option<u64>,
    /// Our addition: how many bytes of the code object are debug data.
    pub debug_size: Option<u64>,
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(key::entry::TYPE, "hsaco")?;
        map.serialize_entry(key::entry::ORDINAL, &self.ordinal)?;
        map.serialize_entry(key::entry::ORIGINAL_SIZE, &self.original_size)?;
        map.serialize_entry(key::entry::METADATA, &self.metadata)?;
        if let Some(frame_offset) = &self.frame_offset {
            map.serialize_entry(key::entry::FRAME_OFFSET, frame_offset)?;
        }
        if let Some(frame_size) = &self.frame_size {
            map.serialize_entry(key::entry::FRAME_SIZE, frame_size)?;
        }
        if let Some(debug_size) = &self.debug_size {
            map.serialize_entry(key::entry::DEBUG_SIZE, debug_size)?;
        }
        map.end()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Metadata {
    pub target: Option<String>,
}

impl Serialize for Metadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry(key::metadata::TARGET, &self.target)?;
        map.end()
    }
}

impl Entry {
    /// The entry for all that is stored under its ordinal. For a compressed bundle that is all its
    /// code, which is best read once.
    pub fn whole(&self) -> Self {
        Self {
            original_size: self.frame_size.unwrap_or(self.original_size),
            frame_offset: None,
            frame_size: None,
            ..self.clone()
        }
    }

    /// Its code object, out of what was read for [`whole`](Self::whole).
    pub fn part<'a>(&self, whole: &'a [u8]) -> &'a [u8] {
        let part = |offset| {
            whole
                .get(offset as usize..)?
                .get(..self.original_size as usize)
        };
        self.frame_offset
            .map_or(whole, |offset| part(offset).unwrap_or_default())
    }

    /// Which stored code it is. Entries with the same code have the same place.
    pub fn place(&self) -> (u32, u64) {
        (self.ordinal, self.frame_offset.unwrap_or(0))
    }

    /// What the object was compiled for. It is `listed` under that target, or one that it serves.
    pub fn target(&self, listed: &str) -> Option<TargetId> {
        match self.entry_id().map(EntryKind::of) {
            Some(EntryKind::Device(target)) => Some(target),
            _ => listed.parse().ok(),
        }
    }

    /// The ID of the bundle entry that the object came from, if the writer recorded it.
    pub fn entry_id(&self) -> Option<&str> {
        self.metadata.as_ref()?.target.as_deref()
    }
}
