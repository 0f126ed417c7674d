//! The one pass over the device code: it is read, hashed, compressed and stored.

use super::appender::{Appender, Memory};
use super::job::Progress;
use super::loading::ArchiveForm;
use super::plan::{ArchivePlan, Plan};
use super::units::{EncodedUnit, Encoders, Maker, Sample};
use crate::binary::{debug_size, stream};
use crate::error::{At, Error, ErrorKind, Result};
use crate::fs::Staged;
use crate::output::Layout;
use kpack_format::Marker;
use kpack_format::archive::{Compression, Extent, Writer};
use std::collections::{BTreeMap, HashMap};
use std::io::BufWriter;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

/// Objects that are finished before their turn wait in memory, up to about this many bytes.
const MAX_WAITING: u64 = 64 << 20;

/// An archive with less code than this is made in memory, which spares most of its system calls.
const SMALL_SIZE: u64 = 256 << 10;
/// Small archives are made in memory until together they have this much code.
const MAX_IN_MEMORY: u64 = 32 << 20;

pub(super) struct Stored {
    /// For each object of the plan.
    pub hashes: Vec<u128>,
    /// For each archive of the plan.
    pub archives: Vec<StoredArchive>,
    /// For each unit of the plan.
    pub samples: Vec<Option<Sample>>,
    /// The debug data in the input.
    pub debug_bytes: u64,
}

pub(super) struct StoredArchive {
    pub body: Body,
    pub size: u64,
}

/// Where the bytes of an archive are.
pub(super) enum Body {
    /// Nowhere, in a dry run.
    None,
    Memory(Vec<u8>),
    File(Staged),
}

/// Writes the archives of `plan`. Without a `layout`, as in a dry run, it only measures their sizes.
pub(super) fn write(
    plan: &Plan<'_>,
    layout: Option<&Layout>,
    progress: &Progress<'_>,
) -> Result<Stored> {
    let mut users = vec![Vec::new(); plan.units.len()];
    let (mut sinks, waiting, mut in_memory) = (Vec::new(), AtomicU64::new(0), 0);
    for (index, archive) in plan.archives.iter().enumerate() {
        archive.units.iter().for_each(|&unit| users[unit].push(index));
        let folder = layout.map(|it| it.root(&archive.package).join(&archive.folder));
        let objects = archive.units.iter().flat_map(|&unit| &plan.units[unit].objects);
        let code: u64 = objects.map(|&object| plan.objects[object].entry.size).sum();
        let is_small = layout.is_some() && code < SMALL_SIZE && in_memory < MAX_IN_MEMORY;
        in_memory += if is_small { code } else { 0 };
        let memory = is_small.then(Arc::default);
        let (file, writer, next, places, early, size) = Default::default();
        sinks.push(Mutex::new(Sink {
            plan,
            archive,
            waiting: &waiting,
            folder,
            file,
            memory,
            writer,
            next,
            places,
            early,
            size,
        }));
    }
    let hashes = vec![OnceLock::new(); plan.objects.len()];
    let (maker, samples, debug_bytes) =
        (Maker::new(plan), vec![OnceLock::new(); plan.units.len()], AtomicU64::new(0));
    let accept = |unit: usize, made: EncodedUnit| {
        if let EncodedUnit::Bundle(_, sample) = made {
            samples[unit].get_or_init(|| sample);
        }
        let made = Arc::new(made);
        users[unit]
            .iter()
            .try_for_each(|&archive| sinks[archive].lock().unwrap().accept(unit, made.clone()))
    };
    let store = |encoders: &mut Encoders, index: usize, object: &[u8]| {
        let hash =
            maker.take(encoders, index, object, accept).at(&plan.objects[index].input.source)?;
        hashes[index].get_or_init(|| hash);
        debug_bytes.fetch_add(debug_size(object), Ordering::Relaxed);
        progress.advance(object.len() as u64);
        Ok(())
    };
    stream::for_each(
        &plan.objects,
        || waiting.load(Ordering::Relaxed) > MAX_WAITING,
        || maker.encoders(),
        store,
    )?;

    let finished = sinks.into_iter().map(|sink| {
        let mut sink = sink.into_inner().unwrap();
        // An archive without objects has not been started yet.
        if sink.archive.units.is_empty() {
            sink.drain().map_err(|error| sink.fault(error))?;
        }
        let memory =
            sink.memory.map(|it| Body::Memory(std::mem::take(it.lock().unwrap().get_mut())));
        Ok(StoredArchive {
            body: memory.or(sink.file.map(Body::File)).unwrap_or(Body::None),
            size: sink.size,
        })
    });
    let hashes = hashes.into_iter().map(|hash| hash.into_inner().expect("every object was read"));
    let samples = samples.into_iter().map(|it| it.into_inner().flatten()).collect();
    Ok(Stored {
        samples,
        debug_bytes: debug_bytes.into_inner(),
        hashes: hashes.collect(),
        archives: finished.collect::<Result<_>>()?,
    })
}

/// Stores one archive's objects in the plan's order, whichever thread finishes first. That makes
/// the bytes the same for any number of threads.
struct Sink<'a> {
    plan: &'a Plan<'a>,
    archive: &'a ArchivePlan,
    /// The bytes in `early` of all archives.
    waiting: &'a AtomicU64,
    /// `None` in a dry run.
    folder: Option<PathBuf>,
    file: Option<Staged>,
    /// A small archive has this in place of a `file`.
    memory: Option<Memory>,
    /// The writer exists from the first object to the last.
    writer: Option<Box<Writer<BufWriter<Appender>>>>,
    /// How many of the archive's units have been stored.
    next: usize,
    /// Where each of their objects is.
    places: HashMap<usize, (u32, Extent)>,
    /// Units that came before their turn.
    early: BTreeMap<usize, Arc<EncodedUnit>>,
    size: u64,
}

impl Sink<'_> {
    fn accept(&mut self, unit: usize, made: Arc<EncodedUnit>) -> Result<()> {
        self.waiting.fetch_add(made.stored_size(), Ordering::Relaxed);
        self.early.insert(unit, made);
        self.drain().map_err(|error| self.fault(error))
    }

    fn fault(&self, error: kpack_format::Error) -> Error {
        let ArchivePlan { group, label, folder, .. } = self.archive;
        let folder = self.folder.as_ref().unwrap_or(folder);
        Error::at(folder, format!("cannot write the {label} archive of {group}: {error}"))
            .of_kind(ErrorKind::Io)
            .caused_by(error)
    }

    /// All the bundles of an archive of objects have the same compression. Whole bundles bring their own.
    fn object_compression(&self) -> Compression {
        match self.plan.bundles[self.archive.bundles.clone()].first() {
            Some(bundle) if self.archive.form == ArchiveForm::Objects => bundle.compression,
            _ => Compression::None,
        }
    }

    fn drain(&mut self) -> kpack_format::Result<()> {
        let mut writer = match self.writer.take() {
            Some(writer) => writer,
            None => {
                self.file = self
                    .folder
                    .as_deref()
                    .filter(|_| self.memory.is_none())
                    .map(Staged::private)
                    .transpose()?
                    .map(|it| it.0);
                let file = Appender::new(
                    self.file.as_ref().map(|it| it.path().to_owned()),
                    self.memory.clone(),
                );
                Box::new(Writer::new(BufWriter::new(file), self.object_compression())?)
            }
        };
        while let Some(next) = self.archive.units.get(self.next) {
            let Some(made) = self.early.remove(next) else {
                self.writer = Some(writer);
                return Ok(());
            };
            self.waiting.fetch_sub(made.stored_size(), Ordering::Relaxed);
            let unit = &self.plan.units[*next];
            let places = match &*made {
                &EncodedUnit::Object { ref encoded, size, debug_size } => {
                    vec![(
                        writer.store(encoded)?,
                        Extent { offset: 0, size, debug_size: Some(debug_size) },
                    )]
                }
                EncodedUnit::Bundle(bundle, _) => {
                    writer.store_bundle(self.plan.bundles[unit.bundle].index, bundle)?
                }
            };
            self.places.extend(unit.objects.iter().copied().zip(places));
            self.next += 1;
        }
        if self.archive.form == ArchiveForm::Bundles {
            writer.store_empty_bundles(self.archive.bundles.len() as u32)?;
        }
        self.list(&mut writer);
        self.archive.announced.iter().for_each(|target| writer.announce(target));
        writer.seal(if self.archive.processors.is_empty() { "" } else { &self.archive.label });
        self.places = HashMap::new();
        self.size = writer.finish(&self.archive.group, &self.archive.label)?;
        Ok(())
    }

    fn list(&self, writer: &mut Writer<BufWriter<Appender>>) {
        for (position, bundle) in self.plan.bundles[self.archive.bundles.clone()].iter().enumerate()
        {
            let key = Marker::key(&self.plan.binaries[bundle.binary].kernel_name, bundle.index);
            writer.declare(&key);
            for (target, objects) in &self.archive.listing {
                let Some(object) = objects[position] else { continue };
                let (ordinal, extent) = self.places[&object];
                writer.list_part(
                    &key,
                    target,
                    ordinal,
                    &self.plan.objects[object].entry.id,
                    extent,
                );
            }
        }
    }
}
