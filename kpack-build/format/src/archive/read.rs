use super::toc::{Blob, Entry, SCHEME_NONE, SCHEME_ZSTD, Toc};
use super::{MAGIC, MAX_FRAMES, MAX_ZSTD_SIZE, VERSION};
use crate::source::{read_array, read_into};
use crate::{Error, ErrorKind, MAX_OBJECT_SIZE, RangeReader, ReadAt, Result};
use serde::Deserialize;
use std::io::BufReader;

/// An open archive. Only its table of contents is in memory, and any thread can read from it.
#[derive(Debug)]
pub struct Archive<S> {
    source: S,
    toc: Toc,
    zstd: bool,
    /// By ordinal.
    blobs: Vec<Blob>,
}

impl<S: ReadAt> Archive<S> {
    /// Reads the header and the table of contents.
    pub fn new(source: S) -> Result<Self> {
        let size = source.size()?;
        let mut toc = read_toc(&source, size)?;
        let (zstd, blobs) = match toc.compression_scheme.as_deref() {
            None | Some(SCHEME_NONE) => (false, toc.blobs.take().unwrap_or_default()),
            Some(SCHEME_ZSTD) => (true, find_frames(&source, &toc, size)?),
            Some(other) => {
                return Err(Error::invalid(format!("unknown compression scheme {other:?}")));
            }
        };
        Ok(Self { source, toc, zstd, blobs })
    }

    /// Reads the code object of `entry`, checked against whatever checksum it was stored with.
    pub fn read(&self, entry: &Entry) -> Result<Vec<u8>> {
        let mut object = Vec::new();
        self.read_into(entry, &mut object)?;
        Ok(object)
    }

    /// Like [`read`](Self::read), but replaces the contents of `object`, to reuse its memory.
    pub fn read_into(&self, entry: &Entry, object: &mut Vec<u8>) -> Result<()> {
        let blob = self.blob(entry)?;
        let damaged = |cause: &str| {
            Error::new(ErrorKind::Damaged, format!("object {} is damaged: {cause}", entry.ordinal))
        };
        if blob.size.max(entry.original_size) > MAX_OBJECT_SIZE {
            return Err(damaged("its size is past the limit of 16 GiB"));
        }
        let mut stored = RangeReader::new(&self.source, blob.offset..u64::MAX);
        if !self.zstd {
            read_into(&mut stored, blob.size, object)?;
            object.truncate(blob.size as usize);
            let differs = |hash: &String| *hash != format!("{:032x}", crate::hash(object));
            return match blob.xxh3_128.as_ref().is_some_and(differs) {
                true => Err(damaged("its checksum is wrong")),
                false => Ok(()),
            };
        }
        let mut scratch = Vec::new();
        let frame = read_into(&mut stored, blob.size, &mut scratch)?;
        object.clear();
        object.try_reserve_exact(entry.original_size as usize)?;
        match zstd::zstd_safe::decompress(object, frame) {
            Ok(size) if size as u64 == entry.original_size => Ok(()),
            Ok(_) => Err(damaged("it does not have its recorded size")),
            Err(code) => Err(damaged(zstd::zstd_safe::get_error_name(code))),
        }
    }
}

impl<S> Archive<S> {
    /// Closes the source, and keeps the table of contents.
    pub fn close(self) -> Archive<()> {
        Archive { source: (), toc: self.toc, zstd: self.zstd, blobs: self.blobs }
    }

    /// The targets that a loader may ask for.
    pub fn targets(&self) -> &[String] {
        &self.toc.gfx_arches
    }

    /// The names, each with its `#index`, in byte order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.toc.toc.keys().map(String::as_str)
    }

    /// Whether `name` is listed, with code or without.
    pub fn has_name(&self, name: &str) -> bool {
        self.toc.toc.contains_key(name)
    }

    /// Every name and target, with its entry.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &str, &Entry)> {
        self.toc.toc.iter().flat_map(|(name, row)| {
            row.iter().map(move |(target, entry)| (name.as_str(), target.as_str(), entry))
        })
    }

    /// The entry for exactly this name and target.
    pub fn entry(&self, name: &str, target: &str) -> Option<&Entry> {
        self.toc.toc.get(name)?.get(target)
    }

    /// How many bytes the code object of `entry` takes in the archive.
    pub fn stored_size(&self, entry: &Entry) -> Result<u64> {
        Ok(self.blob(entry)?.size)
    }

    fn blob(&self, entry: &Entry) -> Result<&Blob> {
        let missing =
            || Error::new(ErrorKind::NotFound, format!("object {} is missing", entry.ordinal));
        self.blobs.get(entry.ordinal as usize).ok_or_else(missing)
    }
}

fn read_toc(source: &impl ReadAt, size: u64) -> Result<Toc> {
    if size == 0 {
        return Err(Error::new(ErrorKind::Io, "the archive is empty"));
    }
    let mut header = BufReader::with_capacity(16, RangeReader::new(source, 0..size));
    if size < 16 || read_array(&mut header)? != *MAGIC {
        return Err(Error::invalid("not a kpack archive"));
    }
    let version = u32::from_le_bytes(read_array(&mut header)?);
    if version != VERSION {
        return Err(Error::new(
            ErrorKind::Unsupported,
            format!("unknown archive version {version}"),
        ));
    }
    let toc_offset = u64::from_le_bytes(read_array(&mut header)?);
    if toc_offset >= size {
        return Err(Error::invalid("the archive is truncated: it has no table of contents"));
    }
    let reader = BufReader::with_capacity(64 << 10, RangeReader::new(source, toc_offset..size));
    let mut decoder = rmp_serde::Deserializer::new(reader);
    decoder.set_max_depth(32);
    Toc::deserialize(&mut decoder).map_err(|error| {
        Error::new(ErrorKind::MessagePack, format!("the table of contents is damaged: {error}"))
    })
}

/// The format has no table of frames, only a length before each.
fn find_frames(source: &impl ReadAt, toc: &Toc, file_size: u64) -> Result<Vec<Blob>> {
    let (Some(start), Some(size @ 4..=MAX_ZSTD_SIZE)) = (toc.zstd_offset, toc.zstd_size) else {
        return Err(Error::invalid("the archive has no valid zstd area"));
    };
    let end = start.saturating_add(size);
    if end > file_size {
        return Err(Error::new(ErrorKind::Io, "the zstd area runs past the end of the archive"));
    }
    let overrun = || Error::invalid("the frames do not fit the archive's zstd area");
    let length_at = |offset: u64| -> Result<u32> {
        if offset + 4 > end {
            return Err(overrun());
        }
        Ok(u32::from_le_bytes(read_array(&mut RangeReader::new(source, offset..end))?))
    };
    let count = length_at(start)?;
    if count > MAX_FRAMES {
        return Err(Error::invalid(format!("{count} frames; the limit is {MAX_FRAMES}")));
    }
    let mut frames = Vec::new();
    let mut position = start + 4;
    for _ in 0..count {
        let frame =
            Blob { offset: position + 4, size: length_at(position)?.into(), xxh3_128: None };
        position = frame.offset + frame.size;
        frames.push(frame);
    }
    if position > end { Err(overrun()) } else { Ok(frames) }
}
