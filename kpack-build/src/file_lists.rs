//! One list of installed paths per package, for `debian/*.install` and RPM's `%files -f`.

use crate::engine::staged;
use crate::error::Result;
use crate::input::portable;
use crate::report::Report;
use std::path::Path;

impl Report {
    /// Writes `<package>.list` into `folder` for each package. Its lines are the package's files, each
    /// after `prefix`, such as `/usr`.
    pub fn write_file_lists(&self, folder: impl AsRef<Path>, prefix: &str) -> Result<()> {
        self.packages.iter().try_for_each(|package| {
            let line = |file: &std::path::PathBuf| match file.has_root() {
                true => pattern(&file.to_string_lossy()),
                false => pattern(&format!("{}/{}", prefix.trim_end_matches('/'), portable(file))),
            };
            let text: String = package.files.iter().map(|file| line(file) + "\n").collect();
            staged::write_if_changed(
                &folder.as_ref().join(format!("{}.list", package.name)),
                text.as_bytes(),
            )
        })
    }
}

/// Both tools read globs, and they share no way to quote. `?` stands for what either would act on.
fn pattern(path: &str) -> String {
    let acts =
        |c: char| c.is_ascii_whitespace() || c.is_ascii_control() || "\"'\\*[]{}$%`".contains(c);
    path.replace(acts, "?").replace(char::REPLACEMENT_CHARACTER, "*")
}
