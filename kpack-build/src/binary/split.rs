//! A split binary's marker and wrappers.

use super::edit::Edit;
use super::format::Format;
use super::image::Parsed;
use super::image::{self, Image};
use super::runtime::{Needs, ResolverAge};
use super::wrapper::Wrapper;
use crate::error::{At, Error, Result};
use crate::fs::Input;
use kpack_format::{Marker, RangeReader};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

/// A binary whose device code is in archives.
#[derive(Debug)]
pub(crate) struct Split {
    pub marker: Marker,
    /// For each wrapper, its index; `None` where HIP would not find the marker through it.
    pub wrappers: Vec<Option<u32>>,
    pub needs: Needs,
}
impl Split {
    /// `None` unless `file` is a split binary that can be read.
    pub fn of_file(file: &File) -> Option<Self> {
        let parsed = image::parse(file, Format::of(file).ok()?, false).ok()??;
        Self::new(file, &parsed).ok()?
    }

    /// The marker of `path`, if it is a regular file and a split binary that can be read.
    pub fn marker_of(path: &Path) -> Option<Marker> {
        path.symlink_metadata().ok().filter(|it| it.is_file())?;
        Some(Self::of_file(&File::open(path).ok()?)?.marker)
    }

    /// How many bundles the fat binary had. Each has a wrapper.
    pub fn bundles(&self) -> u32 {
        self.wrappers
            .iter()
            .flatten()
            .max()
            .map_or(0, |index| index.saturating_add(1))
    }

    /// The edit that gives the binary `input` this `marker` and the current resolver, if it needs either. If the
    /// marker does not fit, the binary gets one that names no package, which is better than naming wrong ones.
    pub fn plan_update(&self, input: &Input, marker: Marker) -> Result<Option<Edit>> {
        if marker == self.marker && !self.needs.has_old_resolver() {
            return Ok(None);
        }
        let bare = Marker {
            packages: Default::default(),
            wheel: None,
            package_prefix: None,
            ..marker.clone()
        };
        image::plan_update(&input.open()?, &[marker.to_bytes(), bare.to_bytes()]).at(&input.source)
    }

    /// Carries out an `edit` from [`plan_update`](Self::plan_update), and reads the result back.
    pub fn update(&self, edit: &Edit, old: &File, new: &File) -> Result<()> {
        edit.apply(old, new)?;
        match Self::of_file(new) {
            Some(updated)
                if updated.wrappers == self.wrappers
                    && updated.needs.resolver
                        == self.needs.resolver.map(|_| ResolverAge::Current) =>
            {
                Ok(())
            }
            _ => Err(Error::new(
                "its headers are damaged or unusual, so that it would not load with a new resolver",
            )),
        }
    }

    /// `None` if no wrapper is split.
    pub(super) fn new(file: &File, parsed: &Parsed<Image>) -> Result<Option<Self>> {
        if !parsed.wrappers.iter().any(|wrapper| wrapper.split) {
            return Ok(None);
        }
        let region = parsed
            .marker
            .ok_or_else(|| Error::new("it is split, but has no marker"))?;
        let marker = Marker::read(BufReader::new(RangeReader::new(file, region.file_range())))?;
        let index = |wrapper: &Wrapper| {
            (wrapper.split && wrapper.pointer == Some(region.address)).then_some(wrapper.index)
        };
        Ok(Some(Self {
            marker,
            wrappers: parsed.wrappers.iter().map(index).collect(),
            needs: parsed.needs.clone(),
        }))
    }
}
