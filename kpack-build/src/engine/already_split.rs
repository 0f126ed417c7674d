//! What a run does for the binaries of its input that are split already.

use super::item::{Adopted, Item, Role};
use super::options::Options;
use crate::binary::installation;
use crate::config::Targets;
use crate::error::{At, Error, Result};
use kpack_format::Marker;
use rayon::prelude::*;

/// The faults that keep those binaries from finding their code.
pub(super) fn faults(items: &[Item]) -> Vec<Error> {
    let installed: Vec<_> =
        items.iter().filter_map(|item| Some(&item.already_split()?.installed)).collect();
    installation::faults(&installed, &Targets::default())
}

/// Updates each marker to name the packages that this run puts the binary's archives in.
pub(super) fn rename_packages(items: &mut [Item], options: &Options) -> Result<()> {
    let Options { config, wheel, package_prefix, .. } = options;
    items.par_iter_mut().try_for_each(|item| {
        let Role::Split(binary) = &mut item.role else { return Ok(()) };
        let (split, source) = (&binary.split, &item.input.source);
        let package = |name: &String| {
            Ok((
                name.clone(),
                Adopted::package_of(&split.marker, split.marker.label(name), config)?.into(),
            ))
        };
        let packages =
            split.marker.packages.keys().map(package).collect::<Result<_>>().at(source)?;
        binary.edit = split.plan_marker(
            &item.input,
            Marker {
                packages,
                wheel: wheel.clone(),
                package_prefix: package_prefix.clone(),
                ..split.marker.clone()
            },
        )?;
        Ok(())
    })
}
