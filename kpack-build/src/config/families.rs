//! Which package a processor's code goes in.

use super::names::{ALL, Audience, HOST, PackageName};
use crate::error::{Error, Result};
use crate::targets::{Pattern, Targets};
use crate::targets::{generations, patterns_of};
use kpack_format::{Processor, TargetId};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// The user's families, by package name.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Families(BTreeMap<PackageName, Vec<Pattern>>);

impl Families {
    /// These families, or one for each of the [`generations`] if there are none.
    pub fn or_generations(&self) -> Self {
        let family = |(name, members): &(&str, &[&str])| {
            (
                PackageName::try_from((*name).to_owned()).expect("it is a name"),
                patterns_of(members),
            )
        };
        if self.0.is_empty() {
            Self(generations().iter().map(family).collect())
        } else {
            self.clone()
        }
    }

    /// Reads a list of targets, which may name these families.
    pub fn targets(&self, list: &str) -> Result<Targets> {
        Targets::parse(list, |name| self.members(name))
    }

    /// What `word` means in a list of targets that may name these families.
    pub(super) fn patterns(&self, word: &str) -> Result<Vec<Pattern>, String> {
        Pattern::parse_word(word, |name| self.members(name))
    }

    fn members(&self, family: &str) -> Option<Vec<Pattern>> {
        let mut families = self.0.iter();
        let (_, members) = families.find(|(name, _)| name.eq_ignore_ascii_case(family))?;
        Some(members.clone())
    }

    /// A note for each member that is neither a known processor, generic or not, nor one of `found`.
    pub fn notes(&self, found: &BTreeSet<TargetId>) -> impl Iterator<Item = String> {
        let members = self
            .0
            .iter()
            .flat_map(|(name, it)| it.iter().map(move |it| (name, it)));
        members
            .filter(|(_, it)| {
                it.is_misspelt(found) && kpack_format::target::served_by(&it.text).is_empty()
            })
            .map(|(name, it)| {
                format!(
                    "`{}` in the family `{name}` is no known GPU, and no code is for it",
                    it.text
                )
            })
    }

    /// A package for each of `processors`, even for a mode such as `gfx1250-strict`.
    pub fn one_for_each(processors: impl IntoIterator<Item = Processor>) -> Self {
        let family = |it: Processor| {
            (
                PackageName::from(&Audience::from(it.clone())),
                vec![Pattern::exactly(it)],
            )
        };
        Self(processors.into_iter().map(family).collect())
    }

    /// Adds a family, and returns its name in lower case.
    pub(super) fn declare(&mut self, name: &str) -> Result<PackageName, String> {
        let name = name.to_ascii_lowercase();
        let is_word =
            |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
        if HOST == *name || ALL == *name {
            return Err(format!("the package name `{name}` is reserved"));
        }
        if !(2..=64).contains(&name.len()) || !name.split(['-', '.']).all(is_word) {
            return Err(format!(
                "the package name {name:?} must suit deb, rpm and wheels: 2 to 64 letters and digits, \
                 with a single `-` or `.` between them"
            ));
        }
        // Wheels do not tell `.` from `-`.
        if let Some(twin) = self
            .0
            .keys()
            .find(|it| it.replace('.', "-") == name.replace('.', "-"))
        {
            return Err(format!("`{name}` and `{twin}` are the same package name"));
        }
        let name = PackageName::try_from(name)?;
        self.0.insert(name.clone(), Vec::new());
        Ok(name)
    }

    pub(super) fn add_member(
        &mut self,
        family: &PackageName,
        member: Pattern,
    ) -> Result<(), String> {
        if member
            .target()
            .is_some_and(|target| target.features().next().is_some())
        {
            return Err(format!(
                "`{}` has features, but a family lists only processors",
                member.text
            ));
        }
        self.0.entry(family.clone()).or_default().push(member);
        self.processors()
            .try_for_each(|processor| self.family_of(&processor).map(drop))
    }

    fn family_of(&self, processor: &Processor) -> Result<Option<&PackageName>, String> {
        let with = |has: fn(&Pattern, &Processor) -> bool| {
            let found = self
                .0
                .iter()
                .filter(move |(_, members)| members.iter().any(|it| has(it, processor)));
            found.map(|(name, _)| name)
        };
        let mut listing = with(Pattern::lists);
        match (listing.next(), listing.next(), processor.base()) {
            (Some(a), Some(b), _) => {
                Err(format!("{processor} is in two families, `{a}` and `{b}`"))
            }
            (None, _, Some(base)) => self.family_of(&base),
            // The shape of a built-in family's name counts only where no family lists the processor.
            (first, ..) => Ok(first.or_else(|| with(Pattern::matches).next())),
        }
    }

    /// The package that holds the files for `audience`. A processor in no family is a package of its own. So is
    /// a built-in family, unless one of the user's families has all its members.
    pub fn package_of(&self, audience: &Audience) -> Result<PackageName> {
        let members = match audience {
            Audience::Processor(processor) => vec![processor.clone()],
            Audience::Family(family) => family.listed(),
        };
        let owners = members.iter().map(|member| self.family_of(member));
        let owners = owners
            .collect::<Result<Vec<_>, _>>()
            .map_err(Error::settings)?;
        if let Some(&Some(owner)) = owners
            .first()
            .filter(|first| owners.iter().all(|it| it == *first))
        {
            return Ok(owner.clone());
        }
        let base = audience
            .processor()
            .and_then(Processor::base)
            .map(Audience::from);
        let name = PackageName::from(base.as_ref().unwrap_or(audience));
        let is_taken = self.0.contains_key(&name) || name == HOST || name == ALL;
        if is_taken && audience.processor().is_some() {
            return Err(Error::settings(format!(
                "{audience} needs a package of its own, but that name is taken"
            ))
            .with_ways(&["Put the processor in a family."]));
        }
        Ok(name)
    }

    /// The known or named processors of all families.
    pub fn processors(&self) -> impl Iterator<Item = Processor> {
        self.0.values().flatten().flat_map(Pattern::processors)
    }
}
