//! Which code object goes in which archive under which keys. It reads no file.

use super::classify::{Item, Role};
use crate::config::Config;
use crate::error::{At, Result};
use crate::host::{Fat, Rewriter};
use crate::input::{Input, portable};
use crate::stream::Wanted;
use kpack_format::bundle::{Bundle, Entry};
use kpack_format::{TargetId, lookup};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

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
    pub kernel_name: String,
    /// In [`Plan::bundles`].
    pub bundles: Range<usize>,
    /// The processors that it keeps code for.
    pub processors: BTreeSet<&'a str>,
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
    pub binary: usize,
    pub processor: String,
    pub package: String,
    /// In [`Plan::bundles`].
    pub bundles: Range<usize>,
    /// Each target that it lists, with the place in [`Plan::objects`] of each bundle's code.
    pub listing: Vec<(String, Vec<Option<usize>>)>,
    /// The objects to store, in rising order.
    pub objects: Vec<usize>,
}

impl<'a> Plan<'a> {
    pub fn new(items: &'a [Item], config: &Config) -> Result<Self> {
        let mut plan = Self::default();
        for (index, item) in items.iter().enumerate() {
            if let Role::Fat(fat) = &item.role
                && let Ok(rewriter) = &fat.rewriter
            {
                plan.add_binary(index, &item.input, fat, rewriter, config);
            }
        }
        for (index, binary) in plan.binaries.iter().enumerate() {
            for processor in &binary.processors {
                let archive = plan.archive(index, processor, config).at(&binary.input.source)?;
                plan.archives.push(archive);
            }
        }
        Ok(plan)
    }

    fn add_binary(
        &mut self,
        item: usize,
        input: &'a Input,
        fat: &'a Fat,
        rewriter: &'a Rewriter,
        config: &Config,
    ) {
        let first = self.bundles.len();
        for (index, bundle) in (0..).zip(&fat.bundles) {
            let objects = self.add_objects(input, bundle, config);
            self.bundles.push(Kept { binary: self.binaries.len(), index, objects });
        }
        let bundles = first..self.bundles.len();
        let objects = self.bundles[first..].iter().flat_map(|bundle| &bundle.objects);
        let processors = objects.map(|(target, _)| target.processor()).collect();
        let kernel_name = portable(&input.path);
        self.binaries.push(Binary { item, input, fat, rewriter, kernel_name, bundles, processors });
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

    fn archive(&self, binary: usize, processor: &str, config: &Config) -> Result<ArchivePlan> {
        let range = self.binaries[binary].bundles.clone();
        let bundles = &self.bundles[range.clone()];
        let targets: Vec<Vec<&TargetId>> =
            bundles.iter().map(|it| it.objects.iter().map(|it| it.0).collect()).collect();
        let listed = |served: lookup::Served| {
            let places = served
                .objects
                .iter()
                .zip(bundles)
                .map(|(at, bundle)| at.map(|at| bundle.objects[at].1));
            (served.device.to_string(), places.collect::<Vec<_>>())
        };
        let listing: Vec<_> = lookup::close(processor, &targets)?.into_iter().map(listed).collect();
        let objects: BTreeSet<usize> =
            listing.iter().flat_map(|(_, places)| places).flatten().copied().collect();
        Ok(ArchivePlan {
            binary,
            processor: processor.to_owned(),
            package: config.families.package_of(processor)?,
            bundles: range,
            listing,
            objects: objects.into_iter().collect(),
        })
    }
}
