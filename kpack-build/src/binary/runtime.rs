//! Whether the HIP runtime that a binary will meet can load it once it is split.

use crate::error::{At, Result};
use crate::fs::contains_any;
use serde::Serialize;

use std::fs::File;
use std::path::{Path, PathBuf};

/// What a binary asks of the HIP runtime.
#[derive(Clone, Debug, Default)]
pub(crate) struct Needs {
    /// The shared libraries that it links.
    pub libraries: Vec<String>,
    /// Its DT_RPATH, which comes before `LD_LIBRARY_PATH`, and its DT_RUNPATH, which comes after.
    pub search_paths: [Vec<String>; 2],
    /// Whether the binary has the resolver, and so needs no kpack in the runtime.
    pub runs_anywhere: bool,
    /// The resolver that it has.
    pub resolver: Option<ResolverAge>,
}

impl Needs {
    pub fn has_old_resolver(&self) -> bool {
        self.resolver.is_some_and(|age| age != ResolverAge::Current)
    }
}

/// Which release has put the resolver into a binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResolverAge {
    /// The first resolver, which gives HIP compressed bundles without a hash.
    Unhashed,
    /// Any other release than this one.
    Other,
    Current,
}

/// The first HIP release series that can have kpack.
pub(crate) const FIRST_MAJOR: u32 = 7;

/// The answer to "does the HIP runtime have kpack?".
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "kpack", content = "because")]
#[non_exhaustive]
pub enum Runtime {
    /// The runtime has kpack, or the binaries have the resolver and do not need it.
    Yes,
    /// The runtime has no kpack. The text says how that is known.
    No(String),
    /// No HIP runtime was found.
    Unknown,
}

/// For the file name of a HIP runtime, its major version as far as the name has one.
fn runtime_version(name: &str) -> Option<Option<u32>> {
    let name = name.to_ascii_lowercase();
    // auditwheel and delvewheel put a hash after the name.
    let version = match name
        .strip_prefix("lib")
        .unwrap_or(&name)
        .strip_prefix("amdhip64")?
    {
        rest if rest.ends_with(".debug") => return None,
        // Before HIP 6 the DLL had no number.
        rest if rest.ends_with(".dll") => rest.strip_prefix('_').unwrap_or("5"),
        rest => rest.split_once(".so")?.1.trim_start_matches('.'),
    };
    Some(version.split(['.', '-']).next()?.parse().ok())
}

pub(crate) fn is_runtime(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| runtime_version(&name.to_string_lossy()).is_some())
}

impl Runtime {
    /// Looks into a HIP runtime library, `libamdhip64.so` or `amdhip64_7.dll`.
    pub(crate) fn of_library(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        // The loader's names as a needed library, and a variable that only the loader reads.
        let signs: [&[u8]; 3] = [b"librocm_kpack.so", b"rocm_kpack.dll", b"ROCM_KPACK_PATH"];
        Ok(
            match contains_any(&File::open(path).at(path)?, &signs).at(path)? {
                true => Self::Yes,
                false => Self::No(format!(
                    "the HIP runtime {} has no kpack loader",
                    path.display()
                )),
            },
        )
    }

    /// The answer for `binaries`, each with the libraries that it needs, beside `runtimes`.
    pub(crate) fn probe<'a>(
        binaries: impl IntoIterator<Item = (&'a Path, &'a Needs)>,
        runtimes: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Self> {
        let mut binaries = binaries
            .into_iter()
            .filter(|(_, needs)| !needs.runs_anywhere)
            .peekable();
        if binaries.peek().is_none() {
            return Ok(Self::Yes);
        }
        for (path, needs) in binaries {
            if let Some((name, ..FIRST_MAJOR)) = needs.hip() {
                return Ok(Self::No(format!(
                    "{} needs {name}, and HIP 6 and older have no kpack loader",
                    path.display()
                )));
            }
        }
        Self::of_libraries(runtimes)
    }

    /// Whether all of `runtimes` have kpack, since a binary may be loaded with any of them.
    pub(crate) fn of_libraries<'a>(runtimes: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        let mut answer = Self::Unknown;
        for runtime in runtimes {
            answer = Self::of_library(runtime)?;
            if answer != Self::Yes {
                break;
            }
        }
        Ok(answer)
    }
}

impl Needs {
    /// `None` if `file` is no dynamic ELF binary.
    pub fn of_elf(file: &File) -> Option<Self> {
        super::elf::needs_of(file)
    }

    /// What the HIP runtime `path` links. Of a DLL's imports, only the loader's is looked for.
    pub fn of_runtime(path: &Path) -> Result<Self> {
        let (file, dll) = (File::open(path).at(path)?, "rocm_kpack.dll");
        Ok(match Self::of_elf(&file) {
            Some(needs) => needs,
            None => Self {
                libraries: Vec::from_iter(
                    contains_any(&file, &[dll.as_bytes()])
                        .at(path)?
                        .then(|| dll.to_owned()),
                ),
                ..Self::default()
            },
        })
    }

    /// The name and major version of the HIP runtime that it links.
    pub fn hip(&self) -> Option<(&str, u32)> {
        self.libraries
            .iter()
            .find_map(|name| Some((name.as_str(), runtime_version(name)??)))
    }
}

/// The variables that name the HIP SDK on Windows.
pub(crate) const SDK_VARIABLES: [&str; 2] = ["HIP_PATH", "ROCM_PATH"];

pub(crate) fn sdk_runtime() -> Option<PathBuf> {
    SDK_VARIABLES
        .into_iter()
        .find_map(|name| runtime_near(std::env::var_os(name)?.as_ref()))
}

/// `place` is the library, its folder, a ROCm root, or `lib/cmake/hip`.
pub(crate) fn runtime_near(place: &Path) -> Option<PathBuf> {
    if place.is_file() && is_runtime(place) {
        return Some(place.to_owned());
    }
    let folders = ["", "lib", "lib64", "bin", "../..", "../../../bin"].map(|it| place.join(it));
    let entries = folders
        .into_iter()
        .filter_map(|folder| folder.read_dir().ok())
        .flatten()
        .flatten();
    // The name without a version is the one that a linker takes.
    let is_linked = |path: &PathBuf| {
        is_runtime(path) && path.extension().is_some_and(|it| it == "so" || it == "dll")
    };
    entries
        .map(|entry| entry.path())
        .find(is_linked)
        .filter(|_| place.is_absolute())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_hip_runtimes() {
        for (name, expected) in [
            ("libamdhip64.so.7.1.0", Some(Some(7))),
            ("libamdhip64-1a2b.so.6", Some(Some(6))),
            ("libamdhip64.so", Some(None)),
            ("amdhip64.dll", Some(Some(5))),
            ("AMDHIP64_7.DLL", Some(Some(7))),
            ("libamdhip64.so.7.debug", None),
            ("libhipblas.so.2", None),
        ] {
            assert_eq!(runtime_version(name), expected, "{name}");
        }
    }
}
