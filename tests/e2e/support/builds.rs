//! Cargo builds inside tests. Each starts from the dependencies that an earlier build has compiled,
//! since compiling them anew would take most of the suite's time.

use super::project::Project;
use super::{PROGRAM, repository, run};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

const CONFIG: &str = "net.offline = true
build.incremental = false
profile.dev.debug = false";

fn prepare(project: &Project, folder: &str) {
    project.write(".cargo/config.toml", CONFIG);
    project.write(
        format!("{folder}/Cargo.lock"),
        fs::read(repository().join("Cargo.lock")).unwrap(),
    );
}

/// A target folder in which this checkout's library is built as a build script's dependency.
static BUILD_DEPENDENCIES: LazyLock<PathBuf> = LazyLock::new(|| {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("starter");
    let project = Project::from_template("cmake", "cargo-cc");
    prepare(&project, "src");
    project.write("src/saxpy-sys/build.rs", "fn main() {}");
    run(project
        .script("cd src; cargo build -p saxpy-sys; cargo clean -p saxpy-sys")
        .env("CARGO_TARGET_DIR", &target));
    target
});

/// Readies the Cargo project in `folder`, which need not exist yet, for dev builds by `cargo` and `cargo kpack`.
pub fn seed(project: &Project, folder: &str) {
    prepare(project, folder);
    for output in ["debug", "kpack/debug"] {
        project.copy(
            BUILD_DEPENDENCIES.join("debug"),
            &format!("{folder}/target/{output}"),
        );
    }
}

/// Runs `script`, which builds the whole program in the dev profile from the copy of the repository in
/// `$CHECKOUT`. The copy is deleted afterwards.
pub fn with_checkout(project: &Project, script: &str) -> String {
    static TURN: Mutex<()> = Mutex::new(());
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| {
        // A static is never dropped, so the folder of the last run goes now.
        let parent = Path::new(env!("CARGO_TARGET_TMPDIR")).join("installing");
        let _ = fs::remove_dir_all(&parent);
        fs::create_dir_all(&parent).unwrap();
        let folder = tempfile::tempdir_in(parent).unwrap();
        let copy = r#"mkdir -p target/debug; cd "$0"; cp -a build "$OLDPWD/target/debug""#;
        run(std::process::Command::new("sh")
            .args(["-ec", copy])
            .arg(Path::new(PROGRAM).parent().unwrap())
            .current_dir(&folder));
        folder
    });
    let _turn = TURN.lock();
    let copy = "rm -rf $CHECKOUT; mkdir $CHECKOUT; tar -C $REPOSITORY --exclude=./target --exclude=./.git -c . | tar -x -C $CHECKOUT";
    run(project
        .script(&format!("exec 2>&1; {copy}; {script}; rm -rf $CHECKOUT"))
        .env("CHECKOUT", FOLDER.path().join("checkout"))
        .env("CARGO_TARGET_DIR", FOLDER.path().join("target"))
        .env("CARGO_INCREMENTAL", "0"))
}
