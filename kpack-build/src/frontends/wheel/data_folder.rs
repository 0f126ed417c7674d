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
    let name = escape(&distribution.name);
    let in_root = names().filter(|it| place_of(it).is_none());
    let mut dirs = ArchiveDirs::fixed(chosen.unwrap_or_else(|| in_package(in_root, &name)));
    let places: BTreeSet<_> = names()
        .filter_map(|it| Some((it.split_once('/')?.0, place_of(it)?.0)))
        .collect();
    for (data, place) in places {
        let inside = names()
            .filter_map(place_of)
            .filter(|it| it.0 == place)
            .map(|it| it.1);
        let folder = match place {
            // Not every installer takes folders there, and the way to any other place varies.
            "scripts" => PathBuf::new(),
            "purelib" | "platlib" => in_package(inside, &name),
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

/// In the package that is most like the distribution's `name`, or where auditwheel puts libraries.
fn in_package<'a>(members: impl Iterator<Item = &'a str>, name: &str) -> PathBuf {
    let folders = members
        .filter_map(|it| Some(it.split_once('/')?.0))
        .filter(|it| !it.contains(['.', '-', '@']));
    let likeness = |folder: &&str| {
        let folder = folder.trim_start_matches('_').to_ascii_lowercase();
        (
            folder != name,
            !name.starts_with(&folder),
            strsim::levenshtein(&folder, name),
        )
    };
    let package = BTreeSet::from_iter(folders)
        .into_iter()
        .min_by_key(likeness);
    package
        .map_or_else(|| format!("{name}.libs").into(), PathBuf::from)
        .join(FOLDER)
}
