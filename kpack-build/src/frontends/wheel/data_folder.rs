//! Where archives go, so that their way from each binary is the same once the wheel is installed.

use super::metadata::{Distribution, escape};
use super::source::Member;
use crate::engine::ArchiveDirs;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const FOLDER: &str = ".kpack";

/// For a member in `<name>.data/<place>/`, that place, and the rest of its name.
pub(super) fn place_of(name: &str) -> Option<(&str, &str)> {
    name.split_once('/')
        .filter(|(top, _)| top.ends_with(".data"))?
        .1
        .split_once('/')
}

/// The folder in site-packages that the member `name` is below, as a part of that name.
pub(super) fn package_folder(name: &str) -> Option<&str> {
    let (place, rest) = place_of(name).unwrap_or(("purelib", name));
    let below = rest.split_once('/').filter(|_| place.ends_with("lib"))?.1;
    name.strip_suffix(below)
}

/// Headers are installed under their distribution's name, where no device wheel can add to them.
pub(super) fn is_header(member: &Member) -> bool {
    place_of(&member.name).is_some_and(|(place, _)| place == "headers")
}

/// `chosen` is the user's folder for the archives of the wheel's root.
pub(super) fn archive_dirs(
    members: &[Member],
    distribution: &Distribution,
    chosen: Option<PathBuf>,
) -> ArchiveDirs {
    let names = || members.iter().map(|member| member.name.as_str());
    // In a package, the archives would keep it importable once the host wheel is uninstalled.
    let beside_packages = Path::new(&format!("{}.libs", escape(&distribution.name))).join(FOLDER);
    let mut dirs = ArchiveDirs::fixed(chosen.unwrap_or_else(|| beside_packages.clone()));
    let places: BTreeSet<_> = names()
        .filter_map(|it| Some((it.split_once('/')?.0, place_of(it)?.0)))
        .collect();
    for (data, place) in places {
        let folder = match place {
            // Not every installer takes folders there, and the way to any other place varies.
            "scripts" => PathBuf::new(),
            "purelib" | "platlib" => beside_packages.clone(),
            _ => ["lib", "kpack"].iter().collect(),
        };
        let root = Path::new(data).join(place);
        dirs.subtrees.push((
            root.clone(),
            root.components().chain(folder.components()).collect(),
        ));
    }
    dirs
}
