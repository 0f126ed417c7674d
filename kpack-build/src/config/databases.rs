//! Kernel databases: loose per-target files that move with their target.

use super::file_names::{FEATURES, NAME, audience};
use super::names::Audience;
use crate::targets::suggest;
use globset::GlobBuilder;
use regex::bytes::Regex;
use serde::{Serialize, Serializer};
use std::collections::HashSet;
use std::path::Path;
use std::sync::OnceLock;

/// One kind of file of a preset. In its expression, `ARCH` stands for the name of the target that
/// the file is for, and `FEATURES` for what may follow that name.
struct Rule {
    place: Place,
    expression: &'static str,
}

/// Where the files of a rule lie.
#[derive(Clone, Copy, Debug)]
enum Place {
    /// Anywhere. The path has this text, which is quicker to look for than the expression.
    PathWith(&'static str),
    /// Below Tensile's folder for the library of this name. The expression is for the rest.
    Tensile(&'static str),
    /// In the folder of a file with this name.
    Beside(&'static str),
}

/// Debian puts a version between the library's name and `library`, and ROCm 4 put `lib` there.
const TENSILE_FOLDER: &str = "(?:^|/)LIBRARY/(?:[0-9][0-9.]*/|lib/)?library/";
const TENSILE_FILE: &str =
    r"(?:[^/]+/)*[^/]*?(ARCH)[^/]*\.(?:co|hsaco|dat|yaml)(?:\.(?:zlib|gz|zst|xz|bz2))?$";
const TENSILE_SUBFOLDER: &str = "(ARCH)FEATURES/";

const fn tensile(library: &'static str) -> [Rule; 2] {
    let place = Place::Tensile(library);
    [
        Rule {
            place,
            expression: TENSILE_FILE,
        },
        Rule {
            place,
            expression: TENSILE_SUBFOLDER,
        },
    ]
}

const fn anywhere(text: &'static str, expression: &'static str) -> Rule {
    Rule {
        place: Place::PathWith(text),
        expression,
    }
}

/// The first rule that fits decides.
#[rustfmt::skip]
const PRESETS: &[(&str, &[Rule])] = &[
    ("rocblas", &tensile("rocblas")),
    ("hipblaslt", &tensile("hipblaslt")),
    ("hipsparselt", &tensile("hipsparselt")),
    ("aotriton", &[anywhere("aotriton.images", r"(?:^|/)aotriton\.images/amd-(ARCH)FEATURES/")]),
    ("miopen", &[
        anywhere("MIOpenCK", r"(?:^|/)(?:lib)?MIOpenCK\w*_(ARCH)FEATURES\.(?:so|dll)[^/]*$"),
        anywhere("miopen/db/", r"(?:^|/)miopen/db/(?:[^/]+/)*[^/]*?(ARCH)[^/]*\.(?:k?db|model|f?db\.txt)$"),
        Rule { place: Place::Beside("MIOpen.dll"), expression: r"(?:^|/)(ARCH)[^/]*\.(?:k?db|model|f?db\.txt)$" },
    ]),
    ("rocfft", &[anywhere("rocfft_kernel_cache_", r"(?:^|/)rocfft_kernel_cache_(ARCH)FEATURES\.db$")]),
    ("hipkernelprovider", &[anywhere("arch_content", "(?:^|/)engines/(?:test_)?arch_content/(?:[^/]+/)*?(ARCH)FEATURES/")]),
    ("hotswap_cache", &[anywhere("rocjitsu", r"^share/rocjitsu/translations/(ARCH)-b0-a0/v1/[0-9a-f]{64}\.(?:man|obj)$")]),
    ("composablekernel", &[anywhere("device_conv", r"(?:^|/)(?:lib)?device_conv_operations_(ARCH)FEATURES\.(?:a|lib)$")]),
];

/// Whether other GPUs fall back on the file `name`, although it is named after one. MIOpen loads
/// gfx908's model on each GPU that has none of its own, and gfx942's tuning models on gfx950.
fn is_fallback(name: &str) -> bool {
    matches!(name, "gfx908.tn.model" | "gfx908_metadata.tn.model")
        || (name.starts_with("gfx942_") && name.ends_with(".ktn.model"))
}

pub(crate) fn presets() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|(name, _)| *name)
}

#[derive(Clone, Debug)]
struct Matcher {
    preset: Option<&'static str>,
    place: Place,
    expression: String,
    /// The expression is compiled on first use, since most runs never see a path in its place.
    compiled: OnceLock<Regex>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Databases(Vec<Matcher>);

impl Databases {
    pub fn add_preset(&mut self, name: &str) -> Result<(), String> {
        let Some(&(preset, rules)) = PRESETS
            .iter()
            .find(|(preset, _)| preset.eq_ignore_ascii_case(name.trim()))
        else {
            return Err(format!(
                "unknown preset `{name}`{}",
                suggest(name, presets())
            ));
        };
        for rule in rules {
            let mut expression = String::from("(?s-u)");
            if let Place::Tensile(library) = rule.place {
                expression += &TENSILE_FOLDER.replace("LIBRARY", library);
            }
            expression += &rule
                .expression
                .replace("ARCH", NAME)
                .replace("FEATURES", FEATURES);
            self.0.push(Matcher {
                preset: Some(preset),
                place: rule.place,
                expression,
                compiled: OnceLock::new(),
            });
        }
        Ok(())
    }

    /// Adds every preset that is not among these yet.
    pub fn add_all_presets(&mut self) {
        for name in presets() {
            if self.0.iter().all(|matcher| matcher.preset != Some(name)) {
                self.add_preset(name).expect("it is a preset");
            }
        }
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
            .map_err(|error| error.kind().to_string())?;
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
            place: Place::PathWith("gfx"),
            expression,
            compiled,
        });
        Ok(())
    }

    /// These databases in the tree that has the files `paths`.
    pub fn in_tree<'p>(&self, paths: impl Iterator<Item = &'p Path>) -> DatabaseFinder<'_> {
        let mut names = Vec::new();
        for matcher in &self.0 {
            if let Place::Beside(name) = matcher.place {
                names.push(name);
            }
        }
        let mut neighbours = HashSet::new();
        for path in paths {
            let file_name = path.file_name().unwrap_or_default();
            // Windows does not tell letter cases apart.
            if let Some(&name) = names
                .iter()
                .find(|name| file_name.eq_ignore_ascii_case(name))
            {
                neighbours.insert((name, crate::paths::portable(crate::paths::parent(path))));
            }
        }
        DatabaseFinder {
            matchers: &self.0,
            neighbours,
        }
    }
}

/// Tells the database files of one tree from its other files.
pub(crate) struct DatabaseFinder<'a> {
    matchers: &'a [Matcher],
    /// Each name that a [`Place::Beside`] has, with each folder that holds such a file.
    neighbours: HashSet<(&'static str, String)>,
}

pub(crate) struct DatabaseFile {
    /// The processor or built-in family that it is for.
    pub audience: Audience,
    /// `None` if one of the user's patterns has matched.
    pub preset: Option<&'static str>,
}

impl DatabaseFinder<'_> {
    /// `path` is from the tree's root, with `/` between its parts.
    pub fn find(&self, path: &str) -> Option<DatabaseFile> {
        if !path.contains("gfx") {
            return None;
        }
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        for matcher in self.matchers {
            let is_in_place = match matcher.place {
                Place::PathWith(text) | Place::Tensile(text) => path.contains(text),
                Place::Beside(neighbour) => {
                    self.neighbours.contains(&(neighbour, folder.to_owned()))
                }
            };
            if !is_in_place || (matcher.preset.is_some() && is_fallback(name)) {
                continue;
            }
            if let Some(audience) = matcher.audience_in(path) {
                return Some(DatabaseFile {
                    audience,
                    preset: matcher.preset,
                });
            }
        }
        None
    }
}

impl Matcher {
    fn audience_in(&self, path: &str) -> Option<Audience> {
        let regex = self
            .compiled
            .get_or_init(|| Regex::new(&self.expression).expect("presets are valid"));
        let captures = regex.captures(path.as_bytes())?;
        let name = captures.iter().skip(1).flatten().next()?;
        audience(str::from_utf8(name.as_bytes()).ok()?)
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
