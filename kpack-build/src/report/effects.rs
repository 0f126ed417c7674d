//! What any command that writes has done besides its own work.

use super::text::{count, list};
use crate::error::OneLine;
use serde::Serialize;
use std::fmt;
use std::path::PathBuf;

/// What a run did to the output besides writing its files, or would do in a dry run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SideEffects {
    /// Whether nothing was written or removed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// The files of earlier runs that were removed from the output.
    #[serde(
        skip_serializing_if = "Vec::is_empty",
        serialize_with = "super::data::paths"
    )]
    pub stale: Vec<PathBuf>,
    /// What could not be kept or recorded, such as an extended attribute.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl SideEffects {
    /// The word for what the run has `done`, or for what it `would` do.
    pub(crate) fn verb<'a>(&self, done: &'a str, would: &'a str) -> &'a str {
        if self.dry_run { would } else { done }
    }
}

impl fmt::Display for SideEffects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.stale.is_empty() {
            let verb = self.verb("Removed", "Would remove");
            writeln!(
                f,
                "{verb} {} of earlier runs:",
                count(self.stale.len(), "file")
            )?;
            list(f, self.stale.iter().map(|path| path.display()))?;
        }
        for warning in &self.warnings {
            writeln!(f, "Note: {}.", OneLine(warning))?;
        }
        Ok(())
    }
}
