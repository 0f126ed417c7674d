//! What a rewrite knows of a binary, and the names of its sections.

use super::dynamic::Dynamic;
use super::headers::Headers;
use super::hooks::Hooks;
use super::references::{Machine, References};
use crate::binary::reason::Reason;
use kpack_wire::descriptor::Descriptor;

pub(super) const BUNDLE_SECTION: &str = ".hip_fatbin";
pub(super) const WRAPPER_SECTION: &str = ".hipFatBinSegment";
pub(super) const MARKER_SECTION: &str = ".rocm_kpack_ref";
pub(super) const PAD_SECTION: &str = ".kpack_pad";
pub(super) const UNUSED_SECTION: &str = ".kpack_unused";
pub(super) const RESOLVER_SECTION: &str = ".kpack_resolver";
/// A binary that an earlier release linked its compatibility library into has this section.
pub(super) const COMPAT_SECTION: &str = ".kpack_compat";

/// All that the rewrite needs to know of a fat binary.
#[derive(Debug)]
pub(in crate::binary) struct ElfImage {
    pub(super) headers: Headers,
    pub(super) machine: Machine,
    /// The index of the section that is replaced: that of the bundles, or of the marker.
    pub(super) fatbin: usize,
    /// The index of the PT_LOAD that holds it.
    pub(super) load: usize,
    pub(super) dynamic: Dynamic,
    pub(super) references: References,
    /// Where the resolver would attach, or why it cannot.
    pub(super) hooks: Result<Hooks, Reason>,
    /// The descriptor of the resolver that it has.
    pub(super) resolver: Option<Descriptor>,
}
