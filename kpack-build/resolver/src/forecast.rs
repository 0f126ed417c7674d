//! What the resolver will make of the archives of a binary that is not loaded. `verify` and `doctor` judge by
//! this, so they cannot disagree with it.

use crate::arena::{ALIGNMENT, Arena, Pages};
use crate::catalog::{Bundle, Catalog, Fault, Source};
use kpack_wire::marker::Marker;
use kpack_wire::verdict::State;
use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::string::String;
use std::vec::Vec;

/// What the resolver does with each archive, and the code that HIP then gets.
#[derive(Clone, Debug)]
pub struct Forecast {
    /// In the order in which the archives were given.
    pub archives: Vec<Use>,
    /// For each bundle, its code objects in the order of their entries.
    pub bundles: Vec<Vec<ServedObject>>,
    /// What is installed under each label.
    pub states: BTreeMap<String, State>,
}

/// What the resolver does with one archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// Its code goes to HIP.
    Served,
    /// It is not opened: an earlier archive has its place, or the marker does not list it.
    PassedOver,
    /// It is named on standard error, and left out.
    Refused,
}

/// One code object that HIP gets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServedObject {
    /// The ID of its bundle entry.
    pub entry_id: String,
    /// The position of its archive in [`Forecast::archives`].
    pub archive: usize,
    /// Which stored object or frame of that archive holds it.
    pub ordinal: u32,
    /// Its offset in the decoded frame.
    pub frame_offset: u64,
}

impl Forecast {
    /// For a binary with this `marker` and so many bundles. `archives` has the label and path of each file
    /// that the marker leads to, in search order. It gives `None` if there is no memory.
    pub fn new(marker: &[u8], bundle_count: usize, archives: &[(&str, &Path)]) -> Option<Self> {
        let arena = Arena::<Heap>::new();
        let mut catalog = Catalog::new(&arena, Marker::new(marker), bundle_count);
        let mut uses = Vec::new();
        // For each archive of the catalog, its position in `archives`.
        let mut positions = Vec::new();
        for (position, (label, path)) in archives.iter().enumerate() {
            if !catalog.wants(label.as_bytes()) {
                uses.push(Use::PassedOver);
                continue;
            }
            positions.push(position);
            let file = File::open(path).map_err(fault);
            match catalog.add(label.as_bytes(), &[], file) {
                Ok(()) => uses.push(Use::Served),
                Err(Fault::NO_MEMORY) => return None,
                Err(_) => uses.push(Use::Refused),
            }
        }
        let mut bundles = Vec::new();
        for bundle in catalog.bundles()? {
            bundles.push(served_objects(bundle, &positions));
        }
        let mut states = BTreeMap::new();
        for &(label, _) in archives {
            states.insert(label.into(), catalog.state(label.as_bytes()));
        }
        Some(Self {
            archives: uses,
            bundles,
            states,
        })
    }
}

fn served_objects(bundle: &Bundle<'_>, positions: &[usize]) -> Vec<ServedObject> {
    let mut objects = Vec::new();
    for object in bundle.objects {
        objects.push(ServedObject {
            entry_id: String::from_utf8_lossy(object.id).into_owned(),
            archive: positions[object.archive],
            ordinal: object.ordinal,
            frame_offset: object.frame_offset,
        });
    }
    objects
}

/// The reader in `kpack-format` names the cause, so a forecast need not.
fn fault(_: io::Error) -> Fault {
    Fault::DAMAGED
}

impl Source for File {
    fn size(&self) -> u64 {
        match self.metadata() {
            Ok(metadata) => metadata.len(),
            Err(_) => 0,
        }
    }

    fn fill_at(&self, buffer: &mut [u8], offset: u64) -> Result<(), Fault> {
        let mut file = self;
        file.seek(SeekFrom::Start(offset)).map_err(fault)?;
        file.read_exact(buffer).map_err(fault)
    }
}

struct Heap;

impl Pages for Heap {
    fn allocate(size: usize) -> Option<usize> {
        let layout = Layout::from_size_align(size, ALIGNMENT).ok()?;
        // SAFETY: an arena asks for no empty chunk.
        let address = unsafe { alloc_zeroed(layout) };
        if address.is_null() {
            return None;
        }
        Some(address as usize)
    }

    unsafe fn free(address: usize, size: usize) {
        // SAFETY: `allocate` has given this address for this layout.
        unsafe {
            dealloc(
                address as *mut u8,
                Layout::from_size_align_unchecked(size, ALIGNMENT),
            )
        }
    }
}
