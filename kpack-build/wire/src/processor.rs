//! The names of processors, as the kernel driver and the formats have them.

use crate::text::{line_after, number, take_until};

/// What stands for the processor of SPIR-V, which HIP compiles for any GPU.
pub const SPIRV: &str = "amdgcnspirv";

/// Where the kernel driver describes each CPU and GPU, in a file `<number>/properties`.
pub const KFD_NODES: &str = "sys/devices/virtual/kfd/kfd/topology/nodes";

/// The one table of GPUs. Each row has a generic processor or `-`, a kind, and processors.
///
/// The generic processors are from LLVM's `GCNProcessors.td`. The kinds `dgpu`, `igpu` and `dcgpu` are
/// TheRock's. Only rocm-bootstrap lists an `other`. Neither lists a `rare` one, which most compilers lack.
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
    gfx11-generic rare gfx1154\n\
    gfx11-7-generic rare gfx1170 gfx1171 gfx1172\n\
    gfx12-generic dgpu gfx1200 gfx1201\n\
    gfx12-5-generic dcgpu gfx1250\n\
    gfx12-5-generic other gfx1251\n\
    gfx13-generic rare gfx1310";

/// What the table of GPUs says of one processor.
#[derive(Clone, Copy, Debug)]
pub struct Known {
    /// Its name.
    pub name: &'static [u8],
    /// The generic processor whose code it runs.
    pub generic: Option<&'static [u8]>,
    /// `dgpu`, `igpu`, `dcgpu`, `other` or `rare`.
    pub kind: &'static [u8],
}

/// Every processor of the table.
pub fn known() -> impl Iterator<Item = Known> {
    let (mut rows, mut row) = (TABLE.as_bytes(), &[][..]);
    let (mut generic, mut kind) = (None, &[][..]);
    core::iter::from_fn(move || {
        if row.is_empty() {
            row = take_until(&mut rows, b'\n');
            generic = Some(take_until(&mut row, b' ')).filter(|it| it.len() > 1);
            kind = take_until(&mut row, b' ');
        }
        (!row.is_empty()).then(|| Known { name: take_until(&mut row, b' '), generic, kind })
    })
}

/// The generic processor whose code `processor` runs, if there is one.
pub fn generic_of(processor: &[u8]) -> Option<&'static [u8]> {
    known().find(|it| it.name == processor)?.generic
}

/// A processor as the kernel driver gives it: 90010 is version 9.0.10, or `gfx90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(u64);

impl Version {
    /// From a value of `HSA_OVERRIDE_GFX_VERSION`, such as `10.3.0`.
    pub fn of_override(mut text: &[u8]) -> Option<Self> {
        let mut version = 0;
        for _ in 0..3 {
            version =
                100 * version + number(take_until(&mut text, b'.'), 10).filter(|&it| it < 100)?;
        }
        Some(Self(version))
    }

    /// From the `properties` of one of [`KFD_NODES`]. It gives `None` for a CPU.
    pub fn of_node(properties: &[u8]) -> Option<Self> {
        let property = |name: &[u8]| {
            line_after(properties, b'\n', name).and_then(|it| number(it, 10)).unwrap_or(0)
        };
        (property(b"simd_count ") > 0).then(|| Self(property(b"gfx_target_version ")))
    }

    /// Writes its name into `buffer`. It gives `None` for a GPU that an old kernel does not name.
    pub fn name(self, buffer: &mut [u8; 7]) -> Option<&[u8]> {
        let digit = |value: u64| b"0123456789abcdef"[value as usize & 0xf];
        let (major, minor, stepping) = (self.0 / 10_000, self.0 / 100 % 100, self.0 % 100);
        *buffer =
            [b'g', b'f', b'x', digit(major / 10), digit(major % 10), digit(minor), digit(stepping)];
        match major {
            0 => None,
            1..10 => {
                buffer[1..4].copy_from_slice(b"gfx");
                Some(&buffer[1..])
            }
            _ => Some(buffer),
        }
    }
}
