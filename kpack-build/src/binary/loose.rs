//! GPU code that no wrapper registers with HIP. Packing cannot move it, so every report counts it.

use super::format::Format;
use super::{elf, pe};
use crate::error::Result;
use kpack_format::bundle::{Bundle, Entry, MAGIC};
use kpack_format::{ReadAt, TargetId};
use kpack_wire::bundle::COMPRESSED_MAGIC;
use memchr::memmem;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::ops::Range;

const PIECE_SIZE: u64 = 256 << 10;

/// Where GPU code lies that no wrapper registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum LooseKind {
    /// The file is a code object, or holds only bundles.
    File,
    /// A binary has bundles among its data, as for `hipModuleLoadData`.
    Embedded,
    /// An object file or static library was compiled with `-fgpu-rdc`.
    Relocatable,
    /// A linked binary has code for OpenMP, which the OpenMP runtime loads.
    #[serde(rename = "openmp")]
    OpenMp,
}

pub(super) struct Found {
    pub kind: LooseKind,
    pub target: TargetId,
    /// The bytes that it takes in the file.
    pub size: u64,
}

/// The GPU code of one file that no wrapper registers with HIP.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Loose {
    /// Where it lies.
    pub kind: LooseKind,
    /// The size in the file of each piece, by target.
    pub targets: BTreeMap<TargetId, Vec<u64>>,
}

impl Loose {
    pub(crate) fn find(file: &File, format: Format) -> Result<Option<Self>> {
        let found = match format {
            Format::Elf => elf::loose::in_file(file),
            Format::StaticLibrary => elf::loose::in_static_library(file),
            Format::Pe => pe::data_ranges(file)
                .into_iter()
                .flat_map(|it| bundles_in(file, it, LooseKind::Embedded))
                .collect(),
            Format::Bundle => bundles_in(file, 0..file.metadata()?.len(), LooseKind::File),
            _ => Vec::new(),
        };
        let mut loose = None;
        for found in found {
            let loose = loose.get_or_insert(Self {
                kind: found.kind,
                targets: BTreeMap::new(),
            });
            loose
                .targets
                .entry(found.target)
                .or_default()
                .push(found.size);
        }
        Ok(loose)
    }

    /// Its size in the file.
    pub fn bytes(&self) -> u64 {
        self.targets.values().flatten().sum()
    }
}

impl fmt::Display for LooseKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::File => "loose GPU code",
            Self::OpenMp => "code for OpenMP",
            Self::Embedded => "bundles among its data",
            Self::Relocatable => "code for -fgpu-rdc that is not linked yet",
        })
    }
}

/// The code of the bundles anywhere in `range`. A magic that begins no valid bundle is passed over.
pub(super) fn bundles_in(file: &File, mut range: Range<u64>, kind: LooseKind) -> Vec<Found> {
    let (mut found, mut piece) = (Vec::new(), Vec::new());
    while range.start + MAGIC.len() as u64 <= range.end {
        piece.resize((range.end - range.start).min(PIECE_SIZE) as usize, 0);
        if file.fill_at(&mut piece, range.start).is_err() {
            break;
        }
        let mut starts: Vec<usize> = memmem::find_iter(&piece, MAGIC)
            .chain(memmem::find_iter(&piece, COMPRESSED_MAGIC))
            .collect();
        starts.sort_unstable();
        let mut end = range.start;
        for start in starts.into_iter().map(|at| range.start + at as u64) {
            if start >= end
                && let Ok(Some(bundle)) = Bundle::parse(file, start..range.end)
            {
                end = bundle.range.end;
                for entry in &bundle.entries {
                    if let Some(target) = entry.target() {
                        found.push(Found {
                            kind,
                            target: target.clone(),
                            size: share_in_file(&bundle, entry),
                        });
                    }
                }
            }
        }
        // A magic may span two pieces.
        range.start = end.max(range.start + (piece.len() - MAGIC.len() + 1) as u64);
    }
    found
}

/// The bytes that `entry` takes in its file. A compressed object gets its share of the bundle.
pub(crate) fn share_in_file(bundle: &Bundle, entry: &Entry) -> u64 {
    let stored = u128::from(bundle.range.end - bundle.range.start);
    let decoded: u128 = bundle
        .entries
        .iter()
        .map(|entry| u128::from(entry.size))
        .sum();
    (u128::from(entry.size) * stored / decoded.max(stored)) as u64
}
