//! Recognises our own outputs by their content where no record lists them, as in an output that was copied.

use super::layout::Layout;
use super::planned::{Part, PlannedFile};
use crate::binary::Split;
use crate::config::PackageName;
use crate::fs::{parent, portable, resolve};
use kpack_format::Marker;
use kpack_format::installed::Finder;
use std::path::{Path, PathBuf};

/// If `destination` is a split form of the binary `file`, the archives that it leads to in the output.
pub(super) fn split_form(
    file: &PlannedFile<'_>,
    destination: &Path,
    layout: &Layout,
    finder: &Finder,
) -> Option<Vec<PathBuf>> {
    let kernel_name = match file.part {
        Part::Fat => portable(&file.input.path),
        Part::Split(marker) => marker.kernel_name.clone(),
        _ => return None,
    };
    let marker = Split::marker_of(destination).filter(|it| it.kernel_name == kernel_name)?;
    let mut archives: Vec<_> =
        finder.archives(&marker, parent(destination)).into_iter().map(|it| it.path).collect();
    // The marker says which other package each archive went to.
    for (processor, package) in &marker.packages {
        let Ok(package) = PackageName::try_from(package.clone()) else { continue };
        for (index, path) in marker.search_paths.iter().enumerate() {
            let root = layout.root(&if index < marker.debug_paths {
                package.debug()
            } else {
                package.clone()
            });
            archives.push(root.join(parent(&file.input.path)).join(path.replacen(
                Marker::PLACEHOLDER,
                marker.label(processor),
                1,
            )));
        }
    }
    let in_output = |path: PathBuf| {
        let path = resolve(parent(&path)).ok()?.join(path.file_name()?);
        let is_file = path.symlink_metadata().is_ok_and(|it| it.is_file());
        (is_file && path.starts_with(&layout.output) && !layout.is_in_input(&path)).then_some(path)
    };
    Some(archives.into_iter().filter_map(in_output).collect())
}
