//! One file with device code, whatever holds it.

use super::elf::debug_size;
use super::fat::Fat;
use super::format::Format;
use super::image;
use super::installation::Installation;
use super::library::{Library, OpenArchive, read_entries};
use super::runtime::ResolverAge;
use super::split::Split;
use super::stream::{self, ObjectToRead};
use crate::binary::reason::Reason;
use crate::error::{At, Error, Result};
use crate::fs::Input;
use kpack_format::archive;
use kpack_format::bundle::{self, Bundle, EntryKind, PayloadReader};
use kpack_format::installed::InstalledArchive;
use kpack_format::{Marker, Processor, TargetId};
use object::ReadCache;
use serde::Serialize;
use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// A fat or split binary, a standalone bundle, an archive, or a file that is none of these.
///
/// ```no_run
/// let file = kpack_build::CodeFile::open("librocsparse.so")?;
/// println!("{:?}, fat: {}, marker: {:?}", file.format(), file.is_fat(), file.marker());
/// for object in file.code_objects()? {
///     let code = file.read(&object)?;
///     println!("bundle {} has {} bytes for {}", object.bundle, code.len(), object.target);
/// }
/// # Ok::<(), kpack_build::Error>(())
/// ```
#[derive(Debug)]
pub struct CodeFile {
    pub(crate) input: Input,
    format: Format,
    pub(crate) code: DeviceCode,
    /// For a split binary, the archives that its marker leads to.
    pub(crate) installed: Vec<InstalledArchive>,
    pub(crate) library: Arc<Library>,
    installation: OnceLock<Installation>,
}

/// The form in which a file holds device code. Every command classifies files by this.
#[derive(Debug)]
pub(crate) enum DeviceCode {
    None,
    Fat(Fat),
    Split(Split),
    /// The file begins with one or more bundles.
    Bundles(bundle::Scan),
    Archive,
}

impl DeviceCode {
    /// Reads the headers of `file`.
    pub fn of(file: &File, format: Format) -> Result<Self> {
        match format {
            Format::Archive => return Ok(Self::Archive),
            Format::Bundle => {
                let scan = bundle::scan(file, 0..file.metadata()?.len())?;
                return Ok(Self::Bundles(scan));
            }
            _ => {}
        }
        let Some(parsed) = image::parse(file, format, false)? else {
            return Ok(Self::None);
        };
        match Split::new(file, &parsed)? {
            Some(split) => Ok(Self::Split(split)),
            None => Ok(Self::Fat(Fat::new(file, parsed)?)),
        }
    }
}

/// One code object of a [`CodeFile`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CodeObject {
    /// What the code was compiled for. Code that is not HIP's own has [`TargetId::unknown`].
    #[serde(skip)]
    pub target: TargetId,
    /// The target as text, or the entry ID where that is unknown.
    #[serde(rename = "target")]
    pub(crate) label: String,
    /// The ID of its bundle entry, such as `hipv4-amdgcn-amd-amdhsa--gfx90a`.
    pub entry_id: String,
    /// The position of its bundle in the binary.
    pub bundle: u32,
    /// In an archive, the name of the binary that it belongs to.
    pub kernel_name: Option<String>,
    /// Its size.
    pub size: u64,
    /// Its size in an archive.
    pub stored_size: Option<u64>,
    #[serde(skip)]
    pub(crate) extension: &'static str,
    #[serde(skip)]
    place: Place,
    /// The file that listed it, as that file was then.
    #[serde(skip)]
    origin: Arc<Input>,
}

#[derive(Clone, Debug)]
enum Place {
    /// The position of its entry in its bundle.
    Bundle(usize),
    Archive(PathBuf, archive::Entry),
}

impl CodeFile {
    /// Reads the file's headers. A file without device code is no error.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(Input::single(path.as_ref())?, &Arc::default())
    }

    pub(crate) fn new(input: Input, library: &Arc<Library>) -> Result<Self> {
        let file = input.open()?;
        let format = Format::of(&file).at(&input.source)?;
        Self::of_open(input, &file, format, library)
    }

    /// Like [`new`](Self::new), for an `input` that is open as `file`.
    pub(crate) fn of_open(
        input: Input,
        file: &File,
        format: Format,
        library: &Arc<Library>,
    ) -> Result<Self> {
        let code = DeviceCode::of(file, format).at(&input.source)?;
        let installed = match &code {
            DeviceCode::Split(split) => library.archives(&split.marker, &input),
            _ => Vec::new(),
        };
        Ok(Self {
            input,
            format,
            code,
            installed,
            library: library.clone(),
            installation: OnceLock::new(),
        })
    }

    pub(crate) fn fat(&self) -> Option<&Fat> {
        match &self.code {
            DeviceCode::Fat(fat) => Some(fat),
            _ => None,
        }
    }

    pub(crate) fn split(&self) -> Option<&Split> {
        match &self.code {
            DeviceCode::Split(split) => Some(split),
            _ => None,
        }
    }

    /// What kind of file it is.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Whether it is a binary with its device code inside.
    pub fn is_fat(&self) -> bool {
        self.fat().is_some()
    }

    /// For a fat binary, what keeps it from being split.
    pub fn obstacle(&self) -> Option<&Reason> {
        self.fat()?.rewriter.as_ref().err()
    }

    /// The marker of a split binary.
    pub fn marker(&self) -> Option<&Marker> {
        Some(&self.split()?.marker)
    }

    /// The real paths of the archives that its code is in: a split binary's, or the file itself.
    pub fn archives(&self) -> Vec<&Path> {
        match &self.code {
            DeviceCode::Split(_) => self
                .installed
                .iter()
                .map(|archive| archive.real.as_path())
                .collect(),
            DeviceCode::Archive => vec![&self.input.source],
            _ => Vec::new(),
        }
    }

    /// For a split binary, what is installed of its code.
    pub(crate) fn installation(&self) -> Option<&Installation> {
        let split = self.split()?;
        Some(
            self.installation.get_or_init(|| {
                Installation::new(&self.input, split, &self.installed, &self.library)
            }),
        )
    }

    /// If HIP would get a compressed bundle without a hash from this binary: that fault, and its cure.
    pub(crate) fn missing_hash(&self) -> Option<String> {
        let has_compressed_archive = || {
            self.installation()
                .into_iter()
                .flat_map(Installation::whole)
                .any(|(_, it)| it.is_compressed())
        };
        let command = match &self.code {
            DeviceCode::Fat(fat) if fat.bundles.iter().any(Bundle::lacks_hash) => "prune",
            DeviceCode::Split(split)
                if split.needs.resolver == Some(ResolverAge::Unhashed)
                    && has_compressed_archive() =>
            {
                "pack"
            }
            _ => return None,
        };
        Some(format!(
            "its compressed bundles have no hash, so HIP 6.4 and later can run another bundle's kernels; \
             `kpack-build {command} TREE --in-place` cures that"
        ))
    }

    /// Notes that the binary is loaded through the symlink `link`. The resolver then looks for archives beside
    /// the link too.
    pub(super) fn follow(&mut self, link: &Path) {
        if let DeviceCode::Split(split) = &self.code
            && split.needs.runs_anywhere
        {
            let mut more = self
                .library
                .archives_from(&split.marker, crate::paths::parent(link));
            more.retain(|new| self.installed.iter().all(|old| old.real != new.real));
            self.installed.extend(more);
        }
    }

    pub(crate) fn bundles(&self) -> &[Bundle] {
        match &self.code {
            DeviceCode::Fat(Fat { bundles, .. })
            | DeviceCode::Bundles(bundle::Scan { bundles, .. }) => bundles,
            _ => &[],
        }
    }

    /// The size of the code in its bundles, or in its archives.
    pub(crate) fn decoded_size(&self) -> u64 {
        let mut size: u64 = 0;
        for entry in self.bundles().iter().flat_map(|bundle| &bundle.entries) {
            size = size.saturating_add(entry.size);
        }
        for (_, archive) in self
            .installation()
            .into_iter()
            .flat_map(Installation::whole)
        {
            for (_, _, entry) in archive.entries() {
                size = size.saturating_add(archive.object_size(entry).unwrap_or(0));
            }
        }
        size
    }

    /// Its code objects, each once. Those of a split binary are those of the archives that are there.
    pub fn code_objects(&self) -> Result<Vec<CodeObject>> {
        let origin = Arc::new(self.input.clone());
        let mut objects: Vec<_> = (0..)
            .zip(self.bundles())
            .flat_map(|(at, it)| in_bundle(at, it, &origin))
            .collect();
        let mut seen = HashSet::new();
        for path in self.archives() {
            // A closed archive lists an object under every target that it serves.
            let is_new = |it: &CodeObject| {
                seen.insert((it.kernel_name.clone(), it.bundle, it.label.clone()))
            };
            objects.extend(
                in_archive(path, &*self.library.open(path)?, self.marker(), &origin)?
                    .into_iter()
                    .filter(is_new),
            );
        }
        Ok(objects)
    }

    /// Reads one of this file's [`code_objects`](Self::code_objects). An object of another file is an error.
    pub fn read(&self, object: &CodeObject) -> Result<Vec<u8>> {
        if object.origin.source != self.input.source
            || !object.origin.stat.is_unchanged(&self.input.stat)
        {
            let cause = format!(
                "the code object is from another file, {}",
                object.origin.source.display()
            );
            return Err(Error::at(&self.input.source, cause));
        }
        let ObjectToRead { bundle, entry, .. } = match &object.place {
            Place::Archive(path, entry) => return self.library.open(path)?.read(entry).at(path),
            Place::Bundle(_) => self
                .wanted(object)
                .ok_or_else(|| Error::at(&self.input.source, "no such code object"))?,
        };
        let (file, mut code) = (self.input.open()?, Vec::new());
        let place = PayloadReader::new(bundle, &file)
            .read_to_place(entry, &mut code)
            .at(&self.input.source)?;
        code.truncate(place.end);
        code.drain(..place.start);
        Ok(code)
    }

    fn wanted(&self, object: &CodeObject) -> Option<ObjectToRead<'_>> {
        let Place::Bundle(entry) = object.place else {
            return None;
        };
        let bundle = self.bundles().get(object.bundle as usize)?;
        Some(ObjectToRead {
            input: &self.input,
            bundle,
            entry: bundle.entries.get(entry)?,
        })
    }

    /// The bytes of debug data in each of `objects`. Only compressed bundles, and archives that do not record
    /// it, have to be read for that.
    pub(crate) fn debug_sizes(&self, objects: &[CodeObject]) -> Result<Vec<u64>> {
        let file = self.input.open()?;
        let known = |object: &CodeObject| match (&object.place, self.wanted(object)) {
            (Place::Archive(_, entry), _) => entry.debug_size,
            (_, Some(ObjectToRead { bundle, entry, .. })) if !bundle.is_compressed() => {
                Some(debug_size(
                    ReadCache::new(&file).range(bundle.range.start + entry.offset, entry.size),
                ))
            }
            _ => None,
        };
        let sizes: Vec<OnceLock<u64>> = objects
            .iter()
            .map(|it| known(it).map_or_else(OnceLock::new, OnceLock::from))
            .collect();
        let (unknown, places): (Vec<_>, Vec<_>) = objects
            .iter()
            .cloned()
            .zip(&sizes)
            .filter(|(_, size)| size.get().is_none())
            .unzip();
        self.read_each(&unknown, |index, code| {
            places[index].get_or_init(|| debug_size(code));
            Ok(())
        })?;
        Ok(sizes
            .into_iter()
            .map(|it| it.into_inner().unwrap_or(0))
            .collect())
    }

    /// Reads `objects` on every core, and calls `visit` with the position and bytes of each. This is
    /// much faster than [`read`](Self::read) for many.
    pub(crate) fn read_each(
        &self,
        objects: &[CodeObject],
        visit: impl Fn(usize, &[u8]) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut bundled: Vec<_> = objects
            .iter()
            .enumerate()
            .filter_map(|(at, it)| Some((at, self.wanted(it)?)))
            .collect();
        bundled.sort_by_key(|(_, it)| (it.bundle.range.start, it.entry.offset));
        let (positions, wanted): (Vec<_>, Vec<_>) = bundled.into_iter().unzip();
        stream::for_each(
            &wanted,
            || false,
            || Ok(()),
            |(), index, payload| visit(positions[index], payload.code()),
        )?;

        for path in self.archives() {
            let entries = objects
                .iter()
                .enumerate()
                .filter_map(|(at, it)| match &it.place {
                    Place::Archive(its_path, entry) if its_path == path => Some((at, entry)),
                    _ => None,
                });
            read_entries(&*self.library.open(path)?, path, entries, &visit)?;
        }
        Ok(())
    }
}

fn in_bundle(
    position: u32,
    bundle: &Bundle,
    origin: &Arc<Input>,
) -> impl Iterator<Item = CodeObject> {
    bundle
        .entries
        .iter()
        .enumerate()
        .filter_map(move |(index, entry)| {
            let (label, extension) = match &entry.kind {
                EntryKind::Empty => return None,
                EntryKind::Device(target) => (target.to_string(), "hsaco"),
                EntryKind::Spirv => (Processor::SPIRV.to_string(), "spv"),
                EntryKind::Unknown => (entry.id.clone(), "bin"),
            };
            let place = Place::Bundle(index);
            Some(CodeObject {
                target: entry.target().cloned().unwrap_or_else(TargetId::unknown),
                label,
                origin: origin.clone(),
                entry_id: entry.id.clone(),
                bundle: position,
                kernel_name: None,
                size: entry.size,
                stored_size: None,
                extension,
                place,
            })
        })
}

/// With a `marker`, only the objects of that binary.
fn in_archive(
    path: &Path,
    archive: &OpenArchive,
    marker: Option<&Marker>,
    origin: &Arc<Input>,
) -> Result<Vec<CodeObject>> {
    let object = |(key, listed, entry): (&str, &str, &archive::Entry)| {
        let (kernel_name, bundle) = Marker::split_key(key).unwrap_or((key, 0));
        let target = entry
            .target(listed)
            .map_or_else(|| listed.to_owned(), |target| target.to_string());
        Ok(CodeObject {
            entry_id: entry.entry_id().map_or_else(
                || format!("hipv4-{}{target}", kpack_format::lookup::ISA_PREFIX),
                str::to_owned,
            ),
            extension: if Processor::SPIRV == *target {
                "spv"
            } else {
                "hsaco"
            },
            target: target.parse().unwrap_or_else(|_| TargetId::unknown()),
            label: target,
            origin: origin.clone(),
            bundle,
            kernel_name: Some(kernel_name.to_owned()),
            size: archive.object_size(entry).at(path)?,
            stored_size: Some(archive.stored_size(entry).at(path)?),
            place: Place::Archive(path.to_owned(), entry.clone()),
        })
    };
    let prefix = marker
        .map(|it| format!("{}#", it.kernel_name))
        .unwrap_or_default();
    let is_own = |key: &&str| {
        marker.is_none_or(|it| Marker::split_key(key).is_some_and(|key| key.0 == it.kernel_name))
    };
    let keys = archive.names_from(&prefix).filter(is_own);
    keys.flat_map(|key| {
        archive
            .entries_of(key)
            .map(move |(listed, entry)| (key, listed, entry))
    })
    .map(object)
    .collect()
}
