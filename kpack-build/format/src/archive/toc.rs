//! The table of contents. Fields have the format's names, in its order.

use crate::bundle::EntryKind;
use crate::target::TargetId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub(super) const SCHEME_NONE: &str = "none";
pub(super) const SCHEME_ZSTD: &str = "zstd-per-kernel";

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Toc {
    pub format_version: u32,
    pub group_name: String,
    pub gfx_arch_family: String,
    pub gfx_arches: Vec<String>,
    /// Name, then target.
    pub toc: BTreeMap<String, BTreeMap<String, Entry>>,
    pub compression_scheme: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blobs: Option<Vec<Blob>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zstd_offset: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zstd_size: Option<u64>,
}

/// Where one object is stored.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Blob {
    pub offset: u64,
    pub size: u64,
    /// Our addition, in hex: raw objects have no checksum of their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub xxh3_128: Option<String>,
}

/// What an archive says about the code object under one name and target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    #[serde(rename = "type", skip_deserializing)]
    pub(super) kind: Kind,
    /// Which stored object it is. Entries with the same code share one.
    pub ordinal: u32,
    /// The size of the code object.
    #[serde(default)]
    pub original_size: u64,
    #[serde(default)]
    pub(super) metadata: Option<Metadata>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub(super) enum Kind {
    #[default]
    #[serde(rename = "hsaco")]
    Hsaco,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Metadata {
    #[serde(default)]
    pub target: Option<String>,
}

impl Entry {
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
