use globset::{GlobBuilder, GlobMatcher};
use serde::{Serialize, Serializer};
use std::path::Path;

/// Globs, from the tree's root, for the binaries that stay fat.
#[derive(Clone, Debug, Default)]
pub(crate) struct Excludes(Vec<GlobMatcher>);

/// A path pattern as people type it, in the form that paths in a tree have.
pub(super) fn normalize(pattern: &str) -> String {
    let parts = pattern
        .trim()
        .split(['/', '\\'])
        .filter(|part| !["", "."].contains(part));
    parts.collect::<Vec<_>>().join("/")
}

impl Excludes {
    pub fn add(&mut self, pattern: &str) -> Result<(), String> {
        let glob = GlobBuilder::new(&normalize(pattern))
            .literal_separator(true)
            .build();
        self.0
            .push(glob.map_err(|error| error.to_string())?.compile_matcher());
        Ok(())
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.0.iter().any(|glob| covers(glob, path))
    }

    /// The patterns that match none of `paths`.
    pub fn unused<'a>(&self, paths: impl Iterator<Item = &'a Path> + Clone) -> Vec<&str> {
        let unused = self
            .0
            .iter()
            .filter(|glob| !paths.clone().any(|path| covers(glob, path)));
        unused.map(|glob| glob.glob().glob()).collect()
    }
}

/// A pattern that matches a folder matches all that is in it.
fn covers(glob: &GlobMatcher, path: &Path) -> bool {
    path.ancestors()
        .any(|it| !it.as_os_str().is_empty() && glob.is_match(it))
}

impl Serialize for Excludes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|glob| glob.glob().glob()))
    }
}
