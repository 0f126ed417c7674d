//! Proposes a first `kpack.toml`.

use crate::config::{Databases, Targets};
use crate::error::Result;
use crate::fs::Tree;
use kpack_format::TargetId;
use kpack_format::target::is_generic;
use std::fmt::Write;
use std::path::Path;

/// AMD's names for its generations.
const GENERATIONS: &[(&str, &[&str])] = &[
    ("vega", &["gfx900", "gfx902", "gfx904", "gfx906", "gfx909", "gfx90c"]),
    ("cdna1", &["gfx908"]),
    ("cdna2", &["gfx90a"]),
    ("cdna3", &["gfx94*"]),
    ("cdna4", &["gfx95*"]),
    ("rdna1", &["gfx101*"]),
    ("rdna2", &["gfx103*"]),
    ("rdna3", &["gfx110*"]),
    ("rdna3.5", &["gfx115*"]),
    ("rdna4", &["gfx120*"]),
];

/// The commented template, with a family for each generation that `tree` has code for, and the
/// presets of its databases.
pub(crate) fn manifest(tree: Option<&Path>) -> Result<String> {
    let mut text = super::templates::manifest().to_owned();
    let Some(tree) = tree else { return Ok(text) };
    let found = crate::ops::inspect::inspect(tree, &Targets::default())?.targets.into_keys();
    let found: Vec<TargetId> = found.filter_map(|it| it.parse().ok()).collect();
    text.truncate(
        text.find("\n[families]\n").expect("the template has families") + "\n[families]\n".len(),
    );
    for (name, members) in GENERATIONS {
        let generation: Targets = members.join(",").parse()?;
        let is_served = |it: &TargetId| {
            generation.keeps(it)
                && (!is_generic(it.processor())
                    || !kpack_format::target::served_by(it.processor()).is_empty())
        };
        if found.iter().any(is_served) {
            let key = if name.contains('.') { format!("{name:?}") } else { (*name).to_owned() };
            writeln!(text, "{key} = {members:?}").expect("a string takes any text");
        }
    }
    let inputs = Tree::new(tree)?.inputs(None)?;
    for preset in
        Databases::default().unused().tally(inputs.iter().map(|it| it.path.as_path())).keys()
    {
        writeln!(text, "\n[[databases]]\npreset = {preset:?}").expect("a string takes any text");
    }
    Ok(text)
}
