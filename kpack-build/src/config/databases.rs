//! Kernel databases: loose per-target files that move with their target.

use super::file_names::{FEATURES, NAME, audience};
use super::names::Audience;
use super::suggest::suggest;
use crate::fs::portable;
use globset::GlobBuilder;
use regex::bytes::Regex;
use serde::{Serialize, Serializer};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::OnceLock;

/// A path that contains the first string and matches the expression belongs to the target that the
/// group captures. A string with a slash must be whole folder names. `ARCH` stands for a name, and
/// `FEATURES` for what may follow it.
type Rule = (&'static str, &'static str);

const TENSILE_FILE: &str = r"(?:^|/)[^/]*?(ARCH)[^/]*\.(?:co|hsaco|dat)$";
const TENSILE_FOLDER: &str = "/library/(ARCH)FEATURES/";

const MIOPEN_DATA: &str = r"(?:^|/)[^/]*?(ARCH)[^/]*\.(?:kdb|model|f?db\.txt)$";

/// The first rule that fits decides.
const PRESETS: &[(&str, &[Rule])] = &[
    (
        "rocblas",
        &[
            ("rocblas/library", TENSILE_FILE),
            ("rocblas/library", TENSILE_FOLDER),
        ],
    ),
    (
        "hipblaslt",
        &[
            ("hipblaslt/library", TENSILE_FILE),
            ("hipblaslt/library", TENSILE_FOLDER),
        ],
    ),
    (
        "hipsparselt",
        &[
            ("hipsparselt/library", TENSILE_FILE),
            ("hipsparselt/library", TENSILE_FOLDER),
        ],
    ),
    (
        "aotriton",
        &[(
            "aotriton.images",
            r"(?:^|/)aotriton\.images/amd-(ARCH)FEATURES/",
        )],
    ),
    (
        "miopen",
        &[
            (
                "MIOpenCK",
                r"(?:^|/)(?:lib)?MIOpenCK\w*_(ARCH)FEATURES\.(?:so|dll)[^/]*$",
            ),
            ("miopen/db", MIOPEN_DATA),
        ],
    ),
    (
        "hipkernelprovider",
        &[(
            "arch_content",
            "(?:^|/)engines/(?:test_)?arch_content/(?:[^/]+/)*?(ARCH)FEATURES/",
        )],
    ),
    (
        "hotswap_cache",
        &[(
            "rocjitsu",
            r"^share/rocjitsu/translations/(ARCH)-b0-a0/v1/[0-9a-f]{64}\.(?:man|obj)$",
        )],
    ),
    (
        "composablekernel",
        &[(
            "device_conv",
            r"(?:^|/)(?:lib)?device_conv_operations_(ARCH)FEATURES\.(?:a|lib)$",
        )],
    ),
];

#[derive(Clone, Debug)]
struct Matcher {
    preset: Option<&'static str>,
    needle: &'static str,
    expression: String,
    /// The expression is compiled on first use, since most runs never see a path with the needle.
    compiled: OnceLock<Regex>,
}

impl Matcher {
    fn has_needle(&self, path: &str) -> bool {
        let is_whole = |(start, needle): (usize, &str)| {
            (start == 0 || path[..start].ends_with('/'))
                && path[start + needle.len()..].starts_with('/')
        };
        if self.needle.contains('/') {
            path.match_indices(self.needle).any(is_whole)
        } else {
            path.contains(self.needle)
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Databases(Vec<Matcher>);

pub(crate) fn presets() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|(name, _)| *name)
}

impl Databases {
    pub fn add_preset(&mut self, name: &str) -> Result<(), String> {
        let preset = PRESETS
            .iter()
            .find(|(it, _)| it.eq_ignore_ascii_case(name.trim()));
        let (preset, rules) =
            preset.ok_or_else(|| format!("unknown preset `{name}`{}", suggest(name, presets())))?;
        for (needle, expression) in *rules {
            let expression = format!(
                "(?s-u){}",
                expression
                    .replace("ARCH", NAME)
                    .replace("FEATURES", FEATURES)
            );
            self.0.push(Matcher {
                preset: Some(preset),
                needle,
                expression,
                compiled: OnceLock::new(),
            });
        }
        Ok(())
    }

    /// A glob from the tree's root with `{target}` in it. One that matches a folder takes its files.
    pub fn add_pattern(&mut self, pattern: &str) -> Result<(), String> {
        const MARK: &str = "KPACKTARGETMARK";
        let glob = super::exclude::normalize(pattern).replace("{target}", MARK);
        if !glob.contains(MARK) {
            return Err(format!("the pattern {pattern:?} has no `{{target}}`"));
        }
        let glob = GlobBuilder::new(&glob)
            .literal_separator(true)
            .build()
            .map_err(|it| it.kind().to_string())?;
        let expression = glob
            .regex()
            .trim_end_matches('$')
            .replace(MARK, &format!("({NAME}){FEATURES}"))
            + "(?:/|$)";
        let compiled = Regex::new(&expression)
            .map_err(|error| error.to_string())?
            .into();
        self.0.push(Matcher {
            preset: None,
            needle: "gfx",
            expression,
            compiled,
        });
        Ok(())
    }

    /// The presets that are not among these.
    pub fn unused(&self) -> Self {
        let mut unused = Self::default();
        for name in presets().filter(|name| self.0.iter().all(|it| it.preset != Some(name))) {
            unused.add_preset(name).expect("it is a preset");
        }
        unused
    }

    /// These, and then every other preset.
    pub fn with_presets(&self) -> Self {
        Self([self.0.clone(), self.unused().0].concat())
    }

    /// How many of `paths` each preset takes.
    pub fn tally<'a>(
        &self,
        paths: impl Iterator<Item = &'a Path>,
    ) -> BTreeMap<&'static str, usize> {
        let mut tally = BTreeMap::new();
        let named = paths.filter(|path| {
            memchr::memmem::find(path.as_os_str().as_encoded_bytes(), b"gfx").is_some()
        });
        named
            .filter_map(|path| self.find(&portable(path))?.1)
            .for_each(|preset| *tally.entry(preset).or_default() += 1);
        tally
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The processor or built-in family that `path` is for, and the preset that says so.
    pub fn find(&self, path: &str) -> Option<(Audience, Option<&'static str>)> {
        self.0
            .iter()
            .filter(|it| it.has_needle(path))
            .find_map(|matcher| {
                let regex = matcher
                    .compiled
                    .get_or_init(|| Regex::new(&matcher.expression).expect("presets are valid"));
                let captured = regex
                    .captures(path.as_bytes())?
                    .iter()
                    .skip(1)
                    .flatten()
                    .next()?
                    .as_bytes();
                Some((audience(str::from_utf8(captured).ok()?)?, matcher.preset))
            })
    }
}

impl Serialize for Databases {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut rules = Vec::new();
        for matcher in &self.0 {
            rules.push(matcher.preset.unwrap_or(&matcher.expression));
        }
        rules.dedup();
        serializer.collect_seq(rules)
    }
}
