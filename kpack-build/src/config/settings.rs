//! The settings that `kpack.toml` holds.

use super::databases::Databases;
use super::exclude::Excludes;
use super::families::Families;
use super::targets::Targets;
use crate::error::{Error, Result};
use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
use kpack_format::Marker;
use kpack_format::archive::Compression;

/// What to split, and how to store and package it. The default is that of an empty `kpack.toml`.
///
/// ```
/// let mut config = kpack_build::Config::parse(r#"families.rdna3 = ["gfx110X-all"]"#)?;
/// config.set_targets("gfx11*,gfx90a".parse()?).set_archive_dir("lib64/kpack")?;
/// # Ok::<(), kpack_build::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) targets: Targets,
    pub(crate) exclude: Excludes,
    /// `None` leaves it to the front end.
    pub(crate) archive_dir: Option<Utf8PathBuf>,
    /// `None` leaves it to what each binary's HIP can read.
    pub(crate) compression: Option<Compression>,
    /// The zstd level.
    pub(crate) level: i32,
    pub(crate) families: Families,
    pub(crate) databases: Databases,
    /// The manifest that it came from.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only installs need it"))]
    pub(super) text: String,
}

pub(super) const DEFAULT_LEVEL: i32 = 3;

impl Default for Config {
    fn default() -> Self {
        Self {
            targets: Targets::default(),
            exclude: Excludes::default(),
            archive_dir: None,
            compression: None,
            level: DEFAULT_LEVEL,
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

    /// Puts the archives in `dir`, from the tree's root.
    pub fn set_archive_dir(&mut self, dir: &str) -> Result<&mut Self> {
        self.archive_dir = Some(archive_dir(dir).map_err(Error::new)?);
        Ok(self)
    }

    /// Text that differs whenever a binary would be split in another way.
    #[cfg(feature = "cli")]
    pub(crate) fn fingerprint(&self) -> String {
        let targets: Vec<_> = self.targets.0.iter().map(|pattern| &pattern.text).collect();
        let archive_dir = self.archive_dir.as_ref().map(|dir| dir.as_str());
        let excludes: Vec<_> = self.exclude.patterns().collect();
        crate::fs::key(&(env!("CARGO_PKG_VERSION"), &self.text, targets, archive_dir, excludes))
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
