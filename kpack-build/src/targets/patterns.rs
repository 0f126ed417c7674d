//! Patterns for GPU targets, and the filter made of them.

use super::builtin::{self, Family};
use super::generations::generation;
use super::suggest::suggest;
use crate::error::{Error, Result};
use globset::{Glob, GlobMatcher};
use kpack_format::target::{generic_of, is_generic, known_processors, served_by};
use kpack_format::{Processor, TargetId};
use std::collections::BTreeSet;
use std::str::FromStr;

/// A target ID, a glob, or a built-in family.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "pack", derive(serde::Serialize), serde(transparent))]
pub(crate) struct Pattern {
    pub text: String,
    #[cfg_attr(feature = "pack", serde(skip))]
    kind: Form,
}

#[derive(Clone, Debug)]
enum Form {
    Exact(TargetId),
    Glob(GlobMatcher),
    Family(Family),
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim().to_ascii_lowercase();
        let kind = if let Some(family) = Family::named(&text) {
            Form::Family(family)
        } else if text.contains([',', ';', ' ']) {
            return Err(format!(
                "{text:?} is not one target; give each its own string"
            ));
        } else if is_glob(&text) {
            Form::Glob(
                Glob::new(&text)
                    .map_err(|error| error.to_string())?
                    .compile_matcher(),
            )
        } else {
            Form::Exact(exact(&text)?)
        };
        Ok(Self { text, kind })
    }

    /// What `word` means in a list of targets. It is a pattern, or else a family whose members `own_family` gives, or
    /// else a generation.
    pub fn parse_word(
        word: &str,
        own_family: impl Fn(&str) -> Option<Vec<Self>>,
    ) -> Result<Vec<Self>, String> {
        let name = word.trim();
        match Self::parse(word) {
            Ok(pattern) => Ok(vec![pattern]),
            Err(cause) => own_family(name).or_else(|| generation(name)).ok_or(cause),
        }
    }

    pub fn exactly(processor: Processor) -> Self {
        Self {
            text: processor.to_string(),
            kind: Form::Exact(processor.into()),
        }
    }

    /// The target ID, if the pattern is one.
    pub fn target(&self) -> Option<&TargetId> {
        if let Form::Exact(target) = &self.kind {
            Some(target)
        } else {
            None
        }
    }

    /// Generic code and SPIR-V match only by their own names.
    pub fn matches(&self, processor: &Processor) -> bool {
        match &self.kind {
            Form::Exact(target) => target.processor() == processor,
            Form::Glob(glob) => {
                !is_generic(processor)
                    && *processor != Processor::SPIRV
                    && glob.is_match(processor.as_str())
            }
            Form::Family(family) => family.contains(processor),
        }
    }

    /// Whether the pattern names `processor`, and does not merely fit it by the shape of a family's name.
    pub fn lists(&self, processor: &Processor) -> bool {
        match &self.kind {
            Form::Family(family) => family.listed().contains(processor),
            _ => self.matches(processor),
        }
    }

    /// The known processors that the pattern matches, or the one that it names.
    pub fn processors(&self) -> Vec<Processor> {
        match self.target() {
            Some(target) => vec![target.processor().clone()],
            None => Processor::known()
                .filter(|known| self.matches(known))
                .collect(),
        }
    }

    /// Whether the pattern matches neither a known processor nor one of `found`.
    pub fn is_misspelt(&self, found: &BTreeSet<TargetId>) -> bool {
        let found = found.iter().map(|it| it.processor().clone());
        !Processor::known().chain(found).any(|it| self.matches(&it))
    }

    /// Whether a device that the pattern matches could run `object`.
    fn wants(&self, object: &TargetId) -> bool {
        let opposed = |(name, on): (&str, bool)| object.features().any(|it| it == (name, !on));
        let features_agree = self
            .target()
            .is_none_or(|target| !target.features().any(opposed));
        features_agree && (self.matches(object.processor()) || self.may_use(object.processor()))
    }

    /// Whether a chosen device may run the code of `generic`. If either is newer than our table, the same major
    /// version is enough, since needless code costs less than missing code.
    fn may_use(&self, generic: &str) -> bool {
        let major = generic.split('-').next().unwrap_or_default();
        let unknown = |processor: &str| known_processors().all(|known| known != processor);
        let uses = |processor: &str| {
            generic_of(processor) == Some(generic)
                || (processor.starts_with(major)
                    && (unknown(processor) || served_by(generic).is_empty()))
        };
        let is_open_ended = match &self.kind {
            Form::Exact(_) => false,
            Form::Glob(_) => true,
            Form::Family(family) => family.has_major_of(generic),
        };
        let may_be_new = served_by(generic).is_empty() && is_open_ended;
        is_generic(generic)
            && (may_be_new
                || self
                    .processors()
                    .iter()
                    .any(|it| !is_generic(it) && uses(it)))
    }
}

/// Whether `text` is a glob that could match a processor. Other text goes to [`exact`], which suggests a name.
fn is_glob(text: &str) -> bool {
    let literal = text.find(['*', '?', '[']).map(|end| &text[..end]);
    !text.contains(':') && literal.is_some_and(|it| it.starts_with("gfx") || "gfx".starts_with(it))
}

/// Parses a target ID. Unknown processors are allowed, so only a name that cannot be a processor's is refused.
fn exact(text: &str) -> Result<TargetId, String> {
    let processor = text.split(':').next().unwrap_or_default();
    let (number, suffix) = processor.split_once('-').unwrap_or((processor, ""));
    let digits = number
        .strip_prefix("gfx")
        .filter(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    let family_like = number.ends_with('x') || suffix.ends_with("gpu") || suffix == "all";
    if suffix.contains("xnack") || suffix.contains("sramecc") {
        return Err(format!(
            "{text:?} is not a target; a feature follows a colon, as in gfx90a:xnack-"
        ));
    }
    if digits.is_none() || family_like {
        let families = builtin::names();
        let names = families
            .iter()
            .map(String::as_str)
            .chain(known_processors().map(|it| it as _));
        // A distant name would be other hardware.
        let hint = suggest(
            text,
            names.filter(|it| strsim::damerau_levenshtein(text, &it.to_lowercase()) <= 2),
        );
        return Err(format!("{text:?} is not a GPU target or family{hint}"));
    }
    text.parse()
        .map_err(|error: kpack_format::Error| error.to_string())
}

/// A choice of GPU targets. The default is all of them.
///
/// It parses from a list such as `gfx90a:xnack-,gfx11*,gfx120X-all`, separated by `,`, `;` or spaces.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "pack", derive(serde::Serialize))]
pub struct Targets(pub(crate) Vec<Pattern>);

impl FromStr for Targets {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self> {
        Self::parse(list, |_| None)
    }
}

impl Targets {
    /// Reads a list that may name the user's families, whose members `own_family` gives.
    pub(crate) fn parse(
        list: &str,
        own_family: impl Fn(&str) -> Option<Vec<Pattern>>,
    ) -> Result<Self> {
        let mut patterns = Vec::new();
        for word in list.split([',', ';', ' ']).filter(|word| !word.is_empty()) {
            patterns.extend(Pattern::parse_word(word, &own_family).map_err(Error::settings)?);
        }
        if patterns.is_empty() {
            return Err(Error::settings("the list of targets is empty"));
        }
        Ok(Self(patterns))
    }

    /// Whether a chosen device could run code for `object`, natively, as generic code or as SPIR-V.
    pub(crate) fn keeps(&self, object: &TargetId) -> bool {
        self.0.is_empty()
            || object == TargetId::spirv()
            || self.0.iter().any(|pattern| pattern.wants(object))
    }

    /// These processors, with no glob or family among them.
    pub(crate) fn exactly(processors: &[Processor]) -> Self {
        Self(processors.iter().cloned().map(Pattern::exactly).collect())
    }

    /// Whether `device` is one of the chosen.
    pub(crate) fn includes(&self, device: &TargetId) -> bool {
        let features_suit =
            |pattern: &Pattern| pattern.target().is_none_or(|it| it.features_suit(device));
        self.0.is_empty()
            || self
                .0
                .iter()
                .any(|it| it.matches(device.processor()) && features_suit(it))
    }

    /// Target IDs for a compiler: each glob and family is replaced by its known processors.
    pub(crate) fn spelt_out(&self) -> Vec<TargetId> {
        let spell = |pattern: &Pattern| match pattern.target() {
            Some(target) => vec![target.clone()],
            None => pattern
                .processors()
                .into_iter()
                .filter(|it| pattern.lists(it))
                .map(TargetId::from)
                .collect(),
        };
        self.0
            .iter()
            .flat_map(spell)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    /// The targets that are chosen by their own names.
    pub(crate) fn named(&self) -> impl Iterator<Item = &TargetId> {
        self.0.iter().filter_map(Pattern::target)
    }

    /// A note for each pattern that wants none of the code that was `found`.
    pub(crate) fn notes(&self, found: &BTreeSet<TargetId>) -> impl Iterator<Item = String> {
        let unused = self
            .0
            .iter()
            .filter(|pattern| !found.iter().any(|it| pattern.wants(it)));
        unused.map(|it| format!("`{}` in `targets` matches no code", it.text))
    }

    /// Fails if a pattern is misspelt, for a run that would then delete the code that was meant.
    pub(crate) fn check_spelling(&self, found: &BTreeSet<TargetId>) -> Result<()> {
        self.0
            .iter()
            .find(|it| it.is_misspelt(found))
            .map_or(Ok(()), |it| {
                Err(Error::settings(format!(
                    "`{}` is no known GPU, and no code is for it",
                    it.text
                ))
                .with_ways(&[
                    "Correct the name, or leave it out.",
                    "For a new GPU that runs generic code, name that code, such as gfx12-generic.",
                ]))
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_choice_of_targets_keeps() {
        for (chosen, kept, dropped) in [
            (
                "gfx90a",
                "gfx90a gfx90a:xnack+ amdgcnspirv",
                "gfx942 gfx9-generic",
            ),
            (
                "gfx90a:xnack-",
                "gfx90a gfx90a:xnack- gfx90a:sramecc+",
                "gfx90a:xnack+",
            ),
            (
                "gfx1151",
                "gfx1151 gfx11-generic",
                "gfx1100 gfx11-7-generic",
            ),
            ("gfx11-generic", "gfx11-generic", "gfx1100"),
            ("gfx9*", "gfx942 gfx9-generic gfx9-4-generic", "gfx1030"),
            ("gfx1400", "gfx14-generic", "gfx12-generic"),
            (
                "RDNA3,cdna2",
                "gfx1100 gfx11-generic gfx90a",
                "gfx1151 gfx942",
            ),
        ] {
            let keeps = |target: &str| {
                chosen
                    .parse::<Targets>()
                    .unwrap()
                    .keeps(&target.parse().unwrap())
            };
            assert!(
                kept.split(' ').all(keeps) && !dropped.split(' ').any(keeps),
                "{chosen}"
            );
        }
    }
}
