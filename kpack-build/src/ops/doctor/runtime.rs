//! The HIP runtime that a binary would meet on this machine, and what that runtime can do.

use crate::binary::runtime::FIRST_MAJOR;
use crate::binary::{Needs, Runtime};
use crate::error::Result;
use crate::fs::Input;
use crate::hip_library::is_runtime;
use crate::paths::parent;
use kpack_wire::processor::known;
use std::collections::HashMap;
use std::env;
use std::path::{Path, PathBuf};

/// The first HIP release that runs generic code.
const FIRST_WITH_GENERIC: (u32, u32) = (6, 4);

/// The last HIP release whose table of generic processors we know.
const LAST_WITH_KNOWN_TABLE: (u32, u32) = (7, 15);

#[derive(Clone, Debug)]
pub(super) struct Hip {
    pub kpack: Runtime,
    /// Why no binary that links this runtime can be loaded.
    pub fault: Option<String>,
    /// Its major and minor version, as far as its real file name has them.
    version: Option<(u32, u32)>,
}

/// Looks into each runtime once.
pub(super) struct Runtimes {
    in_tree: Vec<PathBuf>,
    known: HashMap<PathBuf, Hip>,
}

impl Runtimes {
    pub fn new(tree: &[Input]) -> Self {
        let mut in_tree = Vec::new();
        for input in tree {
            if input.stat.size > 0 && is_runtime(&input.source) {
                in_tree.push(input.source.clone());
            }
        }
        Self {
            in_tree,
            known: HashMap::new(),
        }
    }

    /// The HIP runtime in the tree, or else the one that the dynamic loader would find for `binary`. If the
    /// tree has several, one without kpack is returned, as the worst case.
    pub fn of(&mut self, binary: &Path, needs: &Needs) -> Result<Hip> {
        let binary = LoadedFile {
            path: binary,
            needs,
        };
        let mut found = None;
        if self.in_tree.is_empty()
            && let Some(name) = needs
                .libraries
                .iter()
                .find(|name| is_runtime(name.as_ref()))
        {
            found = find_library(name, binary, None);
        }
        let mut hip = Hip {
            kpack: Runtime::Unknown,
            fault: None,
            version: None,
        };
        for path in self.in_tree.iter().chain(&found) {
            if !self.known.contains_key(path) {
                self.known.insert(path.clone(), Hip::examine(path, binary)?);
            }
            hip = self.known[path].clone();
            if hip.kpack != Runtime::Yes {
                break;
            }
        }
        if let Some((name, major @ ..FIRST_MAJOR)) = needs.hip() {
            hip.kpack = Runtime::No(format!(
                "it needs {name}, and HIP 6 and older have no kpack loader"
            ));
            if hip.version.is_none() && (major, u32::MAX) < FIRST_WITH_GENERIC {
                hip.version = Some((major, 0));
            }
        }
        Ok(hip)
    }
}

impl Hip {
    fn examine(path: &Path, user: LoadedFile<'_>) -> Result<Self> {
        let needs = Needs::of_runtime(path)?;
        let mut fault = None;
        if let Some(loader) = needs
            .libraries
            .iter()
            .find(|name| name.contains("rocm_kpack"))
            && find_library(
                loader,
                LoadedFile {
                    path,
                    needs: &needs,
                },
                Some(user),
            )
            .is_none()
        {
            fault = Some(format!(
                "the HIP runtime {} needs {loader}, which is missing",
                path.display()
            ));
        }
        Ok(Self {
            kpack: Runtime::of_library(path)?,
            fault,
            version: version_of(path),
        })
    }

    /// Why this runtime would not give `gpu` the code of its generic processor, in words that follow "which".
    pub fn why_no_generic_code(&self, gpu: &str) -> Option<&'static str> {
        if self
            .version
            .is_some_and(|version| version < FIRST_WITH_GENERIC)
        {
            return Some("needs HIP 6.4 or later");
        }
        let is_in_table = known()
            .any(|processor| processor.name == gpu.as_bytes() && processor.is_generic_in_hip);
        let has_that_table = self
            .version
            .is_none_or(|version| version <= LAST_WITH_KNOWN_TABLE);
        if has_that_table && !is_in_table {
            return Some("HIP up to 7.15 does not give to it");
        }
        None
    }
}

/// The major and minor version in the real name of the library `path`.
fn version_of(path: &Path) -> Option<(u32, u32)> {
    let real = path.canonicalize().ok()?;
    let (_, version) = real.file_name()?.to_str()?.split_once(".so.")?;
    let mut numbers = version.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// A file that the dynamic loader finds libraries for.
#[derive(Clone, Copy)]
struct LoadedFile<'a> {
    path: &'a Path,
    needs: &'a Needs,
}

impl LoadedFile<'_> {
    /// The folders in the `lists` of its `DT_RPATH` or `DT_RUNPATH`.
    fn folders(&self, lists: &[String]) -> Vec<PathBuf> {
        let origin = parent(self.path).to_string_lossy();
        let mut folders = Vec::new();
        for folder in lists.iter().flat_map(|list| list.split(':')) {
            folders.push(
                folder
                    .replace("${ORIGIN}", &origin)
                    .replace("$ORIGIN", &origin)
                    .into(),
            );
        }
        folders
    }
}

/// Where the dynamic loader finds the library `name` for `binary`. The `DT_RPATH` of the `user` of
/// that binary counts too.
fn find_library(
    name: &str,
    binary: LoadedFile<'_>,
    user: Option<LoadedFile<'_>>,
) -> Option<PathBuf> {
    let [rpath, runpath] = &binary.needs.search_paths;
    let mut folders = Vec::new();
    if name.ends_with(".dll") {
        folders.push(parent(binary.path).to_owned());
    }
    folders.extend(binary.folders(rpath));
    if let Some(user) = user {
        let [inherited, _] = &user.needs.search_paths;
        folders.extend(user.folders(inherited));
    }
    if let Some(list) = env::var_os(if cfg!(windows) {
        "PATH"
    } else {
        "LD_LIBRARY_PATH"
    }) {
        folders.extend(env::split_paths(&list));
    }
    folders.extend(binary.folders(runpath));
    if let Some(rocm) = env::var_os("ROCM_PATH") {
        folders.push(Path::new(&rocm).join("lib"));
    }
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    folders.extend(["/opt/rocm/lib", "/usr/lib64", &multiarch, "/usr/lib"].map(PathBuf::from));

    folders.retain(|folder| !folder.as_os_str().is_empty());
    folders
        .into_iter()
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
}
