//! The names of processors, as the kernel driver and the formats have them.

use crate::text::{line_after, number, take_until};

/// What stands for the processor of SPIR-V, which HIP compiles for any GPU.
pub const SPIRV: &str = "amdgcnspirv";

/// Where the kernel driver describes each CPU and GPU, in a file `<number>/properties`.
pub const KFD_NODES: &str = "sys/devices/virtual/kfd/kfd/topology/nodes";

/// Each generic processor, followed by the processors that run its code, from LLVM's `GCNProcessors.td`.
pub const GENERICS: &str = "\
    gfx9-generic gfx900 gfx902 gfx904 gfx906 gfx909 gfx90c\n\
    gfx9-4-generic gfx942 gfx950\n\
    gfx10-1-generic gfx1010 gfx1011 gfx1012 gfx1013\n\
    gfx10-3-generic gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036\n\
    gfx11-generic gfx1100 gfx1101 gfx1102 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 gfx1154\n\
    gfx11-7-generic gfx1170 gfx1171 gfx1172\n\
    gfx12-generic gfx1200 gfx1201\n\
    gfx12-5-generic gfx1250 gfx1251\n\
    gfx13-generic gfx1310";

/// The generic processor whose code `processor` runs, if there is one.
pub fn generic_of(processor: &[u8]) -> Option<&'static [u8]> {
    let mut lines = GENERICS.as_bytes();
    while !lines.is_empty() {
        let mut members = take_until(&mut lines, b'\n');
        let generic = take_until(&mut members, b' ');
        while !members.is_empty() {
            if take_until(&mut members, b' ') == processor {
                return Some(generic);
            }
        }
    }
    None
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
