//! The `cc` route.

use super::builder::Build;
use super::folders::state_dir;
use crate::error::{At, Error, ErrorKind, Result};
use crate::hip_library::runtime_near;
use crate::paths::parent;
use std::path::{Path, PathBuf};
use std::{env, fs};

impl Build {
    /// Compiles the files of `sources` as HIP into the static library `name`, and links it and the
    /// HIP runtime. The sources and the headers that they include are watched.
    ///
    /// The code stays fat, so that a plain `cargo install` of a dependent crate gives a program that
    /// runs. `cargo kpack install` splits that program.
    ///
    /// ```no_run
    /// use kpack_build::{Build, cc};
    ///
    /// Build::new().gpu_targets(["gfx90a"]).compile(cc::Build::new().file("src/kernels.hip"), "kernels")?;
    /// # Ok::<(), kpack_build::Error>(())
    /// ```
    pub fn compile(&self, sources: &mut cc::Build, name: &str) -> Result<()> {
        if self.is_for_docs() {
            return Ok(());
        }
        let targets = self.targets_to_compile()?;
        if targets.is_empty() {
            // hipcc would pick this machine's GPU, or a default that is nobody's.
            return Err(Error::settings("there is no GPU to compile for").with_ways(&[
                "Set GPU_TARGETS to a list such as gfx90a;gfx1100, or call `Build::gpu_targets`.",
            ]));
        }
        // The folder is emptied, so that it holds only this run's dependency files.
        let folder = state_dir()?.join(format!("cc-{name}"));
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).at(&folder)?;

        let compiler = self.find_hip_compiler();
        sources
            .cpp(true)
            .compiler(&compiler)
            .out_dir(&folder)
            .cargo_metadata(!self.cargo.silent);
        sources
            .flags(["-x", "hip", "-MMD"])
            .flags(targets.iter().map(|it| format!("--offload-arch={it}")));
        sources.try_compile(name).map_err(|error| {
            Error::at(&compiler, &error)
                .of_kind(ErrorKind::Build)
                .caused_by(error)
        })?;

        let mut inputs: Vec<PathBuf> = sources
            .get_files()
            .map(Path::to_owned)
            .chain(self.watched.clone())
            .collect();
        for entry in walkdir::WalkDir::new(&folder).into_iter().flatten() {
            if entry.path().extension().is_some_and(|it| it == "d") {
                inputs.extend(prerequisites(&String::from_utf8_lossy(
                    &fs::read(entry.path()).at(entry.path())?,
                )));
            }
        }
        // A header that the script itself generates would rerun every build.
        let out_dir = super::folders::out_dir()?;
        inputs
            .iter()
            .filter(|it| it.exists() && !it.starts_with(&out_dir))
            .try_for_each(|it| self.cargo.watch(it))?;

        if let Some(runtime) =
            runtime_near(parent(parent(&compiler))).filter(|it| !it.starts_with("/usr/lib"))
        {
            let folder = if cfg!(windows) {
                parent(parent(&runtime)).join("lib")
            } else {
                parent(&runtime).into()
            };
            self.cargo.print(
                "rustc-link-search",
                format_args!("native={}", folder.display()),
            )?;
        }
        self.cargo.print("rustc-link-lib", "dylib=amdhip64")?;
        self.cargo.metadata("lib", folder.display())
    }

    /// The compiler for `.hip` files: `HIPCXX`, this builder's choice or `hipcc`. It is looked for in `ROCM_PATH`, in
    /// `PATH` and in `/opt/rocm`.
    pub fn find_hip_compiler(&self) -> PathBuf {
        let rocm = self
            .cargo
            .variable("ROCM_PATH")
            .map(|root| Path::new(&root).join("bin"));
        let named = self
            .cargo
            .variable("HIPCXX")
            .map(PathBuf::from)
            .or_else(|| self.hip_compiler.clone());
        let name = named.unwrap_or_else(|| format!("hipcc{}", env::consts::EXE_SUFFIX).into());
        // The compiler's full path is needed, because the HIP runtime is looked for near it.
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = rocm
            .into_iter()
            .chain(env::split_paths(&path))
            .chain(["/opt/rocm/bin".into()]);
        folders
            .map(|folder| folder.join(&name))
            .find(|it| it.is_file())
            .unwrap_or(name)
    }
}

/// The files that a compiler's Makefile rule depends on.
fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let rule = rule
        .replace("\\\r\n", " ")
        .replace("\\\n", " ")
        .replace("\\ ", "\0")
        .replace("\\#", "#")
        .replace("$$", "$");
    let words = rule.split_whitespace().filter(|word| !word.ends_with(':'));
    words.map(|word| word.replace('\0', " ").into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_make_rule_is_unescaped() {
        let rule = "k.o: my\\ kernels.hip \\\n  a\\#1.h $$x.h\n";
        assert_eq!(
            prerequisites(rule),
            ["my kernels.hip", "a#1.h", "$x.h"].map(PathBuf::from)
        );
    }
}
