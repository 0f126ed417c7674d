//! What a front end hands over: the raw value of each setting, by the setting's name.

use super::manifest::Config;
use crate::error::{Error, Result};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// The settings that build scripts and `cargo kpack` read from the environment, each as
/// `KPACK_<NAME>`.
const VARIABLES: &[&str] = &[
    "enable",
    "config",
    "archive-dir",
    "debug",
    "assume-runtime",
    "compat",
];

/// The name of each of those settings, and its variable.
pub(crate) fn variables() -> impl Iterator<Item = (&'static str, String)> {
    VARIABLES.iter().map(|&name| {
        (
            name,
            format!("KPACK_{}", name.to_uppercase().replace('-', "_")),
        )
    })
}

/// The setting that names the manifest.
const MANIFEST: &str = "config";

/// Whether a CMake or environment variable is on.
pub(crate) fn is_true(value: &str) -> bool {
    let value = value.trim().to_ascii_uppercase();
    let is_false = ["", "0", "OFF", "NO", "FALSE", "N", "IGNORE"].contains(&value.as_str());
    !is_false && !value.ends_with("NOTFOUND")
}

#[derive(Clone, Debug)]
pub(super) struct Value {
    pub text: OsString,
    /// The flag or variable that the user typed, for an error to name.
    origin: Option<String>,
}

impl Value {
    pub fn new(text: impl Into<OsString>) -> Self {
        Self {
            text: text.into(),
            origin: None,
        }
    }

    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let parsed = match self.text.to_str() {
            Some(text) => parse(text),
            None => Err(Error::settings("it is not UTF-8 text")),
        };
        match &self.origin {
            Some(origin) => parsed.map_err(|error| error.or_at(origin)),
            None => parsed,
        }
    }
}

pub(super) type Values = BTreeMap<String, Value>;

/// The input of [`Settings::resolve`](super::Settings::resolve). What the user has set overrides the
/// manifest, which overrides the front end's defaults.
#[derive(Clone, Debug, Default)]
pub(crate) struct Given {
    overrides: Values,
    pub manifest: Config,
    defaults: Values,
}

impl Given {
    pub fn new(manifest: Config) -> Self {
        Self {
            manifest,
            ..Self::default()
        }
    }

    /// Gives the setting `name`, in place of any earlier value.
    pub fn set(&mut self, name: &str, text: impl Into<OsString>) {
        self.overrides.insert(name.to_owned(), Value::new(text));
    }

    pub fn switch(&mut self, name: &str, on: bool) {
        self.set(name, on.to_string());
    }

    /// Like [`set`](Self::set), for a value that the user typed after the flag or variable `origin`.
    pub fn set_from(&mut self, origin: String, name: &str, text: impl Into<OsString>) {
        let value = Value {
            text: text.into(),
            origin: Some(origin),
        };
        self.overrides.insert(name.to_owned(), value);
    }

    /// Gives the value that counts if neither the user nor the manifest has one.
    pub fn set_default(&mut self, name: &str, text: impl Into<OsString>) {
        self.defaults.insert(name.to_owned(), Value::new(text));
    }

    /// Sets what the environment has. An empty variable is unset. `watch` gets each variable's
    /// name, for a build script to pass on to Cargo.
    pub fn read_variables(&mut self, watch: impl Fn(&str)) {
        for (name, variable) in variables() {
            watch(&variable);
            if let Some(text) = std::env::var_os(&variable)
                && !text.is_empty()
            {
                self.set_from(variable, name, text);
            }
        }
    }

    pub fn names_manifest(&self) -> bool {
        self.overrides.contains_key(MANIFEST)
    }

    /// The manifest that the user has named, from `folder`, or else the usual one if it is there.
    pub fn manifest_in(&self, folder: &Path) -> Option<PathBuf> {
        match self.overrides.get(MANIFEST) {
            Some(named) => Some(folder.join(&named.text)),
            None => Config::find(folder),
        }
    }

    /// Reads the manifest that [`manifest_in`](Self::manifest_in) finds.
    pub fn read_manifest(&mut self, folder: &Path) -> Result<()> {
        if let Some(path) = self.manifest_in(folder) {
            self.manifest = Config::load(path)?;
        }
        Ok(())
    }

    /// The value of `name` that counts.
    pub fn get(&self, name: &str) -> Option<&OsStr> {
        let value = self
            .sources()
            .into_iter()
            .rev()
            .find_map(|source| source.get(name))?;
        Some(&value.text)
    }

    /// Whether splitting is turned on. A front end asks this before it reads a manifest.
    pub fn is_enabled(&self) -> bool {
        self.get("enable")
            .is_none_or(|text| is_true(&text.to_string_lossy()))
    }

    /// The value that counts, for each setting that has one.
    pub(super) fn values(&self) -> Values {
        let mut values = Values::new();
        for source in self.sources() {
            values.extend(source.clone());
        }
        // The front end has read the manifest.
        values.remove(MANIFEST);
        values
    }

    /// The weakest comes first.
    fn sources(&self) -> [&Values; 3] {
        [&self.defaults, &self.manifest.values, &self.overrides]
    }
}
