//! Decides which archives serve a binary, and which code each of its bundles gets from them.

use crate::arena::{Arena, Pages};
use core::cell::Cell;
use core::iter::successors;
use core::num::NonZeroUsize;
use kpack_wire::archive::{Blob, Entry, MAX_OBJECT_SIZE, Scheme, Toc, toc_offset};
use kpack_wire::bundle::{MAX_ENTRIES, MAX_ID_LENGTH};
use kpack_wire::marker::{Marker, split_key};
use kpack_wire::msgpack::Value;
use kpack_wire::seal::Header;
use kpack_wire::verdict::{State, Verdict, judge};

/// A table of contents is read whole. One of 100,000 bundles takes less than this.
const MAX_TOC_SIZE: u64 = 256 << 20;

/// Why an archive is not used: a reason of ours, or the system's error code. As one word it makes a `Result` fit
/// in registers, which keeps the image small.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault(pub NonZeroUsize);

impl Fault {
    /// The archive is damaged, or it belongs to another binary, build or processor.
    pub const DAMAGED: Self = Self::new(usize::MAX);
    /// There is no memory to read it. This is `ENOMEM` too.
    pub const NO_MEMORY: Self = Self::new(12);

    pub const fn new(code: usize) -> Self {
        match NonZeroUsize::new(code) {
            Some(code) => Self(code),
            None => Self(NonZeroUsize::MAX),
        }
    }
}

/// An open archive.
pub trait Source {
    fn size(&self) -> u64;

    /// Fills all of `buffer`. A file that ends too early is damaged.
    fn fill_at(&self, buffer: &mut [u8], offset: u64) -> Result<(), Fault>;
}

#[derive(Default)]
pub struct Archive<'a> {
    /// Its position among all that were added.
    pub number: usize,
    pub path: &'a [u8],
    pub size: u64,
    pub header: Header,
    /// The checksum of its header and its table of contents.
    pub checksum: u64,
    /// What stands for the placeholder in its name.
    label: &'a [u8],
    /// What it has for each bundle. The list is empty if it has a fault.
    bundles: &'a [Bundle<'a>],
    next: Cell<Option<&'a Archive<'a>>>,
}

/// Where a plain object or a zstd frame is stored in its archive.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub offset: u64,
    pub size: u64,
    pub is_zstd: bool,
}

/// One code object of one bundle.
#[derive(Clone, Copy, Default)]
pub struct Object<'a> {
    pub id: &'a [u8],
    /// The [`Archive::number`] of its archive.
    pub archive: usize,
    pub ordinal: u32,
    pub place: Place,
    /// The size of what is stored in that place once it is decoded, and this object's offset in that.
    pub frame_size: u64,
    pub frame_offset: u64,
    pub size: u64,
}

/// The code of one bundle.
#[derive(Clone, Copy, Default)]
pub struct Bundle<'a> {
    /// Each has another ID. They are in the order of their archives, and then of their places.
    pub objects: &'a [Object<'a>],
    /// Where a whole bundle of just these objects is stored, if one is.
    pub stored: Option<StoredBundle>,
}

#[derive(Clone, Copy)]
pub struct StoredBundle {
    pub archive: usize,
    pub offset: u64,
}

pub struct Catalog<'a, P: Pages> {
    pub arena: &'a Arena<P>,
    pub marker: Marker<'a>,
    bundle_count: usize,
    first: Option<&'a Archive<'a>>,
}

impl<'a, P: Pages> Catalog<'a, P> {
    pub fn new(arena: &'a Arena<P>, marker: Marker<'a>, bundle_count: usize) -> Self {
        Self {
            arena,
            marker,
            bundle_count,
            first: None,
        }
    }

    /// All that were added, in that order.
    pub fn archives(&self) -> impl Iterator<Item = &'a Archive<'a>> + use<'a, P> {
        successors(self.first, |archive| archive.next.get())
    }

    /// Leaves every bundle without code.
    pub fn clear(&mut self) {
        self.first = None;
    }

    /// Whether an archive with this `label` is to be added. The first whole one counts, so a debug archive
    /// hides the stripped one unless it has a fault.
    pub fn wants(&self, label: &[u8]) -> bool {
        self.is_listed(label) && self.state(label) != State::Whole
    }

    /// A marker that had no room to list its archives allows any.
    fn is_listed(&self, label: &[u8]) -> bool {
        let mut has_labels = false;
        for listed in self.marker.labels() {
            if listed == label {
                return true;
            }
            has_labels = true;
        }
        !has_labels
    }

    /// What is installed under `label`.
    pub fn state(&self, label: &[u8]) -> State {
        let mut state = State::Absent;
        for archive in self.archives() {
            if archive.label == label {
                state = if archive.bundles.is_empty() {
                    State::Damaged
                } else {
                    State::Whole
                };
            }
        }
        state
    }

    /// Whether the binary has its code for `gpu`.
    pub fn judge<'g>(&self, gpu: &'g [u8]) -> Verdict<'g> {
        let is_built = |processor: &[u8]| !self.marker.packages().get(processor).is_none();
        let state = |processor: &[u8]| self.state(self.marker.label(processor));
        judge(gpu, is_built, state)
    }

    /// Adds all the code of one archive, or none of it.
    pub fn add(
        &mut self,
        label: &'a [u8],
        path: &'a [u8],
        source: Result<impl Source, Fault>,
    ) -> Result<(), Fault> {
        let Some([archive]) = self.arena.slice::<Archive<'_>>(1) else {
            return Err(Fault::NO_MEMORY);
        };
        archive.number = self.archives().count();
        archive.label = label;
        archive.path = path;
        let result = source.and_then(|source| self.read(archive, &source));
        match self.archives().last() {
            Some(last) => last.next.set(Some(archive)),
            None => self.first = Some(archive),
        }
        result
    }

    /// For each bundle, all its installed code.
    pub fn bundles(&self) -> Option<&'a [Bundle<'a>]> {
        let bundles = self.arena.slice::<Bundle<'_>>(self.bundle_count)?;
        for (index, bundle) in bundles.iter_mut().enumerate() {
            for archive in self.archives() {
                if let Some(&more) = archive.bundles.get(index) {
                    *bundle = self.unite(*bundle, more)?;
                }
            }
        }
        Some(bundles)
    }

    /// Several archives hold the same generic code, so only the first object with an ID counts.
    fn unite(&self, first: Bundle<'a>, second: Bundle<'a>) -> Option<Bundle<'a>> {
        // If the second has all the code so far, its stored bundle can serve whole.
        if second.has_all_of(&first) {
            return Some(second);
        }
        let mut count = first.objects.len();
        for object in second.objects {
            if !has_id(first.objects, object.id) {
                count += 1;
            }
        }
        if count == first.objects.len() {
            return Some(first);
        }
        let objects = self.arena.slice(count)?;
        let mut slots = objects.iter_mut();
        for object in first.objects {
            *slots.next()? = *object;
        }
        for object in second.objects {
            if !has_id(first.objects, object.id) {
                *slots.next()? = *object;
            }
        }
        Some(Bundle {
            objects,
            stored: None,
        })
    }

    fn allocate<T: Default>(&self, count: usize) -> Result<&'a mut [T], Fault> {
        self.arena.slice(count).ok_or(Fault::NO_MEMORY)
    }

    fn read(&self, archive: &mut Archive<'a>, source: &impl Source) -> Result<(), Fault> {
        let toc = self.read_toc(archive, source)?;
        let places = match toc.scheme() {
            Scheme::Blobs => self.blobs(toc.blobs, archive.size)?,
            Scheme::Zstd => self.frames(&toc, source, archive.size)?,
            Scheme::Unknown => return Err(Fault::DAMAGED),
        };
        archive.bundles = self.listed_bundles(&toc, archive, places)?;
        Ok(())
    }

    /// Reads the header and the table of contents, and checks that they are whole and are this binary's.
    fn read_toc(&self, archive: &mut Archive<'a>, source: &impl Source) -> Result<Toc<'a>, Fault> {
        let size = source.size();
        source.fill_at(&mut archive.header.0, 0)?;
        let start = archive.header.0.first_chunk().ok_or(Fault::DAMAGED)?;
        let offset = toc_offset(start, size).map_err(|_| Fault::DAMAGED)?;
        require(size - offset <= MAX_TOC_SIZE)?;
        let bytes = self
            .arena
            .bytes((size - offset) as usize)
            .ok_or(Fault::NO_MEMORY)?;
        source.fill_at(bytes, offset)?;
        let value = Value::new(bytes);
        archive.size = size;
        archive.checksum = archive.header.checksum(value.bytes());
        require(archive.header.has_checksum(archive.checksum))?;
        require(
            archive
                .header
                .misfit(self.marker.identity(), archive.label)
                .is_none(),
        )?;
        Ok(Toc::new(value))
    }

    /// What `toc` has for each of the binary's bundles. It must list them all.
    fn listed_bundles(
        &self,
        toc: &Toc<'a>,
        archive: &Archive<'a>,
        places: &[Place],
    ) -> Result<&'a [Bundle<'a>], Fault> {
        let headers = self.blobs(toc.bundle_headers, archive.size)?;
        let kernel_name = self.marker.kernel_name();
        let bundles = self.allocate::<Bundle<'_>>(self.bundle_count)?;
        let mut listed = 0;
        for (key, row) in toc.toc.map().unwrap_or_default() {
            let Some((name, index)) = split_key(key) else {
                continue;
            };
            if Some(name) != kernel_name {
                continue;
            }
            let bundle = bundles.get_mut(index as usize).ok_or(Fault::DAMAGED)?;
            bundle.objects = self.objects(row, archive.number, places)?;
            if let Some(header) = headers.get(index as usize) {
                bundle.stored = Some(StoredBundle {
                    archive: archive.number,
                    offset: header.offset,
                });
            }
            listed += 1;
        }
        require(listed == self.bundle_count)?;
        Ok(bundles)
    }

    /// The objects in one `row` of a table of contents, which lists each under every target that it serves.
    fn objects(
        &self,
        row: Value<'a>,
        archive: usize,
        places: &[Place],
    ) -> Result<&'a [Object<'a>], Fault> {
        let entries = row.map().ok_or(Fault::DAMAGED)?;
        let capacity = entries.clone().count().min(MAX_ENTRIES as usize);
        let objects = self.allocate::<Object<'_>>(capacity)?;
        let mut count = 0;
        for (_, entry) in entries {
            let mut object = Object::new(entry, archive, places).ok_or(Fault::DAMAGED)?;
            let (sorted, free) = objects.split_at_mut_checked(count).ok_or(Fault::DAMAGED)?;
            if has_id(sorted, object.id) {
                continue;
            }
            // An insertion sort: each later object moves up by one.
            for other in sorted {
                if object.lies_before(other) {
                    core::mem::swap(other, &mut object);
                }
            }
            *free.first_mut().ok_or(Fault::DAMAGED)? = object;
            count += 1;
        }
        objects.get(..count).ok_or(Fault::DAMAGED)
    }

    /// The places in the `list`, which all lie in a file of `size` bytes.
    fn blobs(&self, list: Value<'_>, size: u64) -> Result<&'a [Place], Fault> {
        let blobs = list.array().unwrap_or_default();
        let places = self.allocate(blobs.clone().count())?;
        for (place, blob) in places.iter_mut().zip(blobs) {
            let blob = Blob::parse(blob).ok_or(Fault::DAMAGED)?;
            require(blob.offset < size && blob.size <= size - blob.offset)?;
            *place = Place {
                offset: blob.offset,
                size: blob.size,
                is_zstd: blob.is_zstd,
            };
        }
        Ok(places)
    }

    /// The place of each frame in the archive's zstd area.
    fn frames(&self, toc: &Toc<'_>, source: &impl Source, size: u64) -> Result<&'a [Place], Fault> {
        let length_at = |offset| {
            let mut length = [0; 4];
            source.fill_at(&mut length, offset).ok()?;
            Some(u32::from_le_bytes(length))
        };
        let mut frames = toc.frames(size, length_at).map_err(|_| Fault::DAMAGED)?;
        let places = self.allocate(frames.count as usize)?;
        for place in &mut *places {
            let frame = frames.take_frame().ok_or(Fault::DAMAGED)?;
            *place = Place {
                offset: frame.start,
                size: frame.end - frame.start,
                is_zstd: true,
            };
        }
        Ok(places)
    }
}

impl Bundle<'_> {
    /// Whether it has each object of `other`. A stripped object has another size, and so does not count.
    fn has_all_of(&self, other: &Bundle<'_>) -> bool {
        for object in other.objects {
            if !self
                .objects
                .iter()
                .any(|own| own.id == object.id && own.size == object.size)
            {
                return false;
            }
        }
        true
    }
}

impl<'a> Object<'a> {
    fn new(entry: Value<'a>, archive: usize, places: &[Place]) -> Option<Self> {
        let entry = Entry::parse(entry)?;
        let place = *places.get(entry.ordinal as usize)?;
        let mut object = Self {
            id: entry.entry_id?,
            archive,
            ordinal: entry.ordinal,
            place,
            frame_size: place.size,
            frame_offset: 0,
            size: place.size,
        };
        if place.is_zstd {
            object.frame_size = entry.frame_size;
            object.frame_offset = entry.frame_offset;
            object.size = entry.original_size;
        }
        if object.frame_size > MAX_OBJECT_SIZE || object.id.len() as u64 > MAX_ID_LENGTH {
            return None;
        }
        Some(object)
    }

    /// Whether both are in one frame, or are the same plain bytes.
    pub fn has_place_of(&self, other: &Object<'_>) -> bool {
        self.archive == other.archive && self.ordinal == other.ordinal
    }

    fn lies_before(&self, other: &Object<'_>) -> bool {
        if self.place.offset != other.place.offset {
            return self.place.offset < other.place.offset;
        }
        self.frame_offset < other.frame_offset
    }
}

fn has_id(objects: &[Object<'_>], id: &[u8]) -> bool {
    objects.iter().any(|object| object.id == id)
}

fn require(condition: bool) -> Result<(), Fault> {
    if condition {
        Ok(())
    } else {
        Err(Fault::DAMAGED)
    }
}
