//! Says where the CMake modules and the templates are.

use std::env;
use std::path::PathBuf;

fn main() {
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap());
    // A packaged crate has copies. A checkout has symlinks for them, which Git on Windows may not make.
    let assets = if package.join("format").is_dir() {
        package.join("..")
    } else {
        package
    };
    println!("cargo::rustc-env=KPACK_ASSETS={}", assets.display());
    for folder in ["cmake-modules", "templates"] {
        println!("cargo::rerun-if-changed={}", assets.join(folder).display());
    }
}
