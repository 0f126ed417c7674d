//! Whether the HIP runtime that a binary will meet can load it once it is split.

use crate::error::{At, Result};
use crate::fs::contains_any;
use crate::hip_library::runtime_version;
use serde::Serialize;
use std::fs::File;
use std::path::Path;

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
