//! The family names of TheRock and rocm-bootstrap.

use kpack_format::Processor;

const VEGA: &[&str] =
    &["gfx900", "gfx902", "gfx904", "gfx906", "gfx908", "gfx909", "gfx90a", "gfx90c"];
const RDNA1: &[&str] = &["gfx1010", "gfx1011", "gfx1012"];
const RDNA2_DGPU: &[&str] = &["gfx1030", "gfx1031", "gfx1032", "gfx1034"];
const RDNA2_IGPU: &[&str] = &["gfx1033", "gfx1035", "gfx1036"];
const RDNA3_DGPU: &[&str] = &["gfx1100", "gfx1101", "gfx1102"];
const RDNA3_IGPU: &[&str] = &["gfx1103"];
const RDNA3_5: &[&str] = &["gfx1150", "gfx1151", "gfx1152", "gfx1153"];
const RDNA4: &[&str] = &["gfx1200", "gfx1201"];
const GFX12_5: &[&str] = &["gfx1250", "gfx1251"];

type Members = &'static [&'static [&'static str]];

const FAMILIES: &[(&[&str], Members)] = &[
    (&["gfx900-dgpu"], &[&["gfx900"]]),
    (&["gfx906-dgpu"], &[&["gfx906"]]),
    (&["gfx908-dcgpu"], &[&["gfx908"]]),
    (&["gfx90a-dcgpu"], &[&["gfx90a"]]),
    (&["gfx90c-igpu"], &[&["gfx90c"]]),
    (&["gfx94X-all", "gfx94X-dcgpu", "gfx9_4"], &[&["gfx942"]]),
    (&["gfx950-all", "gfx950-dcgpu", "gfx9_5"], &[&["gfx950"]]),
    (&["gfx101X-all", "gfx101X-dgpu"], &[RDNA1]),
    (&["gfx103X-all", "gfx10_3"], &[RDNA2_DGPU, RDNA2_IGPU]),
    (&["gfx103X-dgpu"], &[RDNA2_DGPU]),
    (&["gfx103X-igpu"], &[RDNA2_IGPU]),
    (&["gfx110X-all", "gfx110x", "gfx11_0"], &[RDNA3_DGPU, RDNA3_IGPU]),
    (&["gfx110X-dgpu"], &[RDNA3_DGPU]),
    (&["gfx110X-igpu"], &[RDNA3_IGPU]),
    (&["gfx115X-all", "gfx115X-igpu", "gfx115x", "gfx11_5"], &[RDNA3_5]),
    (&["gfx120X-all", "gfx12_0"], &[RDNA4]),
    (&["gfx125X-all", "gfx125X-dcgpu"], &[&["gfx1250"]]),
    (&["dcgpu-all"], &[&["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1250"]]),
    (&["dgpu-all"], &[&["gfx900", "gfx906"], RDNA1, RDNA2_DGPU, RDNA3_DGPU, RDNA4]),
    (&["igpu-all"], &[&["gfx90c"], RDNA2_IGPU, RDNA3_IGPU, RDNA3_5]),
    (&["gfx9_0"], &[VEGA]),
    (&["gfx10_1"], &[RDNA1, &["gfx1013"]]),
    (&["gfx12_5"], &[GFX12_5]),
    (&["gfx9"], &[VEGA, &["gfx942", "gfx950"]]),
    (&["gfx10"], &[RDNA1, &["gfx1013"], RDNA2_DGPU, RDNA2_IGPU]),
    (&["gfx11"], &[RDNA3_DGPU, RDNA3_IGPU, RDNA3_5]),
    (&["gfx12"], &[RDNA4, GFX12_5]),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    FAMILIES.iter().flat_map(|(names, _)| names.iter().copied())
}

/// A built-in family of processors, such as `gfx11` or `gfx110X-all`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Family {
    /// In lower case.
    name: String,
    members: Vec<Processor>,
}

impl Family {
    /// The family `name`, in any letter case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let is_named = |names: &[&str]| names.iter().any(|it| it.eq_ignore_ascii_case(name));
        let (_, members) = FAMILIES.iter().find(|(names, _)| is_named(names))?;
        let members = members.concat().into_iter().map(|it| it.parse().expect("it is a processor"));
        Some(Self { name: name.to_ascii_lowercase(), members: members.collect() })
    }

    /// The first name of each family that has `processor`.
    #[cfg(feature = "cli")]
    pub(crate) fn names_with(processor: &str) -> impl Iterator<Item = &'static str> {
        FAMILIES
            .iter()
            .filter(move |(_, members)| members.iter().any(|it| it.contains(&processor)))
            .map(|(names, _)| names[0])
    }

    /// Its name, in lower case.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its processors.
    pub fn members(&self) -> &[Processor] {
        &self.members
    }
}
