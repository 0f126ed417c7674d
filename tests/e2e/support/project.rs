//! A CMake project in a sandbox.

use super::tools::ZOO;
use super::{PROGRAM, Sandbox, repository, run, run_failing};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Defines each `fn(&str)` as a test for the oldest CMake that we support, Debian's, and a 4.x.
#[macro_export]
macro_rules! with_each_cmake {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            $crate::with_each_cmake!(@one $test, cmake_3_21 "cmake-3.21", debian "cmake", cmake_4 "cmake-4");
        }
    )*};
    (@one $test:ident, $($name:ident $program:literal),*) => {$(
        #[test]
        #[ignore = "needs tests/run.sh"]
        fn $name() {
            super::$test($program);
        }
    )*};
}

/// Its sources are in `src`, and its build tree is `build`.
pub struct Project {
    sandbox: Sandbox,
    /// The folder of `cmake` and `cpack`.
    tools: PathBuf,
}

impl Deref for Project {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

pub fn rocm() -> PathBuf {
    ZOO.join("obj/rocm")
}

impl Project {
    pub fn new(cmake: &str) -> Self {
        let found = run(Command::new("sh").args(["-c", "readlink -f \"$(command -v $0)\"", cmake]));
        let folder = Path::new(found.trim()).parent().unwrap();
        // PyPI's launchers start Python each time.
        let real = walkdir::WalkDir::new(folder.parent().unwrap().join("lib"))
            .max_depth(5)
            .into_iter()
            .flatten();
        let mut real = real
            .take_while(|_| cmake != "cmake")
            .filter(|it| it.path().ends_with("cmake/data/bin"));
        Self {
            sandbox: Sandbox::new(),
            tools: real.next().map_or(folder.to_owned(), |it| it.into_path()),
        }
    }

    pub fn from_template(cmake: &str, template: &str) -> Self {
        let project = Self::new(cmake);
        project.ok(&format!("init --template {template} --output src"));
        project
    }

    /// A project that compiles nothing, with `body` after `project()`.
    pub fn with_lists(cmake: &str, body: &str) -> Self {
        let project = Self::new(cmake);
        project.write("src/CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.21)\nproject(Some_Thing VERSION 2.0 LANGUAGES NONE)\n{body}"));
        project
    }

    /// A shell with this CMake and our program on `PATH`. `$MODULES` and `$ROCM` are folders, and
    /// `$STANDIN` has the flags that select the stand-in ROCm.
    pub fn script(&self, script: &str) -> Command {
        let path = format!(
            "{}:{}:{}",
            self.tools.display(),
            Path::new(PROGRAM).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let mut shell = self.command("sh");
        shell
            .args(["-ec", script])
            .env("PATH", path)
            .env("XDG_CACHE_HOME", self.path("cache"));
        shell
            .env("REPOSITORY", repository())
            .env("MODULES", repository().join("cmake-modules"))
            .env("STUB_TELLS_RESOLVED", "1")
            .env("ROCM", rocm());
        shell.env("STANDIN", format!("-DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_PREFIX_PATH={} -DGPU_TARGETS=gfx90a;gfx1030", rocm().display()));
        shell
    }

    /// Returns both outputs.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        run(&mut self.script(&format!("exec 2>&1\n{script}")))
    }

    /// Returns its errors, with CMake's line breaks undone.
    #[track_caller]
    pub fn sh_fails(&self, script: &str) -> String {
        run_failing(&mut self.script(script))
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[track_caller]
    pub fn configure(&self, flags: &str) -> String {
        self.sh(&format!(
            "cmake -S src -B build -DCMAKE_MODULE_PATH=$MODULES {flags}"
        ))
    }

    #[track_caller]
    pub fn configure_fails(&self, flags: &str) -> String {
        self.sh_fails(&format!(
            "cmake -S src -B build -DCMAKE_MODULE_PATH=$MODULES {flags}"
        ))
    }

    /// Checks that `manifest` in the build tree lists just the files in `tree`, each after `prefix`.
    #[track_caller]
    pub fn assert_manifest(&self, manifest: &str, prefix: &Path, tree: &str) {
        let text = super::text(&self.read(format!("build/{manifest}")));
        let mut listed: Vec<PathBuf> = text
            .lines()
            .map(|line| Path::new(line).components().collect())
            .collect();
        let mut there: Vec<PathBuf> = self
            .files(tree)
            .iter()
            .map(|file| prefix.join(file))
            .collect();
        listed.sort();
        there.sort();
        assert_eq!(listed, there);
    }
}
