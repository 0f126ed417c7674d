//! Which code object goes in which archive under which keys. It reads no file.

use super::item::{Item, Role};
use super::job::Job;
use super::loading::{self, ArchiveForm};
use super::scheme::{DEBUG_DIR, Scheme, Shared, stem};
use crate::binary::stream::ObjectToRead;
use crate::binary::{Fat, Loader, Rewriter};
use crate::config::{DebugData, HOST, PackageName, Settings};
use crate::error::{At, Error, Result};
use crate::fs::{Input, portable};
use kpack_format::archive::Compression;
use kpack_format::bundle::{Bundle, Entry};
use kpack_format::{Processor, TargetId, lookup};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::PathBuf;

/// A bound on hostile input, since each processor costs an archive that lists every bundle. AMD has about
/// fifty.
const MAX_PROCESSORS: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Plan<'a> {
    pub binaries: Vec<Binary<'a>>,
    /// Every bundle of every binary.
    pub bundles: Vec<PlannedBundle<'a>>,
    /// The code that is kept, in the order in which it is read.
    pub objects: Vec<ObjectToRead<'a>>,
    /// The pieces to compress. Each is compressed once, however many archives store it.
    pub units: Vec<Unit>,
    pub archives: Vec<ArchivePlan>,
    pub debug: DebugData,
    /// The bytes that `targets` drops.
    pub dropped: BTreeMap<&'a TargetId, u64>,
}

#[derive(Debug)]
pub(super) struct Binary<'a> {
    pub item: usize,
    pub input: &'a Input,
    pub fat: &'a Fat,
    pub rewriter: &'a Rewriter,
    pub loader: Loader,
    pub form: ArchiveForm,
    pub kernel_name: String,
    /// The positions of its bundles in [`Plan::bundles`].
    pub bundles: Range<usize>,
    /// The processors that it keeps code for.
    pub processors: BTreeSet<&'a Processor>,
}

/// What is kept of one bundle.
#[derive(Debug)]
pub(super) struct PlannedBundle<'a> {
    pub binary: usize,
    /// Its position in the binary, which its wrappers hold.
    pub index: u32,
    pub compression: Compression,
    /// In header order, each with its place in [`Plan::objects`].
    pub objects: Vec<(&'a TargetId, usize)>,
}

/// What an archive stores in one piece: an object, or a whole bundle.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Unit {
    pub form: ArchiveForm,
    /// In [`Plan::bundles`].
    pub bundle: usize,
    /// In [`Plan::objects`], in header order.
    pub objects: Vec<usize>,
    pub is_stripped: bool,
}

#[derive(Clone, Debug)]
pub(super) struct ArchivePlan {
    /// The binary that the archive is named after, unless several binaries share the archive.
    pub owner: Option<usize>,
    /// The binaries whose code the archive holds.
    pub binaries: Vec<usize>,
    pub form: ArchiveForm,
    /// Empty for an archive of all code.
    pub processors: Vec<Processor>,
    /// Whether this is a debug archive, which holds the objects before they were stripped.
    pub is_debug: bool,
    /// The word for its GPUs in the archive's name and table of contents, such as `gfx90a`.
    pub label: String,
    pub package: PackageName,
    pub group: String,
    /// Its folder in the tree.
    pub folder: PathBuf,
    /// The targets that it names without having code for them.
    pub announced: Vec<String>,
    /// The positions of its bundles in [`Plan::bundles`].
    pub bundles: Range<usize>,
    /// Each target that it lists, with the place in [`Plan::objects`] of each bundle's code.
    pub listing: Vec<(String, Vec<Option<usize>>)>,
    /// The positions in [`Plan::units`] of what the archive stores, in the order in which they become ready.
    pub units: Vec<usize>,
}

impl<'a> Plan<'a> {
    pub fn new(items: &'a [Item], job: &Job<'_>, scheme: &Scheme) -> Result<Self> {
        let settings = job.settings;
        let mut plan = Self { debug: settings.debug, ..Self::default() };
        for (index, item) in items.iter().enumerate() {
            if let Role::Fat(fat, loader) = &item.role
                && let Ok(rewriter) = &fat.rewriter
            {
                plan.add_binary(index, &item.input, fat, rewriter, *loader, job)?;
            }
        }
        if let Some(binary) = plan.binaries.iter().find(|it| it.processors.len() > MAX_PROCESSORS) {
            return Err(Error::at(
                &binary.input.source,
                format!("it has code for more than {MAX_PROCESSORS} processors"),
            ));
        }
        plan.archives = match scheme {
            Scheme::PerBinary(_) => plan.own_archives(job, scheme)?,
            Scheme::Shared(shared) => plan.shared_archives(shared, settings)?,
        };
        plan.choose_units();
        Ok(plan)
    }

    /// The targets of the code that is kept or dropped.
    pub fn targets(&self) -> BTreeSet<TargetId> {
        let kept = self.bundles.iter().flat_map(|it| &it.objects).map(|it| it.0);
        BTreeSet::from_iter(kept.chain(self.dropped.keys().copied())).into_iter().cloned().collect()
    }

    pub fn has_debug_archives(&self) -> bool {
        self.debug == DebugData::Separate
    }

    fn choose_units(&mut self) {
        let mut known = HashMap::new();
        for archive in &mut self.archives {
            let is_stripped = self.debug != DebugData::Keep && !archive.is_debug;
            for (position, bundle) in archive.bundles.clone().enumerate() {
                let listed: BTreeSet<usize> =
                    archive.listing.iter().filter_map(|(_, objects)| objects[position]).collect();
                let mut objects: Vec<usize> =
                    self.bundles[bundle].objects.iter().map(|&(_, object)| object).collect();
                objects.retain(|object| listed.contains(object));
                let form = archive.form;
                let per_unit = if form == ArchiveForm::Objects { 1 } else { usize::MAX };
                for objects in objects.chunks(per_unit) {
                    let unit = Unit { form, bundle, objects: objects.to_vec(), is_stripped };
                    archive.units.push(*known.entry(unit).or_insert_with_key(|unit| {
                        self.units.push(unit.clone());
                        self.units.len() - 1
                    }));
                }
            }
        }
    }

    /// Whether any of the bundles in `range` is stored with zstd.
    pub fn is_compressed(&self, range: &Range<usize>) -> bool {
        self.bundles[range.clone()].iter().any(|bundle| bundle.compression != Compression::None)
    }

    fn own_archives(&self, job: &Job<'_>, scheme: &Scheme) -> Result<Vec<ArchivePlan>> {
        let mut archives = Vec::new();
        for (index, binary) in self.binaries.iter().enumerate() {
            let (group, folder) =
                (stem(&binary.input.path), scheme.archive_dir(&binary.input.path)?);
            for (package, processors) in groups(binary, job.settings)? {
                let archive =
                    self.archive(binary.bundles.clone(), &processors).at(&binary.input.source)?;
                // AMD's loader never asks for this name.
                let label = if processors.len() > 1 {
                    format!("{}-shared", processors[0])
                } else {
                    archive.label
                };
                let archive = ArchivePlan {
                    owner: Some(index),
                    package,
                    group: group.clone(),
                    folder: folder.clone(),
                    label,
                    form: binary.form,
                    ..archive
                };
                if self.has_debug_archives() {
                    archives.push(ArchivePlan {
                        package: archive.package.debug(),
                        folder: folder.join(DEBUG_DIR),
                        is_debug: true,
                        ..archive.clone()
                    });
                }
                archives.push(archive);
            }
        }
        Ok(archives)
    }

    fn shared_archives(&self, shared: &Shared, settings: &Settings) -> Result<Vec<ArchivePlan>> {
        let found = self
            .binaries
            .iter()
            .flat_map(|it| it.processors.iter().copied())
            .filter(|_| !shared.only_these);
        let processors: BTreeSet<&Processor> = shared.processors.iter().chain(found).collect();
        let (all, group) = (0..self.bundles.len(), shared.group.clone());
        if let Some(label) = &shared.label {
            let archive = self.archive(all, &Vec::from_iter(processors))?;
            let is_listed = |name: &&Processor| {
                archive.listing.iter().any(|(target, places)| {
                    target.split(':').next() == Some(name.as_str())
                        && places.iter().any(Option::is_some)
                })
            };
            let announced = shared
                .processors
                .iter()
                .filter(|it| !is_listed(it))
                .map(Processor::to_string)
                .collect();
            let (label, folder) = (label.clone(), Shared::DIR.into());
            return Ok(vec![ArchivePlan {
                processors: Vec::new(),
                label,
                group,
                folder,
                announced,
                ..archive
            }]);
        }
        let mut archives = Vec::new();
        for processor in processors {
            let archive = self.archive(all.clone(), &[processor])?;
            let prefixes =
                archive.binaries.iter().map(|&it| shared.prefix_of(&self.binaries[it].input.path));
            if let Some(prefix) = prefixes.min_by_key(|it| portable(it)) {
                let (package, folder) = (
                    settings.families.package_of(&processor.clone().into())?,
                    prefix.join(Shared::DIR),
                );
                archives.push(ArchivePlan { package, group: group.clone(), folder, ..archive });
            }
        }
        match self.binaries.first() {
            Some(binary) if archives.is_empty() => Err(Error::at(
                &binary.input.source,
                format!(
                    "neither it nor another binary has code for {}",
                    crate::report::text::joined(&shared.processors, ", ")
                ),
            )),
            _ => Ok(archives),
        }
    }

    fn add_binary(
        &mut self,
        item: usize,
        input: &'a Input,
        fat: &'a Fat,
        rewriter: &'a Rewriter,
        loader: Loader,
        job: &Job<'_>,
    ) -> Result<()> {
        let compressions = loading::compressions(&input.source, fat, loader, job)?;
        let first = self.bundles.len();
        for (index, bundle) in (0..).zip(&fat.bundles) {
            let objects = self.add_objects(input, bundle, job.settings);
            let compression = compressions[index as usize];
            self.bundles.push(PlannedBundle {
                binary: self.binaries.len(),
                index,
                compression,
                objects,
            });
        }
        let bundles = first..self.bundles.len();
        let objects = self.bundles[first..].iter().flat_map(|bundle| &bundle.objects);
        let processors = objects.map(|(target, _)| target.processor()).collect();
        let kernel_name = portable(&input.path);
        self.binaries.push(Binary {
            item,
            input,
            fat,
            rewriter,
            loader,
            form: loading::form(loader, job),
            kernel_name,
            bundles,
            processors,
        });
        Ok(())
    }

    fn add_objects(
        &mut self,
        input: &'a Input,
        bundle: &'a Bundle,
        settings: &Settings,
    ) -> Vec<(&'a TargetId, usize)> {
        let mut kept: Vec<(&TargetId, &Entry)> = Vec::new();
        for entry in &bundle.entries {
            match entry.target() {
                Some(target) if settings.targets.keeps(target) => kept.push((target, entry)),
                Some(target) => *self.dropped.entry(target).or_default() += entry.size,
                None => {}
            }
        }
        let mut reading_order: Vec<usize> = (0..kept.len()).collect();
        reading_order.sort_by_key(|&index| kept[index].1.offset);
        let mut objects: Vec<_> = kept.iter().map(|(target, _)| (*target, 0)).collect();
        for index in reading_order {
            objects[index].1 = self.objects.len();
            self.objects.push(ObjectToRead { input, bundle, entry: kept[index].1 });
        }
        objects
    }

    /// Plans the contents of an archive of these bundles for `processors`. The caller sets its name and folder.
    fn archive(&self, range: Range<usize>, processors: &[&Processor]) -> Result<ArchivePlan> {
        let bundles = &self.bundles[range.clone()];
        let targets: Vec<Vec<&TargetId>> =
            bundles.iter().map(|it| it.objects.iter().map(|it| it.0).collect()).collect();
        let (mut listing, mut binaries) = (Vec::new(), BTreeSet::new());
        for processor in processors {
            for served in lookup::close(processor, &targets)? {
                let places = served.objects.iter().zip(bundles).map(|(at, bundle)| {
                    let object = bundle.objects[(*at)?].1;

                    binaries.insert(bundle.binary);
                    Some(object)
                });
                listing.push((served.device.to_string(), places.collect()));
            }
        }
        Ok(ArchivePlan {
            form: ArchiveForm::Objects,
            binaries: binaries.into_iter().collect(),
            processors: processors.iter().copied().cloned().collect(),
            is_debug: false,
            label: processors.first().map(|it| it.to_string()).unwrap_or_default(),
            bundles: range,
            listing,
            units: Vec::new(),
            owner: None,
            package: HOST.clone(),
            group: String::new(),
            folder: PathBuf::new(),
            announced: Vec::new(),
        })
    }
}

/// The package and processors of each archive of `binary`.
fn groups<'a>(
    binary: &Binary<'a>,
    settings: &Settings,
) -> Result<Vec<(PackageName, Vec<&'a Processor>)>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &processor in &binary.processors {
        let package = settings.families.package_of(&processor.clone().into())?;
        let is_alone = binary.form == ArchiveForm::Objects || *processor == Processor::SPIRV;
        groups.entry((package, is_alone.then_some(processor))).or_default().push(processor);
    }
    Ok(groups.into_iter().map(|((package, _), processors)| (package, processors)).collect())
}
