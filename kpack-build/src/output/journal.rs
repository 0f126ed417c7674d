//! Keeps the record correct if a run is killed. A run first lists in a journal what it is about to write and
//! remove. The next run checks that list against the files, and updates the record.

use super::layout::Layout;
use super::record::{Record, journal_of};
use crate::error::{At, Result};
use crate::fs::RECORD;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub(super) struct Journal {
    file: PathBuf,
    record: Option<PathBuf>,
    /// False in a dry run, and once a write has been refused.
    may_write: bool,
    /// Whether the output has changed in a way that only the journal tells.
    is_needed: bool,
    pub note: Option<String>,
}

impl Journal {
    /// Opens the journal, and returns the record too, updated with what an interrupted run wrote.
    pub fn open(layout: &Layout, dry_run: bool) -> Result<(Self, Record)> {
        let mut record = Record::new(&layout.output);
        // An output with no record has a journal inside it, only while a run is unfinished.
        let mut file = journal_of(&layout.output.join(RECORD));
        if let Some(record_file) = &layout.record {
            record = Record::read(record_file, &layout.output).unwrap_or(record);
            file = journal_of(record_file);
        }
        let interrupted = Record::read(&file, &layout.output);
        let mut journal = Self {
            file,
            record: layout.record.clone(),
            may_write: !dry_run,
            is_needed: interrupted.is_some(),
            note: None,
        };
        if let Some(interrupted) = interrupted {
            log::debug!(
                "{}: an earlier run was interrupted",
                layout.output.display()
            );
            // In place, some temporary files are still needed to finish hard links. They are swept later.
            record.recover(interrupted, !dry_run && !layout.is_in_place())?;
            if journal.record.is_some() {
                journal.commit(Some(&record))?;
            }
        }
        Ok((journal, record))
    }

    fn write(&mut self, record: &Record, file: &Path) -> Result<()> {
        if !self.may_write {
            return Ok(());
        }
        let Err(error) = record.write(file) else {
            return Ok(());
        };
        if !matches!(
            error.kind(),
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem
        ) {
            return Err(error).at(file);
        }
        // The user may write to the output, and not to the folder around it.
        self.may_write = false;
        if let Some(record_file) = &self.record {
            self.note = Some(format!(
                "the record {} cannot be written, so a later run may need --overwrite",
                record_file.display()
            ));
        }
        Ok(())
    }

    /// Announces the folders that the run is about to create and to fill with temporary files.
    pub fn announce_folders(&mut self, planned: &Record) -> Result<()> {
        if self.record.is_some() {
            self.write(planned, &self.file.clone())?;
        }
        Ok(())
    }

    /// Announces the files that the run is about to publish and, if it `removes` any, those too.
    pub fn announce_files(&mut self, planned: &Record, removes: bool) -> Result<()> {
        if self.record.is_some() || removes {
            self.write(planned, &self.file.clone())?;
            self.is_needed = true;
        }
        Ok(())
    }

    /// Ends the run, with the record if that has changed.
    pub fn commit(&mut self, record: Option<&Record>) -> Result<()> {
        if let Some(record) = record
            && let Some(file) = self.record.clone()
        {
            self.write(record, &file)?;
        }
        self.is_needed = false;
        Ok(())
    }

    /// Removes the journal, unless a later run needs it.
    pub fn close(&mut self) {
        if self.may_write && !self.is_needed {
            Record::remove(&self.file);
            self.may_write = false;
        }
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.close();
    }
}
