//! Recognises and finds the library of a HIP runtime.

use std::path::{Path, PathBuf};

/// For the file name of a HIP runtime, its major version as far as the name has one.
pub(crate) fn runtime_version(name: &str) -> Option<Option<u32>> {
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
