//! The one reader of GPU names as files and folders spell them.

use super::names::Audience;
use regex::Regex;
use std::sync::LazyLock;

/// A generic processor, a real one, or a family, in that order of preference. A real processor has a
/// fixed length, so a number may follow it, as MIOpen's count of compute units does.
pub(super) const NAME: &str = concat!(
    "gfx[0-9]+(?:[-_][0-9]+)?[-_]generic",
    "|gfx(?:[6-9]|[1-5][0-9])[0-9][0-9a-f](?:v[0-9]+)?(?:[-_]strict)?",
    "|gfx[0-9]+[a-z]*",
);

/// What may follow a name: `:xnack-`, `-xnack-`, or `_xnackp` in a C identifier.
pub(super) const FEATURES: &str = "(?:[-:_](?:xnack|sramecc)[-+p_])*";

/// The GPUs that a match of [`NAME`] stands for. A revision, as in `gfx1250v0`, is the same processor.
pub(super) fn audience(name: &str) -> Option<Audience> {
    static REVISION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("(?-u)v[0-9]+").expect("it is valid"));
    // TheRock's names for aotriton's families.
    match name.strip_suffix("xx").unwrap_or(name) {
        "gfx120x" => "gfx12_0".parse().ok(),
        name => REVISION.replace(name, "").replace('_', "-").parse().ok(),
    }
}

/// The processor of a target that is typed as a target ID or as a file's name has it.
pub(crate) fn processor_in(target: &str) -> crate::error::Result<kpack_format::Processor> {
    let target = target.trim().to_ascii_lowercase();
    let end = [":", "-xnack", "-sramecc"]
        .iter()
        .filter_map(|it| target.find(it))
        .min();
    let name = &target[..end.unwrap_or(target.len())];
    match audience(name) {
        Some(Audience::Processor(processor)) => Ok(processor),
        _ => Ok(name.parse()?),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_in_files() {
        let name = regex::Regex::new(&format!("(?-u){}", super::NAME)).unwrap();
        for (file, expected) in [
            ("Kernels_gfx11-generic.hsaco", "gfx11-generic"),
            ("Kernels_gfx9-4-generic-xnack-.hsaco", "gfx9-4-generic"),
            ("libconv_gfx10_3_generic.a", "gfx10-3-generic"),
            ("gfx1250v0", "gfx1250"),
            ("conv_gfx1250_strict.lib", "gfx1250-strict"),
            ("gfx90a68.HIP.fdb.txt", "gfx90a"),
            ("gfx140040.db.txt", "gfx1400"),
            ("amd-gfx11xx", "gfx11"),
            ("amd-gfx130x", "gfx130x"),
        ] {
            assert_eq!(
                super::audience(name.find(file).unwrap().as_str()).unwrap(),
                expected
            );
        }
    }
}
