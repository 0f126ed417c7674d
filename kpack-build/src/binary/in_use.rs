//! Which archives some binaries may still need.

use super::code_file::DeviceCode;
use super::format::Format;
use crate::error::Result;
use kpack_format::Marker;
use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

/// The archives that some binaries need. They are matched by file name alone, so a copy of a binary keeps its
/// archives wherever the copy lies.
#[derive(Debug, Default)]
pub(crate) struct InUse {
    /// The last parts of the binaries' search paths.
    patterns: HashSet<String>,
    /// A file that cannot be read, and so may lead to any archive.
    pub unreadable: Option<PathBuf>,
}

impl InUse {
    pub fn add(&mut self, marker: &Marker) {
        let names = marker
            .search_paths
            .iter()
            .filter_map(|path| path.rsplit('/').next());
        self.patterns.extend(names.map(str::to_owned));
    }

    pub fn unreadable(path: &Path) -> Self {
        Self {
            unreadable: Some(path.to_owned()),
            ..Self::default()
        }
    }

    pub fn of_marker(marker: &Marker) -> Self {
        let mut in_use = Self::default();
        in_use.add(marker);
        in_use
    }

    /// The archives that the regular file `path` needs.
    pub fn of_file(path: &Path) -> Self {
        let examine = || -> Result<_> {
            let file = File::open(path)?;
            let format = Format::of(&file)?;
            if matches!(format, Format::Elf | Format::Pe) {
                DeviceCode::of(&file, format)
            } else {
                Ok(DeviceCode::None)
            }
        };
        match examine() {
            Ok(DeviceCode::Split(split)) => Self::of_marker(&split.marker),
            Ok(DeviceCode::Fat(fat)) if !fat.bundles.is_empty() => Self::default(),
            Ok(DeviceCode::None) => Self::default(),
            _ => Self::unreadable(path),
        }
    }

    pub fn union(mut self, other: Self) -> Self {
        self.patterns.extend(other.patterns);
        Self {
            unreadable: self.unreadable.or(other.unreadable),
            ..self
        }
    }

    pub fn may_include(&self, archive: &Path) -> bool {
        let name = archive.file_name().unwrap_or_default().to_string_lossy();
        // Every writer puts the target last, after a `_`.
        let pattern = name
            .rsplit_once('_')
            .map(|(start, _)| format!("{start}_{}.kpack", Marker::PLACEHOLDER));
        self.unreadable.is_some()
            || self.patterns.contains(&*name)
            || pattern.is_some_and(|it| self.patterns.contains(&it))
    }
}
