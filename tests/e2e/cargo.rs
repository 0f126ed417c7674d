//! Build scripts and `cargo kpack`, through the starter projects.

use crate::support::builds::{seed, seed_with_pack};
use crate::support::project::Project;
use crate::support::synthetic::{bundle_for, library};
use crate::support::{assert_has, oracle, text};

/// A starter project that depends on this checkout, and builds against the stand-in ROCm.
pub fn starter(template: &str) -> Project {
    let project = Project::from_template("cmake", template);
    seed(&project, "src");
    project
}

/// A starter project whose build script splits, with the feature `pack`.
pub fn packing_starter(template: &str) -> Project {
    let project = Project::from_template("cmake", template);
    seed_with_pack(&project);
    project
}

/// A project for each way in which a crate's kernels reach `cargo kpack install`.
pub fn each_starter() -> [Project; 3] {
    [
        starter("cargo-cc"),
        starter("cargo-cmake"),
        packing_starter("cargo-cmake"),
    ]
}

pub const SETUP: &str = "unset CARGO_TARGET_DIR; export CMAKE_PREFIX_PATH=$ROCM ROCM_PATH=$ROCM LD_LIBRARY_PATH=$ROCM/lib; cd src;";

trait Cargo {
    fn cargo(&self, script: &str) -> String;
}

impl Cargo for Project {
    #[track_caller]
    fn cargo(&self, script: &str) -> String {
        self.sh(&format!("{SETUP} export HIPCXX=$ROCM/bin/hipcc; {script}"))
    }
}

fn assert_is_tidy(project: &Project) {
    project.cargo("cargo fmt --check; cargo test");
    assert!(!project.cargo("cargo tree -e build,normal").contains("clap"));
    assert!(
        !project.cargo("cargo build -v").contains("Running"),
        "nothing has changed"
    );
}

const SPLIT: &str = "resolved 0\nsaxpy returned 0\n";
const FAT: &str = "fat 0\nsaxpy returned 0\n";

/// The `OUT_DIR` of the starter project's build script.
fn out_dir(project: &Project) -> std::path::PathBuf {
    project.path(
        project
            .sh("dirname $(ls -d src/target/debug/build/saxpy-sys/*/out/lib)")
            .trim(),
    )
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_build_script_splits_what_cmake_installs() {
    let project = packing_starter("cargo-cmake");
    assert_eq!(project.cargo("DESTDIR=$PWD/wrong cargo run -q"), FAT);
    assert_is_tidy(&project);
    let out_dir = out_dir(&project);
    oracle::assert_same_code(
        &out_dir.join("build/libsaxpy.so"),
        &out_dir.join("lib/libsaxpy.so"),
    );
    let printed = text(&project.read(out_dir.join("../run/stdout")));
    for line in [
        "rustc-link-lib=dylib=saxpy",
        "metadata=include=",
        "rerun-if-env-changed=GPU_TARGETS",
        "saxpy-sys/native\n",
    ] {
        assert_has(&printed, line);
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_build_script_follows_its_variables() {
    let project = packing_starter("cargo-cmake");
    project.cargo("GPU_TARGETS=gfx110X-dgpu cargo build");
    let out_dir = out_dir(&project);
    assert_eq!(project.archives(&out_dir).len(), 3);
    assert_eq!(project.cargo("KPACK_ENABLE=0 cargo run -q"), FAT);
    assert!(project.archives(&out_dir).is_empty());
    let before = project.snapshot(out_dir.join("lib"));
    project.cargo("DOCS_RS=1 PATH=$(dirname $(command -v cargo)):/usr/bin HIPCXX=/nowhere cargo build -p saxpy-sys");
    assert_eq!(project.snapshot(out_dir.join("lib")), before);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn an_install_has_what_the_program_needs_and_can_be_moved() {
    let project = starter("cargo-cmake");
    // Build scripts use this cdylib, and nothing that is installed does.
    project.sh(r#"cd src; cargo new -q --lib --vcs none tool; printf '[lib]\ncrate-type = ["cdylib", "rlib"]' >>tool/Cargo.toml
        printf '[build-dependencies]\ntool.path = "../tool"' >>app/Cargo.toml; echo 'fn main() {}' >app/build.rs"#);
    project.cargo("cargo build -p saxpy-app; cp target/debug/saxpy-app ../plain");
    project.cargo("cargo kpack install --debug -p saxpy-app --prefix /opt/app --destdir ../root");
    let files: Vec<_> = project
        .files("root/opt/app")
        .into_iter()
        .filter(|it| !it.ends_with(".kpack"))
        .collect();
    assert_eq!(
        files,
        [
            "bin/saxpy-app",
            "lib/libsaxpy.so",
            "lib/libsaxpy.so.1",
            "lib/libsaxpy.so.1.0.0"
        ]
    );
    project.sh("cmp plain src/target/debug/saxpy-app");
    let again = project.cargo("cargo build -p saxpy-app");
    assert!(!again.contains("Compiling"), "{again}");
    project.sh("rm -r src/target; mv root/opt/app moved; kpack-build verify moved");
    assert_eq!(
        project.sh("LD_LIBRARY_PATH=$ROCM/lib moved/bin/saxpy-app"),
        SPLIT
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn an_install_can_be_split_into_packages() {
    let project = starter("cargo-cmake");
    let summary = project.cargo("cargo kpack install --debug -p saxpy-app --prefix /usr --destdir ../packages --split --file-lists ../lists");
    assert_has(&summary, "`--gpu-debug strip`");
    assert_eq!(
        project.sh("ls packages; ls packages/rdna2/usr/lib"),
        "host\ninstinct\nrdna2\nkpack\n"
    );
    assert_has(
        &text(&project.read("lists/host.list")),
        "/usr/bin/saxpy-app\n",
    );

    let examples = crate::support::documented("docs/cargo.md", "cargo kpack install --prefix");
    project.cargo(&format!(
        "export DESTDIR=$PWD/examples\n{}",
        examples.replace("install", "install --debug -p saxpy-app")
    ));
    assert!(
        project.path("src/examples/opt/app/bin/saxpy-app").exists()
            && project.path("src/dist/host/usr/bin").exists()
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_packing_flag_reaches_a_build_scripts_library_and_recompiles_nothing() {
    let project = packing_starter("cargo-cmake");
    let install = "cargo kpack install --debug -p saxpy-app --prefix ../prefix";
    project.cargo(install);
    let log = project.cargo(&format!("KPACK_DEBUG=separate {install} --assume-runtime"));
    assert!(
        !log.contains("Compiling") && project.path("prefix/lib/kpack/debug").exists(),
        "{log}"
    );
    project.cargo(&format!("{install} --targets gfx90a"));
    assert_eq!(project.archives("prefix").len(), 1);
    project.cargo(&format!("{install} --archive-dir share/k"));
    assert_eq!(project.archives("prefix/share/k").len(), 2);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn compiled_kernels_stay_fat_under_plain_cargo() {
    let project = starter("cargo-cc");
    assert_eq!(project.cargo("cargo run -q"), FAT);
    assert_is_tidy(&project);
    assert_has(
        &project.cargo("touch saxpy-sys/hip/saxpy.h; cargo build"),
        "Compiling saxpy-sys",
    );
    project.cargo("cargo install --debug --locked --path app --root ../plain");
    assert_eq!(project.cargo("../plain/bin/saxpy-app"), FAT);
}

const INSTALL: &str = "cargo kpack install --profile dev --prefix ../prefix";

#[test]
#[ignore = "needs tests/run.sh"]
fn an_install_splits_the_program() {
    let project = starter("cargo-cc");
    project.sh("mkdir -p prefix/lib64; ln -s lib64 prefix/lib");
    assert_has(&project.cargo(INSTALL), "Split 1 binary");
    oracle::assert_same_code(
        &project.path("src/target/kpack/x86_64-unknown-linux-gnu/debug/saxpy-app"),
        &project.path("prefix/bin/saxpy-app"),
    );
    project.sh("rm -r src/target; mv prefix moved");
    assert_eq!(
        project.sh("LD_LIBRARY_PATH=$ROCM/lib moved/bin/saxpy-app"),
        SPLIT
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_second_install_does_only_what_is_needed() {
    let project = starter("cargo-cc");
    project.cargo(INSTALL);
    let again = project.cargo(INSTALL);
    assert!(
        again.contains("is up to date") && !again.contains("Compiling"),
        "{again}"
    );
    assert_has(
        &project.cargo(&format!("rm ../prefix/lib/kpack/*gfx90a*; {INSTALL}")),
        "Split 1 binary",
    );
    project.cargo(&format!(
        "sed -i 's/+=/-=/' saxpy-sys/hip/saxpy.hip; {INSTALL} --targets gfx90a"
    ));
    assert_eq!(project.archives("prefix").len(), 1);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn cargos_flags_choose_what_is_installed() {
    let project = starter("cargo-cc");
    project.sh(r#"cd src/app; printf '[lib]\ncrate-type = ["cdylib"]\n[features]\ngpu = []\n' >>Cargo.toml
        echo '#[cfg(feature = "gpu")] #[unsafe(no_mangle)] pub static ENTRY: unsafe extern "C" fn(f32, *const f32, *mut f32, u32) -> i32 = saxpy_sys::saxpy;' >src/lib.rs"#);
    project
        .cargo("cargo kpack install --debug -p saxpy-app --lib -F gpu --prefix ../parts --split");
    assert_eq!(
        (
            project.files("parts/host"),
            project.archives("parts/instinct").len()
        ),
        (vec!["lib/libsaxpy_app.so".into()], 1)
    );
    let error = project.sh_fails(&format!(
        "{SETUP} cargo kpack install --debug -p saxpy-sys --prefix ../none"
    ));
    assert_has(&error, "no program or cdylib");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_hook_packs_a_prebuilt_tree() {
    let project = packing_starter("cargo-cc");
    project.write(
        "src/saxpy-sys/prebuilt/lib/libx.so",
        library(&[bundle_for(&["gfx90a", "gfx1100"], 0)]),
    );
    project.write("src/saxpy-sys/kpack.toml", "targets = ['gfx90a']");
    let script = r#"use kpack_build::Build;
        fn main() -> kpack_build::Result<()> {
            let out_dir = std::env::var("OUT_DIR").unwrap();
            std::process::Command::new("cp").args(["-ru", "prebuilt", &out_dir]).status().unwrap();
            assert!(Build::new().cargo_metadata(false).pack(std::env::current_dir().unwrap()).is_err());
            Build::new().link([""; 0]).pack("prebuilt").map(drop)
        }"#;
    project.write("src/saxpy-sys/build.rs", script);
    let sources = project.snapshot("src/saxpy-sys");
    let archives = || {
        project
            .sh("find src/target/debug/build/saxpy-sys/*/out/prebuilt -name '*.kpack'")
            .lines()
            .count()
    };
    project.cargo("cargo build -p saxpy-sys");
    assert_eq!(
        (archives(), project.snapshot("src/saxpy-sys")),
        (1, sources)
    );
    assert!(
        !project
            .cargo("cargo build -v -p saxpy-sys")
            .contains("Running")
    );

    project.cargo("echo >saxpy-sys/kpack.toml; cargo build -p saxpy-sys");
    assert_eq!(archives(), 2);
    project.sh("kpack-build verify src/target/debug/build/saxpy-sys/*/out/prebuilt --against src/saxpy-sys/prebuilt");
    // A build script hashes and compresses with other code than the program, and must get the same bytes.
    project.sh("kpack-build pack src/saxpy-sys/prebuilt -o packed; diff -r packed src/target/debug/build/saxpy-sys/*/out/prebuilt");
    project.write("src/saxpy-sys/kpack.toml", "tragets = []");
    assert_has(
        &project.sh_fails(&format!("{SETUP} cargo build -p saxpy-sys || exit 1")),
        "kpack.toml:1:1: unknown key",
    );
}

/// A program that calls a library which its build script makes with `cc`. The script also prints `lines`.
fn with_own_library(lines: &str) -> Project {
    let project = Project::new("cmake");
    project.write(
        "src/Cargo.toml",
        "package = { name = 'app', edition = '2024' }\n[workspace]",
    );
    project.write("src/own.c", "int own(void) { return 7; }");
    project.write(
        "src/src/main.rs",
        r#"unsafe extern "C" { safe fn own() -> i32; } fn main() { println!("{}", own()) }"#,
    );
    let script = r#"let out = std::env::var("OUT_DIR").unwrap();
        let flags = ["-shared", "-Wl,-soname,libown.so", "own.c", "-o", &format!("{out}/libown.so")];
        assert!(std::process::Command::new("cc").args(flags).status().unwrap().success());"#;
    project.write(
        "src/build.rs",
        format!("fn main() {{ {script} println!({lines:?}); }}"),
    );
    project
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_build_folder_and_the_host_tuple() {
    let project = with_own_library("cargo::rustc-link-search={out}\ncargo::rustc-link-lib=own");
    for (setting, flag) in [
        ("CARGO_BUILD_BUILD_DIR=$PWD/../elsewhere", ""),
        ("", "--target host-tuple"),
    ] {
        project.cargo(&format!(
            "rm -rf ../prefix; {setting} cargo kpack install --prefix ../prefix {flag}"
        ));
        assert_eq!(project.sh("prefix/bin/app"), "7\n");
    }
    project.sh("ls src/target/kpack/*/release/app");
    project.cargo(
        "cargo kpack install --prefix ../prefix --target-dir other; cargo clean --target-dir other",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_library_that_would_be_left_behind_is_an_error() {
    let project = with_own_library("cargo::rustc-link-arg={out}/libown.so");
    let error = project.sh_fails(&format!(
        "{SETUP} cargo kpack install --debug --prefix ../prefix"
    ));
    assert_has(
        &error,
        "/out/libown.so, which was built but would not be installed",
    );
    assert!(!project.path("prefix").exists());
}

#[test]
#[ignore = "needs tests/run.sh"]
fn an_error_names_the_file_that_cargo_built() {
    let project = with_own_library("cargo::rustc-link-search={out}\ncargo::rustc-link-lib=own");
    project.cargo("cargo kpack install --debug --prefix ../prefix");
    let out_dir = project.sh("dirname src/target/*/debug/build/app/*/out/libown.so");
    project.write(
        format!("{}/libbad.so", out_dir.trim()),
        &library(&[bundle_for(&["gfx90a"], 0)])[..5000],
    );
    let error = project.sh_fails(&format!(
        "{SETUP} cargo kpack install --debug --prefix ../prefix"
    ));
    assert_has(&error, &format!("{}/libbad.so: truncated", out_dir.trim()));
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_cmake_starter_finds_hip_through_rocm_path() {
    let project = starter("cargo-cmake");
    project.cargo(
        "unset HIPCXX CMAKE_PREFIX_PATH hip_ROOT; export ROCM_PATH=$ROCM; cargo build -p saxpy-sys",
    );
    let cache = project.sh("cat src/target/debug/build/saxpy-sys/*/out/build/CMakeCache.txt");
    let rocm = crate::support::project::rocm();
    assert_has(&cache, &format!("hip_DIR:PATH={}/", rocm.display()));
    assert_has(&cache, &format!("={}/bin/hipcc\n", rocm.display()));
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_build_dependency_is_light_and_is_compiled_once() {
    let project = starter("cargo-cmake");
    let crates = project
        .cargo("cargo tree -p saxpy-sys -e build,normal --prefix none | cut -d' ' -f1 | sort -u");
    assert!(crates.lines().count() <= 25, "{crates}");
    project.cargo("cargo build");
    let log = project.cargo(INSTALL);
    assert_eq!(log.matches("Compiling").count(), 2, "{log}");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn an_install_runs_split_whether_or_not_the_build_script_splits() {
    let project = packing_starter("cargo-cmake");
    let installed = |project: &Project| {
        project.cargo(INSTALL);
        assert_eq!(
            project.sh("LD_LIBRARY_PATH=$ROCM/lib prefix/bin/saxpy-app"),
            SPLIT
        );
        (
            project.files("prefix").len(),
            project.archives("prefix").len(),
        )
    };
    assert_eq!(installed(&project), installed(&starter("cargo-cmake")));
}

#[test]
#[ignore = "needs tests/run.sh"]
fn an_install_names_a_manifest_that_nothing_has_read() {
    let project = starter("cargo-cmake");
    project.write("src/saxpy-sys/kpack.toml", "targets = ['gfx90a']");
    assert_has(
        &project.cargo(INSTALL),
        "saxpy-sys/kpack.toml: it has no effect",
    );
    let log = project.cargo(&format!("{INSTALL} --config saxpy-sys/kpack.toml"));
    assert!(!log.contains("no effect"), "{log}");
    assert_eq!(project.archives("prefix").len(), 1);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_starter_is_packaged_against_our_crates_in_a_registry() {
    let project = starter("cargo-cc");
    project.cargo(
        r#"cargo vendor --quiet ../registry
        cargo package --workspace --no-verify --allow-dirty --manifest-path $REPOSITORY/Cargo.toml --target-dir ../made
        publish() {
          tar -xf $1 -C ../registry
          echo '{"files": {}}' >../registry/$(basename $1 .crate)/.cargo-checksum.json
        }
        for crate in ../made/package/*.crate; do publish $crate; done
        printf '\nsource.crates-io.replace-with = "local"\nsource.local.directory = "registry"\n' >>../.cargo/config.toml
        sed -i 's/^kpack-build = .*/kpack-build = { version = "0.1", default-features = false }/' saxpy-sys/Cargo.toml
        rm Cargo.lock; cargo package -p saxpy-sys; publish target/package/saxpy-sys-0.1.0.crate
        cargo package -p saxpy-app"#,
    );
    let run = "cd target/package/saxpy-app-0.1.0; cargo run -q --target-dir ../..";
    assert_eq!(project.cargo(run), FAT);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_build_script_may_run_cargo() {
    let project = Project::new("cmake");
    project.sh("cargo new -q --vcs none src; cargo new -q --vcs none helper");
    let script = r#"fn main() {
        let mut cargo = std::process::Command::new(env!("CARGO"));
        cargo.args(["build", "--manifest-path", "../helper/Cargo.toml", "--target-dir"]);
        assert!(cargo.arg(std::env::var("OUT_DIR").unwrap()).status().unwrap().success());
    }"#;
    project.write("src/build.rs", script);
    project.cargo(&format!("timeout 300 {INSTALL}"));
    assert_eq!(project.sh("prefix/bin/src"), "Hello, world!\n");
}
