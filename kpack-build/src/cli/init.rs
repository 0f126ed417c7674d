//! Proposes a first `kpack.toml`.

use crate::binary::LooseKind;
use crate::binary::survey::Survey;
use crate::config::{Databases, Targets, generations};
use crate::error::{Error, Result};
use crate::fs::portable;
use kpack_format::TargetId;
use kpack_format::target::is_generic;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

/// The commented template, with a family for each generation that `tree` has code for, and the
/// presets of its databases.
pub(crate) fn manifest(tree: &Path) -> Result<String> {
    let mut text = super::templates::manifest().to_owned();

    let found = crate::ops::inspect::inspect(tree, &Targets::default())?
        .targets
        .into_keys();
    let found: Vec<TargetId> = found.collect();
    text.truncate(
        text.find("\n[families]\n")
            .expect("the template has families")
            + "\n[families]\n".len(),
    );
    for (name, members) in generations() {
        let generation: Targets = members.join(",").parse()?;
        let is_served = |it: &TargetId| {
            generation.keeps(it)
                && (!is_generic(it.processor())
                    || !kpack_format::target::served_by(it.processor()).is_empty())
        };
        if found.iter().any(is_served) {
            let key = if name.contains('.') {
                format!("{name:?}")
            } else {
                (*name).to_owned()
            };
            writeln!(text, "{key} = {members:?}").expect("a string takes any text");
        }
    }
    let survey = Survey::new(tree, None)?;
    let inputs = &survey.inputs;
    for preset in Databases::default()
        .unused()
        .tally(inputs.iter().map(|it| it.path.as_path()))
        .keys()
    {
        writeln!(text, "\n[[databases]]\npreset = {preset:?}").expect("a string takes any text");
    }
    let mut databases = Databases::default().with_presets();
    for (input, _, loose) in survey
        .loose()?
        .into_iter()
        .filter(|it| it.2.kind == LooseKind::File)
    {
        let processors: BTreeSet<&str> = loose
            .targets
            .keys()
            .map(|it| it.processor().as_str())
            .collect();
        if let [processor] = Vec::from_iter(processors)[..]
            && let Some(pattern) = new_pattern(&portable(&input.path), processor, &databases)
        {
            databases.add_pattern(&pattern).map_err(Error::new)?;
            writeln!(
                text,
                "\n[[databases]]\npattern = {}",
                serde_json::Value::from(pattern)
            )
            .expect("a string takes any text");
        }
    }
    Ok(text)
}

/// A pattern for the files that are named like `path`, which has code only for `processor`. It gives `None`
/// if one of `databases` takes that file already, or if its path does not name the processor.
fn new_pattern(path: &str, processor: &str, databases: &Databases) -> Option<String> {
    let (before, after) = path
        .split_once(processor)
        .filter(|_| databases.find(path).is_none())?;
    let pattern = match after.split_once('/') {
        Some((rest, _)) => {
            format!(
                "{}{{target}}{}/**",
                globset::escape(before),
                globset::escape(rest)
            )
        }
        None => {
            let folder = before.rfind('/').map_or("", |end| &before[..=end]);
            format!(
                "{}*{{target}}*{}",
                globset::escape(folder),
                globset::escape(after.rfind('.').map_or("", |at| &after[at..]))
            )
        }
    };
    let mut alone = Databases::default();
    alone.add_pattern(&pattern).ok()?;
    (alone.find(path)?.0 == processor).then_some(pattern)
}
