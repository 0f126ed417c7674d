//! Writes a report's file lists into a folder that other projects may use too.

use super::layout::Layout;
use super::planned::Part;
use super::writer::{Mode, TreeWriter};
use crate::config::HOST;
use crate::error::Result;
use crate::fs::resolve;
use crate::report::Report;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Writes the lists of the tree at `prefix`, which a run has left in `output`. Without a `record` in a
/// build folder, the lists have one of their own beside them.
pub(crate) fn write_file_lists(
    report: &Report,
    prefix: &str,
    [folder, output]: [&Path; 2],
    record: Option<PathBuf>,
    overwrite: bool,
) -> Result<()> {
    let (folder, output) = (resolve(folder)?, resolve(output)?);
    let layout = Layout::file_lists(&folder, &output, record);
    let mut writer = TreeWriter::open(layout, Mode { overwrite, dry_run: false })?;
    writer.plan(Vec::new(), &[(&HOST, Path::new(""))])?;

    // A package that has lost its code keeps an empty list, since the packaging still reads it.
    let mut lists: BTreeMap<_, _> =
        writer.earlier_files().into_iter().map(|it| (it, String::new())).collect();
    lists.extend(
        report.file_lists(prefix).into_iter().map(|(name, text)| (folder.join(name), text)),
    );
    lists
        .into_iter()
        .try_for_each(|(path, text)| writer.add_bytes(path, &Part::Data, text.as_bytes()))?;
    writer.finish().map(drop)
}
