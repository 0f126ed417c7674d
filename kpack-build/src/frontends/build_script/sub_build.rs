//! The CMake route.

use super::builder::{Build, Installed};
use super::cmake_cache::cached;
use super::folders::{out_dir, state_dir, write};
use crate::error::{Error, ErrorKind, Result};
use crate::frontends::cmake::modules::MODULES;
use crate::frontends::cmake::script::{self as cmake_script, Script};
use std::panic::{AssertUnwindSafe, catch_unwind};

impl Build {
    /// Builds and installs a CMake project, links the libraries that it installed, and watches its sources. With the
    /// feature `pack`, it splits them as [`pack`](Self::pack) does. The build tree stays fat.
    ///
    /// The project may `include(KPack)`, but its settings have no effect. It gets the targets in
    /// `GPU_TARGETS`, `AMDGPU_TARGETS` and `CMAKE_HIP_ARCHITECTURES`.
    pub fn cmake(&self, project: &mut cmake::Config) -> Result<Installed> {
        if self.is_for_docs() {
            return Ok(Installed::fat(out_dir()?));
        }
        // A bad manifest should not cost a whole build first.
        #[cfg(feature = "pack")]
        self.settings()?;
        let folder = state_dir()?.join("cmake");
        for module in MODULES.files() {
            write(&folder.join(module.path()), module.contents())?;
        }
        // Appending keeps the project's own values. `$ORIGIN` lets its libraries find each other after they
        // are moved.
        let mut setup = Script::default();
        setup.call(
            "list",
            &[
                &"APPEND",
                &"CMAKE_MODULE_PATH",
                &cmake_script::path(&folder),
            ],
        );
        if let Some(rocm) = self.cargo.variable("ROCM_PATH") {
            setup.call(
                "list",
                &[
                    &"APPEND",
                    &"CMAKE_PREFIX_PATH",
                    &cmake_script::path(rocm.as_ref()),
                ],
            );
        }
        setup.call("list", &[&"APPEND", &"CMAKE_INSTALL_RPATH", &"$ORIGIN"]);
        write(&folder.join("setup.cmake"), setup.text())?;
        project.define(
            "CMAKE_PROJECT_INCLUDE_BEFORE",
            cmake_script::path(&folder.join("setup.cmake")),
        );
        // No helper program is needed, since Cargo's side splits.
        project
            .define("KPack_DIR", &folder)
            .define("KPACK_ENABLE", "OFF")
            .env("DESTDIR", "");
        let targets = self.targets_to_compile()?.join(";");
        for variable in ["GPU_TARGETS", "AMDGPU_TARGETS", "CMAKE_HIP_ARCHITECTURES"]
            .iter()
            .filter(|_| !targets.is_empty())
        {
            project.define(variable, &targets);
        }

        let prefix = catch_unwind(AssertUnwindSafe(|| project.build())).map_err(|_| {
            Error::new("the CMake build failed; its output is above").of_kind(ErrorKind::Build)
        })?;
        cached(&prefix, "CMAKE_HOME_DIRECTORY")
            .map_or(Ok(()), |sources| self.cargo.watch(&sources))?;
        self.take_installed(&prefix)
    }
}
