//! The one table of GPUs.

use crate::text::take_until;

/// What stands for the processor of SPIR-V, which HIP compiles for any GPU.
pub const SPIRV: &str = "amdgcnspirv";

/// Each row has a generic processor or `-`, a kind, and processors.
///
/// The generic processors are from LLVM's `GCNProcessors.td`. The kinds `dgpu`, `igpu` and `dcgpu` are
/// TheRock's. Only rocm-bootstrap lists an `other`. Neither lists a `rare` one, which most compilers lack.
/// A `*` marks a row that HIP's own table of generic processors lacks, up to HIP 7.15.
const TABLE: &str = "\
    - rare gfx803 gfx940 gfx941\n\
    - dcgpu gfx908 gfx90a\n\
    gfx9-generic dgpu gfx900 gfx906\n\
    gfx9-generic other gfx902 gfx904 gfx909\n\
    gfx9-generic igpu gfx90c\n\
    gfx9-4-generic dcgpu gfx942 gfx950\n\
    gfx10-1-generic dgpu gfx1010 gfx1011 gfx1012\n\
    gfx10-1-generic other gfx1013\n\
    gfx10-3-generic dgpu gfx1030 gfx1031 gfx1032 gfx1034\n\
    gfx10-3-generic igpu gfx1033 gfx1035 gfx1036\n\
    gfx11-generic dgpu gfx1100 gfx1101 gfx1102\n\
    gfx11-generic igpu gfx1103 gfx1150 gfx1151 gfx1152 gfx1153\n\
    *gfx11-generic rare gfx1154\n\
    *gfx11-7-generic rare gfx1170 gfx1171 gfx1172\n\
    gfx12-generic dgpu gfx1200 gfx1201\n\
    *gfx12-5-generic dcgpu gfx1250\n\
    *gfx12-5-generic other gfx1251\n\
    *gfx13-generic rare gfx1310";

/// What the table of GPUs says of one processor.
#[derive(Clone, Copy, Debug)]
pub struct Known {
    /// Its name.
    pub name: &'static [u8],
    /// The generic processor whose code it runs.
    pub generic: Option<&'static [u8]>,
    /// Whether HIP 7.15 gives it that code.
    pub is_generic_in_hip: bool,
    /// `dgpu`, `igpu`, `dcgpu`, `other` or `rare`.
    pub kind: &'static [u8],
}

/// Every processor of the table.
pub fn known() -> impl Iterator<Item = Known> {
    let mut rows = TABLE.as_bytes();
    // What is left of the current row.
    let mut names: &[u8] = &[];
    let mut known = Known {
        name: &[],
        generic: None,
        is_generic_in_hip: false,
        kind: &[],
    };
    core::iter::from_fn(move || {
        if names.is_empty() {
            if rows.is_empty() {
                return None;
            }
            names = take_until(&mut rows, b'\n');
            known = Known::of_row(&mut names);
        }
        known.name = take_until(&mut names, b' ');
        Some(known)
    })
}

impl Known {
    /// Takes the first two words from `row`, which hold for each of its processors.
    fn of_row(row: &mut &'static [u8]) -> Self {
        let first = take_until(row, b' ');
        let kind = take_until(row, b' ');
        let generic = match first {
            b"-" => None,
            [b'*', generic @ ..] | generic => Some(generic),
        };
        Self {
            name: &[],
            generic,
            is_generic_in_hip: generic == Some(first),
            kind,
        }
    }
}

/// The generic processor whose code `processor` runs, if there is one.
pub fn generic_of(processor: &[u8]) -> Option<&'static [u8]> {
    known().find(|known| known.name == processor)?.generic
}
