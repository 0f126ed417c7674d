use super::draft::{Body, EncodedBundle, Extent, PlainObject, header_size, plain_header};
use super::toc::{Blob, Entry, Metadata, Toc, hex};
use crate::encode::{Compression, Encoded};
use crate::error::{Error, ErrorKind, Result};
use crate::object::hash;
use kpack_wire::archive::{
    MAGIC, MAX_FRAMES, MAX_ZSTD_SIZE, SCHEME_BUNDLES, SCHEME_NONE, SCHEME_ZSTD, VERSION,
};
use kpack_wire::bundle::OBJECT_ALIGNMENT;
use kpack_wire::seal::{self, Header};
use std::collections::{BTreeSet, HashMap};
use std::io::{Read, Seek, SeekFrom, Write};

const HEADER_SIZE: u64 = seal::HEADER_SIZE as u64;

/// Writes an archive from start to end, holding only its table of contents in memory.
///
/// ```
/// use kpack_format::archive::{Archive, Compression, Encoder, Writer};
///
/// let compression = Compression::Zstd { level: 3 };
/// let mut bytes = std::io::Cursor::new(Vec::new());
/// let mut writer = Writer::new(&mut bytes, compression)?;
/// let ordinal = writer.store(&Encoder::new(compression, 1)?.encode(b"code")?)?;
/// writer.list("lib/libx.so#0", "gfx90a", ordinal, "hipv4-amdgcn-amd-amdhsa--gfx90a");
/// writer.finish("libx", "gfx90a")?;
///
/// let archive = Archive::new(bytes.get_ref().as_slice())?;
/// let entry = archive.entry("lib/libx.so#0", "gfx90a").unwrap();
/// assert_eq!(archive.read(entry)?, b"code");
/// # Ok::<(), kpack_format::Error>(())
/// ```
#[derive(Debug)]
pub struct Writer<W> {
    output: W,
    zstd: bool,
    position: u64,
    /// By ordinal: where each object is, and its decoded size.
    objects: Vec<(Blob, u64)>,
    ordinals: HashMap<u128, u32>,
    /// The hashes of the stored objects, one after another.
    hashes: Vec<u8>,
    toc: Toc,
    /// The processor of the seal, if it gets one.
    seal: Option<String>,
}

impl<W: Write + Seek> Writer<W> {
    /// Starts an archive in the empty `output`.
    pub fn new(mut output: W, compression: Compression) -> Result<Self> {
        let zstd = compression != Compression::None;
        // The header, and the count of frames, are known only at the end.
        let position = output.seek(SeekFrom::Start(HEADER_SIZE + if zstd { 4 } else { 0 }))?;
        let (objects, ordinals, toc) = Default::default();
        Ok(Self {
            output,
            zstd,
            position,
            objects,
            ordinals,
            hashes: Vec::new(),
            toc,
            seal: None,
        })
    }

    /// Stores `object` unless the same code is already there, and returns its ordinal.
    pub fn store(&mut self, object: &Encoded) -> Result<u32> {
        if let Some(&ordinal) = self.ordinals.get(&object.hash) {
            return Ok(ordinal);
        }
        let (ordinal, size) = (self.objects.len() as u32, object.stored.len() as u64);
        let blob = if self.zstd {
            if self.position + 4 + size - HEADER_SIZE > MAX_ZSTD_SIZE || ordinal == MAX_FRAMES {
                let message = "it would pass the loader's limit of 4 GiB or 1,048,576 objects in a \
                               compressed archive; compression \"none\" has no such limit";
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            self.append(&(size as u32).to_le_bytes())?;
            Blob::frame(self.position, size)
        } else {
            self.align()?;
            Blob::plain(self.position, &object.stored, object.hash)
        };
        self.append(&object.stored)?;
        self.objects.push((blob, object.size));
        self.ordinals.insert(object.hash, ordinal);
        self.hashes.extend(object.hash.to_le_bytes());
        Ok(ordinal)
    }

    /// Stores the whole `bundle` that wrappers with this `index` get, and returns the ordinal and extent of each
    /// of its objects. Indices must rise, and each one that is passed over gets an empty bundle.
    ///
    /// # Panics
    ///
    /// If the writer was made for compressed objects.
    pub fn store_bundle(
        &mut self,
        index: u32,
        bundle: &EncodedBundle,
    ) -> Result<Vec<(u32, Extent)>> {
        match &bundle.0 {
            Body::Plain(draft) => self.store_plain_bundle(index, &draft.objects()),
            Body::Compressed {
                header,
                frame,
                decoded_size,
                extents,
            } => {
                self.start_bundle(index, header)?;
                let ordinal = self.objects.len() as u32;
                let blob = Blob::frame(self.position, frame.len() as u64);
                self.objects.push((blob, *decoded_size));
                self.append(frame)?;
                Ok(extents.iter().map(|&extent| (ordinal, extent)).collect())
            }
        }
    }

    /// Like [`store_bundle`](Self::store_bundle), for a plain bundle of `objects`. They need not be copied
    /// into a [`Draft`](super::Draft) first.
    pub fn store_plain_bundle(
        &mut self,
        index: u32,
        objects: &[PlainObject<'_>],
    ) -> Result<Vec<(u32, Extent)>> {
        let sizes = objects
            .iter()
            .map(|object| (object.id, object.code.len() as u64));
        let first_offset = header_size(objects.iter().map(|object| object.id));
        self.start_bundle(index, &plain_header(first_offset, &Vec::from_iter(sizes)))?;
        let mut places = Vec::new();
        for object in objects {
            self.align()?;
            let extent = Extent {
                offset: 0,
                size: object.code.len() as u64,
                debug_size: object.debug_size,
            };
            places.push((self.objects.len() as u32, extent));
            let blob = Blob::plain(self.position, object.code, object.hash);
            self.objects.push((blob, extent.size));
            self.append(object.code)?;
        }
        Ok(places)
    }

    fn start_bundle(&mut self, index: u32, header: &[u8]) -> Result<()> {
        assert!(!self.zstd, "a bundle brings its own compression");
        self.store_empty_bundles(index)?;
        // HIP takes a bundle's address for its identity, so even equal bundles are stored apart.
        self.align()?;
        let blob = Blob::plain(self.position, header, hash(header));
        self.toc.bundle_headers.push(blob);
        self.append(header)
    }

    /// Stores bundles without code until there are `count` bundles.
    pub fn store_empty_bundles(&mut self, count: u32) -> Result<()> {
        for index in self.toc.bundle_headers.len() as u32..count {
            self.store_plain_bundle(index, &[])?;
        }
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.output.write_all(bytes)?;
        self.position += bytes.len() as u64;
        Ok(())
    }

    fn align(&mut self) -> Result<()> {
        let padding = self.position.next_multiple_of(OBJECT_ALIGNMENT) - self.position;
        self.append(&[0; OBJECT_ALIGNMENT as usize][..padding as usize])
    }

    /// Lists `name` even if it gets no target. A reader can then tell a bundle without code from a lost one.
    pub fn declare(&mut self, name: &str) {
        self.toc.toc.entry(name.to_owned()).or_default();
    }

    /// Names `target` among the archive's targets even if nothing is listed under it.
    pub fn announce(&mut self, target: &str) {
        self.toc.gfx_arches.push(target.to_owned());
    }

    /// Lists a stored object under `name` and `target`. It came from the bundle entry `entry_id`.
    ///
    /// # Panics
    ///
    /// If [`store`](Self::store) did not return `ordinal`.
    pub fn list(&mut self, name: &str, target: &str, ordinal: u32, entry_id: &str) {
        let part = Extent {
            offset: 0,
            size: self.objects[ordinal as usize].1,
            debug_size: None,
        };
        self.list_part(name, target, ordinal, entry_id, part);
    }

    /// Like [`list`](Self::list), for a code object that is a `part` of what is stored.
    ///
    /// # Panics
    ///
    /// If the writer was made for compressed objects, and `part` is not a whole one.
    pub fn list_part(
        &mut self,
        name: &str,
        target: &str,
        ordinal: u32,
        entry_id: &str,
        part: Extent,
    ) {
        let stored = self.objects[ordinal as usize].1;
        let is_part = part.size != stored;
        assert!(
            !(self.zstd && is_part),
            "AMD's loader takes each frame for one object"
        );
        let metadata = Some(Metadata {
            target: Some(entry_id.to_owned()),
        });
        let entry = Entry {
            ordinal,
            original_size: part.size,
            metadata,
            frame_offset: is_part.then_some(part.offset),
            frame_size: is_part.then_some(stored),
            debug_size: part.debug_size,
        };
        self.toc
            .toc
            .entry(name.to_owned())
            .or_default()
            .insert(target.to_owned(), entry);
    }

    /// Records the archive's `processor`, its number of bundles and a checksum. Every bundle of its binaries
    /// must be [declared](Self::declare), because readers then treat a missing one as lost.
    pub fn seal(&mut self, processor: &str) {
        self.seal = Some(processor.to_owned());
    }

    /// Writes the table of contents and the header, and returns the archive's size.
    pub fn finish(mut self, group_name: &str, family: &str) -> Result<u64> {
        let (count, bundles) = (self.objects.len() as u32, self.toc.toc.len() as u32);
        let targets: BTreeSet<_> = self
            .toc
            .toc
            .values()
            .flat_map(|row| row.keys())
            .chain(&self.toc.gfx_arches)
            .collect();
        let scheme = if self.zstd {
            SCHEME_ZSTD
        } else if self.objects.iter().any(|(blob, _)| blob.zstd) {
            SCHEME_BUNDLES
        } else {
            SCHEME_NONE
        };
        let toc = Toc {
            format_version: VERSION,
            group_name: group_name.to_owned(),
            gfx_arch_family: family.to_owned(),
            gfx_arches: targets.into_iter().cloned().collect(),
            toc: self.toc.toc,
            compression_scheme: Some(scheme.to_owned()),
            blobs: (!self.zstd).then(|| self.objects.into_iter().map(|(blob, _)| blob).collect()),
            bundle_headers: self.toc.bundle_headers,
            zstd_offset: self.zstd.then_some(HEADER_SIZE),
            zstd_size: self.zstd.then_some(self.position - HEADER_SIZE),
            xxh3_128: self.zstd.then(|| hex(hash(&self.hashes))),
        };
        let toc = rmp_serde::to_vec(&toc).expect("strings and numbers always encode");
        self.output.write_all(&toc)?;

        let mut header = Header([0; _]);
        header.0[..16].copy_from_slice(
            &[
                MAGIC.as_slice(),
                &VERSION.to_le_bytes(),
                &self.position.to_le_bytes(),
            ]
            .concat(),
        );
        if let Some(processor) = &self.seal {
            header.seal(bundles, processor.as_bytes(), &toc);
        }
        self.output.rewind()?;
        self.output.write_all(&header.0)?;
        if self.zstd {
            self.output.write_all(&count.to_le_bytes())?;
        }
        self.output.flush()?;
        Ok(self.position + toc.len() as u64)
    }
}

/// Records in a sealed archive the [`identity`](crate::Marker::identity) of its binary.
pub fn set_identity(mut archive: impl Read + Write + Seek, identity: u64) -> Result<()> {
    let mut header = Header([0; _]);
    archive.rewind()?;
    archive.read_exact(&mut header.0)?;
    header.set_identity(identity);
    archive.rewind()?;
    Ok(archive.write_all(&header.0)?)
}
