//! Lists the CMake modules and the templates, for the library to embed.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// One `(path, text)` for each file under `folder`.
fn list(root: &Path, folder: &Path, rows: &mut Vec<String>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            list(root, &path, rows);
        } else {
            let name = path.strip_prefix(root).unwrap().to_str().unwrap().replace('\\', "/");
            rows.push(format!("({name:?}, include_str!({path:?})),"));
        }
    }
}

fn main() {
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap());
    // A packaged crate has them inside. A checkout has symlinks, which Git on Windows may not make.
    let root =
        if package.join("templates").is_dir() { &package } else { package.parent().unwrap() };
    for name in ["cmake-modules", "templates"] {
        let (folder, mut rows) = (root.join(name), Vec::new());
        list(&folder, &folder, &mut rows);
        rows.sort();
        let output = Path::new(&env::var_os("OUT_DIR").unwrap()).join(format!("{name}.rs"));
        fs::write(output, format!("&[{}]", rows.concat())).unwrap();
        println!("cargo::rerun-if-changed={}", folder.display());
    }
}
