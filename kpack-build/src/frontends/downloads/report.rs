//! What a run that writes downloads did.

use super::index::{DownloadIndex, ProcessorDownloads};
use crate::error::OneLine;
use crate::report::text::{count, joined, size, table};
use crate::report::{Report, SideEffects};
use kpack_format::Processor;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

/// What [`Packer::split_to_downloads`](crate::Packer::split_to_downloads) wrote. Its `Display` is the summary that
/// the command line prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Downloads {
    /// The files of the packages, and those that each GPU needs.
    pub index: DownloadIndex,
    /// The names of the index and of the installers.
    pub other_files: Vec<String>,
    /// What became of each file of the tree. A merge has no such report.
    pub contents: Option<Report>,
    /// What else the run did.
    #[serde(flatten)]
    pub effects: SideEffects,
}

impl Downloads {
    fn fmt_users(&self, f: &mut Formatter<'_>) -> fmt::Result {
        // The GPUs that everything runs on come first.
        let mut groups = BTreeMap::<(bool, String), (&ProcessorDownloads, Vec<&Processor>)>::new();
        for (gpu, downloads) in &self.index.processors {
            let packages = joined(self.index.needed_by(downloads).map(|it| &it.package), " + ");
            let (_, gpus) = groups
                .entry((!downloads.complete, packages))
                .or_insert((downloads, Vec::new()));
            gpus.push(gpu);
        }
        if groups.is_empty() {
            return Ok(());
        }
        let mut rows = vec![["", "download", "installed", ""].map(String::from)];
        for ((is_partial, packages), (downloads, gpus)) in groups {
            let gpus = joined(gpus, " ") + if is_partial { " (only in part)" } else { "" };
            rows.push([
                packages,
                size(downloads.bytes),
                size(downloads.installed_bytes),
                gpus,
            ]);
        }
        writeln!(f, "The owner of each GPU gets:")?;
        table(f, &rows, &[1, 2])
    }
}

impl Display for Downloads {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(contents) = &self.contents {
            contents.fmt_files(f)?;
            writeln!(f)?;
        }
        let files = &self.index.files;
        let verb = self.effects.verb("Wrote", "Would write");
        writeln!(
            f,
            "{verb} {} and {}:",
            joined(&self.other_files, ", "),
            count(files.len(), "download")
        )?;
        let rows = files
            .iter()
            .map(|download| [download.file.clone(), size(download.bytes)]);
        table(f, &rows.collect::<Vec<_>>(), &[1])?;
        writeln!(
            f,
            "The installer replaces earlier releases of `{}`.",
            OneLine(&self.index.product)
        )?;
        self.fmt_users(f)?;
        if let Some(contents) = &self.contents {
            contents.fmt_notes(f)?;
        }
        self.effects.fmt(f)
    }
}
