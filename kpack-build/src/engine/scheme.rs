//! Whether each binary has archives of its own or many share them, and the names and paths that follow.

use super::prefixes::ArchiveDirs;
use crate::config::Audience;
use crate::error::Result;
use crate::fs::{parent, portable};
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
pub(crate) enum Scheme {
    /// `<file name>-<digest>_<processor>.kpack` for each binary.
    PerBinary(ArchiveDirs),
    Shared(Shared),
}

/// Archives with fixed names that many binaries share, as AMD's tools lay them out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shared {
    pub group: String,
    /// With a label, all code is in `<group>-<label>.kpack`. Otherwise each processor has an archive.
    pub label: Option<String>,
    /// The folders of the tree that will be laid over each other. The archives' folder is in each.
    pub prefixes: Vec<PathBuf>,
    /// The processors that get archives if any code serves them, even if only generic code does.
    pub processors: Vec<Processor>,
    /// Whether only those processors get archives.
    pub only_these: bool,
}

impl Shared {
    /// The archives' folder in each prefix.
    pub const DIR: &str = ".kpack";

    /// `processor` may be the marker's placeholder.
    pub fn file_name(&self, processor: &str) -> String {
        match &self.label {
            Some(label) => format!("{}-{label}{EXTENSION}", self.group),
            None => format!("{}_{processor}{EXTENSION}", self.group),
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

impl Scheme {
    /// Whether the host also serves builds for other targets, and so is split even if none of its own
    /// code is kept.
    pub(super) fn serves_other_builds(&self) -> bool {
        matches!(self, Self::Shared(_))
    }

    /// Who gets the database files for `audience`. TheRock fetches by processor, so each one that it has
    /// named gets its own copy of the files of its generic processor and of its base.
    pub(super) fn recipients(&self, audience: Audience) -> Vec<Audience> {
        let named = if let Self::Shared(it @ Shared { only_these: true, .. }) = self {
            &it.processors[..]
        } else {
            &[]
        };
        let uses = |it: &&Processor| {
            [Some((*it).clone()), it.generic(), it.base()]
                .into_iter()
                .flatten()
                .any(|it| audience == *it.as_str())
        };
        let users: BTreeSet<Audience> =
            named.iter().filter(uses).cloned().map(Audience::from).collect();
        if users.is_empty() { vec![audience] } else { users.into_iter().collect() }
    }

    /// Whether an archive's name says which binary and which code it holds.
    pub(super) fn has_digests(&self) -> bool {
        matches!(self, Self::PerBinary(_))
    }

    /// `path` from the root that it will have once it is installed.
    pub(super) fn installed_path<'a>(&self, path: &'a Path) -> &'a Path {
        match self {
            Self::PerBinary(_) => path,
            Self::Shared(shared) => path.strip_prefix(shared.prefix_of(path)).unwrap_or(path),
        }
    }

    /// The archives' folder of `binary`, from the root that it will have once it is installed.
    pub(super) fn archive_dir(&self, binary: &Path) -> Result<PathBuf> {
        match self {
            Self::PerBinary(dirs) => dirs.of(binary),
            Self::Shared(_) => Ok(Shared::DIR.into()),
        }
    }

    /// The name of an archive of `binary`. `processor` may be the marker's placeholder.
    pub(super) fn file_name(&self, binary: &Path, digest: u64, processor: &str) -> String {
        match self {
            Self::PerBinary(_) => file_name(&stem(binary), digest, processor),
            Self::Shared(shared) => shared.file_name(processor),
        }
    }

    /// The marker of the binary with these `names`. Hard links at several depths stay one file, whose
    /// marker has a search path for each depth. With `has_debug`, those of the debug archives come first.
    pub(super) fn marker(&self, names: &[&Path], digest: u64, has_debug: bool) -> Result<Marker> {
        let dir = self.archive_dir(names[0])?;
        let name = self.file_name(names[0], digest, Marker::PLACEHOLDER);
        let mut search_paths = Vec::new();
        let dirs = has_debug.then(|| dir.join(DEBUG_DIR)).into_iter().chain([dir]);
        for (dir, binary) in dirs.flat_map(|dir| names.iter().map(move |it| (dir.clone(), it))) {
            let way = pathdiff::diff_paths(&dir, parent(self.installed_path(binary)))
                .expect("both are in the tree");
            let path = portable(&way.join(&name));
            if !search_paths.contains(&path) {
                search_paths.push(path);
            }
        }
        let debug_paths = if has_debug { search_paths.len() / 2 } else { 0 };
        let identity = self.has_digests().then_some(digest);
        Ok(Marker {
            search_paths,
            kernel_name: portable(names[0]),
            identity,
            debug_paths,
            ..Marker::default()
        })
    }
}

fn file_name(stem: &str, digest: u64, processor: &str) -> String {
    format!("{stem}-{digest:0DIGEST_DIGITS$x}_{processor}{EXTENSION}")
}

/// The binary's file name, in characters that every packaging tool and file system takes.
pub(super) fn stem(binary: &Path) -> String {
    let name = binary.file_name().unwrap_or_default().to_string_lossy();
    let safe = |(at, c): (usize, char)| {
        if c.is_ascii_alphanumeric() || (at > 0 && ".+-".contains(c)) { c } else { '_' }
    };
    name.chars().take(MAX_STEM).enumerate().map(safe).collect()
}

/// The stem and digest in the name of an archive, or of a search path.
pub(crate) fn parse_name(path: &Path) -> Option<(&str, &str)> {
    let (name, _processor) =
        path.file_name()?.to_str()?.strip_suffix(EXTENSION)?.rsplit_once('_')?;
    let is_digest =
        |text: &str| text.len() == DIGEST_DIGITS && text.bytes().all(|it| it.is_ascii_hexdigit());
    name.rsplit_once('-').filter(|(_, digest)| is_digest(digest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_archives_name_is_safe_and_can_be_read_back() {
        let name = file_name(&stem("lib/.a b;$_c.so".as_ref()), 0xab, "gfx11-generic");
        assert_eq!(name, "_a_b___c.so-00000000000000ab_gfx11-generic.kpack");
        assert_eq!(parse_name(name.as_ref()), Some(("_a_b___c.so", "00000000000000ab")));
        assert_eq!(parse_name("blas_lib_gfx90a.kpack".as_ref()), None);
    }
}
