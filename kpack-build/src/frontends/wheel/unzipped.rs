//! Lets the commands that work on trees take a wheel.

use super::convention::Convention;
use super::data_folder::place_of;
use super::metadata::{Distribution, escape};
use super::report::WheelFile;
use super::source::{Member, Source};
use super::tags::Tags;
use super::write::{self, Data, NewMember};
use super::{output, scan};
use crate::binary::Split;
use crate::config::Settings;
use crate::error::{At, Error, Result};
use crate::frontends::sha256::Digest;
use crate::fs::{entries, scratch_folder};
use crate::ops::pack::output_is_input;
use crate::ops::prune::{Pruned, prune_copy};
use crate::output::{Layout, TreeWriter};
use crate::paths::{parent, resolve};
use rayon::prelude::*;
use std::path::{Path, PathBuf};

pub(crate) fn is_wheel(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "whl") && path.is_file()
}

/// Unzips `source` into `folder`. Its `.data` folder gets the name of that of `host`.
fn unzip(source: &Source, host: &Distribution, folder: &Path) -> Result<()> {
    let data = host.dist_info.replace(".dist-info", ".data");
    source.members.par_iter().try_for_each(|member| {
        let name = place_of(&member.name).map_or(member.name.clone(), |(place, rest)| {
            format!("{data}/{place}/{rest}")
        });
        scan::unzip(source, member, &folder.join(name))
    })
}

/// The wheel of the distribution `name` among `files`, whose tags `suit`.
pub(super) fn find_wheel<'a>(
    files: &'a [PathBuf],
    name: &str,
    suit: impl Fn(&Tags) -> bool,
) -> Option<&'a PathBuf> {
    let start = format!("{}-", escape(name));
    files.iter().find(|file| {
        let file_name = file.file_name().unwrap_or_default().to_string_lossy();
        let stem = file_name
            .strip_suffix(".whl")
            .filter(|stem| stem.starts_with(&start));
        stem.and_then(Tags::parse).is_some_and(|tags| suit(&tags))
    })
}

/// Gives `work` the tree `path`. A wheel is unzipped for it, with those of its device wheels that lie beside it.
pub(crate) fn as_tree<T>(
    path: &Path,
    work: impl FnOnce(&Path) -> Result<T>,
    relocate: impl FnOnce(&mut T, &dyn Fn(Error) -> Error),
) -> Result<T> {
    if !is_wheel(path) {
        return work(path);
    }
    let (source, scratch) = (
        Source::open(path)?,
        scratch_folder(&resolve(&std::env::temp_dir())?)?,
    );
    let (host, tree) = (Distribution::read(&source)?, scratch.path().join("tree"));
    unzip(&source, &host, &tree)?;
    let beside = entries(parent(&std::path::absolute(path).at(path)?))?;
    for device in host.devices(&Convention::own(&host).device_prefix) {
        if let Some(file) = find_wheel(&beside, &device, |tags| tags.serves(&host.tags)) {
            unzip(&Source::open(file)?, &host, &tree)?;
        }
    }
    let mut result = work(&tree).map_err(|it| it.relocated(&tree, path))?;
    relocate(&mut result, &|error| error.relocated(&tree, path));
    Ok(result)
}

/// Writes the wheel `path`, pruned, into the folder `output`, or else in its place.
pub(crate) fn prune(settings: &Settings, path: &Path, output: Option<&Path>) -> Result<Pruned> {
    let (source, fixed_time) = (Source::open(path)?, write::fixed_time()?);
    let distribution = Distribution::read(&source)?;
    let convention = Convention::own(&distribution);
    if !distribution.devices(&convention.device_prefix).is_empty() {
        return Err(Error::at(
            path,
            "it is a host wheel, so it has no GPU code to prune",
        ));
    }
    let (folder, file) = (
        resolve(output.unwrap_or(parent(&resolve(path)?)))?,
        convention.file_name(&distribution.stem),
    );
    if output.is_some() && folder.join(&file) == resolve(path)? {
        return Err(output_is_input(path));
    }

    let layout = match output {
        Some(_) => Layout::pruned_wheel(&folder),
        None => Layout::wheel_in_place(&folder),
    };
    let mut writer = TreeWriter::open(layout, settings)?;
    let scratch = writer.scratch()?;
    let tree = scratch.path().join("tree");
    source
        .members
        .par_iter()
        .with_max_len(1)
        .try_for_each(|member| scan::unzip(&source, member, &tree.join(&member.name)))?;
    let mut pruned = prune_copy(settings, &tree).map_err(|error| error.relocated(&tree, path))?;

    let record = format!("{}/RECORD", distribution.dist_info);
    let kept = source
        .members
        .par_iter()
        .filter(|it| !it.name.starts_with(&record) && tree.join(&it.name).exists());
    let entry = |member| {
        let Member { name, .. }: &Member = member;
        let file = tree.join(name);
        // A split binary's marker may have changed, too.
        let content = match !pruned.binaries.contains_key(name) && Split::marker_of(&file).is_none()
        {
            true => Data::Untouched(member, Digest::of_file(&file)?),
            false => Data::File(file),
        };
        Ok(NewMember {
            name: member.name.clone(),
            mode: member.mode,
            time: fixed_time.unwrap_or(member.time),
            content,
        })
    };
    let entries = kept.map(entry).collect::<Result<Vec<_>>>()?;
    let time = entries.iter().map(|it| it.time).max().unwrap_or_default();
    let record = NewMember {
        name: record,
        mode: 0o644,
        time,
        content: Data::Bytes(Vec::new()),
    };
    write::zip_file(&source, &entries, record, &scratch.path().join(&file))
        .at(folder.join(&file))?;
    output::add(
        &mut writer,
        scratch.path(),
        &[WheelFile {
            file,
            package: None,
            input: path.to_owned(),
            bytes: 0,
        }],
    )?;
    pruned.effects = writer.finish()?;
    Ok(pruned)
}
