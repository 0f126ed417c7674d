//! Splits the wheels of one release.

use super::assemble::{self, Wheel};
use super::convention::Convention;
use super::metadata::{Distribution, escape};
use super::packed::Packed;
use super::release::{Release, extras_of};
use super::report::{WheelFile, WheelReport};
use super::source::Source;
use super::upload::PYPI_LIMIT;
use super::{output, write};
use crate::config::Settings;
use crate::engine::OnProgress;
use crate::error::{At, Error, ErrorKind, Result};
use crate::fs::Tree;
use crate::ops::packer::Packer;
use crate::paths::resolve;
use crate::report::text::size;
use rayon::prelude::*;
use std::path::{Path, PathBuf};

impl Packer {
    /// Writes host wheels and device wheels to the folder `output`. `wheels` are all the wheels of one release.
    ///
    /// ```no_run
    /// let report = kpack_build::Packer::default().split_wheels(&["dist/demo-1.0-py3-none-any.whl"], "split")?;
    /// println!("Register {:?}", report.projects);
    /// # Ok::<(), kpack_build::Error>(())
    /// ```
    pub fn split_wheels(
        &self,
        wheels: &[impl AsRef<Path>],
        output: impl AsRef<Path>,
    ) -> Result<WheelReport> {
        let (wheels, output): (Vec<_>, _) = (
            wheels.iter().map(|it| it.as_ref().to_owned()).collect(),
            output.as_ref(),
        );
        if wheels.is_empty() {
            return Err(Error::settings("there is no wheel to split"));
        }
        self.run(|settings, on_progress| {
            split(settings, &wheels, output, Convention::own, on_progress)
        })
    }
}

pub(crate) fn split(
    settings: &Settings,
    inputs: &[PathBuf],
    output: &Path,
    convention: impl FnOnce(&Distribution) -> Convention,
    on_progress: &OnProgress,
) -> Result<WheelReport> {
    let (fixed_time, real_output) = (write::fixed_time()?, resolve(output)?);
    let open = |path: &PathBuf| {
        Source::open(path).and_then(|source| Ok((Distribution::read(&source)?, source)))
    };
    let mut inputs = inputs.iter().map(open).collect::<Result<Vec<_>>>()?;
    inputs.sort_by(|a, b| a.0.stem.cmp(&b.0.stem));
    let convention = convention(&inputs[0].0);
    check(&inputs, &real_output, &convention)?;

    let hosts: Vec<_> = inputs.iter().map(|it| &it.0).collect();
    let mut writer = output::open(&real_output, &hosts, &convention, settings)?;
    let scratch = writer.scratch()?;
    let pack = |((distribution, source), number)| {
        Packed::new(
            settings,
            on_progress,
            source,
            distribution,
            &convention,
            scratch.path().join(format!("{number}")),
        )
    };
    let packed = inputs
        .into_iter()
        .zip(0..)
        .map(pack)
        .collect::<Result<Vec<_>>>()?;
    let Some(first) = packed.iter().find(|it| it.devices().next().is_some()) else {
        return Err(packed[0].refusal(&convention));
    };

    let release = Release::new(&packed, &convention);
    let write = |Wheel {
                     package,
                     source,
                     stem,
                     entries,
                     record,
                 }| {
        let (file, write) = (
            convention.file_name(&stem),
            if convention.as_folders {
                write::folder
            } else {
                write::zip_file
            },
        );
        let path = scratch.path().join(&file);
        write(source, &entries, record, &path).at(output.join(&file))?;
        Ok(WheelFile {
            bytes: size_of(&path)?,
            file,
            package,
            input: source.path.clone(),
        })
    };
    let wheels = assemble::wheels(&release, fixed_time)?
        .into_par_iter()
        .with_max_len(1)
        .map(write)
        .collect::<Result<Vec<_>>>()?;
    output::add(&mut writer, scratch.path(), &wheels)?;
    let finished = writer.finish()?;

    let mut contents = first.report.clone();
    let stale = finished
        .stale
        .iter()
        .filter(|it| it.extension().is_some_and(|it| it == "whl"));
    let fate = if settings.dry_run {
        "would be removed"
    } else {
        "is removed"
    };
    contents
        .notes
        .extend(stale.map(|it| format!("{} was left by an earlier run, and {fate}", it.display())));
    contents.notes.extend(finished.warnings);
    let large = wheels
        .iter()
        .filter(|it| it.bytes > PYPI_LIMIT && !convention.as_folders);
    contents.notes.extend(large.map(|it| {
        format!(
            "{} has {}, and PyPI takes {} unless you ask it for more",
            it.file,
            size(it.bytes),
            size(PYPI_LIMIT)
        )
    }));
    if convention.works_without_extra && first.distribution.tags.platform.starts_with("linux_") {
        contents.notes.push(
            "PyPI refuses the tag `linux_*`; for PyPI, run auditwheel before the split".into(),
        );
    }
    let others = packed.iter().filter(|it| !std::ptr::eq(*it, first));
    let projects = release
        .selector()
        .map(|it| it.0)
        .into_iter()
        .chain(release.devices.keys().map(|it| release.device_name(it)));
    let mut report = WheelReport {
        input: first.source.path.clone(),
        bytes_before: size_of(&first.source.path)?,
        extras: extras_of(first, &convention),
        projects: projects.collect(),
        other_contents: others
            .map(|it| (it.distribution.stem.clone(), it.report.clone()))
            .collect(),
        wheels,
        contents,
    };
    if convention.works_without_extra {
        report.note_small_gain();
    }
    Ok(report)
}

/// Fails unless the sorted `inputs` are the wheels of one release, and the real folder `output` spares them.
fn check(inputs: &[(Distribution, Source)], output: &Path, convention: &Convention) -> Result<()> {
    for (index, (distribution, source)) in inputs.iter().enumerate() {
        let (real, (first, _)) = (resolve(&source.path)?, &inputs[0]);
        let cause: String = if output.starts_with(&real)
            || real.starts_with(resolve(
                &output.join(convention.file_name(&distribution.stem)),
            )?) {
            return Err(Error::at(
                &source.path,
                "the host wheel has the same name, and would replace it",
            )
            .of_kind(ErrorKind::Occupied)
            .with_ways(&["Choose another output folder."]));
        } else if !distribution.devices(&convention.device_prefix).is_empty()
            || distribution
                .selector_prefix(&convention.device_prefix)
                .is_some()
        {
            "it is split already".into()
        } else if (escape(&distribution.name), &distribution.version)
            != (escape(&first.name), &first.version)
        {
            let cause = format!(
                "it does not belong to the release {} {}",
                first.name, first.version
            );
            return Err(Error::at(&source.path, cause).with_ways(&["Split one release at a time."]));
        } else if index > 0 && inputs[index - 1].0.tags == distribution.tags {
            "another wheel of the input has the same tags".into()
        } else {
            continue;
        };
        return Err(Error::at(&source.path, cause));
    }
    Ok(())
}

fn size_of(path: &Path) -> Result<u64> {
    if path.is_file() {
        return Ok(path.metadata().at(path)?.len());
    }
    Ok(Tree::new(path)?
        .inputs(None)?
        .iter()
        .map(|it| it.stat.size)
        .sum())
}
