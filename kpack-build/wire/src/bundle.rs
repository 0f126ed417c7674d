//! Writes the header of a clang offload bundle.

use crate::digest::Digest;
use crate::processor::SPIRV;
use crate::text::{split_once, take_until};

/// The first bytes of a plain bundle.
pub const MAGIC: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";

/// The first bytes of a compressed bundle.
pub const COMPRESSED_MAGIC: &[u8; 4] = b"CCOB";

/// The most entries that a bundle may have.
pub const MAX_ENTRIES: u64 = 4096;

/// The longest ID that an entry may have.
pub const MAX_ID_LENGTH: u64 = 1024;

/// HIP reads a plain object in place, and LLVM takes no misaligned ELF headers.
pub const OBJECT_ALIGNMENT: u64 = 8;

/// Clang writes this entry first, for every host.
const HOST_ID: &[u8] = b"host-x86_64-unknown-linux-gnu-";

/// The [`rank`] of generic code with no features. No ID has as many features as this.
const GENERIC_RANK: isize = 1 << 16;

/// The size of what [`write_start`] writes.
pub const START_SIZE: u64 = MAGIC.len() as u64 + 8 + entry_size(HOST_ID);

/// The size of what [`write_entry`] writes: an offset, a size, the length of `id`, and `id`.
pub const fn entry_size(id: &[u8]) -> u64 {
    24 + id.len() as u64
}

/// Where a header goes.
pub trait Output {
    /// Appends `bytes`.
    fn write(&mut self, bytes: &[u8]);

    /// Appends the low `width` bytes of `number`, in little-endian order.
    fn write_number(&mut self, number: u64, width: usize) {
        let bytes = number.to_le_bytes();
        self.write(bytes.get(..width).unwrap_or_default());
    }
}

impl Output for Digest {
    fn write(&mut self, bytes: &[u8]) {
        self.add(bytes);
    }
}

/// The [`CompressedHeader::method`] of a zlib stream.
pub const METHOD_ZLIB: u16 = 0;
/// The [`CompressedHeader::method`] of a zstd stream.
pub const METHOD_ZSTD: u16 = 1;

/// The header of a compressed bundle. A zlib or zstd stream follows it, which decodes to a plain bundle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompressedHeader {
    /// From 1 to 3. Version 1 does not store the stream's size, and only version 3 holds more than 4 GiB.
    pub version: u16,
    /// How the stream is compressed.
    pub method: u16,
    /// The size of the stream.
    pub stream_size: u64,
    /// The size of the plain bundle.
    pub decoded_size: u64,
    /// It must follow the whole plain bundle. comgr keeps what it unbundles in a cache on disk, and gives
    /// that to any program whose bundle has the same hash and decoded size.
    pub hash: u64,
}

impl CompressedHeader {
    /// The version for a new bundle, neither of whose sizes is above `size`. HIP 6 does not read version 3.
    pub fn version_for(size: u64) -> u16 {
        if size < 0xff00_0000 { 2 } else { 3 }
    }

    /// The size of a header of this `version`. It ends with the eight bytes of the hash.
    pub const fn size(version: u16) -> u64 {
        match version {
            1 => 20,
            2 => 24,
            _ => 32,
        }
    }

    /// Writes the header. The stored hash is never 0, which stands for a bundle that has none.
    pub fn write(&self, output: &mut impl Output) {
        let width = if self.version == 3 { 8 } else { 4 };
        output.write(COMPRESSED_MAGIC);
        output.write_number(self.version.into(), 2);
        output.write_number(self.method.into(), 2);
        if self.version > 1 {
            output.write_number(Self::size(self.version) + self.stream_size, width);
        }
        output.write_number(self.decoded_size, width);
        output.write_number(self.hash.max(1), 8);
    }
}

/// Writes the start of a bundle of `count` code objects: all but their entries. The host's entry is
/// empty, and lies at `first_offset`.
pub fn write_start(output: &mut impl Output, count: u64, first_offset: u64) {
    output.write(MAGIC);
    output.write_number(count + 1, 8);
    write_entry(output, HOST_ID, b"", first_offset, 0);
}

/// Writes the entry of one code object. Its ID is `id` and then `id_end`, and its `offset` is from the bundle's
/// start.
pub fn write_entry(output: &mut impl Output, id: &[u8], id_end: &[u8], offset: u64, size: u64) {
    output.write_number(offset, 8);
    output.write_number(size, 8);
    output.write_number((id.len() + id_end.len()) as u64, 8);
    output.write(id);
    output.write(id_end);
}

/// The processor in the entry ID `id`, such as `gfx90a` in `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
pub fn processor_of(mut id: &[u8]) -> &[u8] {
    if contains(id, b"-spirv") {
        return SPIRV.as_bytes();
    }
    let without_features = take_until(&mut id, b':');
    let (_, target) = split_once(without_features, b"amdhsa-").unwrap_or_default();
    // The triple's empty environment field may be left out.
    target.strip_prefix(b"-").unwrap_or(target)
}

/// Entries go into a bundle in rising order of this. A runtime that takes the first entry that suits a
/// device then gets the most specific: native code before generic code, and more features before fewer.
pub fn rank(id: &[u8]) -> isize {
    let feature_count = id.iter().filter(|&&byte| byte == b':').count() as isize;
    if contains(id, b"-generic") || contains(id, b"spirv") {
        return GENERIC_RANK - feature_count;
    }
    -feature_count
}

fn contains(id: &[u8], part: &[u8]) -> bool {
    split_once(id, part).is_some()
}
