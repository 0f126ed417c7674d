//! Sizes, counts and tables, as every summary prints them.

use crate::error::OneLine;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

/// A summary lists at most this many files. The JSON report lists all.
const MAX_LISTED: usize = 10;

pub(crate) fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().si().to_string()
}

/// "1 binary", "2 binaries".
pub(crate) fn count(number: usize, noun: &str) -> String {
    match (number, noun.strip_suffix('y')) {
        (1, _) => format!("1 {noun}"),
        (_, Some(stem)) => format!("{number} {stem}ies"),
        (_, None) => format!("{number} {noun}s"),
    }
}

/// Writes indented rows with aligned columns. Those in `numeric` are aligned to the right.
pub(crate) fn table<const N: usize>(
    f: &mut Formatter<'_>,
    rows: &[[String; N]],
    numeric: &[usize],
) -> fmt::Result {
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: [usize; N] = std::array::from_fn(width);
    for row in rows {
        let cells =
            row.iter()
                .map(OneLine)
                .zip(widths)
                .enumerate()
                .map(|(column, (cell, width))| {
                    if numeric.contains(&column) {
                        format!("  {cell:>width$}")
                    } else {
                        format!("  {cell:width$}")
                    }
                });
        writeln!(f, "{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}

/// Writes each of `lines`, indented.
pub(crate) fn list(
    f: &mut Formatter<'_>,
    lines: impl IntoIterator<Item = impl fmt::Display>,
) -> fmt::Result {
    for line in lines {
        writeln!(f, "  {}", OneLine(line))?;
    }
    Ok(())
}

/// A table of at most [`MAX_LISTED`] rows.
pub(crate) fn short_table<const N: usize>(
    f: &mut Formatter<'_>,
    rows: &[[String; N]],
    numeric: &[usize],
) -> fmt::Result {
    table(f, &rows[..rows.len().min(MAX_LISTED)], numeric)?;
    match rows.len().saturating_sub(MAX_LISTED) {
        0 => Ok(()),
        more => writeln!(f, "  and {more} more (--json lists them)"),
    }
}

/// Files with their sizes, the largest first. Where a folder has many with one remark, a row stands
/// for them all.
#[derive(Default)]
pub(crate) struct FileList {
    /// The names and sizes, by folder and remark.
    groups: BTreeMap<(String, String), Vec<(String, u64)>>,
}

impl FileList {
    /// A folder with up to this many files has a row for each.
    const MAX_UNGROUPED: usize = 2;

    /// `path` has `/` between its parts.
    pub fn add(&mut self, path: &str, bytes: u64, remark: &str) {
        // A database may have a folder for each GPU, and those make one row too.
        let before_gpu = path.find("gfx").map_or(path, |start| &path[..start]);
        let folder = before_gpu.rfind('/').map_or("./", |end| &path[..=end]);
        let group = self
            .groups
            .entry((folder.to_owned(), remark.to_owned()))
            .or_default();
        group.push((path.to_owned(), bytes));
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    /// "3.5 MB in 2 files".
    pub fn total(&self) -> String {
        let files = || self.groups.values().flatten();
        let bytes = files().map(|(_, bytes)| bytes).sum();
        format!("{} in {}", size(bytes), count(files().count(), "file"))
    }
}

impl fmt::Display for FileList {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut rows = Vec::new();
        for ((folder, remark), files) in &self.groups {
            if files.len() > Self::MAX_UNGROUPED {
                let bytes: u64 = files.iter().map(|(_, bytes)| bytes).sum();
                rows.push((
                    bytes,
                    format!("{folder} ({})", count(files.len(), "file")),
                    remark,
                ));
            } else {
                rows.extend(
                    files
                        .iter()
                        .map(|(path, bytes)| (*bytes, path.clone(), remark)),
                );
            }
        }
        rows.sort_by_key(|&(bytes, ..)| Reverse(bytes));
        let rows: Vec<_> = rows
            .into_iter()
            .map(|(bytes, name, remark)| [name, size(bytes), remark.clone()])
            .collect();
        short_table(f, &rows, &[1])
    }
}

/// `names` with `separator` between them.
pub(crate) fn joined(
    names: impl IntoIterator<Item = impl fmt::Display>,
    separator: &str,
) -> String {
    names
        .into_iter()
        .map(|name| name.to_string())
        .collect::<Vec<_>>()
        .join(separator)
}
