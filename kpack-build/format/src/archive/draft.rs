//! A whole bundle, as an archive stores it for the resolver to hand to HIP unchanged.

use crate::bundle::Bytes;
use crate::encode::Encoder;
use crate::error::Result;
use crate::object::hash;
use crate::source::grow;
use kpack_wire::bundle::{
    CompressedHeader, METHOD_ZSTD, OBJECT_ALIGNMENT, START_SIZE, entry_size, write_entry,
    write_start,
};

/// Where a code object lies in what is stored, before compression.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// Its offset.
    pub offset: u64,
    /// Its size.
    pub size: u64,
    /// How many of its bytes are debug data, if that is known.
    pub debug_size: Option<u64>,
}

/// A code object for [`Writer::store_plain_bundle`](super::Writer::store_plain_bundle).
#[derive(Clone, Copy, Debug)]
pub struct PlainObject<'a> {
    /// Its entry ID.
    pub id: &'a str,
    /// Its bytes.
    pub code: &'a [u8],
    /// Their [`hash`](crate::hash).
    pub hash: u128,
    /// How many of them are debug data, if that is known.
    pub debug_size: Option<u64>,
}

/// A plain bundle that is being filled. Its header is written last, when all sizes are known.
#[derive(Debug, Default)]
pub struct Draft {
    ids: Vec<String>,
    bytes: Vec<u8>,
    extents: Vec<Extent>,
    hashes: Vec<u128>,
}

/// A bundle, ready for [`Writer::store_bundle`](super::Writer::store_bundle).
#[derive(Debug)]
pub struct EncodedBundle(pub(super) Body);

#[derive(Debug)]
pub(super) enum Body {
    Plain(Draft),
    Compressed {
        header: Vec<u8>,
        /// A zstd frame of the whole plain bundle.
        frame: Vec<u8>,
        decoded_size: u64,
        extents: Vec<Extent>,
    },
}

impl Draft {
    /// A bundle for objects with these entry IDs, and at most these sizes.
    pub fn new(objects: &[(&str, u64)]) -> Result<Self> {
        let mut draft = Self::default();
        let mut code_size = 0;
        for &(id, size) in objects {
            draft.ids.push(id.to_owned());
            code_size += size.next_multiple_of(OBJECT_ALIGNMENT);
        }
        let first_offset = header_size(objects.iter().map(|(id, _size)| *id));
        draft
            .bytes
            .try_reserve_exact((first_offset + code_size) as usize)?;
        draft.bytes.resize(first_offset as usize, 0);
        Ok(draft)
    }

    /// How many objects have been added.
    pub fn count(&self) -> usize {
        self.extents.len()
    }

    /// Adds the next object, which has this [`hash`](crate::hash) and so many bytes of debug data.
    pub fn push(&mut self, code: &[u8], hash: u128, debug_size: u64) {
        let offset = (self.bytes.len() as u64).next_multiple_of(OBJECT_ALIGNMENT);
        self.bytes.resize(offset as usize, 0);
        self.bytes.extend_from_slice(code);
        self.extents.push(Extent {
            offset,
            size: code.len() as u64,
            debug_size: Some(debug_size),
        });
        self.hashes.push(hash);
    }

    /// The code of the object at `position`.
    pub fn object(&self, position: usize) -> &[u8] {
        let Extent { offset, size, .. } = self.extents[position];
        &self.bytes[offset as usize..][..size as usize]
    }

    /// The size of the plain bundle.
    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// The finished bundle, as it is.
    pub fn into_plain(self) -> EncodedBundle {
        EncodedBundle(Body::Plain(self))
    }

    pub(super) fn objects(&self) -> Vec<PlainObject<'_>> {
        let object = |position: usize| PlainObject {
            id: &self.ids[position],
            code: self.object(position),
            hash: self.hashes[position],
            debug_size: self.extents[position].debug_size,
        };
        (0..self.count()).map(object).collect()
    }

    /// The finished bundle, as one frame of the zstd `encoder`.
    pub fn into_compressed(mut self, encoder: &mut Encoder) -> Result<EncodedBundle> {
        compress(
            &mut self.bytes,
            &self.ids,
            self.extents,
            &self.hashes,
            encoder,
        )
    }
}

/// The size of a plain bundle's header with its padding, which is the offset of the first object.
pub(super) fn header_size<'a>(ids: impl Iterator<Item = &'a str>) -> u64 {
    let entries: u64 = ids.map(|id| entry_size(id.as_bytes())).sum();
    (START_SIZE + entries).next_multiple_of(OBJECT_ALIGNMENT)
}

/// The header of a plain bundle whose objects have these entry IDs and sizes, and lie in this order from
/// `first_offset` on.
pub(super) fn plain_header(first_offset: u64, objects: &[(&str, u64)]) -> Vec<u8> {
    let mut header = Bytes::default();
    write_start(&mut header, objects.len() as u64, first_offset);
    let mut offset = first_offset;
    for &(id, size) in objects {
        write_entry(&mut header, id.as_bytes(), b"", offset, size);
        offset += size.next_multiple_of(OBJECT_ALIGNMENT);
    }
    header.0.resize(first_offset as usize, 0);
    header.0
}

/// Gives the `plain` bundle its header, and makes one frame of it.
fn compress(
    plain: &mut [u8],
    ids: &[String],
    extents: Vec<Extent>,
    hashes: &[u128],
    encoder: &mut Encoder,
) -> Result<EncodedBundle> {
    let sizes = ids
        .iter()
        .zip(&extents)
        .map(|(id, extent)| (id.as_str(), extent.size));
    let first_offset = extents
        .first()
        .map_or(plain.len() as u64, |extent| extent.offset);
    let mut content = plain_header(first_offset, &Vec::from_iter(sizes));
    plain[..content.len()].copy_from_slice(&content);
    let has_far_repeats = extents.len() > 1;
    let frame = encoder.compress(plain, has_far_repeats)?;

    // The objects' hashes stand for the objects, which spares a second pass over them.
    for object_hash in hashes {
        content.extend(object_hash.to_le_bytes());
    }
    let decoded_size = plain.len() as u64;
    let stream_size = frame.len() as u64;
    let mut header = Bytes::default();
    CompressedHeader {
        version: CompressedHeader::version_for(decoded_size.max(stream_size)),
        method: METHOD_ZSTD,
        stream_size,
        decoded_size,
        hash: hash(&content) as u64,
    }
    .write(&mut header);
    Ok(EncodedBundle(Body::Compressed {
        header: header.0,
        frame,
        decoded_size,
        extents,
    }))
}

impl EncodedBundle {
    /// What a [`Draft`] of one object compresses to, without a second copy of that object. It lies at
    /// `extent` of `buffer`, whose contents are lost.
    pub fn of_object(
        id: &str,
        buffer: &mut Vec<u8>,
        extent: Extent,
        hash: u128,
        encoder: &mut Encoder,
    ) -> Result<Self> {
        let offset = header_size([id].into_iter());
        let end = (offset + extent.size) as usize;
        grow(buffer, end)?;
        let code = extent.offset as usize..(extent.offset + extent.size) as usize;
        buffer.copy_within(code, offset as usize);
        let extents = vec![Extent { offset, ..extent }];
        compress(
            &mut buffer[..end],
            &[id.to_owned()],
            extents,
            &[hash],
            encoder,
        )
    }

    /// How many bytes an archive stores for it.
    pub fn stored_size(&self) -> u64 {
        match &self.0 {
            Body::Plain(draft) => draft.size(),
            Body::Compressed { header, frame, .. } => (header.len() + frame.len()) as u64,
        }
    }
}
