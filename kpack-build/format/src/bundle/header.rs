//! Reads the headers of bundles.

use super::ccob::{self, Ccob, DecoderMemory};
use super::entry::{Entry, EntryKind};
use super::shape::ALIGNMENT;
use crate::encode::Encoder;
use crate::error::{Error, Result};
use crate::object::MAX_OBJECT_SIZE;
use crate::source::{RangeReader, ReadAt, read_array, read_into};
use kpack_wire::bundle::{MAX_ENTRIES, MAX_ID_LENGTH};
use std::io::{BufReader, Read};
use std::ops::Range;

pub use kpack_wire::bundle::MAGIC;

/// Headers compress so well that a small file could fill the memory with them.
const MAX_HEADER_BYTES: usize = 64 << 20;

/// Whether `bytes` begin like a plain or compressed bundle.
pub fn has_magic(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC) || bytes.starts_with(ccob::MAGIC)
}

/// The header of one bundle. Payloads are read with a [`PayloadReader`](super::PayloadReader).
#[derive(Clone, Debug)]
pub struct Bundle {
    /// Where the bundle is in its source.
    pub range: Range<u64>,
    /// The entries in header order.
    pub entries: Vec<Entry>,
    pub(super) ccob: Option<Ccob>,
}

/// The bundles that [`scan`] found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Scan {
    /// The bundles in order.
    pub bundles: Vec<Bundle>,
    /// The offset of data that is neither a bundle nor padding. The scan stopped there.
    pub foreign: Option<u64>,
}

/// Reads the headers of the concatenated bundles in `range`.
///
/// A bundle's end comes from its own fields, so a magic inside a payload does no harm.
pub fn scan<S: ReadAt + ?Sized>(source: &S, range: Range<u64>) -> Result<Scan> {
    let mut bundles = Vec::new();
    let (mut offset, mut header_bytes) = (range.start, 0);
    while let Some(start) = skip_zeros(source, offset..range.end)? {
        let Some(bundle) = Bundle::parse(source, start..range.end)? else {
            return Ok(Scan {
                bundles,
                foreign: Some(start),
            });
        };
        header_bytes += bundle
            .entries
            .iter()
            .map(|entry| 64 + entry.id.len())
            .sum::<usize>();
        if header_bytes > MAX_HEADER_BYTES {
            return Err(Error::invalid(
                "the bundles' headers pass the limit of 64 MiB",
            ));
        }
        offset = bundle.range.end;
        bundles.push(bundle);
    }
    Ok(Scan {
        bundles,
        foreign: None,
    })
}

fn skip_zeros<S: ReadAt + ?Sized>(source: &S, range: Range<u64>) -> Result<Option<u64>> {
    let mut buffer = [0; ALIGNMENT as usize];
    for offset in range.clone().step_by(buffer.len()) {
        let chunk = &mut buffer[..(range.end - offset).min(ALIGNMENT) as usize];
        source.fill_at(chunk, offset)?;
        if let Some(at) = chunk.iter().position(|&byte| byte != 0) {
            return Ok(Some(offset + at as u64));
        }
    }
    Ok(None)
}

impl Bundle {
    /// Reads the header of the bundle at the start of `room`, if there is a bundle's magic.
    pub fn parse<S: ReadAt + ?Sized>(source: &S, room: Range<u64>) -> Result<Option<Self>> {
        let mut magic = Vec::with_capacity(MAGIC.len());
        RangeReader::new(source, room.clone())
            .take(MAGIC.len() as u64)
            .read_to_end(&mut magic)?;
        let start = room.start;
        let parsed = if magic.starts_with(ccob::MAGIC) {
            Self::parse_compressed(source, room)
        } else if magic == MAGIC {
            Self::parse_plain(source, room)
        } else {
            return Ok(None);
        };
        parsed.map(Some).map_err(|error| located(start, error))
    }

    fn parse_plain<S: ReadAt + ?Sized>(source: &S, room: Range<u64>) -> Result<Self> {
        let mut reader = BufReader::with_capacity(2048, RangeReader::new(source, room.clone()));
        let (entries, size) = read_header(&mut reader, room.end - room.start)?;
        Ok(Self {
            range: room.start..room.start + size,
            entries,
            ccob: None,
        })
    }

    fn parse_compressed<S: ReadAt + ?Sized>(source: &S, room: Range<u64>) -> Result<Self> {
        let ccob = Ccob::parse(source, room.clone())?;
        let (entries, _) = read_header(
            &mut ccob.decoder(source, DecoderMemory::default())?,
            ccob.decoded_size,
        )?;
        Ok(Self {
            range: room.start..ccob.stream.end,
            entries,
            ccob: Some(ccob),
        })
    }

    /// The bundle `plain` in the form of this one: as it is, or compressed with a zstd `encoder`.
    pub fn in_same_form(&self, plain: Vec<u8>, encoder: &mut Encoder) -> Result<Vec<u8>> {
        match &self.ccob {
            Some(ccob) => ccob.encode(&plain, encoder),
            None => Ok(plain),
        }
    }

    /// Whether the payloads lie in one compressed stream, and so are best read in offset order.
    pub fn is_compressed(&self) -> bool {
        self.ccob.is_some()
    }

    /// Whether it is compressed with zstd. clang uses zlib only where its LLVM lacks zstd.
    pub fn is_zstd(&self) -> bool {
        self.ccob.as_ref().is_some_and(|ccob| !ccob.zlib)
    }

    /// Whether it is compressed and its hash is zero. comgr's cache then takes it for any other such bundle of
    /// the same size.
    pub fn lacks_hash(&self) -> bool {
        self.ccob.as_ref().is_some_and(|ccob| ccob.hash == 0)
    }

    /// The bundle's bytes in `source`, with a new hash if it [lacks one](Self::lacks_hash).
    pub fn read_with_hash<S: ReadAt + ?Sized>(&self, source: &S) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let size = self.range.end - self.range.start;
        read_into(
            &mut RangeReader::new(source, self.range.clone()),
            size,
            &mut bytes,
        )?;
        let Some(ccob) = self.ccob.as_ref().filter(|_| self.lacks_hash()) else {
            return Ok(bytes);
        };
        let mut plain = Vec::new();
        read_into(
            &mut ccob.decoder(source, DecoderMemory::default())?,
            ccob.decoded_size,
            &mut plain,
        )?;
        ccob.with_stream(
            &bytes[(ccob.stream.start - self.range.start) as usize..],
            &plain,
        )
    }

    /// Whether it holds SPIR-V.
    pub fn has_spirv(&self) -> bool {
        self.entries
            .iter()
            .any(|entry| entry.kind == EntryKind::Spirv)
    }
}

pub(super) fn located(offset: u64, error: Error) -> Error {
    Error::new(
        error.kind(),
        format!("bundle at offset {offset:#x}: {error}"),
    )
}

/// Returns the entries, and the bundle's size: to the end of its furthest payload.
fn read_header(reader: &mut impl Read, room: u64) -> Result<(Vec<Entry>, u64)> {
    if read_array(reader)? != *MAGIC {
        return Err(Error::invalid("the compressed data is not a bundle"));
    }
    let count = u64::from_le_bytes(read_array(reader)?);
    if count > MAX_ENTRIES {
        return Err(Error::invalid(format!(
            "{count} entries; the limit is {MAX_ENTRIES}"
        )));
    }
    let mut entries = Vec::with_capacity(count as usize);
    let (mut header_size, mut end) = (32, 0);
    for _ in 0..count {
        let mut number = || read_array(reader).map(u64::from_le_bytes);
        let (offset, size, id_length) = (number()?, number()?, number()?);
        if id_length > MAX_ID_LENGTH {
            let message = format!("an entry ID of {id_length} bytes; the limit is {MAX_ID_LENGTH}");
            return Err(Error::invalid(message));
        }
        let mut id = vec![0; id_length as usize];
        reader.read_exact(&mut id)?;
        let entry = Entry::new(String::from_utf8_lossy(&id).into_owned(), offset, size);
        if size > MAX_OBJECT_SIZE {
            return Err(Error::invalid(format!(
                "{:?} has {size} bytes; the limit is 16 GiB",
                entry.id
            )));
        }
        if size > 0 {
            let entry_end = offset
                .checked_add(size)
                .filter(|&entry_end| entry_end <= room);
            let past_end =
                || Error::invalid(format!("{:?} runs past the end of the data", entry.id));
            end = end.max(entry_end.ok_or_else(past_end)?);
        }
        header_size += 24 + id_length;
        entries.push(entry);
    }
    let mut payloads: Vec<&Entry> = entries.iter().filter(|entry| entry.size > 0).collect();
    payloads.sort_by_key(|entry| entry.offset);
    let mut free_from = header_size;
    for entry in payloads {
        if entry.offset < free_from {
            return Err(Error::invalid(format!(
                "{:?} overlaps the header or another entry",
                entry.id
            )));
        }
        free_from = entry.offset + entry.size;
    }
    Ok((entries, end.max(header_size)))
}
