//! The text of `kpack.toml`. An error points at its place.

use super::manifest::Config;
use super::settings::{DebugData, Method};
use crate::error::{Error, Result};
use crate::targets::Pattern;
use crate::targets::suggest;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::ops::Range;
use toml::Spanned;

/// Settings for kpack-build.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "kpack.toml"))]
#[serde(deny_unknown_fields)]
struct Manifest {
    /// Keep only these targets, globs or families, and the generic code that serves them.
    #[cfg_attr(test, schemars(with = "Option<Vec<String>>"))]
    targets: Option<Spanned<Vec<Spanned<String>>>>,
    /// Binaries that stay fat, as globs from the tree's root.
    #[cfg_attr(test, schemars(with = "Option<Vec<String>>"))]
    exclude: Option<Vec<Spanned<String>>>,
    #[expect(dead_code, reason = "`Words` has its values")]
    archive: Option<Archive>,
    /// Package names, each with the processors, globs or families in it.
    #[cfg_attr(test, schemars(with = "Option<BTreeMap<String, Vec<String>>>"))]
    families: Option<BTreeMap<Spanned<String>, Vec<Spanned<String>>>>,
    /// Loose per-target files that move with their target.
    #[cfg_attr(test, schemars(with = "Option<Vec<Database>>"))]
    databases: Option<Vec<Spanned<Database>>>,
}

/// Either a preset or a pattern.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
struct Database {
    /// The layout of one of AMD's libraries.
    #[cfg_attr(test, schemars(with = "Option<String>", extend("enum" = super::databases::presets().collect::<Vec<_>>())))]
    preset: Option<Spanned<String>>,
    /// A glob from the tree's root, with `{target}` where the target is named.
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pattern: Option<Spanned<String>>,
}

/// Where and how code is stored.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
#[expect(
    dead_code,
    reason = "it checks the keys and types, and `Words` has the values"
)]
struct Archive {
    /// The archives' folder, from the tree's root.
    dir: Option<String>,
    compression: Option<Method>,
    debug: Option<DebugData>,
    /// The zstd level. The default is 3. Without `compression`, it also chooses "zstd".
    #[cfg_attr(test, schemars(range(min = *super::settings::LEVELS.start(), max = *super::settings::LEVELS.end())))]
    level: Option<i32>,
}

/// The keys of `[archive]` as raw values, each of which gives the setting of its name.
#[derive(Deserialize)]
struct Words {
    #[serde(default)]
    archive: BTreeMap<String, Spanned<serde_json::Value>>,
}

/// A cause, and the place in the text that has it.
struct Fault(String, Range<usize>);

fn check<T, U>(value: &Spanned<T>, rule: impl FnOnce(&T) -> Result<U, String>) -> Result<U, Fault> {
    rule(value.get_ref()).map_err(|cause| Fault(cause, value.span()))
}

pub(super) fn parse(text: &str) -> Result<Config> {
    read(text).map_err(|Fault(cause, span)| Error::settings(cause).pointing(text, span.start))
}

fn read(text: &str) -> Result<Config, Fault> {
    let fault =
        |error: toml::de::Error| Fault(reword(error.message()), error.span().unwrap_or(0..0));
    let manifest: Manifest = toml::from_str(text).map_err(fault)?;
    manifest.into_config(toml::from_str(text).map_err(fault)?)
}

/// Replaces serde's list of every valid word with the nearest one, which helps more.
fn reword(message: &str) -> String {
    let mut words = message.split('`').skip(1).step_by(2);
    let what = match message.split_once(" `") {
        Some(("unknown field", _)) => "key",
        Some(("unknown variant", _)) => "value",
        _ => return message.replace("a sequence", "a list in [ ]"),
    };
    let word = words.next().unwrap_or_default();
    // A key after a table's header belongs to that table.
    if what == "key" && ["targets", "exclude"].contains(&word) {
        return format!("`{word}` must come before the first [table]");
    }
    format!("unknown {what} `{word}`{}", suggest(word, words))
}

impl Manifest {
    fn into_config(self, words: Words) -> Result<Config, Fault> {
        let mut config = Config::default();

        for pattern in self.exclude.iter().flatten() {
            check(pattern, |text| config.exclude.add(text))?;
        }
        for (key, value) in &words.archive {
            let name = if key == "dir" { "archive-dir" } else { key };
            check(value, |value| {
                config
                    .set(name, value)
                    .map(drop)
                    .map_err(|error| error.to_string())
            })?;
        }

        for database in self.databases.iter().flatten() {
            match database.get_ref() {
                Database {
                    preset: Some(name),
                    pattern: None,
                } => check(name, |it| config.databases.add_preset(it))?,
                Database {
                    preset: None,
                    pattern: Some(glob),
                } => check(glob, |it| config.databases.add_pattern(it))?,
                _ => {
                    return Err(Fault(
                        "a database has either a `preset` or a `pattern`".into(),
                        database.span(),
                    ));
                }
            }
        }

        // In the order of the text, so that an overlap is blamed on the later line.
        let mut families: Vec<_> = self.families.iter().flatten().collect();
        families.sort_by_key(|(name, _)| name.span().start);
        for (name, members) in families {
            let family = check(name, |name| match name.as_str() {
                "targets" | "exclude" => {
                    Err(format!("`{name}` must come before the first [table]"))
                }
                _ if members.is_empty() => Err(format!("the family `{name}` is empty")),
                _ => config.families.declare(name),
            })?;
            for member in members {
                check(member, |text| {
                    config.families.add_member(&family, Pattern::parse(text)?)
                })?;
            }
        }
        if let Some(targets) = &self.targets {
            if targets.get_ref().is_empty() {
                return Err(Fault(
                    "`targets` is empty; leave it out to keep all".into(),
                    targets.span(),
                ));
            }
            for target in targets.get_ref() {
                config
                    .targets
                    .0
                    .extend(check(target, |text| config.families.patterns(text))?);
            }
        }
        Ok(config)
    }
}

/// Compares the schema of `T` with the published file `name`.
#[cfg(test)]
pub(crate) fn assert_schema<T: schemars::JsonSchema>(name: &str) {
    let path = format!("{}/templates/{name}", env!("CARGO_MANIFEST_DIR"));
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    let schema = format!("{:#}\n", generator.into_root_schema_for::<T>().as_value());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(&path, &schema).unwrap();
    }
    assert_eq!(std::fs::read_to_string(path).unwrap(), schema);
}

#[cfg(test)]
mod tests {
    /// After a change to the types, run this with `UPDATE_SCHEMA=1`.
    #[test]
    fn the_published_schema_is_that_of_the_types() {
        super::assert_schema::<super::Manifest>("kpack.schema.json");
    }
}
