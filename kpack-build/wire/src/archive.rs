//! The `.kpack` archive, version 1: a header, the stored code objects, and a table of contents.

use crate::key;
use crate::msgpack::Value;
use core::ops::Range;

/// The first bytes of an archive.
pub const MAGIC: &[u8; 4] = b"KPAK";
/// The only version there is.
pub const VERSION: u32 = 1;
/// The scheme that stores objects as they are.
pub const SCHEME_NONE: &str = "none";
/// The scheme that stores each object as a zstd frame.
pub const SCHEME_ZSTD: &str = "zstd-per-kernel";
/// Our scheme that stores the objects of one bundle together as a zstd frame. It is read, and never written.
pub const SCHEME_ZSTD_PER_BUNDLE: &str = "zstd-per-bundle";
/// Our scheme for whole bundles, some or all of them compressed. AMD's loader does not read it. An archive whose
/// bundles are all plain has the scheme `none`.
pub const SCHEME_BUNDLES: &str = "bundles";
/// AMD's loader takes no larger zstd area.
pub const MAX_ZSTD_SIZE: u64 = 4 << 30;
/// AMD's loader takes no more frames.
pub const MAX_FRAMES: u32 = 1 << 20;
/// The largest code object that is read or written: 16 GiB.
pub const MAX_OBJECT_SIZE: u64 = 16 << 30;

/// Why an archive cannot be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It does not begin with [`MAGIC`].
    Magic,
    /// It has this version.
    Version(u32),
    /// It ends before its table of contents.
    Truncated,
    /// Its zstd area is missing, or has an impossible size.
    NoArea,
    /// Its zstd area ends after the file does.
    AreaPastEnd,
    /// Its frames do not fit its zstd area, or are too many.
    Frames,
}

/// The offset of the table of contents, from the `header` of a file of `size` bytes.
pub fn toc_offset(header: &[u8; 16], size: u64) -> Result<u64, Fault> {
    let [m0, m1, m2, m3, v0, v1, v2, v3, offset @ ..] = *header;
    if [m0, m1, m2, m3] != *MAGIC {
        return Err(Fault::Magic);
    }
    let version = u32::from_le_bytes([v0, v1, v2, v3]);
    if version != VERSION {
        return Err(Fault::Version(version));
    }
    let offset = u64::from_le_bytes(offset);
    if offset >= size {
        return Err(Fault::Truncated);
    }
    Ok(offset)
}

/// How an archive stores its objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    /// [`SCHEME_NONE`] or [`SCHEME_BUNDLES`], which list the place of each stored object in `blobs`.
    Blobs,
    /// [`SCHEME_ZSTD`] or [`SCHEME_ZSTD_PER_BUNDLE`]. The entries tell them apart.
    Zstd,
    /// As in AMD's loader, the archive opens, and no object can be read.
    Unknown,
}

/// A table of contents, in place. The fields have the format's names, and any may be absent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Toc<'a> {
    /// What its writer called the binaries in it.
    pub group_name: Value<'a>,
    /// The targets that a loader may ask for.
    pub gfx_arches: Value<'a>,
    /// For each name, a map from targets to what [`Entry::parse`] reads.
    pub toc: Value<'a>,
    /// In [`Scheme::Blobs`], what [`Blob::parse`] reads for each ordinal.
    pub blobs: Value<'a>,
    /// In an archive of whole bundles, what [`Blob::parse`] reads for the header of each.
    pub bundle_headers: Value<'a>,
    compression_scheme: Value<'a>,
    zstd_offset: Value<'a>,
    zstd_size: Value<'a>,
}

impl<'a> Toc<'a> {
    /// The table that `value` is.
    pub fn new(value: Value<'a>) -> Self {
        let mut toc = Self::default();
        value.read_fields(&mut [
            (key::toc::GROUP_NAME, &mut toc.group_name),
            (key::toc::GFX_ARCHES, &mut toc.gfx_arches),
            (key::toc::TOC, &mut toc.toc),
            (key::toc::BLOBS, &mut toc.blobs),
            (key::toc::BUNDLE_HEADERS, &mut toc.bundle_headers),
            (key::toc::COMPRESSION_SCHEME, &mut toc.compression_scheme),
            (key::toc::ZSTD_OFFSET, &mut toc.zstd_offset),
            (key::toc::ZSTD_SIZE, &mut toc.zstd_size),
        ]);
        toc
    }

    /// How objects are stored.
    pub fn scheme(&self) -> Scheme {
        let Some(name) = self.compression_scheme.str() else {
            return Scheme::Blobs;
        };
        if name == SCHEME_NONE.as_bytes() || name == SCHEME_BUNDLES.as_bytes() {
            Scheme::Blobs
        } else if name == SCHEME_ZSTD.as_bytes() || name == SCHEME_ZSTD_PER_BUNDLE.as_bytes() {
            Scheme::Zstd
        } else {
            Scheme::Unknown
        }
    }

    /// The frames in the file of `size` bytes. The format has no table of them, only a count and then
    /// a length before each, which `length_at` reads.
    pub fn frames<F: FnMut(u64) -> Option<u32>>(
        &self,
        size: u64,
        mut length_at: F,
    ) -> Result<Frames<F>, Fault> {
        let start = self.zstd_offset.uint().ok_or(Fault::NoArea)?;
        let length = self.zstd_size.uint().ok_or(Fault::NoArea)?;
        if !(4..=MAX_ZSTD_SIZE).contains(&length) {
            return Err(Fault::NoArea);
        }
        let end = start.checked_add(length).ok_or(Fault::AreaPastEnd)?;
        if end > size {
            return Err(Fault::AreaPastEnd);
        }
        let count = length_at(start).ok_or(Fault::Frames)?;
        if count > MAX_FRAMES {
            return Err(Fault::Frames);
        }
        Ok(Frames {
            count,
            rest: start + 4..end,
            length_at,
        })
    }
}

/// Walks over the frames of a zstd area.
#[derive(Debug)]
pub struct Frames<F> {
    /// How many there are.
    pub count: u32,
    rest: Range<u64>,
    length_at: F,
}

impl<F: FnMut(u64) -> Option<u32>> Frames<F> {
    /// The place of the next frame, or `None` if it does not fit the area.
    pub fn take_frame(&mut self) -> Option<Range<u64>> {
        let length = u64::from((self.length_at)(self.rest.start)?);
        if 4 + length > self.rest.end - self.rest.start {
            return None;
        }
        let start = self.rest.start + 4;
        self.rest.start = start + length;
        Some(start..start + length)
    }
}

/// What an archive says about the code object under one name and target.
#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    /// Which stored object it is.
    pub ordinal: u32,
    /// The size of the code object, or 0 if that is not given.
    pub original_size: u64,
    /// `metadata.target`: the ID of the bundle entry that the object came from.
    pub entry_id: Option<&'a [u8]>,
    /// Where the object begins in its decoded frame.
    pub frame_offset: u64,
    /// The size of that frame when it is decoded.
    pub frame_size: u64,
    /// How many bytes of the object are debug data, if that is recorded.
    pub debug_size: Value<'a>,
}

impl<'a> Entry<'a> {
    /// `None` unless `value` is a map with an `ordinal`, whose object lies inside its frame.
    pub fn parse(value: Value<'a>) -> Option<Self> {
        let mut ordinal = Value::default();
        let mut original_size = Value::default();
        let mut metadata = Value::default();
        let mut frame_offset = Value::default();
        let mut frame_size = Value::default();
        let mut debug_size = Value::default();
        value.read_fields(&mut [
            (key::entry::ORDINAL, &mut ordinal),
            (key::entry::ORIGINAL_SIZE, &mut original_size),
            (key::entry::METADATA, &mut metadata),
            (key::entry::FRAME_OFFSET, &mut frame_offset),
            (key::entry::FRAME_SIZE, &mut frame_size),
            (key::entry::DEBUG_SIZE, &mut debug_size),
        ]);

        let original_size = original_size.uint().unwrap_or(0);
        let frame_offset = frame_offset.uint().unwrap_or(0);
        let frame_size = frame_size.uint().unwrap_or(original_size);
        if original_size > frame_size.checked_sub(frame_offset)? {
            return None;
        }
        Some(Self {
            ordinal: ordinal.uint()?.try_into().ok()?,
            original_size,
            frame_offset,
            frame_size,
            debug_size,
            entry_id: metadata.field(key::metadata::TARGET).str(),
        })
    }
}

/// Where a plain object, a zstd frame or the header of a bundle is.
#[derive(Clone, Copy, Debug)]
pub struct Blob<'a> {
    /// From the start of the file.
    pub offset: u64,
    /// The object's size.
    pub size: u64,
    /// Our addition, in hex: raw objects have no checksum of their own.
    pub xxh3_128: Value<'a>,
    /// Whether it is a zstd frame, as in the scheme `bundles` it can be.
    pub is_zstd: bool,
}

impl<'a> Blob<'a> {
    /// `None` unless `value` is a map with an `offset` and a `size`.
    pub fn parse(value: Value<'a>) -> Option<Self> {
        let mut offset = Value::default();
        let mut size = Value::default();
        let mut xxh3_128 = Value::default();
        let mut zstd = Value::default();
        value.read_fields(&mut [
            (key::blob::OFFSET, &mut offset),
            (key::blob::SIZE, &mut size),
            (key::blob::XXH3_128, &mut xxh3_128),
            (key::blob::ZSTD, &mut zstd),
        ]);
        Some(Self {
            offset: offset.uint()?,
            size: size.uint()?,
            xxh3_128,
            is_zstd: zstd.is_true(),
        })
    }
}
