//! GPU code that no wrapper registers with HIP. Packing cannot move it, so every report counts it.

use super::format::Format;
use super::found::{LooseKind, bundles_in};
use super::{elf, pe};
use crate::error::Result;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;

/// The GPU code of one file that no wrapper registers with HIP.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Loose {
    /// Where it lies.
    pub kind: LooseKind,
    /// The size in the file of each piece, by target.
    pub targets: BTreeMap<kpack_format::TargetId, Vec<u64>>,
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
            let loose = loose.get_or_insert(Self { kind: found.kind, targets: BTreeMap::new() });
            loose.targets.entry(found.target).or_default().push(found.size);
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
            Self::File => "loose GPU code, which a [[databases]] pattern can move",
            Self::Embedded => "bundles among its data, which no wrapper registers",
            Self::Relocatable => "code for -fgpu-rdc that is not linked yet",
        })
    }
}
