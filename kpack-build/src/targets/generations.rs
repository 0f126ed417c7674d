//! AMD's names for its generations of GPUs.

use super::patterns::Pattern;

/// Each name, with the patterns of its processors.
pub(crate) fn generations() -> [(&'static str, &'static [&'static str]); 13] {
    [
        ("vega", kpack_format::target::served_by("gfx9-generic")),
        ("cdna1", &["gfx908"]),
        ("cdna2", &["gfx90a"]),
        ("cdna3", &["gfx94*"]),
        ("cdna4", &["gfx95*"]),
        ("rdna1", &["gfx101*"]),
        ("rdna2", &["gfx103*"]),
        ("rdna3", &["gfx110*"]),
        ("rdna3.5", &["gfx115*"]),
        ("rdna4", &["gfx120*"]),
        // These go by their versions.
        ("gfx11.7", &["gfx117*"]),
        ("gfx12.5", &["gfx125*"]),
        ("gfx13.1", &["gfx131*"]),
    ]
}

/// The patterns of the generation `name`, in any letter case.
pub(super) fn generation(name: &str) -> Option<Vec<Pattern>> {
    let (_, members) = generations()
        .into_iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name))?;
    Some(patterns_of(members))
}

/// The patterns for the `members` of one of the [`generations`].
pub(crate) fn patterns_of(members: &[&str]) -> Vec<Pattern> {
    let pattern = |text: &&str| Pattern::parse(text).expect("it is a pattern");
    members.iter().map(pattern).collect()
}
