//! A build script's hook and `cargo kpack install`, beside the same Cargo build with KPack off.

use crate::corpus::{ROCRAND, ROCSPARSE};
use crate::measure::{Contender, run};
use crate::{Options, repository};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const BUILD_SCRIPT: &str = r#"fn main() -> kpack_build::Result<()> {
    println!("cargo::rerun-if-changed=stamp");
    let script = r"rm -rf $OUT_DIR/tree; mkdir $OUT_DIR/tree; cp -a $TREE/usr/lib/* $OUT_DIR/tree/lib";
    std::process::Command::new("sh").args(["-ec", script]).status().unwrap();
    kpack_build::Build::new().assume_runtime(true).link([""; 0]).pack("tree").map(drop)
}"#;

/// A crate whose build script copies a prebuilt tree, and packs it.
fn project() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench/cargo");
    let manifest = format!(
        "package = {{ name = 'bench', edition = '2024' }}\n[workspace]\n[build-dependencies]\n\
         kpack-build = {{ path = {:?}, default-features = false, features = ['pack'] }}\n\
         [profile.dev.package]\ntwox-hash.opt-level = 3\nzstd-sys.opt-level = 3\n",
        repository().join("kpack-build")
    );
    fs::create_dir_all(folder.join("src")).unwrap();
    for (path, text) in [
        ("Cargo.toml", &*manifest),
        ("build.rs", BUILD_SCRIPT),
        ("src/main.rs", "fn main() {}"),
    ] {
        fs::write(folder.join(path), text).unwrap();
    }
    folder
}

pub fn cases(options: &Options) {
    for (name, source) in [("rocSPARSE", ROCSPARSE), ("rocRAND", ROCRAND)] {
        options.case(&format!("cargo {name}"), || {
            let (project, tree) = (project(), source.tree());
            let manifest = project.join("Cargo.toml");
            run(Command::new("cargo")
                .arg("build")
                .env("TREE", &tree)
                .current_dir(&project));
            let mut warm_up = Command::new(env!("CARGO_BIN_EXE_cargo-kpack"));
            warm_up.args([
                "kpack",
                "install",
                "--debug",
                "--assume-runtime",
                "--prefix=target/prefix",
                "--overwrite",
            ]);
            run(warm_up.env("TREE", &tree).current_dir(&project));
            let rebuilding = |contender: Contender| {
                let stamp = project.join("stamp");
                contender
                    .env("TREE", &tree)
                    .prepare(move |_| fs::write(&stamp, "").unwrap())
            };
            let build = |label: &str| {
                Contender::new(label, "cargo", &[&"build", &"--manifest-path", &manifest])
            };
            let install = Contender::new(
                "`cargo kpack install`",
                env!("CARGO_BIN_EXE_cargo-kpack"),
                &[
                    &"kpack",
                    &"install",
                    &"--debug",
                    &"--assume-runtime",
                    &"--prefix=out",
                    &"--manifest-path",
                    &manifest,
                ],
            );
            vec![
                rebuilding(build("`cargo build`, packing in build.rs")),
                rebuilding(build("`cargo build`, KPack off")).env("KPACK_ENABLE", "0"),
                rebuilding(install),
            ]
        });
    }
}
