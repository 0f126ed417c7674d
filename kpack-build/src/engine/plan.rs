//! Which code object goes in which archive under which keys. It reads no file.

use super::item::{Fate, Item};
use super::job::Job;
use super::loading::{self, ArchiveForm};
use super::naming::{DEBUG_DIR, Group, Naming, stem};
use crate::binary::stream::ObjectToRead;
use crate::binary::{Fat, Loader, Rewriter};
use crate::config::{DebugData, Families, HOST, PackageName};
use crate::error::{At, Error, Result};
use crate::fs::{Input, Phase};
use crate::paths::portable;
use crate::report::text::joined;
use crate::targets::Targets;
use kpack_format::archive::Compression;
use kpack_format::bundle::Bundle;
use kpack_format::{Processor, TargetId, lookup};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// A bound on hostile input, since each processor costs an archive that lists every bundle. AMD has
/// about fifty.
const MAX_PROCESSORS: usize = 256;

/// Its parts name each other by their positions in these lists.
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

/// A binary that is split.
#[derive(Debug)]
pub(super) struct Binary<'a> {
    pub item: usize,
    pub input: &'a Input,
    pub fat: &'a Fat,
    pub rewriter: &'a Rewriter,
    pub loader: Loader,
    pub form: ArchiveForm,
    pub kernel_name: String,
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
    /// In header order.
    pub objects: Vec<BundleObject<'a>>,
}

#[derive(Debug)]
pub(super) struct BundleObject<'a> {
    pub target: &'a TargetId,
    pub object: usize,
}

/// What an archive stores in one piece: an object, or a whole bundle.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Unit {
    pub form: ArchiveForm,
    pub bundle: usize,
    /// In header order.
    pub objects: Vec<usize>,
    pub is_stripped: bool,
}

#[derive(Clone, Debug)]
pub(super) struct ArchivePlan {
    /// The binary that the archive is named after. The archive of a group has none.
    pub owner: Option<usize>,
    pub form: ArchiveForm,
    /// Empty for an archive of all code.
    pub processors: Vec<Processor>,
    /// Whether this is a debug archive, which holds the objects before they were stripped.
    pub is_debug: bool,
    /// The word for its GPUs in the archive's name and table of contents, such as `gfx90a`.
    pub label: String,
    pub package: PackageName,
    pub group_name: String,
    /// Its folder in the tree.
    pub folder: PathBuf,
    pub contents: Contents,
}

/// What an archive lists and stores.
#[derive(Clone, Debug, Default)]
pub(super) struct Contents {
    /// The binaries whose code it holds.
    pub binaries: BTreeSet<usize>,
    pub bundles: Range<usize>,
    pub listings: Vec<Listing>,
    /// The targets that it names without having code for them.
    pub announced: Vec<String>,
    /// What it stores, in the order in which that becomes ready.
    pub units: Vec<usize>,
}

/// The code that an archive has for one target.
#[derive(Clone, Debug)]
pub(super) struct Listing {
    pub target: TargetId,
    /// For each of the archive's bundles, the object that serves the target.
    pub objects: Vec<Option<usize>>,
}

impl<'a> Plan<'a> {
    /// Whether an archive holds every byte of the objects of `unit`, as they were read. An archive of objects
    /// does not, since it stores equal ones once.
    pub fn is_stored_unchanged(&self, unit: &Unit) -> bool {
        unit.form == ArchiveForm::Bundles
            && !unit.is_stripped
            && self.bundles[unit.bundle].compression == Compression::None
    }

    pub fn new(items: &'a [Item], job: &Job<'_>) -> Result<Self> {
        let _phase = Phase::start("planning archives");
        let mut plan = Self {
            debug: job.settings.debug(),
            ..Self::default()
        };
        for (index, item) in items.iter().enumerate() {
            plan.add_item(index, item, job)?;
        }
        plan.archives = match &job.naming {
            Naming::PerBinary(_) => plan.archives_per_binary(job)?,
            Naming::Group(group) => match &group.label {
                Some(label) => vec![plan.archive_of_all_code(group, label)?],
                None => plan.archives_of_group(group, &job.settings.families)?,
            },
        };
        plan.choose_units();
        Ok(plan)
    }

    /// The targets of the code that is kept or dropped.
    pub fn targets(&self) -> BTreeSet<TargetId> {
        let mut targets: BTreeSet<&TargetId> = self.dropped.keys().copied().collect();
        for bundle in &self.bundles {
            targets.extend(bundle.objects.iter().map(|kept| kept.target));
        }
        targets.into_iter().cloned().collect()
    }

    /// The size of all the code that is kept.
    pub fn code_size(&self) -> u64 {
        self.objects.iter().map(|object| object.entry.size).sum()
    }

    pub fn has_debug_archives(&self) -> bool {
        self.debug == DebugData::Separate
    }

    /// Whether any of the bundles in `range` is stored with zstd.
    pub fn is_compressed(&self, range: &Range<usize>) -> bool {
        self.bundles[range.clone()]
            .iter()
            .any(|bundle| bundle.compression != Compression::None)
    }

    /// Adds the item at `position`, if it is a binary to split.
    fn add_item(&mut self, position: usize, item: &'a Item, job: &Job<'_>) -> Result<()> {
        let (&Fate::Split(loader), Some(fat)) = (&item.fate, item.fat()) else {
            return Ok(());
        };
        let Ok(rewriter) = &fat.rewriter else {
            return Ok(());
        };
        let input = &item.input;
        let compressions = loading::compressions(&input.source, fat, loader, job)?;

        let first_bundle = self.bundles.len();
        let mut processors = BTreeSet::new();
        for (index, bundle) in fat.bundles.iter().enumerate() {
            let objects = self.add_objects(input, bundle, &job.settings.targets);
            processors.extend(objects.iter().map(|kept| kept.target.processor()));
            self.bundles.push(PlannedBundle {
                binary: self.binaries.len(),
                index: index as u32,
                compression: compressions[index],
                objects,
            });
        }
        if processors.len() > MAX_PROCESSORS {
            let cause = format!("it has code for more than {MAX_PROCESSORS} processors");
            return Err(Error::at(&input.source, cause));
        }
        self.binaries.push(Binary {
            item: position,
            input,
            fat,
            rewriter,
            loader,
            form: loading::form(loader, job.settings),
            kernel_name: portable(&input.path),
            bundles: first_bundle..self.bundles.len(),
            processors,
        });
        Ok(())
    }

    /// Adds the objects of `bundle` that are kept, in the order of their offsets. Returns them in
    /// header order.
    fn add_objects(
        &mut self,
        input: &'a Input,
        bundle: &'a Bundle,
        targets: &Targets,
    ) -> Vec<BundleObject<'a>> {
        let mut entries: Vec<_> = bundle.entries.iter().enumerate().collect();
        entries.sort_by_key(|(_, entry)| entry.offset);
        let mut by_header_position = BTreeMap::new();
        for (header_position, entry) in entries {
            let Some(target) = entry.target() else {
                continue;
            };
            if targets.keeps(target) {
                by_header_position.insert(
                    header_position,
                    BundleObject {
                        target,
                        object: self.objects.len(),
                    },
                );
                self.objects.push(ObjectToRead {
                    input,
                    bundle,
                    entry,
                });
            } else {
                *self.dropped.entry(target).or_default() += entry.size;
            }
        }
        by_header_position.into_values().collect()
    }

    fn archives_per_binary(&self, job: &Job<'_>) -> Result<Vec<ArchivePlan>> {
        let mut archives = Vec::new();
        for (index, binary) in self.binaries.iter().enumerate() {
            let folder = job.naming.archive_dir(&binary.input.path)?;
            for Share {
                package,
                processors,
            } in shares(binary, &job.settings.families)?
            {
                let contents = self.contents(binary.bundles.clone(), &processors);
                let mut label = processors[0].to_string();
                if processors.len() > 1 {
                    // AMD's loader never asks for this name.
                    label += "-shared";
                }
                let archive = ArchivePlan {
                    owner: Some(index),
                    form: binary.form,
                    processors,
                    is_debug: false,
                    label,
                    package,
                    group_name: stem(&binary.input.path),
                    folder: folder.clone(),
                    contents: contents.at(&binary.input.source)?,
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

    /// The processors that `group` has archives for, if any code serves them.
    fn processors_of(&self, group: &Group) -> Vec<Processor> {
        let mut processors: BTreeSet<&Processor> = group.processors.iter().collect();
        if !group.only_these {
            for binary in &self.binaries {
                processors.extend(&binary.processors);
            }
        }
        processors.into_iter().cloned().collect()
    }

    fn archive_of_all_code(&self, group: &Group, label: &str) -> Result<ArchivePlan> {
        let mut contents = self.contents(0..self.bundles.len(), &self.processors_of(group))?;
        for processor in &group.processors {
            let has_code = contents.listings.iter().any(|listing| {
                listing.target.processor() == processor
                    && listing.objects.iter().any(Option::is_some)
            });
            if !has_code {
                contents.announced.push(processor.to_string());
            }
        }
        Ok(ArchivePlan {
            owner: None,
            form: ArchiveForm::Objects,
            processors: Vec::new(),
            is_debug: false,
            label: label.to_owned(),
            package: HOST.clone(),
            group_name: group.name.clone(),
            folder: Group::DIR.into(),
            contents,
        })
    }

    fn archives_of_group(&self, group: &Group, families: &Families) -> Result<Vec<ArchivePlan>> {
        let mut archives = Vec::new();
        for processor in self.processors_of(group) {
            let contents =
                self.contents(0..self.bundles.len(), std::slice::from_ref(&processor))?;
            let Some(prefix) = self.first_prefix(group, &contents) else {
                continue;
            };
            archives.push(ArchivePlan {
                owner: None,
                form: ArchiveForm::Objects,
                is_debug: false,
                label: processor.to_string(),
                package: families.package_of(&processor.clone().into())?,
                processors: vec![processor],
                group_name: group.name.clone(),
                folder: prefix.join(Group::DIR),
                contents,
            });
        }
        if let Some(binary) = self.binaries.first()
            && archives.is_empty()
        {
            let processors = joined(&group.processors, ", ");
            let cause = format!("neither it nor another binary has code for {processors}");
            return Err(Error::at(&binary.input.source, cause));
        }
        Ok(archives)
    }

    /// The first prefix, by name, that has a binary with code in `contents`.
    fn first_prefix<'g>(&self, group: &'g Group, contents: &Contents) -> Option<&'g Path> {
        let paths = contents
            .binaries
            .iter()
            .map(|&binary| &self.binaries[binary].input.path);
        paths
            .map(|path| group.prefix_of(path))
            .min_by_key(|prefix| portable(prefix))
    }

    /// What an archive of the bundles in `range` lists for `processors`.
    fn contents(&self, range: Range<usize>, processors: &[Processor]) -> Result<Contents> {
        let bundles = &self.bundles[range.clone()];
        let mut targets: Vec<Vec<&TargetId>> = Vec::new();
        for bundle in bundles {
            targets.push(bundle.objects.iter().map(|kept| kept.target).collect());
        }
        let mut contents = Contents {
            bundles: range,
            ..Contents::default()
        };
        for processor in processors {
            for served in lookup::close(processor, &targets)? {
                let mut objects = Vec::new();
                for (bundle, choice) in bundles.iter().zip(served.objects) {
                    if choice.is_some() {
                        contents.binaries.insert(bundle.binary);
                    }
                    objects.push(choice.map(|position| bundle.objects[position].object));
                }
                contents.listings.push(Listing {
                    target: served.device,
                    objects,
                });
            }
        }
        Ok(contents)
    }

    /// Cuts the code of each archive into units. Archives that store the same piece get one unit.
    fn choose_units(&mut self) {
        let mut positions = HashMap::new();
        for archive in &mut self.archives {
            let form = archive.form;
            let is_stripped = self.debug != DebugData::Keep && !archive.is_debug;
            let objects_per_unit = match form {
                ArchiveForm::Objects => 1,
                ArchiveForm::Bundles => usize::MAX,
            };
            for bundle in archive.contents.bundles.clone() {
                let listed = archive
                    .contents
                    .listed_objects(bundle, &self.bundles[bundle]);
                for objects in listed.chunks(objects_per_unit) {
                    let unit = Unit {
                        form,
                        bundle,
                        objects: objects.to_vec(),
                        is_stripped,
                    };
                    let position = *positions.entry(unit.clone()).or_insert(self.units.len());
                    if position == self.units.len() {
                        self.units.push(unit);
                    }
                    archive.contents.units.push(position);
                }
            }
        }
    }
}

impl Contents {
    /// The objects that it lists of the plan's `bundle` at `position`, in header order.
    fn listed_objects(&self, position: usize, bundle: &PlannedBundle<'_>) -> Vec<usize> {
        let own_position = position - self.bundles.start;
        let mut listed = BTreeSet::new();
        for listing in &self.listings {
            listed.extend(listing.objects[own_position]);
        }
        let objects = bundle.objects.iter().map(|kept| kept.object);
        objects.filter(|object| listed.contains(object)).collect()
    }
}

/// The processors of one binary whose code goes in one archive.
struct Share {
    package: PackageName,
    processors: Vec<Processor>,
}

fn shares(binary: &Binary<'_>, families: &Families) -> Result<Vec<Share>> {
    let mut shares = BTreeMap::new();
    for &processor in &binary.processors {
        let package = families.package_of(&processor.clone().into())?;
        let is_alone = binary.form == ArchiveForm::Objects || *processor == Processor::SPIRV;
        let key = (package.clone(), is_alone.then_some(processor));
        let share = shares.entry(key).or_insert(Share {
            package,
            processors: Vec::new(),
        });
        share.processors.push(processor.clone());
    }
    Ok(shares.into_values().collect())
}
