//! The names and paths of archives, and the markers that lead to them.

use super::prefixes::ArchiveDirs;
use crate::config::Audience;
use crate::error::Result;
use crate::paths::{parent, portable};
use kpack_format::{Marker, Processor};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const EXTENSION: &str = ".kpack";
/// Archives with debug data lie in this folder beside the others, under the same names.
pub(super) const DEBUG_DIR: &str = "debug";
const DIGEST_DIGITS: usize = 16;

/// Leaves room for the digest and the processor within a file system's 255 bytes.
const MAX_STEM: usize = 128;

#[derive(Debug)]
pub(crate) enum Naming {
    /// `<file name>-<digest>_<processor>.kpack` for each binary.
    PerBinary(ArchiveDirs),
    Group(Group),
}

/// Archives with fixed names that hold the code of many binaries, as AMD's tools lay them out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Group {
    pub name: String,
    /// With a label, all code is in `<name>-<label>.kpack`. Otherwise each processor has an archive.
    pub label: Option<String>,
    /// The folders of the tree that will be laid over each other. The archives' folder is in each.
    pub prefixes: Vec<PathBuf>,
    /// The processors that get archives if any code serves them, even if only generic code does.
    pub processors: Vec<Processor>,
    /// Whether only those processors get archives.
    pub only_these: bool,
}

impl Group {
    /// The archives' folder in each prefix.
    pub const DIR: &str = ".kpack";

    /// `processor` may be the marker's placeholder.
    pub fn file_name(&self, processor: &str) -> String {
        match &self.label {
            Some(label) => format!("{}-{label}{EXTENSION}", self.name),
            None => format!("{}_{processor}{EXTENSION}", self.name),
        }
    }

    /// The prefix that `path` is in.
    pub fn prefix_of(&self, path: &Path) -> &Path {
        match self.prefixes.iter().find(|prefix| path.starts_with(prefix)) {
            Some(prefix) => prefix,
            None => Path::new(""),
        }
    }
}

impl Naming {
    /// Whether the host also serves builds for other targets, and so is split even if none of its
    /// own code is kept.
    pub(super) fn serves_other_builds(&self) -> bool {
        matches!(self, Self::Group(_))
    }

    /// Who gets the database files for `audience`. TheRock fetches by processor, so each one that
    /// it has named gets its own copy of the files of its generic processor and of its base.
    pub(super) fn recipients(&self, audience: &Audience) -> BTreeSet<Audience> {
        let mut recipients = BTreeSet::new();
        if let Self::Group(group) = self
            && group.only_these
        {
            for processor in &group.processors {
                let sources = [
                    Some(processor.clone()),
                    processor.generic(),
                    processor.base(),
                ];
                if sources
                    .iter()
                    .flatten()
                    .any(|source| audience == source.as_str())
                {
                    recipients.insert(processor.clone().into());
                }
            }
        }
        if recipients.is_empty() {
            recipients.insert(audience.clone());
        }
        recipients
    }

    /// Whether an archive's name says which binary and which code it holds.
    pub(super) fn has_digests(&self) -> bool {
        matches!(self, Self::PerBinary(_))
    }

    /// `path` from the root that it will have once it is installed.
    pub(super) fn installed_path<'a>(&self, path: &'a Path) -> &'a Path {
        match self {
            Self::PerBinary(_) => path,
            Self::Group(group) => path.strip_prefix(group.prefix_of(path)).unwrap_or(path),
        }
    }

    /// The archives' folder of `binary`, from the root that it will have once it is installed.
    pub(super) fn archive_dir(&self, binary: &Path) -> Result<PathBuf> {
        match self {
            Self::PerBinary(dirs) => dirs.of(binary),
            Self::Group(_) => Ok(Group::DIR.into()),
        }
    }

    /// The name of an archive of `binary`. `processor` may be the marker's placeholder.
    pub(super) fn file_name(&self, binary: &Path, digest: u64, processor: &str) -> String {
        match self {
            Self::PerBinary(_) => file_name(&stem(binary), digest, processor),
            Self::Group(group) => group.file_name(processor),
        }
    }

    /// The marker of the binary with these `names`. Hard links at several depths stay one file,
    /// whose marker has a search path for each depth. Those of debug archives come first.
    pub(super) fn marker(
        &self,
        names: &[&Path],
        digest: u64,
        has_debug_archives: bool,
    ) -> Result<Marker> {
        let dir = self.archive_dir(names[0])?;
        let file_name = self.file_name(names[0], digest, Marker::PLACEHOLDER);
        let mut marker = Marker {
            kernel_name: portable(names[0]),
            ..Marker::default()
        };
        if has_debug_archives {
            marker.search_paths = self.search_paths(names, &dir.join(DEBUG_DIR), &file_name);
            marker.debug_paths = marker.search_paths.len();
        }
        marker
            .search_paths
            .extend(self.search_paths(names, &dir, &file_name));
        if self.has_digests() {
            marker.identity = Some(digest);
        }
        Ok(marker)
    }

    /// The distinct ways from the `binaries` to the file `file_name` in `dir`.
    fn search_paths(&self, binaries: &[&Path], dir: &Path, file_name: &str) -> Vec<String> {
        let mut paths = Vec::new();
        for binary in binaries {
            let folder = parent(self.installed_path(binary));
            let way = pathdiff::diff_paths(dir, folder).expect("both are in the tree");
            let path = portable(&way.join(file_name));
            if !paths.contains(&path) {
                paths.push(path);
            }
        }
        paths
    }
}

fn file_name(stem: &str, digest: u64, processor: &str) -> String {
    format!("{stem}-{digest:0DIGEST_DIGITS$x}_{processor}{EXTENSION}")
}

/// The binary's file name, in characters that every packaging tool and file system takes.
pub(super) fn stem(binary: &Path) -> String {
    let name = binary.file_name().unwrap_or_default().to_string_lossy();
    let mut stem = String::new();
    for character in name.chars().take(MAX_STEM) {
        let is_safe =
            character.is_ascii_alphanumeric() || (!stem.is_empty() && ".+-".contains(character));
        stem.push(if is_safe { character } else { '_' });
    }
    stem
}

/// The stem and digest in the name of an archive, or of a search path.
pub(crate) fn parse_name(path: &Path) -> Option<(&str, &str)> {
    let name = path.file_name()?.to_str()?.strip_suffix(EXTENSION)?;
    let (name, _processor) = name.rsplit_once('_')?;
    let (stem, digest) = name.rsplit_once('-')?;
    if digest.len() != DIGEST_DIGITS || !digest.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return None;
    }
    Some((stem, digest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archives_name_is_safe_and_can_be_read_back() {
        let name = file_name(&stem("lib/.a b;$_c.so".as_ref()), 0xab, "gfx11-generic");
        assert_eq!(name, "_a_b___c.so-00000000000000ab_gfx11-generic.kpack");
        assert_eq!(
            parse_name(name.as_ref()),
            Some(("_a_b___c.so", "00000000000000ab"))
        );
        assert_eq!(parse_name("blas_lib_gfx90a.kpack".as_ref()), None);
    }
}
