//! Checks that some wheels are a whole release. With one of them missing from the index, an installer would fall back
//! on the empty selector, and install no GPU code.

use super::convention::Convention;
use super::metadata::{Distribution, escape};
use super::release::SELECTOR_VERSIONS;
use super::source::Source;
use super::unzipped::{find_wheel, is_wheel};
use crate::error::{At, Error, Result};
use crate::report::text::size;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// PyPI takes no larger file, unless a project has asked for more.
pub(super) const PYPI_LIMIT: u64 = 100 << 20;

/// What would be uploaded.
pub(crate) struct Upload<'a> {
    /// The host wheels that need a device wheel.
    pub hosts: Vec<&'a Path>,
    /// What would keep the release from working.
    pub faults: Vec<Error>,
}

impl<'a> Upload<'a> {
    pub fn check(files: &'a [PathBuf]) -> Result<Self> {
        let mut upload = Self {
            hosts: Vec::new(),
            faults: Vec::new(),
        };
        let mut missing = BTreeSet::new();
        let mut has_host = false;
        for file in files {
            let bytes = file.metadata().at(file)?.len();
            if !is_wheel(file) {
                return Err(Error::at(
                    file,
                    "it is no wheel, and only wheels can be checked together",
                ));
            }
            if bytes > PYPI_LIMIT {
                let cause = format!(
                    "it has {}, and PyPI takes {}",
                    size(bytes),
                    size(PYPI_LIMIT)
                );
                upload.faults.push(
                    Error::at(file, cause)
                        .with_ways(&["Make the families smaller, or use {debug} strip."]),
                );
            }
            let host = Distribution::read(&Source::open(file)?)?;
            let selector = Convention::own(&host).device_prefix;
            let Some(prefix) = host.selector_prefix(&selector) else {
                continue;
            };
            has_host = true;
            let devices = host.devices(&selector);
            if !devices.is_empty() {
                upload.hosts.push(file);
            }
            for device in devices {
                if find_wheel(files, &device, |tags| tags.serves(&host.tags)).is_none() {
                    upload.faults.push(Error::at(
                        file,
                        format!("it requires a wheel of {device}, which is missing"),
                    ));
                }
            }
            for number in SELECTOR_VERSIONS {
                let version = format!("{prefix}.{number}");
                let is_there =
                    find_wheel(files, &selector, |tags| tags.version == version).is_some();
                if !is_there && missing.insert(version.clone()) {
                    let cause = format!(
                        "its selector {}-{version}-py3-none-any.whl is missing",
                        escape(&selector)
                    );
                    upload.faults.push(Error::at(file, cause));
                }
            }
        }
        if !has_host {
            return Err(Error::new("none of these wheels is a host wheel"));
        }
        Ok(upload)
    }
}
