//! Writes the header of a clang offload bundle.

use crate::text::split_once;

/// The first bytes of a plain bundle.
pub const MAGIC: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";

/// The first bytes of a compressed bundle.
pub const COMPRESSED_MAGIC: &[u8; 4] = b"CCOB";

/// Clang writes this entry first, for every host.
const HOST_ID: &[u8] = b"host-x86_64-unknown-linux-gnu-";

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
        self.write(number.to_le_bytes().get(..width).unwrap_or_default());
    }
}

/// Writes the start of a bundle of `count` code objects: all but their entries. The host's entry is
/// empty, and lies at `first_offset`.
pub fn write_start(output: &mut impl Output, count: u64, first_offset: u64) {
    output.write(MAGIC);
    output.write_number(count + 1, 8);
    write_entry(output, HOST_ID, first_offset, 0);
}

/// Writes the entry of one code object, whose `offset` is from the bundle's start.
pub fn write_entry(output: &mut impl Output, id: &[u8], offset: u64, size: u64) {
    output.write_number(offset, 8);
    output.write_number(size, 8);
    output.write_number(id.len() as u64, 8);
    output.write(id);
}

/// Entries go into a bundle in rising order of this. A runtime that takes the first entry that suits a
/// device then gets the most specific: native code before generic code, and more features before fewer.
pub fn rank(id: &[u8]) -> isize {
    let is_native = split_once(id, b"-generic").is_none() && split_once(id, b"spirv").is_none();
    let features = id.iter().filter(|&&byte| byte == b':').count() as isize;
    (isize::from(!is_native) << 16) - features
}
