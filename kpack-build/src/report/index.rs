//! The index beside the packages, for installers and download pages.

use super::data::Report;
use crate::config::{HOST, PackageName};
use crate::error::{At, Error, Result};
use kpack_format::Processor;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Index {
    /// The bytes of each package.
    pub packages: BTreeMap<PackageName, u64>,
    pub processors: BTreeMap<Processor, Download>,
}

/// What the owner of one processor installs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Download {
    pub packages: BTreeSet<PackageName>,
    bytes: u64,
}

impl Index {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read(path).at(path)?;
        serde_json::from_slice(&text).map_err(|error| Error::at(path, error))
    }

    pub fn of_report(report: &Report) -> Self {
        let mut index = Self {
            packages: report
                .packages
                .iter()
                .map(|it| (it.name.clone(), it.bytes))
                .collect(),
            ..Self::default()
        };
        for package in &report.packages {
            for processor in package.processors.iter().filter_map(|it| it.processor()) {
                index.add(
                    processor,
                    package.depends.iter().chain([&package.name]).cloned(),
                );
            }
        }
        index
    }

    pub fn add(&mut self, processor: &Processor, packages: impl IntoIterator<Item = PackageName>) {
        let download = self.processors.entry(processor.clone()).or_default();
        download
            .packages
            .extend(packages.into_iter().chain([HOST.clone()]));
    }

    /// Lists the GPUs that only generic code serves, adds up the sizes, and gives the file's text.
    pub fn finish(mut self) -> Vec<u8> {
        for processor in Processor::known()
            .filter(|it| !self.processors.contains_key(it))
            .collect::<Vec<_>>()
        {
            if let Some(download) = processor.generic().and_then(|it| self.processors.get(&it)) {
                self.add(&processor, download.packages.clone());
            }
        }
        for download in self.processors.values_mut() {
            download.bytes = download
                .packages
                .iter()
                .filter_map(|it| self.packages.get(it))
                .sum();
        }
        let mut text = serde_json::to_vec_pretty(&self).expect("names and numbers always encode");
        text.push(b'\n');
        text
    }
}
