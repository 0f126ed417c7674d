//! The zoo of real binaries, and how to run them against a stand-in HIP runtime.

use super::{Sandbox, output, repository, run, text};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// One tree per case. `obj` holds the stand-in runtime.
pub static ZOO: LazyLock<PathBuf> = LazyLock::new(|| {
    // Test processes may run side by side, so each build has its own folder until it is whole.
    let sources = Sandbox::new().snapshot(repository().join("tests/zoo"));
    let hash = std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new();
    let zoo = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!(
        "zoo-{:x}",
        std::hash::BuildHasher::hash_one(&hash, sources)
    ));
    if !zoo.exists() {
        let unfinished = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        run(Command::new(repository().join("tests/zoo/build.sh")).arg(unfinished.path()));
        assert!(fs::rename(unfinished.path(), &zoo).is_ok() || zoo.exists());
    }
    zoo
});

pub fn is_aarch64(binary: &Path) -> bool {
    fs::read(binary).unwrap()[18] == 183
}

/// The command that runs a program, or loads a library.
pub fn loader(binary: &Path) -> Command {
    let arm = is_aarch64(binary);
    let helpers = ZOO.join(if arm { "obj/aarch64" } else { "obj" });
    let sanitized = memchr::memmem::find(&fs::read(binary).unwrap(), b"__asan_init").is_some();
    let mut words: Vec<PathBuf> = Vec::new();
    if arm {
        words.extend(["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"].map(PathBuf::from));
    }
    if binary.extension().is_some() {
        words.push(helpers.join(if sanitized { "load-asan" } else { "load" }));
    }
    words.push(binary.to_owned());
    let mut command = Command::new(&words[0]);
    command
        .args(&words[1..])
        .env("LD_LIBRARY_PATH", helpers)
        .env("ASAN_OPTIONS", "detect_leaks=0");
    command
}

/// Runs a program, or loads a library, and returns the wrappers that it registered.
pub fn try_run(binary: &Path) -> Result<String, String> {
    let output = output(&mut loader(binary));
    match output.status.success() && output.stderr.is_empty() {
        true => Ok(text(&output.stdout)),
        false => Err(format!(
            "{binary:?}: {} {}",
            output.status,
            text(&output.stderr)
        )),
    }
}

/// Links `zoo/handmade.c` around `bundle`, into `path` of the sandbox.
pub fn handmade(sandbox: &Sandbox, path: &str, bundle: &[u8], flags: &str) -> PathBuf {
    sandbox.write("bundle.bin", bundle);
    let binary = sandbox.write(path, "");
    let mut clang = sandbox.command("clang-22");
    clang
        .args([
            "-w",
            "-gdwarf-4",
            "-fuse-ld=lld",
            "-Wl,--build-id",
            "-DBUNDLE=\"bundle.bin\"",
        ])
        .args(flags.split_whitespace());
    run(clang
        .arg(repository().join("tests/zoo/handmade.c"))
        .arg("-L")
        .arg(ZOO.join("obj"))
        .arg("-lhip_stub")
        .arg("-o")
        .arg(&binary));
    binary
}

/// A real wheel from PyPI, which is fetched once.
pub fn wheel(requirement: &str, platform: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join(format!("corpus/{requirement}-{platform}-download"));
    if !folder.exists() {
        fs::create_dir_all(folder.parent().unwrap()).unwrap();
        let unfinished = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut pip = Command::new("pip-newest");
        pip.args([
            "download",
            "--no-deps",
            "--only-binary=:all:",
            "--python-version=3.12",
            "--platform",
            platform,
            requirement,
        ]);
        run(pip.current_dir(unfinished.path()));
        assert!(fs::rename(unfinished.path(), &folder).is_ok() || folder.exists());
    }
    folder.read_dir().unwrap().next().unwrap().unwrap().path()
}

/// The runtime's libraries, installed under `shared` and `static`.
pub static RUNTIME: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("runtime");
    let shared = super::documented("docs/runtime.md", "cmake --build");
    let script = format!(
        r#"mkdir -p "$1"; cd "$1"; exec 9>lock; flock 9; ln -sfn "$0" kpack-build
        export DESTDIR=$PWD/a; {shared}
        export DESTDIR=$PWD/b; {}
        ln -sfn a/opt/rocm shared; ln -sfn b/opt/rocm static"#,
        shared.replace("=ON", "=OFF")
    );
    run(Command::new("sh")
        .args(["-ec", &script])
        .arg(repository().join("kpack-build"))
        .arg(&folder));
    folder
});
