//! The HIP runtime that a binary would meet on this machine, and what that runtime can do.

use crate::binary::runtime::{FIRST_MAJOR, is_runtime};
use crate::binary::{Needs, Runtime};
use crate::error::Result;
use crate::fs::{Input, parent};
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
        let files = tree.iter().filter(|it| it.stat.size > 0 && is_runtime(&it.source));
        Self { in_tree: files.map(|it| it.source.clone()).collect(), known: HashMap::new() }
    }

    /// The HIP runtime in the tree, or else the one that the dynamic loader would find for `binary`. If the
    /// tree has several, one without kpack is returned, as the worst case.
    pub fn of(&mut self, binary: &Path, needs: &Needs) -> Result<Hip> {
        let linked = needs.libraries.iter().find(|name| is_runtime(name.as_ref()));
        let found = linked
            .filter(|_| self.in_tree.is_empty())
            .and_then(|name| find_library(name, binary, needs, None));
        let mut hip = Hip { kpack: Runtime::Unknown, fault: None, version: None };
        for path in self.in_tree.iter().chain(&found) {
            if !self.known.contains_key(path) {
                self.known.insert(path.clone(), Hip::examine(path, (binary, needs))?);
            }
            hip = self.known[path].clone();
            if hip.kpack != Runtime::Yes {
                break;
            }
        }
        if let Some((name, major @ ..FIRST_MAJOR)) = needs.hip() {
            hip.kpack =
                Runtime::No(format!("it needs {name}, and HIP 6 and older have no kpack loader"));
            hip.version = hip.version.or((major < FIRST_WITH_GENERIC.0).then_some((major, 0)));
        }
        Ok(hip)
    }
}

impl Hip {
    fn examine(path: &Path, user: (&Path, &Needs)) -> Result<Self> {
        let (needs, real) =
            (Needs::of_runtime(path)?, path.canonicalize().unwrap_or(path.to_owned()));
        let loader = needs.libraries.iter().find(|name| name.contains("rocm_kpack"));
        let fault = loader.filter(|name| find_library(name, path, &needs, Some(user)).is_none());
        let name = real.file_name().unwrap_or_default().to_string_lossy();
        let mut numbers = name
            .split_once(".so.")
            .map_or("", |it| it.1)
            .split('.')
            .map_while(|it| it.parse().ok());
        Ok(Self {
            kpack: Runtime::of_library(path)?,
            fault: fault.map(|name| {
                format!("the HIP runtime {} needs {name}, which is missing", path.display())
            }),
            version: numbers.next().zip(numbers.next()),
        })
    }

    /// Why this runtime would not give `gpu` the code of its generic processor, in words that follow "which".
    pub fn why_no_generic_code(&self, gpu: &str) -> Option<&'static str> {
        if self.version.is_some_and(|version| version < FIRST_WITH_GENERIC) {
            return Some("needs HIP 6.4 or later");
        }
        let is_in_table = known().any(|it| it.name == gpu.as_bytes() && it.is_generic_in_hip);
        let has_that_table = self.version.is_none_or(|version| version <= LAST_WITH_KNOWN_TABLE);
        (has_that_table && !is_in_table).then_some("HIP up to 7.15 does not give to it")
    }
}

/// Where the dynamic loader finds the library `name` for `binary`. The DT_RPATH of the `user` of that
/// binary counts too.
fn find_library(
    name: &str,
    binary: &Path,
    needs: &Needs,
    user: Option<(&Path, &Needs)>,
) -> Option<PathBuf> {
    let folders = |binary: &Path, lists: &[String]| -> Vec<PathBuf> {
        let origin = parent(binary).to_string_lossy();
        let folders = lists.iter().flat_map(|list| list.split(':'));
        folders
            .map(|it| it.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin).into())
            .collect()
    };
    let [rpath, runpath] = needs.search_paths.each_ref().map(|lists| folders(binary, lists));
    let inherited =
        user.into_iter().flat_map(|(binary, needs)| folders(binary, &needs.search_paths[0]));
    let beside = name.ends_with(".dll").then(|| parent(binary).to_owned());
    let variable =
        env::var_os(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" }).unwrap_or_default();
    let rocm = env::var_os("ROCM_PATH").map(|it| Path::new(&it).join("lib"));
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let system = ["/opt/rocm/lib", "/usr/lib64", &multiarch, "/usr/lib"].map(PathBuf::from);
    let own = beside.into_iter().chain(rpath).chain(inherited);
    let folders = own.chain(env::split_paths(&variable)).chain(runpath).chain(rocm).chain(system);
    folders.filter(|it| !it.as_os_str().is_empty()).map(|it| it.join(name)).find(|it| it.is_file())
}
