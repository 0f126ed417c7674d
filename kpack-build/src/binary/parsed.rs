//! What the parsers of ELF and PE have in common.

use super::reason::Reason;
use super::region::Region;
use super::wrapper::Wrapper;
use crate::error::Result;
use std::fs::File;

/// What a binary asks of the HIP runtime.
#[derive(Clone, Debug, Default)]
pub(crate) struct Needs {
    /// The shared libraries that it links.
    pub libraries: Vec<String>,
    /// Its DT_RPATH, which comes before `LD_LIBRARY_PATH`, and its DT_RUNPATH, which comes after.
    pub search_paths: [Vec<String>; 2],
    /// Whether the binary has the resolver, and so needs no kpack in the runtime.
    pub runs_anywhere: bool,
    /// The resolver that it has.
    pub resolver: Option<ResolverAge>,
}

impl Needs {
    pub fn has_old_resolver(&self) -> bool {
        self.resolver.is_some_and(|age| age != ResolverAge::Current)
    }
}

/// Which release has put the resolver into a binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResolverAge {
    /// The first resolver, which gives HIP compressed bundles without a hash.
    Unhashed,
    /// Any other release than this one.
    Other,
    Current,
}

/// What the parser of a host format finds. `I` is all that a rewrite needs to know.
pub(super) struct Parsed<I> {
    pub bundles: Option<Region>,
    pub marker: Option<Region>,
    pub wrappers: Vec<Wrapper>,
    pub needs: Needs,
    pub image: Result<I, Reason>,
}

impl<I> Parsed<I> {
    /// Device code that cannot even be listed.
    pub fn opaque(reason: Reason) -> Self {
        let (bundles, marker, wrappers, needs) = Default::default();
        Self { bundles, marker, wrappers, needs, image: Err(reason) }
    }

    pub fn map<J>(self, convert: impl FnOnce(Box<I>) -> J) -> Parsed<J> {
        let Self { bundles, marker, wrappers, needs, image } = self;
        Parsed { bundles, marker, wrappers, needs, image: image.map(|it| convert(Box::new(it))) }
    }
}

/// Whether a binary whose headers cannot be read uses HIP device code.
pub(super) fn mentions_hip(file: &File) -> Result<bool> {
    let signs: [&[u8]; 3] =
        [b"__hipRegisterFatBinary", b"__CLANG_OFFLOAD_BUNDLE__", b"kpack_search_paths"];
    crate::fs::contains_any(file, &signs)
}
