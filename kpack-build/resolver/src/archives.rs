//! Finds the installed archives of a binary, and the code that they hold for each of its bundles.

use crate::arena::Arena;
use crate::folder::Folder;
use crate::sys::File;
use core::cell::Cell;
use core::iter::successors;
use kpack_wire::archive::{Blob, Entry, MAX_OBJECT_SIZE, Scheme, Toc, toc_offset};
use kpack_wire::bundle::{START_SIZE, entry_size, rank};
use kpack_wire::marker::{Marker, Pattern, split_key};
use kpack_wire::msgpack::Value;
use kpack_wire::seal::Header;
use kpack_wire::verdict::{DAMAGED, State};

/// A table of contents is read whole. One of 100,000 bundles takes less than this.
const MAX_TOC_SIZE: u64 = 256 << 20;

/// A bundle's header must fit one block of zstd. A real one has a few kilobytes.
const MAX_HEADER_SIZE: u64 = 128 << 10;

pub struct Archive<'a> {
    pub file: File,
    pub size: u64,
    pub is_zstd: Cell<bool>,
    /// The checksum of its header and table of contents.
    pub checksum: Cell<u64>,
    /// Whether the archive's code may be used.
    pub is_whole: Cell<bool>,
    /// For a plain archive, where it lies in the region of the bundles.
    pub position: Cell<u64>,
    /// What stands for the placeholder in its name.
    target: &'a [u8],
    next: Option<&'a Archive<'a>>,
}

/// Where a plain object or a frame is stored in its archive.
pub struct Place {
    pub offset: u64,
    pub size: u64,
    /// Where it begins among the decoded code of the bundle that is being laid out.
    pub start: Cell<u64>,
}

/// One code object of one bundle.
pub struct Object<'a> {
    pub archive: &'a Archive<'a>,
    pub stored: &'a Place,
    /// The size of what is stored there when it is decoded, and this object's offset in that.
    pub frame_size: u64,
    pub frame_offset: u64,
    pub size: u64,
    pub id: &'a [u8],
    next: Link<'a>,
}

type Link<'a> = Cell<Option<&'a Object<'a>>>;

/// One bundle of the binary. A value of all zeros is an empty bundle.
pub struct Bundle<'a> {
    first: Link<'a>,
    /// Where it lies in memory, once it has been laid out.
    pub address: Cell<usize>,
}

impl<'a> Bundle<'a> {
    /// Its objects, in the order of their entries.
    pub fn objects(&self) -> Objects<'a> {
        Objects(self.first.get())
    }

    /// Whether no earlier object is stored in the same place as `object`.
    pub fn is_first_in_place(&self, object: &Object<'_>) -> bool {
        self.objects()
            .find(|it| core::ptr::eq(it.stored, object.stored))
            .is_some_and(|it| it.id == object.id)
    }

    /// Puts `object` at its rank. An archive lists an object under each target that it serves, and
    /// several archives hold the same generic code, so only the first with an ID counts.
    fn insert(&'a self, object: &'a Object<'a>) -> Option<()> {
        let (mut link, mut header_size) = (&self.first, START_SIZE + entry_size(object.id));
        for other in self.objects() {
            if other.id == object.id {
                return Some(());
            }
            if rank(other.id) <= rank(object.id) {
                link = &other.next;
            }
            header_size += entry_size(other.id);
        }
        (header_size <= MAX_HEADER_SIZE).then(|| object.next.set(link.replace(Some(object))))
    }
}

/// The bundle's objects, without those of archives that have turned out to be damaged.
pub struct Objects<'a>(Option<&'a Object<'a>>);

impl<'a> Iterator for Objects<'a> {
    type Item = &'a Object<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let object = self.0?;
            self.0 = object.next.get();
            if object.archive.is_whole.get() {
                return Some(object);
            }
        }
    }
}

pub struct Catalog<'a> {
    pub arena: &'a Arena,
    pub marker: Marker<'a>,
    pub bundles: &'a [Bundle<'a>],
    last: Option<&'a Archive<'a>>,
}

impl<'a> Catalog<'a> {
    pub fn new(arena: &'a Arena, marker: Marker<'a>, bundles: usize) -> Option<Self> {
        // SAFETY: zeros are an empty bundle.
        Some(Self { arena, marker, bundles: unsafe { arena.zeroed(bundles)? }, last: None })
    }

    pub fn archives(&self) -> impl Iterator<Item = &'a Archive<'a>> + use<'a> {
        successors(self.last, |archive| archive.next)
    }

    pub fn state(&self, target: &[u8]) -> State {
        match self.archives().find(|archive| archive.target == target) {
            Some(archive) if archive.is_whole.get() => State::Whole,
            Some(_) => State::Damaged,
            None => State::Absent,
        }
    }

    /// Adds each archive that the marker leads to from `binary_dir`, unless its target has one already.
    /// Returns whether there was any.
    pub fn search(&mut self, binary_dir: &[u8]) -> bool {
        let mut has_found = false;
        for pattern in self.marker.search_paths().filter_map(Pattern::new) {
            // A folder that is not there has no archive.
            let Some(mut folder) = Folder::open(self.arena, &[binary_dir, pattern.folder, b"."])
            else {
                continue;
            };
            while let Some(name) = folder.next_name() {
                let Some(target) =
                    pattern.target_in(name).filter(|it| self.state(it) != State::Whole)
                else {
                    continue;
                };
                let line = [b"kpack: ", binary_dir, pattern.folder, name, DAMAGED.as_bytes()];
                has_found = true;
                if self.add(&line[1..4], target).is_none() {
                    self.arena.warn(&line);
                }
            }
        }
        has_found
    }

    /// Adds all the code of one archive, or none of it.
    fn add(&mut self, path: &[&[u8]], target: &[u8]) -> Option<()> {
        let (target, file) = (self.arena.join(&[target])?, self.arena.open(path)?);
        let (is_zstd, is_whole, position) = (Cell::new(false), Cell::new(true), Cell::new(0));
        let archive = Archive {
            size: file.size(),
            file,
            is_zstd,
            checksum: Cell::new(0),
            is_whole,
            position,
            target,
            next: self.last,
        };
        let archive = *self.last.insert(self.arena.keep(archive)?);
        let read = self.read(archive);
        archive.is_whole.set(read.is_some());
        read
    }

    /// `None` if the archive is damaged, is another's, or lacks one of the binary's bundles.
    fn read(&self, archive: &'a Archive<'a>) -> Option<()> {
        let mut header = Header([0; _]);
        archive.file.fill_at(&mut header.0, 0)?;
        let offset = toc_offset(header.0.first_chunk()?, archive.size)
            .ok()
            .filter(|it| archive.size - it <= MAX_TOC_SIZE)?;
        let bytes = self.arena.bytes((archive.size - offset) as usize)?;
        archive.file.fill_at(bytes, offset)?;
        let value = Value::new(bytes);
        if !header.covers(value.bytes())
            || header.misfit(self.marker.identity(), archive.target).is_some()
        {
            return None;
        }
        archive.checksum.set(header.checksum(value.bytes()));
        let toc = Toc::new(value);
        let (places, kernel_name) = (self.places(&toc, archive)?, self.marker.kernel_name()?);
        let mut listed = 0;
        for (key, row) in toc.toc.map()? {
            if let Some((_, index)) = split_key(key).filter(|key| key.0 == kernel_name) {
                self.read_row(archive, places, self.bundles.get(index as usize)?, row)?;
                listed += 1;
            }
        }
        (listed == self.bundles.len()).then_some(())
    }

    fn read_row(
        &self,
        archive: &'a Archive<'a>,
        places: &'a [Place],
        bundle: &'a Bundle<'a>,
        row: Value<'a>,
    ) -> Option<()> {
        for (_, entry) in row.map()? {
            let entry = Entry::parse(entry)?;
            let stored = places.get(entry.ordinal as usize)?;
            let (frame_size, frame_offset, size) = match archive.is_zstd.get() {
                true => (entry.frame_size, entry.frame_offset, entry.original_size),
                false => (stored.size, 0, stored.size),
            };
            let id = entry.entry_id.filter(|_| frame_size <= MAX_OBJECT_SIZE)?;
            bundle.insert(self.arena.keep(Object {
                archive,
                stored,
                frame_size,
                frame_offset,
                size,
                id,
                next: Cell::new(None),
            })?)?;
        }
        Some(())
    }

    /// The place of each stored object, by ordinal. All lie in the file.
    fn places(&self, toc: &Toc<'_>, archive: &Archive<'_>) -> Option<&'a [Place]> {
        // SAFETY: zeros are an empty place.
        let new = |count| unsafe { self.arena.zeroed::<Place>(count) };
        match toc.scheme() {
            Scheme::None => {
                let mut blobs = toc.blobs.array()?;
                let places = new(blobs.clone().count())?;
                for place in &mut *places {
                    let Blob { offset, size, .. } = Blob::parse(blobs.next()?)?;
                    (place.offset, place.size) =
                        (size <= archive.size.checked_sub(offset)?).then_some((offset, size))?;
                }
                Some(places)
            }
            Scheme::Zstd => {
                archive.is_zstd.set(true);
                // Reading through a mapping would make the pages around each length resident.
                let length_at = |offset| {
                    let mut length = [0; 4];
                    archive.file.fill_at(&mut length, offset).map(|()| u32::from_le_bytes(length))
                };
                let mut frames = toc.frames(archive.size, length_at).ok()?;
                let places = new(frames.count as usize)?;
                for place in &mut *places {
                    let frame = frames.take_frame()?;
                    (place.offset, place.size) = (frame.start, frame.end - frame.start);
                }
                Some(places)
            }
            Scheme::Unknown => None,
        }
    }
}

impl Drop for Catalog<'_> {
    fn drop(&mut self) {
        // SAFETY: the arena drops nothing, and no archive is read after this.
        self.archives().for_each(|archive| drop(unsafe { core::ptr::read(&archive.file) }));
    }
}
