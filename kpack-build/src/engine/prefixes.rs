//! The folder that each binary's archives go in.

use crate::config::Settings;
use crate::error::{Error, Result};
use crate::paths::{parent, resolve};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The folders of a prefix that hold binaries.
const PREFIX_FOLDERS: [&str; 7] = ["bin", "sbin", "lib", "lib32", "lib64", "libexec", "share"];

#[derive(Debug)]
pub(crate) struct ArchiveDirs {
    /// The real folder of the tree. `None` if the tree's symlinks are not copied to the output.
    tree: Option<PathBuf>,
    /// The user's choice for the whole tree.
    named: Option<PathBuf>,
    /// Folders that will be installed apart from the rest, each with its own archives' folder.
    pub subtrees: Vec<(PathBuf, PathBuf)>,
    /// The archives' folder for each folder of binaries that has been looked up.
    found: Mutex<HashMap<PathBuf, PathBuf>>,
}

impl ArchiveDirs {
    pub fn new(tree: Option<&Path>, settings: &Settings) -> Self {
        let named = settings.archive_dir.clone();
        Self {
            tree: tree.map(Path::to_owned),
            named,
            subtrees: Vec::new(),
            found: Mutex::default(),
        }
    }

    /// All archives go in `dir`, which has no symlink on its way.
    pub fn fixed(dir: PathBuf) -> Self {
        Self {
            tree: None,
            named: Some(dir),
            subtrees: Vec::new(),
            found: Mutex::default(),
        }
    }

    /// The archives' folder of `binary`, as a path in the tree that is free of symlinks.
    pub(super) fn of(&self, binary: &Path) -> Result<PathBuf> {
        if let Some((_, dir)) = self
            .subtrees
            .iter()
            .find(|(root, _)| binary.starts_with(root))
        {
            return Ok(dir.clone());
        }
        let folder = parent(binary);
        let mut found = self.found.lock().unwrap();
        if let Some(dir) = found.get(folder) {
            return Ok(dir.clone());
        }
        let mut dir = match &self.named {
            Some(dir) => dir.clone(),
            None => default_dir(folder, |path| self.has(path)),
        };
        if let Some(tree) = &self.tree {
            dir = real_archive_dir(tree, &dir)?;
        }
        let reason = if self.named.is_some() {
            "as chosen"
        } else {
            "which is in their prefix"
        };
        log::debug!(
            "the archives of ./{} go in {}, {reason}",
            folder.display(),
            dir.display()
        );
        found.insert(folder.to_owned(), dir.clone());
        Ok(dir)
    }

    fn has(&self, path: &Path) -> bool {
        self.tree
            .as_ref()
            .is_some_and(|tree| is_users(&tree.join(path)))
    }
}

/// Whether `path` is there, and is more than what a run makes for its archives. Otherwise an earlier or
/// interrupted run would change where the archives go.
fn is_users(path: &Path) -> bool {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => match path.read_dir() {
            Ok(entries) => entries.flatten().any(|entry| entry.file_name() != "kpack"),
            Err(_) => true,
        },
        metadata => metadata.is_ok(),
    }
}

/// `lib/kpack` in the prefix that holds `folder`. A new `lib` above that prefix could replace a
/// symlink of the system when the tree is unpacked over it.
fn default_dir(folder: &Path, has: impl Fn(&Path) -> bool) -> PathBuf {
    // Markers are text, so the archives stay above any name that is not.
    let names: Vec<&str> = folder.iter().map_while(|name| name.to_str()).collect();
    let standard = names.iter().position(|name| PREFIX_FOLDERS.contains(name));
    let depth = match names[..] {
        ["usr", "local", ..] | ["opt", _, ..] => standard.unwrap_or(2),
        ["usr" | "opt", ..] => standard.unwrap_or(1),
        _ if has("lib".as_ref()) => 0,
        [_, _, ..] => standard.unwrap_or(1),
        _ => 0,
    };
    let prefix: PathBuf = names[..depth].iter().collect();
    let has_only_lib64 = depth > 0 && !has(&prefix.join("lib")) && has(&prefix.join("lib64"));
    prefix
        .join(if has_only_lib64 { "lib64" } else { "lib" })
        .join("kpack")
}

/// Resolves the symlinks in `dir` of `tree`, since loaders start from a binary's real path.
pub(crate) fn real_archive_dir(tree: &Path, dir: &Path) -> Result<PathBuf> {
    let real = resolve(&tree.join(dir))?;
    let refuse = |path: &Path, cause: &str| {
        let ways =
            &["Choose another folder with {archive-dir}, or with KPACK_ARCHIVE_DIR in a build."];
        Error::settings(format!("the archive folder {} {cause}", dir.display()))
            .with_ways(ways)
            .or_at(path)
    };
    if let Some(file) = real.ancestors().find(|path| path.exists())
        && !file.is_dir()
    {
        return Err(refuse(file, "is blocked by this file"));
    }
    match real.strip_prefix(tree) {
        Ok(inside) if inside.to_str().is_some() => Ok(inside.to_owned()),
        Ok(_) => Err(refuse(&real, "leads to a name that is not UTF-8")),
        Err(_) => Err(refuse(
            &tree.join(dir),
            "leads out of the tree through a symlink",
        )),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    #[test]
    fn archives_go_under_the_prefix_that_holds_the_binary() {
        // The binary's folder, another path that the tree has, and the archives' folder.
        let cases = [
            ("", "", "lib"),
            ("bin", "", "lib"),
            ("plugins", "", "lib"),
            ("llvm/bin", "lib", "lib"),
            ("usr/lib/x86_64-linux-gnu", "", "usr/lib"),
            ("usr/bin", "lib", "usr/lib"),
            ("usr/games", "", "usr/lib"),
            ("usr/bin", "usr/lib64", "usr/lib64"),
            ("usr/local/bin", "", "usr/local/lib"),
            ("opt/rocm/lib", "", "opt/rocm/lib"),
            ("opt/vendor/app/libexec/tools", "", "opt/vendor/app/lib"),
            ("opt/app/plugins", "", "opt/app/lib"),
            ("home/me/app/bin", "", "home/me/app/lib"),
            ("srv/app", "", "srv/lib"),
        ];
        for (folder, other, expected) in cases {
            let dir = super::default_dir(folder.as_ref(), |path| path == Path::new(other));
            assert_eq!(dir, Path::new(expected).join("kpack"), "{folder}");
        }
    }
}
