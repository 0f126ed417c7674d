//! The one pass over the device code: it is read, hashed, compressed and stored.

use super::body::{Body, BodyCursor};
use super::item::Item;
use super::job::Progress;
use super::loading::ArchiveForm;
use super::markers::Markers;
use super::plan::{ArchivePlan, Plan};
use super::units::{EncodedUnit, Encoders, Sample, UnitBuilder};
use crate::binary::stream::Payload;
use crate::binary::{debug_size, stream};
use crate::error::{At, Error, ErrorKind, Result};
use crate::fs::{Access, Phase};
use crate::output::{Part, TreeWriter};
use kpack_format::Marker;
use kpack_format::archive::{Compression, Extent, PlainObject, Writer, set_identity};
use rayon::prelude::*;
use std::collections::{BTreeMap, HashMap};
use std::io::BufWriter;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

/// Objects that are finished before their turn wait in memory, up to about this many bytes.
const MAX_WAITING: u64 = 64 << 20;

/// An archive with less code than this is made in memory, which spares most of its system calls.
const SMALL_SIZE: u64 = 256 << 10;
/// Room for all but the code of most small archives, so that they need not grow.
const SMALL_TOC_SIZE: usize = 2 << 10;
/// Small archives are made in memory until together they have this much code.
const MAX_IN_MEMORY: u64 = 32 << 20;

/// The archives, which have no names yet, and what was learnt from their code.
pub(super) struct Stored {
    /// For each object of the plan.
    pub hashes: Vec<u128>,
    /// For each unit of the plan.
    pub samples: Vec<Option<Sample>>,
    /// For each archive of the plan.
    pub sizes: Vec<u64>,
    bodies: Vec<Arc<Mutex<Body>>>,
    /// The debug data in the input.
    pub debug_bytes: u64,
}

/// Writes the archives of `plan` beside their places. A dry run only measures their sizes.
pub(super) fn store(
    plan: &Plan<'_>,
    writer: &TreeWriter,
    progress: &Progress<'_>,
) -> Result<Stored> {
    let _phase = Phase::start("storing GPU code");
    let waiting = AtomicU64::new(0);
    let sinks = sinks(plan, writer, &waiting);
    let mut archives_of_units = vec![Vec::new(); plan.units.len()];
    for (position, archive) in plan.archives.iter().enumerate() {
        for &unit in &archive.contents.units {
            archives_of_units[unit].push(position);
        }
    }

    let builder = UnitBuilder::new(plan);
    let hashes = vec![OnceLock::new(); plan.objects.len()];
    let samples = vec![OnceLock::new(); plan.units.len()];
    let debug_bytes = AtomicU64::new(0);
    let store_unit = |unit: usize, encoded: EncodedUnit<'_>| {
        if let EncodedUnit::CompressedBundle(_, Some(sample)) = encoded {
            samples[unit].get_or_init(|| sample);
        }
        let mut not_ready = Vec::new();
        for &archive in &archives_of_units[unit] {
            let mut sink = sinks[archive].lock().unwrap();
            if sink.next_unit() == Some(unit) {
                sink.advance(Some(&encoded))?;
            } else {
                not_ready.push(archive);
            }
        }
        if !not_ready.is_empty() {
            let encoded = Arc::new(encoded.into_owned()?);
            for archive in not_ready {
                sinks[archive].lock().unwrap().hold(unit, encoded.clone())?;
            }
        }
        Ok(())
    };
    let store_object = |encoders: &mut Encoders, object: usize, payload: Payload<'_>| {
        let size = payload.code().len() as u64;
        debug_bytes.fetch_add(debug_size(payload.code()), Ordering::Relaxed);
        let hash = builder.add(encoders, object, payload, store_unit);
        let hash = hash.at(&plan.objects[object].input.source)?;
        hashes[object].get_or_init(|| hash);
        progress.advance(size);
        Ok(())
    };
    let is_full = || waiting.load(Ordering::Relaxed) > MAX_WAITING;
    stream::for_each(&plan.objects, is_full, || builder.encoders(), store_object)?;

    let hashes = hashes
        .into_iter()
        .map(|hash| hash.into_inner().expect("every object was read"));
    let mut stored = Stored {
        hashes: hashes.collect(),
        samples: samples.into_iter().map(OnceLock::into_inner).collect(),
        sizes: Vec::new(),
        bodies: Vec::new(),
        debug_bytes: debug_bytes.into_inner(),
    };
    for sink in sinks {
        let mut sink = sink.into_inner().unwrap();
        // An archive without objects has not been started yet.
        if sink.archive.contents.units.is_empty() {
            sink.advance(None)?;
        }
        stored.sizes.push(sink.size);
        stored.bodies.push(sink.body);
    }
    Ok(stored)
}

fn sinks<'a>(
    plan: &'a Plan<'a>,
    writer: &TreeWriter,
    waiting: &'a AtomicU64,
) -> Vec<Mutex<Sink<'a>>> {
    let mut sinks = Vec::new();
    let mut in_memory = 0;
    for archive in &plan.archives {
        let mut code_size = 0;
        let mut least_size = 0;
        for &unit in &archive.contents.units {
            let unit = &plan.units[unit];
            for &object in &unit.objects {
                let object = &plan.objects[object];
                code_size += object.entry.size;
                // A size in a compressed bundle is only a claim until it is decoded.
                if plan.is_stored_unchanged(unit) && !object.bundle.is_compressed() {
                    least_size += object.entry.size;
                }
            }
        }
        let folder = writer.layout.root(&archive.package).join(&archive.folder);
        let body = if writer.is_dry_run() {
            Body::Discarded
        } else if code_size < SMALL_SIZE && in_memory < MAX_IN_MEMORY {
            in_memory += code_size;
            Body::Memory(Vec::with_capacity(least_size as usize + SMALL_TOC_SIZE))
        } else {
            Body::Unwritten {
                folder: folder.clone(),
                least_size,
            }
        };
        sinks.push(Mutex::new(Sink {
            plan,
            archive,
            waiting,
            folder,
            body: Arc::new(Mutex::new(body)),
            writer: None,
            stored_units: 0,
            places: HashMap::new(),
            early: BTreeMap::new(),
            size: 0,
        }));
    }
    sinks
}

impl Stored {
    /// Gives each archive the identity of its binary, and adds it to `writer` under its name.
    pub fn hand_over(
        &mut self,
        items: &[Item],
        plan: &Plan<'_>,
        markers: &Markers,
        writer: &TreeWriter,
    ) -> Result<()> {
        self.bodies
            .par_drain(..)
            .enumerate()
            .try_for_each(|(position, body)| {
                let archive = &plan.archives[position];
                let path = writer
                    .layout
                    .root(&archive.package)
                    .join(&markers.archive_paths[position]);
                let binaries = archive.contents.binaries.iter();
                let access = Access::of_data(binaries.map(|&binary| plan.binaries[binary].input))?;
                let mut part = Part::Data;
                if let Some(owner) = archive.owner {
                    part = Part::Archive(items[plan.binaries[owner].item].names(items));
                    if let Some(identity) = markers.hosts[owner].marker.identity
                        && !writer.is_dry_run()
                    {
                        set_identity(BodyCursor::new(&body), identity).at(&path)?;
                    }
                }
                let body = std::mem::take(&mut *body.lock().unwrap());
                match body {
                    Body::Discarded | Body::Unwritten { .. } => writer.add(path, &part, None),
                    Body::Memory(bytes) => writer.add_private(path, &part, &bytes, &access),
                    Body::File(staged, pieces) => {
                        writer.add_large(path, &part, staged, &pieces, &access)
                    }
                }
            })
    }
}

type ArchiveWriter = Writer<BufWriter<BodyCursor>>;

/// Stores one archive's units in the plan's order, whichever thread finishes first. That makes the
/// bytes the same for any number of threads.
struct Sink<'a> {
    plan: &'a Plan<'a>,
    archive: &'a ArchivePlan,
    /// The bytes in `early` of all archives.
    waiting: &'a AtomicU64,
    folder: PathBuf,
    body: Arc<Mutex<Body>>,
    /// The writer exists from the first unit to the last.
    writer: Option<Box<ArchiveWriter>>,
    stored_units: usize,
    /// The ordinal and extent of each object that has been stored.
    places: HashMap<usize, (u32, Extent)>,
    /// The units that came before their turn.
    early: BTreeMap<usize, Arc<EncodedUnit<'static>>>,
    size: u64,
}

impl Sink<'_> {
    fn next_unit(&self) -> Option<usize> {
        self.archive.contents.units.get(self.stored_units).copied()
    }

    /// Keeps a unit until its turn, which may have come meanwhile.
    fn hold(&mut self, unit: usize, encoded: Arc<EncodedUnit<'static>>) -> Result<()> {
        self.waiting
            .fetch_add(encoded.stored_size(), Ordering::Relaxed);
        self.early.insert(unit, encoded);
        self.advance(None)
    }

    /// Stores the `next` unit, and those that were waiting for it. After the last, it finishes the archive.
    fn advance(&mut self, next: Option<&EncodedUnit<'_>>) -> Result<()> {
        self.drain(next).map_err(|error| self.fault(error))
    }

    fn fault(&self, error: kpack_format::Error) -> Error {
        let ArchivePlan {
            group_name, label, ..
        } = self.archive;
        let cause = format!("cannot write the {label} archive of {group_name}: {error}");
        Error::at(&self.folder, cause)
            .of_kind(ErrorKind::Io)
            .caused_by(error)
    }

    fn drain(&mut self, next: Option<&EncodedUnit<'_>>) -> kpack_format::Result<()> {
        let mut writer = match self.writer.take() {
            Some(writer) => writer,
            None => Box::new(self.start()?),
        };
        if let Some(encoded) = next {
            self.store(&mut writer, encoded)?;
        }
        while let Some(unit) = self.next_unit() {
            let Some(encoded) = self.early.remove(&unit) else {
                self.writer = Some(writer);
                return Ok(());
            };
            self.waiting
                .fetch_sub(encoded.stored_size(), Ordering::Relaxed);
            self.store(&mut writer, &encoded)?;
        }
        self.finish(*writer)
    }

    fn start(&self) -> kpack_format::Result<ArchiveWriter> {
        // All the bundles of an archive of objects have one compression. Whole bundles bring their own.
        let bundles = &self.plan.bundles[self.archive.contents.bundles.clone()];
        let compression = match (self.archive.form, bundles.first()) {
            (ArchiveForm::Objects, Some(bundle)) => bundle.compression,
            _ => Compression::None,
        };
        Writer::new(BufWriter::new(BodyCursor::new(&self.body)), compression)
    }

    /// Stores the next unit.
    fn store(
        &mut self,
        writer: &mut ArchiveWriter,
        encoded: &EncodedUnit<'_>,
    ) -> kpack_format::Result<()> {
        let unit = &self.plan.units[self.archive.contents.units[self.stored_units]];
        let index = self.plan.bundles[unit.bundle].index;
        let places = match encoded {
            EncodedUnit::Object {
                encoded,
                size,
                debug_size,
            } => {
                let extent = Extent {
                    offset: 0,
                    size: *size,
                    debug_size: Some(*debug_size),
                };
                vec![(writer.store(encoded)?, extent)]
            }
            EncodedUnit::CompressedBundle(bundle, _) => writer.store_bundle(index, bundle)?,
            EncodedUnit::PlainBundle(codes) => {
                let mut objects = Vec::new();
                for (&object, code) in unit.objects.iter().zip(codes) {
                    objects.push(PlainObject {
                        id: &self.plan.objects[object].entry.id,
                        code: &code.bytes,
                        hash: code.hash,
                        debug_size: Some(debug_size(&*code.bytes)),
                    });
                }
                writer.store_plain_bundle(index, &objects)?
            }
        };
        self.places.extend(unit.objects.iter().copied().zip(places));
        self.stored_units += 1;
        Ok(())
    }

    /// Writes the table of contents.
    fn finish(&mut self, mut writer: ArchiveWriter) -> kpack_format::Result<()> {
        let archive = self.archive;
        let contents = &archive.contents;
        if archive.form == ArchiveForm::Bundles {
            writer.store_empty_bundles(contents.bundles.len() as u32)?;
        }
        let places = std::mem::take(&mut self.places);
        for (position, bundle) in self.plan.bundles[contents.bundles.clone()]
            .iter()
            .enumerate()
        {
            let key = Marker::key(&self.plan.binaries[bundle.binary].kernel_name, bundle.index);
            writer.declare(&key);
            for listing in &contents.listings {
                if let Some(object) = listing.objects[position] {
                    let (ordinal, extent) = places[&object];
                    let entry_id = &self.plan.objects[object].entry.id;
                    writer.list_part(&key, &listing.target.to_string(), ordinal, entry_id, extent);
                }
            }
        }
        for target in &contents.announced {
            writer.announce(target);
        }
        writer.seal(if archive.processors.is_empty() {
            ""
        } else {
            &archive.label
        });
        self.size = writer.finish(&archive.group_name, &archive.label)?;
        Ok(())
    }
}
