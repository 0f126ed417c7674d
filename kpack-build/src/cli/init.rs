//! Proposes a first `kpack.toml`.

use crate::binary::LooseKind;
use crate::binary::survey::Survey;
use crate::config::Databases;
use crate::error::{Error, Result};
use crate::paths::portable;
use crate::report::text::size;
use crate::targets::{Targets, generations};
use kpack_format::target::{is_generic, served_by};
use kpack_format::{Processor, TargetId};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

const FAMILIES: &str = "\n[families]\n";

/// A family is proposed if it adds at most one part in this many to any member's download.
const LITTLE: u64 = 10;

/// What a tree has for one processor, in bytes.
#[derive(Clone, Copy, Default)]
struct Share {
    /// The code in binaries. That of one generation is so alike that it compresses together.
    code: u64,
    /// Database files, which do not.
    files: u64,
}

/// The commented template, with a family for each generation that `tree` has code for, and a
/// pattern for its loose code.
pub(crate) fn manifest(tree: &Path) -> Result<String> {
    let survey = Survey::new(tree, None)?;
    let mut databases = Databases::default();
    databases.add_all_presets();
    let patterns = add_patterns(&survey, &mut databases)?;
    let shares = shares(&survey, &databases)?;

    let template = super::templates::manifest();
    let (start, _) = template
        .split_once(FAMILIES)
        .expect("the template has families");
    let mut text = format!("{start}{FAMILIES}");
    for (name, members) in generations() {
        text += &family(name, members, &shares)?;
    }
    for pattern in patterns {
        // A JSON string is a TOML string too.
        text += &format!(
            "\n[[databases]]\npattern = {}\n",
            serde_json::Value::from(pattern)
        );
    }
    Ok(text)
}

/// The lines for one generation. There are none if the tree has nothing for it.
fn family(name: &str, members: &[&str], shares: &BTreeMap<Processor, Share>) -> Result<String> {
    let generation: Targets = members.join(",").parse()?;
    let mut own_shares = Vec::new();
    let mut is_served = false;
    for (processor, &share) in shares {
        if !generation.keeps(&TargetId::from(processor.clone())) {
            continue;
        }
        if is_generic(processor) {
            is_served |= !served_by(processor).is_empty();
        } else {
            is_served = true;
            own_shares.extend((*processor != Processor::SPIRV).then_some(share));
        }
    }
    if !is_served {
        return Ok(String::new());
    }
    let key = if name.contains('.') {
        format!("{name:?}")
    } else {
        name.to_owned()
    };
    let line = format!("{key} = {members:?}\n");

    let all_files: u64 = own_shares.iter().map(|share| share.files).sum();
    let mut largest_cost = 0;
    for share in own_shares {
        let others_files = all_files - share.files;
        if others_files > (share.code + share.files) / LITTLE {
            largest_cost = largest_cost.max(others_files);
        }
    }
    if largest_cost == 0 {
        return Ok(line);
    }
    let cost = size(largest_cost);
    Ok(format!(
        "# This would give a user up to {cost} of other GPUs' database files.\n# {line}"
    ))
}

fn shares(survey: &Survey, databases: &Databases) -> Result<BTreeMap<Processor, Share>> {
    let finder = databases.in_tree(survey.inputs.iter().map(|input| &*input.path));
    let mut shares = BTreeMap::<Processor, Share>::new();
    let mut database_files = HashSet::new();
    for input in &survey.inputs {
        if let Some(file) = finder.find(&portable(&input.path)) {
            database_files.insert(&input.path);
            // The files of a whole family are in every member's download anyway.
            if let Some(processor) = file.audience.processor() {
                shares.entry(processor.clone()).or_default().files += input.stat.size;
            }
        }
    }
    for file in survey.distinct()? {
        if !database_files.contains(&file.input.path) {
            for object in file.code_objects()? {
                shares
                    .entry(object.target.processor().clone())
                    .or_default()
                    .code += object.size;
            }
        }
    }
    Ok(shares)
}

/// Adds to `databases` a pattern for each kind of loose code that they do not take yet, and returns
/// those patterns.
fn add_patterns(survey: &Survey, databases: &mut Databases) -> Result<Vec<String>> {
    let mut patterns = Vec::new();
    for (input, _, loose) in survey.loose()? {
        let path = portable(&input.path);
        let processors: BTreeSet<&Processor> =
            loose.targets.keys().map(TargetId::processor).collect();
        if loose.kind == LooseKind::File
            && let [processor] = Vec::from_iter(processors)[..]
            && databases.in_tree(std::iter::empty()).find(&path).is_none()
            && let Some(pattern) = pattern_for(&path, processor)
        {
            databases.add_pattern(&pattern).map_err(Error::new)?;
            patterns.push(pattern);
        }
    }
    Ok(patterns)
}

/// A pattern for the files that are named like `path`, which has code only for `processor`. It
/// gives `None` if the path does not name the processor.
fn pattern_for(path: &str, processor: &str) -> Option<String> {
    let (before, after) = path.split_once(processor)?;
    let pattern = match after.split_once('/') {
        Some((rest, _)) => format!(
            "{}{{target}}{}/**",
            globset::escape(before),
            globset::escape(rest)
        ),
        None => {
            let folder = before.rfind('/').map_or("", |end| &before[..=end]);
            let extension = after.rfind('.').map_or("", |start| &after[start..]);
            format!(
                "{}*{{target}}*{}",
                globset::escape(folder),
                globset::escape(extension)
            )
        }
    };
    let mut alone = Databases::default();
    alone.add_pattern(&pattern).ok()?;
    let file = alone.in_tree(std::iter::empty()).find(path)?;
    (file.audience == processor).then_some(pattern)
}
