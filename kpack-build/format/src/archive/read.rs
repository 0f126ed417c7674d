use super::toc::{Blob, Entry, Toc};
use crate::error::{Error, ErrorKind, Result};
use crate::object::MAX_OBJECT_SIZE;
use crate::source::{RangeReader, ReadAt};
use crate::source::{aligned_place, read_array, read_into};
use kpack_wire::archive::{self as wire, Fault, Scheme};
use kpack_wire::msgpack::Value;
use kpack_wire::seal::{HEADER_SIZE, Header};
use std::io::{BufReader, Read};
use std::ops::Bound;
use zstd::zstd_safe::{DCtx, DParameter, InBuffer, OutBuffer, WriteBuf, get_error_name};

const PIECE_SIZE: u64 = 512 << 10;

/// An open archive. Only its table of contents is in memory, and any thread can read from it.
#[derive(Debug)]
pub struct Archive<S> {
    source: S,
    /// Of the source.
    size: u64,
    pub(super) header: Header,
    pub(super) toc: Toc,
    /// By ordinal.
    blobs: Vec<Blob>,
}

impl<S: ReadAt> Archive<S> {
    /// Reads the header and the table of contents.
    pub fn new(source: S) -> Result<Self> {
        let size = source.size()?;
        let (header, bytes) = read_toc(&source, size)?;
        let value = Value::new(&bytes);
        let wire = wire::Toc::new(value);
        let mut toc = value
            .map()
            .and_then(|_| Toc::new(&wire))
            .ok_or_else(|| bad_toc("a part of it is of the wrong type".into()))?;
        let blobs = match wire.scheme() {
            Scheme::Blobs => toc.blobs.take().unwrap_or_default(),
            Scheme::Zstd => find_frames(&source, &wire, size)?,
            Scheme::Unknown => Vec::new(),
        };
        Ok(Self {
            source,
            size,
            header,
            toc,
            blobs,
        })
    }

    /// Reads the code object of `entry`, checked against whatever checksum it was stored with.
    pub fn read(&self, entry: &Entry) -> Result<Vec<u8>> {
        let mut object = Vec::new();
        self.read_into(entry, &mut object)?;
        Ok(object)
    }

    /// Like [`read`](Self::read), but replaces the contents of `object`, to reuse its memory.
    pub fn read_into(&self, entry: &Entry, object: &mut Vec<u8>) -> Result<()> {
        let size = self.object_size(entry)?;
        if let Some(offset) = entry.frame_offset {
            self.read_into(&entry.whole(), object)?;
            object.truncate(offset.saturating_add(size) as usize);
            object.drain(..object.len().min(offset as usize));
            return Ok(());
        }
        if self.blob(entry)?.zstd {
            object.clear();
            object.try_reserve_exact(size as usize)?;
            return self.decode(entry, object);
        }
        read_into(
            &mut RangeReader::new(&self.source, self.blob(entry)?.offset..u64::MAX),
            size,
            object,
        )?;
        object.truncate(size as usize);
        self.check_raw(entry, object)
    }

    /// Like [`read`](Self::read), but into a part of `scratch`, which is the fastest way to read many objects.
    pub fn read_with<'b>(&self, entry: &Entry, scratch: &'b mut Vec<u8>) -> Result<&'b [u8]> {
        let size = self.object_size(entry)?;
        // A size that lies must not be allocated in one go.
        if self.blob(entry)?.zstd || size > self.size {
            self.read_into(entry, scratch)?;
            return Ok(scratch);
        }
        let place = aligned_place(scratch, size)?;
        self.read_exact(entry, &mut scratch[place.clone()])?;
        Ok(&scratch[place])
    }

    /// Like [`read`](Self::read), but straight into `object`, which has the [`object_size`](Self::object_size).
    pub fn read_exact(&self, entry: &Entry, object: &mut [u8]) -> Result<()> {
        if entry.frame_offset.is_some() {
            return Ok(entry.part(&self.read(&entry.whole())?).read_exact(object)?);
        }
        if self.blob(entry)?.zstd {
            return self.decode(entry, object);
        }
        self.source.fill_at(object, self.blob(entry)?.offset)?;
        self.check_raw(entry, object)
    }

    fn check_raw(&self, entry: &Entry, object: &[u8]) -> Result<()> {
        if !self.blob(entry)?.matches(object) {
            return Err(damaged(entry, "its checksum is wrong"));
        }
        Ok(())
    }

    /// Checks the header of each whole bundle. HIP reads those, where other readers use the table of contents.
    pub fn check_bundle_headers(&self) -> Result<()> {
        let mut scratch = Vec::new();
        for (index, header) in self.toc.bundle_headers.iter().enumerate() {
            let mut reader = RangeReader::new(&self.source, header.offset..u64::MAX);
            if !header.matches(read_into(&mut reader, header.size, &mut scratch)?) {
                let message = format!("the header of bundle {index} is damaged");
                return Err(Error::new(ErrorKind::Damaged, message));
            }
        }
        Ok(())
    }

    /// Decodes the frame piece by piece. The output serves as zstd's window, so no other buffer is needed.
    fn decode(&self, entry: &Entry, object: &mut (impl WriteBuf + ?Sized)) -> Result<()> {
        let blob = self.blob(entry)?;
        let failure = |code| damaged(entry, get_error_name(code));
        let mut decoder = DCtx::try_create()
            .ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "not enough memory"))?;
        decoder
            .set_parameter(DParameter::StableOutBuffer(true))
            .map_err(failure)?;
        decoder
            .set_parameter(DParameter::WindowLogMax(30))
            .map_err(failure)?;
        let (mut output, mut piece) = (OutBuffer::around(object), Vec::new());
        let mut frame = RangeReader::new(&self.source, blob.offset..u64::MAX);
        let mut is_whole = false;
        for offset in (0..blob.size).step_by(PIECE_SIZE as usize) {
            let mut input = InBuffer::around(read_into(
                &mut frame,
                PIECE_SIZE.min(blob.size - offset),
                &mut piece,
            )?);
            while input.pos() < input.src.len() {
                is_whole = decoder
                    .decompress_stream(&mut output, &mut input)
                    .map_err(failure)?
                    == 0;
            }
        }
        match is_whole && output.pos() as u64 == entry.original_size {
            true => Ok(()),
            false => Err(damaged(entry, "it does not have its recorded size")),
        }
    }
}

fn damaged(entry: &Entry, cause: &str) -> Error {
    Error::new(
        ErrorKind::Damaged,
        format!("object {} is damaged: {cause}", entry.ordinal),
    )
}

impl<S> Archive<S> {
    /// Closes the source, keeps the table of contents, and reads code from `source` instead.
    pub fn with_source<T>(self, source: T) -> Archive<T> {
        Archive {
            source,
            size: self.size,
            header: self.header,
            toc: self.toc,
            blobs: self.blobs,
        }
    }

    /// Closes the source, and keeps the table of contents.
    pub fn close(self) -> Archive<()> {
        self.with_source(())
    }

    /// Whether any of its code is in a zstd frame.
    pub fn is_compressed(&self) -> bool {
        self.blobs.iter().any(|blob| blob.zstd)
    }

    /// The name that its writer gave to the binaries in it.
    pub fn group_name(&self) -> &str {
        &self.toc.group_name
    }

    /// The targets that a loader may ask for.
    pub fn targets(&self) -> &[String] {
        &self.toc.gfx_arches
    }

    /// The names, each with its `#index`, in byte order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.toc.toc.keys().map(String::as_str)
    }

    /// The names that begin with `prefix`, in byte order.
    pub fn names_from<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        let rest = self
            .toc
            .toc
            .range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        rest.map(|(name, _)| name.as_str())
            .take_while(move |name| name.starts_with(prefix))
    }

    /// Whether `name` is listed, with code or without.
    pub fn has_name(&self, name: &str) -> bool {
        self.toc.toc.contains_key(name)
    }

    /// Every name and target, with its entry.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &str, &Entry)> {
        self.toc.toc.iter().flat_map(|(name, row)| {
            row.iter()
                .map(move |(target, entry)| (name.as_str(), target.as_str(), entry))
        })
    }

    /// The entry for exactly this name and target.
    pub fn entry(&self, name: &str, target: &str) -> Option<&Entry> {
        self.toc.toc.get(name)?.get(target)
    }

    /// The targets and entries under `name`.
    pub fn entries_of(&self, name: &str) -> impl Iterator<Item = (&str, &Entry)> {
        self.toc
            .toc
            .get(name)
            .into_iter()
            .flatten()
            .map(|(target, entry)| (target.as_str(), entry))
    }

    /// The size of the code object of `entry`.
    pub fn object_size(&self, entry: &Entry) -> Result<u64> {
        let blob = self.blob(entry)?;
        let size = Some(if blob.zstd {
            entry.original_size
        } else {
            blob.size
        });
        size.filter(|&size| size <= MAX_OBJECT_SIZE)
            .ok_or_else(|| damaged(entry, "its size is past the limit of 16 GiB"))
    }

    /// How many bytes the code object of `entry` takes in the archive. A frame of several objects is
    /// divided among them by their sizes.
    pub fn stored_size(&self, entry: &Entry) -> Result<u64> {
        let size = self.blob(entry)?.size;
        Ok(entry.frame_size.map_or(size, |all| {
            (u128::from(size) * u128::from(entry.original_size) / u128::from(all)) as u64
        }))
    }

    pub(super) fn blob(&self, entry: &Entry) -> Result<&Blob> {
        let missing = || {
            Error::new(
                ErrorKind::NotFound,
                format!(
                    "object {} is missing, or is stored in an unknown scheme",
                    entry.ordinal
                ),
            )
        };
        self.blobs.get(entry.ordinal as usize).ok_or_else(missing)
    }
}

fn bad_toc(cause: String) -> Error {
    Error::new(
        ErrorKind::MessagePack,
        format!("the table of contents is damaged: {cause}"),
    )
}

fn explain(fault: Fault) -> Error {
    match fault {
        Fault::Magic => Error::invalid("not a kpack archive"),
        Fault::Version(version) => Error::new(
            ErrorKind::Unsupported,
            format!("unknown archive version {version}"),
        ),
        Fault::Truncated => Error::invalid("the archive is truncated: it has no table of contents"),
        Fault::NoArea => Error::invalid("the archive has no valid zstd area"),
        Fault::AreaPastEnd => Error::new(
            ErrorKind::Io,
            "the zstd area runs past the end of the archive",
        ),
        Fault::Frames => {
            Error::invalid("the frames do not fit the archive's zstd area, or are too many")
        }
    }
}

fn read_toc(source: &impl ReadAt, size: u64) -> Result<(Header, Vec<u8>)> {
    let mut header = Header([0; _]);
    match size {
        0 => return Err(Error::new(ErrorKind::Io, "the archive is empty")),
        1..16 => return Err(explain(Fault::Magic)),
        _ => source.fill_at(&mut header.0[..size.min(HEADER_SIZE as u64) as usize], 0)?,
    };
    let offset = wire::toc_offset(header.0.first_chunk().expect("a header is longer"), size)
        .map_err(explain)?;
    let toc = crate::map::read(BufReader::with_capacity(
        64 << 10,
        RangeReader::new(source, offset..size),
    ))
    .map_err(bad_toc)?;
    if header.covers(&toc) {
        Ok((header, toc))
    } else {
        Err(bad_toc("its checksum is wrong".into()))
    }
}

fn find_frames(source: &impl ReadAt, toc: &wire::Toc<'_>, size: u64) -> Result<Vec<Blob>> {
    let mut failure = None;
    let length_at = |offset| {
        let length = read_array(&mut RangeReader::new(source, offset..size));
        length
            .map(u32::from_le_bytes)
            .map_err(|error| failure = Some(error))
            .ok()
    };
    let walked = toc.frames(size, length_at).and_then(|mut frames| {
        let count = frames.count;
        let blob = |_| {
            frames
                .take_frame()
                .map(|frame| Blob::frame(frame.start, frame.end - frame.start))
        };
        (0..count)
            .map(blob)
            .collect::<Option<_>>()
            .ok_or(Fault::Frames)
    });
    walked.map_err(|fault| failure.map_or_else(|| explain(fault), Error::from))
}
