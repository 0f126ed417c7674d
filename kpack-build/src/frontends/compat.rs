//! Builds the compatibility library, whose sources travel inside this one.

use crate::error::{At, Error, Result};
use crate::fs::{Lock, key, write_if_changed};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/compat-sources.rs"));

/// The linker's flag that goes with the library. Link order alone would be bypassed as soon as the
/// application links HIP too.
pub(crate) const WRAP: &str = "-Wl,--wrap=__hipRegisterFatBinary";

/// Only for a library: in a program, GNU ld wraps its libraries' calls too, and refuses a hidden name.
const HIDE: &str = "-Wl,--exclude-libs,libkpack_compat.a";

/// What a CMake target links, as a list.
pub(crate) fn cmake_items(library: &Path) -> String {
    let hide = HIDE.replace(',', "$<COMMA>");
    let is_program = "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>";
    format!(
        "{WRAP};$<$<NOT:{is_program}>:{hide}>;{}",
        crate::frontends::cmake::script::path(library)
    )
}

/// The static library for the Rust `target`, or for this machine. It is built once in `folder`.
pub(crate) fn library(folder: &Path, target: Option<&str>, cmake: &OsStr) -> Result<PathBuf> {
    if let Some(path) = std::env::var_os("KPACK_COMPAT_LIBRARY").filter(|it| !it.is_empty()) {
        return Path::new(&path).canonicalize().at(&path);
    }
    let name = key(&(SOURCES, target));
    let folder = std::path::absolute(folder.join(name)).at(folder)?;
    let library = folder.join("libkpack_compat.a");
    let _lock = Lock::new(&folder)?;
    if library.exists() {
        return Ok(library);
    }
    for (path, text) in SOURCES {
        // The workspace here has only the two small crates.
        let text = text.replace("members = [\"kpack-build\", ", "members = [");
        write_if_changed(&folder.join(path), text.as_bytes())?;
    }
    let mut command = Command::new(cmake);
    command
        .args(["-DFEATURE=compat-wrap", &format!("-DRUST_TARGET={}", target.unwrap_or_default())]);
    command
        .arg(format!("-DOUTPUT={}", library.display()))
        .arg("-P")
        .arg(folder.join("kpack-build/runtime/cmake/build.cmake"));
    // What is set for the project's own build is not meant for this one.
    for name in
        ["CC", "CFLAGS", "CARGO_ENCODED_RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "CARGO_BUILD_TARGET"]
    {
        command.env_remove(name);
    }
    match command.stdout(Stdio::null()).status().at(cmake)?.success() {
        true => Ok(library),
        false => Err(Error::new(
            "cannot build the compatibility library; it needs Rust and binutils, or set KPACK_COMPAT_LIBRARY",
        )),
    }
}
