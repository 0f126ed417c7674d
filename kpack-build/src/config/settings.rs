//! The settings of a run. Every front end gets them from [`Settings::resolve`].

use super::databases::Databases;
use super::exclude::Excludes;
use super::families::Families;
use super::given::{Given, Value, Values, is_true};
use super::manifest::Config;
use crate::error::{Error, Result};
use crate::targets::Targets;
use camino::{Utf8Component, Utf8Path};
use kpack_format::Marker;
use kpack_format::archive::Compression;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

const DEFAULT_LEVEL: i32 = 3;
pub(super) const LEVELS: RangeInclusive<i32> = -7..=22;

/// Everything that the user has chosen for one run. The fields that are serialised make up the
/// [`fingerprint`](Self::fingerprint), so only those that cannot change a file's bytes are skipped.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Settings {
    pub targets: Targets,
    pub exclude: Excludes,
    pub families: Families,
    pub databases: Databases,
    /// With `None`, the place of each binary decides.
    pub archive_dir: Option<PathBuf>,
    /// With `None`, each bundle keeps the form that it had.
    pub compression: Option<Method>,
    /// The zstd level.
    pub level: i32,
    /// `None` if nobody has chosen; see [`debug`](Self::debug).
    pub chosen_debug: Option<DebugData>,
    pub loading: Loading,
    /// Whether a binary that would stay fat, and is not excluded, is a failure.
    pub strict: bool,
    /// Whether files may be replaced that no earlier run is known to have written.
    #[serde(skip)]
    pub overwrite: bool,
    #[serde(skip)]
    pub dry_run: bool,
    /// The folder for the lists of each package's files.
    #[serde(skip)]
    pub file_lists: Option<PathBuf>,
}

impl Settings {
    pub fn resolve(given: &Given) -> Result<Self> {
        let settings = Self::read(&given.manifest, Unread(given.values()))?;
        log::debug!("settings: {}", serde_json::json!(settings));
        Ok(settings)
    }

    /// Fails unless `value` suits the setting `name`.
    pub(super) fn check(name: &str, value: &Value) -> Result<()> {
        let values = Values::from([(name.to_owned(), value.clone())]);
        Self::read(&Config::default(), Unread(values)).map(drop)
    }

    fn read(manifest: &Config, mut values: Unread) -> Result<Self> {
        let mut exclude = manifest.exclude.clone();
        if !values.switch_or("enable", true) {
            exclude.add("**").map_err(Error::settings)?;
        }
        let mut databases = manifest.databases.clone();
        if values.switch_or("presets", true) {
            databases.add_all_presets();
        }
        let targets = values.parse("targets", |list| manifest.families.targets(list))?;
        let level = values.parse("level", parse_level)?;
        let compression = values.parse("compression", Method::parse)?;

        let mut loading = Loading::Resolver;
        let keeps_resolver = values.switch("compat");
        if values.switch("assume-runtime") {
            loading = if keeps_resolver {
                Loading::Either
            } else {
                Loading::Runtime
            };
        }
        let settings = Self {
            targets: targets.unwrap_or_else(|| manifest.targets.clone()),
            exclude,
            families: manifest.families.clone(),
            databases,
            archive_dir: values.parse("archive-dir", parse_archive_dir)?,
            compression: compression.or(level.map(|_| Method::Zstd)),
            level: level.unwrap_or(DEFAULT_LEVEL),
            chosen_debug: values.parse("debug", DebugData::from_str)?,
            loading,
            strict: values.switch("strict"),
            overwrite: values.switch("overwrite"),
            dry_run: values.switch("dry-run"),
            file_lists: values.path("file-lists"),
        };
        values.refuse_rest()?;
        Ok(settings)
    }

    pub fn debug(&self) -> DebugData {
        self.chosen_debug.unwrap_or_default()
    }

    /// How code is stored wherever it is compressed.
    pub fn zstd(&self) -> Compression {
        Compression::Zstd { level: self.level }
    }

    /// Text that differs whenever a binary would be split in another way.
    pub fn fingerprint(&self) -> String {
        crate::fs::key(&(
            env!("CARGO_PKG_VERSION"),
            kpack_wire::descriptor::MAGIC,
            self,
        ))
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::read(&Config::default(), Unread(Values::new()))
            .expect("no value is given, so none is wrong")
    }
}

/// The given values that no setting has taken yet.
struct Unread(Values);

impl Unread {
    fn parse<T>(&mut self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        self.0
            .remove(name)
            .map(|value| value.parse(parse))
            .transpose()
    }

    fn path(&mut self, name: &str) -> Option<PathBuf> {
        Some(self.0.remove(name)?.text.into())
    }

    fn switch(&mut self, name: &str) -> bool {
        self.switch_or(name, false)
    }

    fn switch_or(&mut self, name: &str, default: bool) -> bool {
        match self.0.remove(name) {
            Some(value) => is_true(&value.text.to_string_lossy()),
            None => default,
        }
    }

    /// A front end that misspells a name must not be ignored.
    fn refuse_rest(self) -> Result<()> {
        match self.0.keys().next() {
            Some(name) => Err(Error::settings(format!("there is no setting `{name}`"))),
            None => Ok(()),
        }
    }
}

/// What finds the archives of the split binaries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) enum Loading {
    /// The resolver. A binary that cannot have one stays fat.
    Resolver,
    /// The HIP runtime, which is assumed to have kpack.
    Runtime,
    /// The resolver, from archives that a HIP with kpack can read too.
    Either,
}

/// By default, each bundle keeps the form that it had. "zstd" saves disk, but "none" gives the smallest
/// xz-compressed deb or rpm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Method {
    Zstd,
    None,
}

impl Method {
    fn parse(text: &str) -> Result<Self> {
        parse_word(text, "zstd or none")
    }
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
        parse_word(text, "keep, strip or separate")
    }
}

/// Reads one of the `choices`, in any letter case.
fn parse_word<T: for<'de> Deserialize<'de>>(text: &str, choices: &str) -> Result<T> {
    let word = text.trim().to_ascii_lowercase();
    let parsed: Result<T, serde::de::value::Error> = T::deserialize(word.into_deserializer());
    parsed.map_err(|_| Error::settings(format!("{text:?} is not {choices}")))
}

fn parse_level(text: &str) -> Result<i32> {
    match text.parse() {
        Ok(level) if LEVELS.contains(&level) => Ok(level),
        _ => Err(Error::settings(format!(
            "the level must be from {} to {}",
            LEVELS.start(),
            LEVELS.end()
        ))),
    }
}

fn parse_archive_dir(text: &str) -> Result<PathBuf> {
    let text = text.trim().replace('\\', "/");
    let refuse = |rule: &str| Error::settings(format!("the archive folder {text:?} must {rule}"));
    if text.contains([':', '\0']) || text.contains(Marker::PLACEHOLDER) {
        return Err(refuse("not hold `:` or `@GFXARCH@`"));
    }
    let mut dir = PathBuf::new();
    for component in Utf8Path::new(&text).components() {
        match component {
            Utf8Component::Normal(name) => dir.push(name),
            Utf8Component::CurDir => {}
            _ => return Err(refuse("be a path inside the tree, such as lib/kpack")),
        }
    }
    Ok(dir)
}
