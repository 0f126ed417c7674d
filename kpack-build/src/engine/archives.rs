//! The one pass over the device code: it is read, hashed, compressed and stored.

use super::plan::{ArchivePlan, Plan};
use super::staged::Staged;
use super::{Layout, Progress};
use crate::error::{At, Error, Result};
use crate::stream;
use kpack_format::Marker;
use kpack_format::archive::{Compression, Encoded, Encoder, Writer};
use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

pub(super) struct Written {
    /// For each object of the plan.
    pub hashes: Vec<u128>,
    /// For each archive of the plan.
    pub archives: Vec<WrittenArchive>,
}

pub(super) struct WrittenArchive {
    /// `None` in a dry run.
    pub file: Option<Staged>,
    pub size: u64,
}

/// Without a `layout` it only measures.
pub(super) fn write(
    plan: &Plan<'_>,
    compression: Compression,
    layout: Option<&Layout>,
    progress: &Progress<'_>,
) -> Result<Written> {
    let mut users = vec![Vec::new(); plan.objects.len()];
    let mut sinks = Vec::new();
    for (index, archive) in plan.archives.iter().enumerate() {
        archive.objects.iter().for_each(|&object| users[object].push(index));
        let file = layout.map(|it| Staged::new(&it.root(&archive.package).join(&archive.folder)));
        let (writer, ordinals, early, size) = Default::default();
        sinks.push(Mutex::new(Sink {
            plan,
            archive,
            compression,
            file,
            writer,
            ordinals,
            early,
            size,
        }));
    }
    let hashes = vec![OnceLock::new(); plan.objects.len()];
    let store = |encoder: &mut Encoder, index: usize, object: &[u8]| {
        let encoded = Arc::new(encoder.encode(object).at(&plan.objects[index].input.source)?);
        hashes[index].get_or_init(|| encoded.hash());
        for &archive in &users[index] {
            sinks[archive].lock().unwrap().accept(index, encoded.clone())?;
        }
        progress.advance(object.len() as u64);
        Ok(())
    };
    stream::for_each(
        &plan.objects,
        || Ok(Encoder::new(compression, rayon::current_num_threads())?),
        store,
    )?;

    let finished = sinks.into_iter().map(|sink| {
        let mut sink = sink.into_inner().unwrap();
        // No object has come for an archive that has none.
        if sink.archive.objects.is_empty() {
            sink.drain().map_err(|error| sink.fault(error))?;
        }
        Ok(WrittenArchive { file: sink.file, size: sink.size })
    });
    let hashes = hashes.into_iter().map(|hash| hash.into_inner().expect("every object was read"));
    Ok(Written { hashes: hashes.collect(), archives: finished.collect::<Result<_>>()? })
}

/// Stores one archive's objects in the plan's order, whichever thread finishes first. That makes
/// the bytes the same for any number of threads.
struct Sink<'a> {
    plan: &'a Plan<'a>,
    archive: &'a ArchivePlan,
    compression: Compression,
    file: Option<Staged>,
    /// It exists from the first object to the last.
    writer: Option<Box<Writer<BufWriter<Reopened>>>>,
    /// For each of the archive's objects that has been stored.
    ordinals: Vec<u32>,
    /// Objects that came before their turn.
    early: BTreeMap<usize, Arc<Encoded>>,
    size: u64,
}

impl Sink<'_> {
    fn accept(&mut self, object: usize, encoded: Arc<Encoded>) -> Result<()> {
        self.early.insert(object, encoded);
        self.drain().map_err(|error| self.fault(error))
    }

    fn fault(&self, error: kpack_format::Error) -> Error {
        let ArchivePlan { group, processor, folder, .. } = self.archive;
        let folder = self.file.as_ref().map_or(folder.as_path(), Staged::folder);
        Error::at(folder, format!("cannot write the {processor} archive of {group}: {error}"))
    }

    fn drain(&mut self) -> kpack_format::Result<()> {
        let mut writer = match self.writer.take() {
            Some(writer) => writer,
            None => {
                let file = Reopened::create(self.file.as_ref().map(Staged::path))?;
                Box::new(Writer::new(BufWriter::new(file), self.compression)?)
            }
        };
        while let Some(next) = self.archive.objects.get(self.ordinals.len()) {
            let Some(encoded) = self.early.remove(next) else {
                self.writer = Some(writer);
                return Ok(());
            };
            self.ordinals.push(writer.store(&encoded)?);
        }
        self.list(&mut writer);
        self.archive.announced.iter().for_each(|target| writer.announce(target));
        self.size = writer.finish(&self.archive.group, &self.archive.processor)?;
        Ok(())
    }

    fn list(&self, writer: &mut Writer<BufWriter<Reopened>>) {
        for (position, bundle) in self.plan.bundles[self.archive.bundles.clone()].iter().enumerate()
        {
            let key = Marker::key(&self.plan.binaries[bundle.binary].kernel_name, bundle.index);
            writer.declare(&key);
            for (target, objects) in &self.archive.listing {
                let Some(object) = objects[position] else { continue };
                let stored = self.archive.objects.binary_search(&object).expect("it is stored");
                writer.list(
                    &key,
                    target,
                    self.ordinals[stored],
                    &self.plan.objects[object].entry.id,
                );
            }
        }
    }
}

/// A file that is open only during a write. Threads times targets can pass the limit on open files.
struct Reopened {
    /// `None` discards the bytes.
    path: Option<PathBuf>,
    position: u64,
}

impl Reopened {
    fn create(path: Option<&Path>) -> io::Result<Self> {
        path.map(super::staged::create).transpose()?;
        Ok(Self { path: path.map(Path::to_owned), position: 0 })
    }
}

impl Write for Reopened {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(path) = &self.path {
            let mut file = OpenOptions::new().write(true).open(path)?;
            file.seek(SeekFrom::Start(self.position))?;
            file.write_all(bytes)?;
        }
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Reopened {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(position) = to else { return Err(io::ErrorKind::Unsupported.into()) };
        self.position = position;
        Ok(position)
    }
}
