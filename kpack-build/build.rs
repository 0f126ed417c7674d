//! Says where the CMake modules and the templates are, and lists the compatibility library's sources.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// One `(name, text)` for the file `path`, or for each file under it.
fn list(path: &Path, name: &str, rows: &mut Vec<String>) {
    if !path.is_dir() {
        return rows.push(format!("({:?}, include_str!({path:?})),", name.trim_start_matches('/')));
    }
    for entry in fs::read_dir(path).unwrap().map(Result::unwrap) {
        list(&entry.path(), &format!("{name}/{}", entry.file_name().to_str().unwrap()), rows);
    }
}

/// The compatibility library's sources: where each is in the repository, and in a packaged crate.
const COMPAT_SOURCES: [(&str, &str); 7] = [
    ("Cargo.toml", "compat-sources/workspace.toml"),
    ("Cargo.lock", "Cargo.lock"),
    ("kpack-build/format/Cargo.toml", "compat-sources/format.toml"),
    ("kpack-build/format/src", "compat-sources/format"),
    ("kpack-build/runtime/Cargo.toml", "compat-sources/runtime.toml"),
    ("kpack-build/runtime/src", "compat-sources/runtime"),
    ("kpack-build/runtime/cmake/build.cmake", "compat-sources/build.cmake"),
];

fn main() {
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap());
    // A packaged crate has copies. A checkout has symlinks for them, which Git on Windows may not make.
    let is_checkout = package.join("format").is_dir();
    let find = |original: &str, copy: &str| {
        if is_checkout { package.join("..").join(original) } else { package.join(copy) }
    };
    let embed = |table: &str, parts: Vec<(PathBuf, &str)>| {
        let mut rows = Vec::new();
        for (path, name) in parts {
            list(&path, name, &mut rows);
            println!("cargo::rerun-if-changed={}", path.display());
        }
        rows.sort();
        let output = Path::new(&env::var_os("OUT_DIR").unwrap()).join(format!("{table}.rs"));
        fs::write(output, format!("&[{}]", rows.concat())).unwrap();
    };

    let assets = find("", "");
    println!("cargo::rustc-env=KPACK_ASSETS={}", assets.display());
    for folder in ["cmake-modules", "templates"] {
        println!("cargo::rerun-if-changed={}", assets.join(folder).display());
    }
    embed(
        "compat-sources",
        COMPAT_SOURCES.map(|(original, copy)| (find(original, copy), original)).into(),
    );
}
