//! The lines that a build script prints for Cargo.

use crate::error::{At, Error, OneLine, Result};
use std::fmt::Display;
use std::path::Path;

#[derive(Clone, Debug, Default)]
pub(super) struct Directives {
    pub silent: bool,
}

impl Directives {
    pub fn print(&self, directive: &str, value: impl Display) -> Result<()> {
        let value = value.to_string();
        // Cargo has no quoting, and would obey whatever followed a line break.
        if value.contains(['\n', '\r']) {
            return Err(Error::at(
                value,
                "Cargo cannot be given a name with a line break",
            ));
        }
        if self.silent {
            Ok(())
        } else {
            crate::console::print(format!("cargo::{directive}={value}\n"))
        }
    }

    pub fn warn(&self, text: impl Display) -> Result<()> {
        self.print("warning", OneLine(text))
    }

    /// Reads a variable, and has Cargo watch it. An empty one is unset.
    pub fn variable(&self, name: &str) -> Option<String> {
        // If standard output is closed, a later line reports that.
        let _ = self.print("rerun-if-env-changed", name);
        std::env::var(name).ok().filter(|value| !value.is_empty())
    }

    /// Makes Cargo watch `path`. Cargo watches a folder recursively, so for one that holds the build, its other
    /// entries are watched one by one.
    pub fn watch(&self, path: &Path) -> Result<()> {
        let out_dir = super::folders::out_dir()?;
        let holds_build = |path: &Path| {
            path.canonicalize()
                .is_ok_and(|it| out_dir.canonicalize().is_ok_and(|out| out.starts_with(it)))
        };
        if !holds_build(path) {
            return self.print("rerun-if-changed", path.display());
        }
        for entry in path.read_dir().at(path)? {
            let entry = entry.at(path)?.path();
            if !holds_build(&entry) && !entry.ends_with(".git") && entry.exists() {
                self.print("rerun-if-changed", entry.display())?;
            }
        }
        Ok(())
    }

    /// For the build scripts of dependent crates, as `DEP_<links>_<key>`.
    pub fn metadata(&self, key: &str, value: impl Display) -> Result<()> {
        match std::env::var_os("CARGO_MANIFEST_LINKS") {
            Some(_) => self.print("metadata", format_args!("{key}={value}")),
            None => Ok(()),
        }
    }
}
