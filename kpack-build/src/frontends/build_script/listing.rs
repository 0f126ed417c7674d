//! The list of installed files that a build script leaves for `cargo kpack`.

use crate::error::Result;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Variables with this prefix tell `cargo kpack` where the listings of this run are. `OUT_DIR` also
/// keeps those of earlier runs.
pub(crate) const LISTING_VARIABLE: &str = "KPACK_INSTALLED_";

/// This variable names the package's manifest, if the build script has not applied it.
pub(crate) const UNREAD_MANIFEST_VARIABLE: &str = "KPACK_UNREAD_MANIFEST";

/// Where libraries are linked from.
pub(crate) const LIBRARY_DIRS: [&str; 3] = ["lib", "lib64", ""];

/// What a build script has installed.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub prefix: PathBuf,
    pub files: BTreeSet<PathBuf>,
}

impl Listing {
    pub fn read(path: &Path) -> Result<Self> {
        let text = crate::error::At::at(std::fs::read_to_string(path), path)?;
        let mut paths = text.split('\0').map(PathBuf::from);
        Ok(Self {
            prefix: paths.next().unwrap_or_default(),
            files: paths.collect(),
        })
    }

    pub(super) fn write(&self, path: &Path) -> Result<()> {
        let paths: Vec<_> = [&self.prefix]
            .into_iter()
            .chain(&self.files)
            .map(|it| it.to_string_lossy())
            .collect();
        super::folders::write(path, paths.join("\0"))
    }
}

/// `x` for `libx.so`, or for the import library `x.lib`.
pub(crate) fn link_name(path: &Path) -> Option<&str> {
    let name = path.file_name()?.to_str()?;
    name.strip_prefix("lib")
        .and_then(|it| it.strip_suffix(".so"))
        .or_else(|| name.strip_suffix(".lib"))
}
