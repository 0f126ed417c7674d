//! Which code object goes in which archive under which keys. It reads no file.

use super::item::{Item, Role};
use super::loading;
use super::options::Options;
use super::scheme::{Scheme, Shared, stem};
use crate::binary::stream::Wanted;
use crate::binary::{Fat, Loader, Rewriter};
use crate::config::{Config, HOST, PackageName};
use crate::error::{At, Error, Result};
use crate::fs::{Input, portable};
use kpack_format::archive::Compression;
use kpack_format::bundle::{Bundle, Entry};
use kpack_format::{Processor, TargetId, lookup};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;

/// Each is an archive that lists every bundle. AMD has about fifty.
const MAX_PROCESSORS: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Plan<'a> {
    pub binaries: Vec<Binary<'a>>,
    /// Every bundle of every binary.
    pub bundles: Vec<Kept<'a>>,
    /// The code that is kept, in the order in which it is read.
    pub objects: Vec<Wanted<'a>>,
    pub archives: Vec<ArchivePlan>,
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
    pub compression: Compression,
    pub kernel_name: String,
    /// In [`Plan::bundles`].
    pub bundles: Range<usize>,
    /// The processors that it keeps code for.
    pub processors: BTreeSet<&'a Processor>,
}

/// What is kept of one bundle.
#[derive(Debug)]
pub(super) struct Kept<'a> {
    pub binary: usize,
    /// Its position in the binary, which its wrappers hold.
    pub index: u32,
    /// In header order, each with its place in [`Plan::objects`].
    pub objects: Vec<(&'a TargetId, usize)>,
}

#[derive(Debug)]
pub(super) struct ArchivePlan {
    /// The binary that it is named after, unless it is shared.
    pub owner: Option<usize>,
    /// The binaries that it has code of.
    pub binaries: Vec<usize>,
    pub compression: Compression,
    /// `None` for an archive of all code.
    pub processor: Option<Processor>,
    /// What stands for the GPUs in its name and its table of contents.
    pub label: String,
    pub package: PackageName,
    pub group: String,
    /// Its folder in the tree.
    pub folder: PathBuf,
    /// The targets that it names without having code for them.
    pub announced: Vec<String>,
    /// In [`Plan::bundles`].
    pub bundles: Range<usize>,
    /// Each target that it lists, with the place in [`Plan::objects`] of each bundle's code.
    pub listing: Vec<(String, Vec<Option<usize>>)>,
    /// The objects to store, in rising order.
    pub objects: Vec<usize>,
}

impl<'a> Plan<'a> {
    pub fn new(items: &'a [Item], options: &Options, scheme: &Scheme) -> Result<Self> {
        let (config, mut plan) = (&options.config, Self::default());
        for (index, item) in items.iter().enumerate() {
            if let Role::Fat(fat, loader) = &item.role
                && let Ok(rewriter) = &fat.rewriter
            {
                plan.add_binary(index, &item.input, fat, rewriter, *loader, options)?;
            }
        }
        if let Some(binary) = plan.binaries.iter().find(|it| it.processors.len() > MAX_PROCESSORS) {
            return Err(Error::at(
                &binary.input.source,
                format!("it has code for more than {MAX_PROCESSORS} processors"),
            ));
        }
        plan.archives = match scheme {
            Scheme::PerBinary(_) => plan.own_archives(config, scheme)?,
            Scheme::Shared(shared) => plan.shared_archives(shared, config)?,
        };
        Ok(plan)
    }

    fn own_archives(&self, config: &Config, scheme: &Scheme) -> Result<Vec<ArchivePlan>> {
        let mut archives = Vec::new();
        for (index, binary) in self.binaries.iter().enumerate() {
            for processor in &binary.processors {
                let archive =
                    self.archive(binary.bundles.clone(), &[processor]).at(&binary.input.source)?;
                let (package, group) = (
                    config.families.package_of(&(*processor).clone().into())?,
                    stem(&binary.input.path),
                );
                archives.push(ArchivePlan {
                    package,
                    group,
                    owner: Some(index),
                    folder: scheme.archive_dir(&binary.input.path)?,
                    ..archive
                });
            }
        }
        Ok(archives)
    }

    fn shared_archives(&self, shared: &Shared, config: &Config) -> Result<Vec<ArchivePlan>> {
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
                processor: None,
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
                    config.families.package_of(&processor.clone().into())?,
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
        options: &Options,
    ) -> Result<()> {
        let compression = loading::compression(&input.source, fat, loader, options)?;
        let first = self.bundles.len();
        for (index, bundle) in (0..).zip(&fat.bundles) {
            let objects = self.add_objects(input, bundle, &options.config);
            self.bundles.push(Kept { binary: self.binaries.len(), index, objects });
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
            compression,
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
        config: &Config,
    ) -> Vec<(&'a TargetId, usize)> {
        let mut kept: Vec<(&TargetId, &Entry)> = Vec::new();
        for entry in &bundle.entries {
            match entry.target() {
                Some(target) if config.targets.keeps(target) => kept.push((target, entry)),
                Some(target) => *self.dropped.entry(target).or_default() += entry.size,
                None => {}
            }
        }
        let mut reading_order: Vec<usize> = (0..kept.len()).collect();
        reading_order.sort_by_key(|&index| kept[index].1.offset);
        let mut objects: Vec<_> = kept.iter().map(|(target, _)| (*target, 0)).collect();
        for index in reading_order {
            objects[index].1 = self.objects.len();
            self.objects.push(Wanted { input, bundle, entry: kept[index].1 });
        }
        objects
    }

    /// What an archive of these bundles holds for `processors`. The caller says where it goes.
    fn archive(&self, range: Range<usize>, processors: &[&Processor]) -> Result<ArchivePlan> {
        let bundles = &self.bundles[range.clone()];
        let targets: Vec<Vec<&TargetId>> =
            bundles.iter().map(|it| it.objects.iter().map(|it| it.0).collect()).collect();
        let (mut listing, mut objects, mut binaries) =
            (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for processor in processors {
            for served in lookup::close(processor, &targets)? {
                let places = served.objects.iter().zip(bundles).map(|(at, bundle)| {
                    let object = bundle.objects[(*at)?].1;
                    objects.insert(object);
                    binaries.insert(bundle.binary);
                    Some(object)
                });
                listing.push((served.device.to_string(), places.collect()));
            }
        }
        // Binaries that share an archive have no resolver, and so agree.
        let compression =
            bundles.first().map_or(Compression::None, |it| self.binaries[it.binary].compression);
        Ok(ArchivePlan {
            compression,
            binaries: binaries.into_iter().collect(),
            processor: processors.first().copied().cloned(),
            label: processors.first().map(|it| it.to_string()).unwrap_or_default(),
            bundles: range,
            listing,
            objects: objects.into_iter().collect(),
            owner: None,
            package: HOST.clone(),
            group: String::new(),
            folder: PathBuf::new(),
            announced: Vec::new(),
        })
    }
}
