//! Says where the files are that the library embeds.

use std::path::Path;

fn main() {
    // A packaged crate has them inside. A checkout has symlinks, which Git on Windows may not make.
    let folder = if Path::new("cmake-modules").is_dir() { "." } else { ".." };
    println!(
        "cargo::rustc-env=KPACK_DATA={}/{folder}",
        std::env::var("CARGO_MANIFEST_DIR").unwrap()
    );
    println!("cargo::rerun-if-changed=build.rs");
}
