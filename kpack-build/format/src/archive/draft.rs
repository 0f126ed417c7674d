//! A whole bundle, as an archive stores it for the resolver to hand to HIP unchanged.

use crate::bundle::Bytes;
use crate::encode::Encoder;
use crate::error::Result;
use crate::object::hash;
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
pub struct EncodedBundle {
    /// The header of the plain or compressed bundle, with any padding.
    pub(super) header: Vec<u8>,
    pub(super) body: Body,
    pub(super) extents: Vec<Extent>,
}

#[derive(Debug)]
pub(super) enum Body {
    /// The whole bundle, its header included, and the hash of each object.
    Plain { bundle: Vec<u8>, hashes: Vec<u128> },
    /// A zstd frame of the whole bundle.
    Frame { frame: Vec<u8>, decoded_size: u64 },
}

impl Draft {
    /// A bundle for objects with these entry IDs, and at most these sizes.
    pub fn new(objects: &[(&str, u64)]) -> Result<Self> {
        let mut draft = Self::default();
        let mut header_size = START_SIZE;
        let mut code_size = 0;
        for &(id, size) in objects {
            draft.ids.push(id.to_owned());
            header_size += entry_size(id.as_bytes());
            code_size += size.next_multiple_of(OBJECT_ALIGNMENT);
        }
        let first_offset = header_size.next_multiple_of(OBJECT_ALIGNMENT);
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
    pub fn into_plain(mut self) -> EncodedBundle {
        let header_size = write_header(&mut self.bytes, &self.ids, &self.extents);
        EncodedBundle {
            header: self.bytes[..header_size].to_vec(),
            body: Body::Plain {
                bundle: self.bytes,
                hashes: self.hashes,
            },
            extents: self.extents,
        }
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

/// Writes the header at the start of the `plain` bundle, and returns the offset at which the objects begin.
fn write_header(plain: &mut [u8], ids: &[String], extents: &[Extent]) -> usize {
    let first_offset = extents
        .first()
        .map_or(plain.len() as u64, |extent| extent.offset);
    let mut header = Bytes::default();
    write_start(&mut header, extents.len() as u64, first_offset);
    for (id, extent) in ids.iter().zip(extents) {
        write_entry(&mut header, id.as_bytes(), b"", extent.offset, extent.size);
    }
    plain[..header.0.len()].copy_from_slice(&header.0);
    first_offset as usize
}

/// Gives the `plain` bundle its header, and makes one frame of it.
fn compress(
    plain: &mut [u8],
    ids: &[String],
    extents: Vec<Extent>,
    hashes: &[u128],
    encoder: &mut Encoder,
) -> Result<EncodedBundle> {
    let header_size = write_header(plain, ids, &extents);
    let has_far_repeats = extents.len() > 1;
    let frame = encoder.compress(plain, has_far_repeats)?;

    // The objects' hashes stand for the objects, which spares a second pass over them.
    let mut content = plain[..header_size].to_vec();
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
    Ok(EncodedBundle {
        header: header.0,
        body: Body::Frame {
            frame,
            decoded_size,
        },
        extents,
    })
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
        let offset = (START_SIZE + entry_size(id.as_bytes())).next_multiple_of(OBJECT_ALIGNMENT);
        let end = (offset + extent.size) as usize;
        if buffer.len() < end {
            buffer.try_reserve_exact(end - buffer.len())?;
            buffer.resize(end, 0);
        }
        let code = extent.offset as usize..(extent.offset + extent.size) as usize;
        buffer.copy_within(code, offset as usize);
        buffer[..offset as usize].fill(0);
        let extents = vec![Extent { offset, ..extent }];
        compress(
            &mut buffer[..end],
            &[id.to_owned()],
            extents,
            &[hash],
            encoder,
        )
    }

    /// What an archive stores after the header.
    pub(super) fn body_bytes(&self) -> &[u8] {
        match &self.body {
            Body::Plain { bundle, .. } => &bundle[self.header.len()..],
            Body::Frame { frame, .. } => frame,
        }
    }

    /// How many bytes an archive stores for it.
    pub fn stored_size(&self) -> u64 {
        (self.header.len() + self.body_bytes().len()) as u64
    }
}
