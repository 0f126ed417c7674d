//! Finds the target that each loose database file is for.

use super::scheme::Scheme;
use crate::config::{Audience, Databases};
use crate::fs::Kind;
use crate::fs::{Input, portable};
use std::collections::HashMap;
use std::path::Path;

/// For each of `inputs`, its processor or built-in family. Those that are `excluded` have none.
pub(crate) fn audiences(
    inputs: &[Input],
    excluded: &[bool],
    databases: &Databases,
    scheme: &Scheme,
) -> Vec<Option<Audience>> {
    if databases.is_empty() {
        return vec![None; inputs.len()];
    }
    let by_name = |path: &Path, is_folder: bool| {
        let path = portable(scheme.installed_path(path)) + if is_folder { "/any" } else { "" };
        databases.find(&path).map(|(key, _)| key)
    };
    let own_key = |(input, &excluded): (&Input, &bool)| {
        let is_named = matches!(input.stat.kind, Kind::File | Kind::Symlink) && !excluded;
        is_named
            .then(|| {
                by_name(&input.path, input.stat.kind == Kind::Symlink && input.source.is_dir())
            })
            .flatten()
    };
    let mut keys: Vec<Option<Audience>> = inputs.iter().zip(excluded).map(own_key).collect();

    let by_source: HashMap<&Path, usize> =
        inputs.iter().map(|it| it.source.as_path()).zip(0..).collect();
    let named = |link: &Input| by_source.get(link.source.canonicalize().ok()?.as_path()).copied();
    let symlinks = inputs.iter().enumerate().filter(|(_, it)| it.stat.kind == Kind::Symlink);
    let symlinks: Vec<(usize, usize)> =
        symlinks.filter_map(|(link, it)| Some((link, named(it)?))).collect();
    let key_of = |keys: &[Option<Audience>], index: usize| match inputs[index].stat.kind {
        Kind::Folder => by_name(&inputs[index].path, true),
        _ => keys[index].clone(),
    };
    // If one target's symlink leads to another target's file, both need that file. So it stays in the host
    // package, which every user has.
    let is_shared = |&&(link, file): &&(usize, usize)| {
        keys[link].is_some() && keys[link] != key_of(&keys, file)
    };
    let shared: Vec<&Path> =
        symlinks.iter().filter(is_shared).map(|&(_, file)| inputs[file].path.as_path()).collect();
    let stays = |index: usize| shared.iter().any(|it| inputs[index].path.starts_with(it));
    (0..inputs.len()).filter(|&index| stays(index)).for_each(|index| keys[index] = None);
    for (link, file) in symlinks {
        keys[link] = key_of(&keys, file).filter(|_| !stays(file));
    }
    keys
}
