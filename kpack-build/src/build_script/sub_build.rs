//! The CMake route.

use super::{Build, Installed, out_dir, state_dir};
use crate::cmake_script::{self, Script};
use crate::error::{At, Error, Result};
use crate::input::{Input, parent, resolve};
use crate::{compat, modules, probe};
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

/// Where the `cmake` crate builds: inside the prefix.
const BUILD_TREE: &str = "build";

impl Build {
    /// Builds and installs a CMake project, then does what [`pack`](Self::pack) does with the files
    /// that it installed. Its build tree stays fat, and its sources are watched.
    ///
    /// The project may `include(KPack)`, but the settings are this builder's. It gets the targets in
    /// `GPU_TARGETS`, `AMDGPU_TARGETS` and `CMAKE_HIP_ARCHITECTURES`.
    pub fn cmake(&self, project: &mut cmake::Config) -> Result<Installed> {
        if self.is_for_docs() {
            return Ok(Installed { prefix: out_dir()?, report: None });
        }
        // A bad manifest should not cost a whole build first.
        self.load_config()?;
        let folder = state_dir()?.join("cmake");
        modules::write(&folder)?;
        // Appending leaves the project its own values. Its libraries must find each other once moved.
        let mut setup = Script::default();
        setup.call("list", &[&"APPEND", &"CMAKE_MODULE_PATH", &cmake_script::path(&folder)]);
        if self.is_on("KPACK_COMPAT").unwrap_or(self.compat)
            && self.is_on("KPACK_ENABLE") != Some(false)
        {
            let target = std::env::var("TARGET").ok();
            let library =
                compat::library(&state_dir()?.join("compat"), target.as_deref(), "cmake".as_ref())?;
            setup.call("link_libraries", &[&compat::cmake_items(&library)]);
        }
        setup
            .call("list", &[&"APPEND", &"CMAKE_INSTALL_RPATH", &"$ORIGIN"])
            .write(&folder.join("setup.cmake"))?;
        project.define(
            "CMAKE_PROJECT_INCLUDE_BEFORE",
            cmake_script::path(&folder.join("setup.cmake")),
        );
        // No helper program is needed, since we pack here.
        project.define("KPack_DIR", &folder).define("KPACK_ENABLE", "OFF").env("DESTDIR", "");
        let targets = self.targets_to_compile()?.join(";");
        for variable in ["GPU_TARGETS", "AMDGPU_TARGETS", "CMAKE_HIP_ARCHITECTURES"]
            .iter()
            .filter(|_| !targets.is_empty())
        {
            project.define(variable, &targets);
        }

        let prefix = catch_unwind(AssertUnwindSafe(|| project.build()))
            .map_err(|_| Error::new("the CMake build failed; its output is above"))?;
        cached(&prefix, "CMAKE_HOME_DIRECTORY")
            .map_or(Ok(()), |sources| self.cargo.watch(&sources))?;
        self.pack_installed(&prefix)
    }
}

/// A path in the cache of the CMake build that installed into `prefix`.
fn cached(prefix: &Path, name: &str) -> Option<PathBuf> {
    let cache = fs::read(prefix.join(BUILD_TREE).join("CMakeCache.txt")).ok()?;
    let value =
        |line: &str| Some(line.strip_prefix(name)?.strip_prefix(':')?.split_once('=')?.1.into());
    String::from_utf8_lossy(&cache).lines().find_map(value)
}

/// The HIP runtime that such a build has found.
pub(super) fn runtime_library(prefix: &Path) -> Option<PathBuf> {
    ["hip_DIR", "hip-lang_DIR"].iter().find_map(|name| probe::runtime_near(&cached(prefix, name)?))
}

/// The files that such a build has installed. A walk of the prefix would take in its build tree.
pub(super) fn installed_files(prefix: &Path) -> Result<Option<Vec<Input>>> {
    if cached(prefix, "CMAKE_HOME_DIRECTORY").is_none() {
        return Ok(None);
    }
    let manifest = prefix.join(BUILD_TREE).join("install_manifest.txt");
    let mut inputs = Vec::new();
    for entry in fs::read_to_string(&manifest).at(&manifest)?.lines().map(Path::new) {
        let source = resolve(parent(entry))?.join(entry.file_name().unwrap_or_default());
        if let (Ok(path), Ok(_)) = (source.strip_prefix(prefix), source.symlink_metadata()) {
            inputs.push(Input::new(source.clone(), path.to_owned())?);
        }
    }
    inputs.sort_by(|a, b| a.path.cmp(&b.path));
    inputs.dedup_by(|a, b| a.path == b.path);
    Ok(Some(inputs))
}
