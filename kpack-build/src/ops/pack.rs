//! `pack` and `split`.

use crate::binary::Split;
use crate::config::{HOST, Settings};
use crate::engine::{self, ArchiveDirs, Job, MisspeltTargets, Naming, OnProgress};
use crate::error::{Error, ErrorKind, Result};
use crate::fs::{Input, Tree, is_reserved};
use crate::output::{Action, Layout, Part, PlannedFile, TreeWriter};
use crate::paths::resolve;
use crate::report::text::count;
use crate::report::{Index, Report};
use std::collections::{BTreeSet, HashSet};
use std::path::Path;

pub(crate) fn pack(
    settings: &Settings,
    tree: &Path,
    output: &Path,
    on_progress: &OnProgress,
) -> Result<Report> {
    let tree = Tree::new(tree)?;
    let layout = Layout::tree(&tree, &resolve(output)?);
    pack_into(
        Job {
            on_progress,
            ..Job::new(settings, &tree.root)
        },
        &tree,
        &layout,
    )
}

pub(crate) fn split(
    settings: &Settings,
    tree: &Path,
    output: &Path,
    on_progress: &OnProgress,
) -> Result<Report> {
    let tree = Tree::new(tree)?;
    let layout = Layout::packages(&tree, &resolve(output)?);
    pack_into(
        Job {
            on_progress,
            ..Job::new(settings, &tree.root)
        },
        &tree,
        &layout,
    )
}

pub(crate) fn pack_in_place(
    settings: &Settings,
    tree: &Path,
    on_progress: &OnProgress,
) -> Result<Report> {
    let tree = Tree::new(tree)?;
    let job = Job {
        misspelt_targets: MisspeltTargets::Refuse,
        on_progress,
        ..Job::new(settings, &tree.root)
    };
    pack_files(&job, Layout::in_place(&tree), || tree.inputs(None))
}

/// Packs `tree` into another folder.
pub(crate) fn pack_into(job: Job<'_>, tree: &Tree, layout: &Layout) -> Result<Report> {
    let settings = job.settings;
    let was_there = layout.output().exists();
    let mut report = pack_through(job, tree, layout, layout.output())?;
    if was_there && tree.is_folder() && layout.output().starts_with(&tree.root) {
        let note = format!(
            "{} is the output, so it is not part of the input",
            layout.output().display()
        );
        report.notes.push(note);
    }
    if was_there && !settings.overwrite && !layout.overwrites() && !settings.dry_run {
        report.notes.extend(note_on_other_files(&report, layout));
    }
    Ok(report)
}

/// Packs `tree` as `layout` says. The result ends up in the real folder `output`, which is no part of the input.
pub(crate) fn pack_through(
    mut job: Job<'_>,
    tree: &Tree,
    layout: &Layout,
    output: &Path,
) -> Result<Report> {
    if tree.is_folder() && output == tree.root {
        return Err(output_is_input(&tree.root));
    }
    if !tree.is_folder() {
        // The symlinks beside a single file are not copied, so they do not affect its archives.
        job.naming = Naming::PerBinary(ArchiveDirs::new(None, job.settings));
    }
    let inputs = tree.inputs(Some(output))?;
    pack_files(&job, layout.clone(), || Ok(inputs))
}

/// `inputs` is called under the output's lock, since another run may still be changing them.
pub(crate) fn pack_files(
    job: &Job<'_>,
    layout: Layout,
    inputs: impl FnOnce() -> Result<Vec<Input>>,
) -> Result<Report> {
    let mut writer = TreeWriter::open(layout, job.settings)?;
    let report = engine::pack(job, inputs()?, &mut writer)?;
    if writer.layout.has_packages() {
        writer.add_index(Index::of_report(&report))?;
    }
    Ok(report.with_effects(writer.finish()?))
}

/// For an install with packing turned off: removes the archives that an earlier install wrote for
/// `inputs`.
pub(crate) fn leave_fat(layout: Layout, inputs: &[Input]) -> Result<()> {
    if inputs.is_empty() || !layout.has_record() {
        return Ok(());
    }
    let markers: Vec<_> = inputs
        .iter()
        .map(|input| Split::marker_of(&input.source))
        .collect();
    let mut files = Vec::new();
    for (input, marker) in inputs.iter().zip(&markers) {
        let part = marker.as_ref().map_or(Part::Data, Part::Split);
        files.push(PlannedFile::new(&HOST, input, Action::Leave, part));
    }
    let mut writer = TreeWriter::open(layout, &Settings::default())?;
    writer.plan(files, &[])?;
    writer.finish()?;
    Ok(())
}

pub(crate) fn output_is_input(path: &Path) -> Error {
    Error::at(path, "the output is the input")
        .of_kind(ErrorKind::Occupied)
        .with_ways(&["Choose another output, or change the input itself with {in-place}."])
}

/// A note on the files in the output that this run did not write.
fn note_on_other_files(report: &Report, layout: &Layout) -> Option<String> {
    let mut roots = BTreeSet::new();
    let mut written = HashSet::new();
    for package in &report.packages {
        let root = layout.root(&package.name);
        written.extend(package.files.iter().map(|file| root.join(file)));
        roots.insert(root);
    }
    let mut others = Vec::new();
    for root in roots {
        for entry in walkdir::WalkDir::new(root)
            .sort_by_file_name()
            .into_iter()
            .flatten()
        {
            let path = entry.path();
            if !entry.file_type().is_dir() && !is_reserved(path) && !written.contains(path) {
                others.push(entry.into_path());
            }
        }
    }
    Some(format!(
        "the output also holds {}, such as {}, which the sizes leave out",
        count(others.len(), "other file"),
        others.first()?.display()
    ))
}
