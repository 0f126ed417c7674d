//! The settings that `kpack.toml` holds.

use super::databases::Databases;
use super::exclude::Excludes;
use super::families::Families;
use super::targets::{Pattern, Targets};
use crate::error::{Error, Result};
use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
use kpack_format::Marker;
use kpack_format::archive::Compression;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use std::str::FromStr;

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
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) targets: Targets,
    pub(crate) exclude: Excludes,
    /// With `None`, the front end chooses.
    pub(crate) archive_dir: Option<Utf8PathBuf>,
    /// With `None`, each bundle keeps the form that it had.
    pub(crate) compression: Option<Compression>,
    /// The zstd level.
    pub(crate) level: i32,
    /// With `None`, the front end chooses.
    pub(crate) debug: Option<DebugData>,
    pub(crate) families: Families,
    pub(crate) databases: Databases,
    /// The text of the manifest, from which an install can tell that the settings have changed.
    pub(super) text: String,
}

/// What becomes of the debug data inside GPU code objects, which no `strip` of the host binary reaches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DebugData {
    /// It stays in the archives.
    #[default]
    Keep,
    /// It is removed.
    Strip,
    /// It is removed, and each package gets a `-debug` package with the whole objects.
    Separate,
}

impl FromStr for DebugData {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let word = text.trim().to_ascii_lowercase();
        Self::deserialize(word.as_str().into_deserializer()).map_err(
            |_: serde::de::value::Error| {
                Error::settings(format!("{text:?} is not keep, strip or separate"))
            },
        )
    }
}

pub(super) const DEFAULT_LEVEL: i32 = 3;
pub(super) const LEVELS: RangeInclusive<i32> = -7..=22;

pub(super) fn check_level(level: i32) -> Result<i32, String> {
    match LEVELS.contains(&level) {
        true => Ok(level),
        false => Err(format!("the level must be from {} to {}", LEVELS.start(), LEVELS.end())),
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            targets: Targets::default(),
            exclude: Excludes::default(),
            archive_dir: None,
            compression: None,
            level: DEFAULT_LEVEL,
            debug: None,
            families: Families::default(),
            databases: Databases::default(),
            text: String::new(),
        }
    }
}

impl Config {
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
        self.debug = Some(debug);
        self
    }

    /// Puts the archives in `dir`, from the tree's root.
    pub fn set_archive_dir(&mut self, dir: &str) -> Result<&mut Self> {
        self.archive_dir = Some(archive_dir(dir).map_err(Error::settings)?);
        Ok(self)
    }

    /// Stores code in this way, in place of the form that each bundle had.
    pub fn set_compression(&mut self, compression: Compression) -> Result<&mut Self> {
        if let Compression::Zstd { level } = compression {
            self.level = check_level(level).map_err(Error::settings)?;
        }
        self.compression = Some(compression);
        Ok(self)
    }

    /// Adds the package `name`, which holds these processors, globs or built-in families.
    pub fn add_family(
        &mut self,
        name: &str,
        members: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<&mut Self> {
        let members = members.into_iter().map(|it| Pattern::parse(it.as_ref()));
        let members = members.collect::<Result<Vec<_>, _>>().map_err(Error::settings)?;
        if members.is_empty() {
            return Err(Error::settings(format!("the family `{name}` is empty")));
        }
        let mut families = self.families.clone();
        let family = families.declare(name).map_err(Error::settings)?;
        members
            .into_iter()
            .try_for_each(|it| families.add_member(&family, it))
            .map_err(Error::settings)?;
        self.families = families;
        Ok(self)
    }

    /// Leaves the binaries fat that `glob` matches, from the tree's root.
    pub fn add_exclude(&mut self, glob: &str) -> Result<&mut Self> {
        self.exclude.add(glob).map_err(Error::settings)?;
        Ok(self)
    }

    /// Moves the per-target files of one of AMD's libraries, such as `rocblas`, with their targets.
    pub fn add_database_preset(&mut self, name: &str) -> Result<&mut Self> {
        self.databases.add_preset(name).map_err(Error::settings)?;
        Ok(self)
    }

    /// Moves the files that `pattern` matches with their targets. It is a glob with `{target}` in it.
    pub fn add_database_pattern(&mut self, pattern: &str) -> Result<&mut Self> {
        self.databases.add_pattern(pattern).map_err(Error::settings)?;
        Ok(self)
    }

    /// Text that differs whenever a binary would be split in another way.
    pub(crate) fn fingerprint(&self) -> String {
        let targets: Vec<_> = self.targets.0.iter().map(|pattern| &pattern.text).collect();
        let archive_dir = self.archive_dir.as_ref().map(|dir| dir.as_str());
        let excludes: Vec<_> = self.exclude.patterns().collect();
        crate::fs::key(&(
            env!("CARGO_PKG_VERSION"),
            kpack_wire::descriptor::MAGIC,
            &self.text,
            targets,
            archive_dir,
            excludes,
            self.debug,
        ))
    }
}

pub(super) fn archive_dir(text: &str) -> Result<Utf8PathBuf, String> {
    let text = text.trim().replace('\\', "/");
    if text.contains([':', '\0']) || text.contains(Marker::PLACEHOLDER) {
        return Err(format!("the archive folder {text:?} must not hold `:` or `@GFXARCH@`"));
    }
    let components = Utf8Path::new(&text).components().filter(|it| *it != Utf8Component::CurDir);
    if !components.clone().all(|component| matches!(component, Utf8Component::Normal(_))) {
        return Err(format!(
            "the archive folder {text:?} must be a path inside the tree, such as lib/kpack"
        ));
    }
    Ok(components.collect())
}
