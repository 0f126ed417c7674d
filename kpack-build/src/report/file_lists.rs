//! One list of installed paths per package, for `debian/*.install` and RPM's `%files -f`.

use super::data::Report;
use crate::paths::portable;
use std::collections::BTreeMap;
use std::path::PathBuf;

impl Report {
    /// The name `<package>.list` and the text of each package's list. Its lines are the package's
    /// files, each after `prefix`, such as `/usr`.
    pub(crate) fn file_lists(&self, prefix: &str) -> BTreeMap<PathBuf, String> {
        let line = |file: &PathBuf| match file.has_root() {
            true => pattern(&file.to_string_lossy()) + "\n",
            false => {
                pattern(&format!(
                    "{}/{}",
                    prefix.trim_end_matches('/'),
                    portable(file)
                )) + "\n"
            }
        };
        let lists = self.packages.iter().map(|it| {
            (
                format!("{}.list", it.name).into(),
                it.files.iter().map(line).collect(),
            )
        });
        lists.collect()
    }
}

/// A path as a line for debhelper and rpm. Both read globs but quote differently, so `?` replaces any special
/// character.
fn pattern(path: &str) -> String {
    let acts =
        |c: char| c.is_ascii_whitespace() || c.is_ascii_control() || "\"'\\*[]{}$%`".contains(c);
    path.replace(acts, "?")
        .replace(char::REPLACEMENT_CHARACTER, "*")
}
