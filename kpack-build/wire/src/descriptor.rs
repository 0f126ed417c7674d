//! What the rewrite tells the resolver about the binary that it is in.
//!
//! The resolver's image is this descriptor, then its two entry points, then the rest of its code.

/// The first word of the image. Its last byte is the resolver's version.
pub const MAGIC: u64 = u64::from_le_bytes(*b"KPACKRS2");

/// The first word of version 1, which has the same descriptor. That resolver gives HIP compressed bundles
/// without a hash.
pub const MAGIC_1: u64 = u64::from_le_bytes(*b"KPACKRS1");

/// The offset in the image of the function that takes the first slot of `.init_array`, or that becomes
/// the entry point of a PE.
pub const INIT: u64 = 80;

/// The offset in the image of the function that takes the first slot of `.fini_array`.
pub const FINI: u64 = 96;

/// The offset in the image for Windows of the function that can take the place of `hipLaunchKernel`.
pub const LAUNCH: u64 = 96;

/// In [`Descriptor::flags`]: the PE is a program, and not a DLL.
pub const PROGRAM: u64 = 8;

/// In [`Descriptor::flags`]: the binary needs glibc, which gives a constructor the program's arguments.
pub const GLIBC: u64 = 4;

/// In [`Descriptor::flags`]: the wrappers lie in read-only pages, as in code that is not PIC.
pub const READ_ONLY_WRAPPERS: u64 = 2;

/// Little-endian words. Addresses are those of the file's headers, before the load bias is added. In a PE they
/// are relative to the image base.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Descriptor {
    /// [`MAGIC`] or [`MAGIC_1`].
    pub magic: u64,
    /// The address of this descriptor.
    pub address: u64,
    /// The address of the marker.
    pub marker: u64,
    /// The size of the marker.
    pub marker_size: u64,
    /// The address of the section that holds the wrappers.
    pub wrappers: u64,
    /// The size of that section.
    pub wrappers_size: u64,
    /// The function whose slot in `.init_array` the resolver has taken. In a PE, the earlier entry point.
    pub init: u64,
    /// The function whose slot in `.fini_array` it has taken, or 0. In a PE, the slot of `hipLaunchKernel` in the
    /// import address table, or 0.
    pub fini: u64,
    /// [`GLIBC`], [`PROGRAM`] and [`READ_ONLY_WRAPPERS`].
    pub flags: u64,
}

impl Descriptor {
    /// The descriptor whose fields are `words`, if the magic is right.
    pub fn from_words(words: [u64; 9]) -> Option<Self> {
        let [
            magic,
            address,
            marker,
            marker_size,
            wrappers,
            wrappers_size,
            init,
            fini,
            flags,
        ] = words;
        if magic != MAGIC && magic != MAGIC_1 {
            return None;
        }
        Some(Self {
            magic,
            address,
            marker,
            marker_size,
            wrappers,
            wrappers_size,
            init,
            fini,
            flags,
        })
    }

    /// Its fields in order.
    pub fn to_words(self) -> [u64; 9] {
        [
            self.magic,
            self.address,
            self.marker,
            self.marker_size,
            self.wrappers,
            self.wrappers_size,
            self.init,
            self.fini,
            self.flags,
        ]
    }
}
