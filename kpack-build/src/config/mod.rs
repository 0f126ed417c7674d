//! The settings that `kpack.toml` holds.

mod builtin;
mod databases;
mod exclude;
mod families;
mod manifest;
mod packages;
mod targets;

pub(crate) use databases::Databases;
#[cfg(feature = "cli")]
pub(crate) use databases::presets;
pub(crate) use exclude::Excludes;
pub(crate) use families::{Families, HOST};
pub(crate) use packages::Coverage;
pub use targets::Targets;

use crate::error::{At, Error, Result};
use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
use kpack_format::Marker;
use kpack_format::archive::Compression;
use std::path::Path;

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
    pub(crate) compression: Compression,
    pub(crate) families: Families,
    pub(crate) databases: Databases,
    /// The manifest that it came from.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only installs need it"))]
    text: String,
}

const DEFAULT_LEVEL: i32 = 3;

impl Default for Config {
    fn default() -> Self {
        Self {
            targets: Targets::default(),
            exclude: Excludes::default(),
            archive_dir: None,
            compression: Compression::Zstd { level: DEFAULT_LEVEL },
            families: Families::default(),
            databases: Databases::default(),
            text: String::new(),
        }
    }
}

impl Config {
    /// The manifest's usual name.
    pub const FILE_NAME: &str = "kpack.toml";

    /// Reads a manifest. An error points at its line.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = String::from_utf8(std::fs::read(path).at(path)?);
        let text = text.map_err(|_| Error::at(path, "it is not UTF-8 text; save it as UTF-8"))?;
        Self::parse(&text).at(path)
    }

    /// Reads the `kpack.toml` in `folder` if there is one, and gives the default otherwise.
    pub fn discover(folder: impl AsRef<Path>) -> Result<Self> {
        let path = folder.as_ref().join(Self::FILE_NAME);
        if path.symlink_metadata().is_ok() { Self::load(path) } else { Ok(Self::default()) }
    }

    /// Reads the text of a manifest.
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self { text: text.to_owned(), ..manifest::parse(text)? })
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

    /// Puts the archives in `dir`, from the tree's root.
    pub fn set_archive_dir(&mut self, dir: &str) -> Result<&mut Self> {
        self.archive_dir = Some(archive_dir(dir).map_err(Error::new)?);
        Ok(self)
    }

    pub(crate) fn exclude_all(&mut self) {
        self.exclude.add("**").expect("it is a glob");
    }

    /// Text that differs whenever a binary would be split in another way.
    #[cfg(feature = "cli")]
    pub(crate) fn fingerprint(&self) -> String {
        let targets: Vec<_> = self.targets.0.iter().map(|pattern| &pattern.text).collect();
        format!(
            "{:?}",
            (env!("CARGO_PKG_VERSION"), &self.text, targets, &self.archive_dir, self.exclude.len())
        )
    }

    pub(crate) fn archive_dir(&self) -> &Utf8Path {
        self.archive_dir.as_deref().unwrap_or("lib/kpack".into())
    }
}

fn archive_dir(text: &str) -> Result<Utf8PathBuf, String> {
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

/// A hint that names the valid word nearest to `word`.
fn suggest<'a>(word: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let word = word.to_lowercase();
    let nearest =
        valid.into_iter().min_by_key(|it| strsim::damerau_levenshtein(&word, &it.to_lowercase()));
    nearest.map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default()
}

/// Whether a CMake or environment variable is on.
pub(crate) fn is_true(value: &str) -> bool {
    let value = value.trim().to_ascii_uppercase();
    !["", "0", "OFF", "NO", "FALSE", "N", "IGNORE"].contains(&value.as_str())
        && !value.ends_with("NOTFOUND")
}

/// Whether `key` names a built-in family and not one processor.
#[cfg(feature = "cli")]
pub(crate) fn is_family(key: &str) -> bool {
    builtin::members(key).is_some()
}
