//! Archives with fixed names that many binaries share, as AMD's tools lay them out.

use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub(crate) struct Shared {
    pub group: String,
    /// With a family, all code is in one archive. Otherwise there is one per processor.
    pub family: Option<String>,
    /// The folders of the tree that will be laid over each other. The archives' folder is in each.
    pub prefixes: Vec<PathBuf>,
    /// The processors that get archives if any code serves them, even if only generic code does.
    pub processors: Vec<String>,
    /// Whether no others do.
    pub only_these: bool,
}

impl Shared {
    pub fn file_name(&self, processor: &str) -> String {
        match &self.family {
            Some(family) => format!("{}-{family}.kpack", self.group),
            None => format!("{}_{processor}.kpack", self.group),
        }
    }

    /// The prefix that `path` is in.
    pub fn prefix_of(&self, path: &Path) -> &Path {
        self.prefixes
            .iter()
            .find(|prefix| path.starts_with(prefix))
            .map_or(Path::new(""), PathBuf::as_path)
    }
}
