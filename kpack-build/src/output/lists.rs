//! Writes a report's file lists into a folder that other projects may use too.

use super::layout::Layout;
use super::planned::Part;
use super::writer::TreeWriter;
use crate::config::Settings;
use crate::error::Result;
use crate::paths::resolve;
use crate::report::Report;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// One list of paths for each package.
pub(crate) struct FileLists<'a> {
    /// Where the lists go.
    pub folder: &'a Path,
    /// What each line begins with, such as `/usr`.
    pub prefix: &'a str,
    /// Where the run has left its output.
    pub output: &'a Path,
    /// For an install, a file in its build folder. Otherwise the record lies beside the lists.
    pub record: Option<PathBuf>,
}

impl FileLists<'_> {
    pub fn write(self, report: &Report, settings: &Settings) -> Result<()> {
        let folder = resolve(self.folder)?;
        let layout = Layout::file_lists(&folder, &resolve(self.output)?, self.record);
        let writer = TreeWriter::open_folder(layout, settings)?;

        // A package that has lost its code keeps an empty list, since the packaging still reads it.
        let mut lists = BTreeMap::new();
        for path in writer.earlier_files() {
            lists.insert(path, String::new());
        }
        for (name, text) in report.file_lists(self.prefix) {
            lists.insert(folder.join(name), text);
        }
        for (path, text) in lists {
            writer.add_bytes(path, &Part::Data, text.as_bytes())?;
        }
        writer.finish()?;
        Ok(())
    }
}
