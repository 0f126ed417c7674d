//! A manifest, whether it was read from `kpack.toml` or made by a program.

use super::databases::Databases;
use super::exclude::Excludes;
use super::families::Families;
use super::given::{Value, Values};
use super::settings::{DebugData, Method, Settings};
use crate::error::{At, Error, Result};
use crate::targets::{Pattern, Targets};
use kpack_format::archive::Compression;
use serde::Serialize;
use std::path::{Path, PathBuf};

/// What to split, and how to store and package it. The default is that of an empty `kpack.toml`.
///
/// ```
/// let mut config = kpack_build::Config::parse(r#"families.rdna3 = ["gfx110X-all"]"#)?;
/// config.set_targets("gfx11*,gfx90a".parse()?).set_archive_dir("lib64/kpack")?;
///
/// // The same family, without any TOML.
/// kpack_build::Config::default().add_family("rdna3", ["gfx110X-all"])?.add_exclude("bin/tests")?;
/// # Ok::<(), kpack_build::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub(super) targets: Targets,
    pub(super) exclude: Excludes,
    pub(crate) families: Families,
    pub(super) databases: Databases,
    /// The settings that are one word or number.
    pub(super) values: Values,
}

impl Config {
    /// The manifest's usual name.
    pub const FILE_NAME: &str = crate::paths::MANIFEST_NAME;

    /// Reads a manifest. An error points at its line.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = String::from_utf8(std::fs::read(path).at(path)?);
        let text = text.map_err(|_| {
            Error::settings("the file is not UTF-8 text")
                .with_ways(&["Save it as UTF-8."])
                .or_at(path)
        })?;
        Self::parse(&text).at(path)
    }

    /// Reads the `kpack.toml` in `folder` if there is one, and gives the default otherwise.
    pub fn discover(folder: impl AsRef<Path>) -> Result<Self> {
        match Self::find(folder.as_ref()) {
            Some(path) => Self::load(path),
            None => Ok(Self::default()),
        }
    }

    /// A dangling symlink counts, so that it is reported.
    pub(super) fn find(folder: &Path) -> Option<PathBuf> {
        let path = folder.join(Self::FILE_NAME);
        path.symlink_metadata().is_ok().then_some(path)
    }

    /// Reads the text of a manifest.
    pub fn parse(text: &str) -> Result<Self> {
        super::syntax::parse(text)
    }

    /// Gives the setting `name` a word or a number.
    pub(super) fn set(&mut self, name: &str, value: impl Serialize) -> Result<&mut Self> {
        let text = match serde_json::json!(value) {
            serde_json::Value::String(word) => word,
            other => other.to_string(),
        };
        let value = Value::new(text);
        Settings::check(name, &value)?;
        self.values.insert(name.to_owned(), value);
        Ok(self)
    }

    /// The targets to keep.
    pub fn targets(&self) -> &Targets {
        &self.targets
    }

    /// Keeps only `targets`, whatever the manifest says.
    pub fn set_targets(&mut self, targets: Targets) -> &mut Self {
        self.targets = targets;
        self
    }

    /// Chooses what becomes of GPU debug data, whatever the manifest says.
    pub fn set_debug(&mut self, debug: DebugData) -> &mut Self {
        self.set("debug", debug).expect("every choice is valid")
    }

    /// Puts the archives in `dir`, from the tree's root.
    pub fn set_archive_dir(&mut self, dir: &str) -> Result<&mut Self> {
        self.set("archive-dir", dir)
    }

    /// Stores code in this way, in place of the form that each bundle had.
    pub fn set_compression(&mut self, compression: Compression) -> Result<&mut Self> {
        match compression {
            Compression::Zstd { level } => {
                self.set("level", level)?.set("compression", Method::Zstd)
            }
            _ => self.set("compression", Method::None),
        }
    }

    /// Adds the package `name`, which holds these processors, globs or built-in families.
    pub fn add_family(
        &mut self,
        name: &str,
        members: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<&mut Self> {
        let mut families = self.families.clone();
        let family = families.declare(name).map_err(Error::settings)?;
        let mut is_empty = true;
        for member in members {
            let pattern = Pattern::parse(member.as_ref()).map_err(Error::settings)?;
            families
                .add_member(&family, pattern)
                .map_err(Error::settings)?;
            is_empty = false;
        }
        if is_empty {
            return Err(Error::settings(format!("the family `{name}` is empty")));
        }
        self.families = families;
        Ok(self)
    }

    /// Leaves the binaries fat that `glob` matches, from the tree's root.
    pub fn add_exclude(&mut self, glob: &str) -> Result<&mut Self> {
        self.exclude.add(glob).map_err(Error::settings)?;
        Ok(self)
    }

    /// Lets a preset, such as `rocblas`, decide before the patterns that are added later. Every preset applies
    /// in any case.
    pub fn add_database_preset(&mut self, name: &str) -> Result<&mut Self> {
        self.databases.add_preset(name).map_err(Error::settings)?;
        Ok(self)
    }

    /// Moves the files that `pattern` matches with their targets. It is a glob with `{target}` in it.
    pub fn add_database_pattern(&mut self, pattern: &str) -> Result<&mut Self> {
        self.databases
            .add_pattern(pattern)
            .map_err(Error::settings)?;
        Ok(self)
    }
}
