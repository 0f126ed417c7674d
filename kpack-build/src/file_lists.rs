//! One list of installed paths per package, for `debian/*.install` and RPM's `%files -f`.

use crate::engine::staged;
use crate::error::Result;
use crate::input::portable;
use crate::report::Report;
use std::path::Path;

impl Report {
    /// Writes `<package>.list` into `folder` for each package. Its lines are the package's files, each
    /// after `prefix`, such as `/usr`.
    pub(crate) fn write_file_lists(&self, folder: impl AsRef<Path>, prefix: &str) -> Result<()> {
        // A package that has lost its code keeps its list, since the packaging still reads it.
        for path in
            folder.as_ref().read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
        {
            let is_current =
                self.packages.iter().any(|it| path.ends_with(format!("{}.list", it.name)));
            let is_ours = || {
                std::fs::read_to_string(&path)
                    .is_ok_and(|text| text.lines().any(|it| it.ends_with(".kpack")))
            };
            if path.extension().is_some_and(|it| it == "list")
                && !is_current
                && path.is_file()
                && is_ours()
            {
                staged::write_if_changed(&path, b"")?;
            }
        }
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
