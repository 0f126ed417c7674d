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

/// Turns on the feature `pack` in the starter project in `src`.
const TURN_ON_PACK: &str =
    "sed -i 's/default-features = false/&, features = [\"pack\"]/' src/saxpy-sys/Cargo.toml";

/// A target folder called `name`, in which this checkout's library is built as a build script's dependency. The script
/// `edit` changes the starter project first.
fn build_dependencies(name: &str, edit: &str) -> PathBuf {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let project = Project::from_template("cmake", "cargo-cc");
    prepare(&project, "src");
    project.sh(edit);
    project.write("src/saxpy-sys/build.rs", "fn main() {}");
    run(project
        .script("cd src; cargo build -p saxpy-sys; cargo clean -p saxpy-sys")
        .env("CARGO_TARGET_DIR", &target));
    target.join("debug")
}

/// Readies the Cargo project in `folder`, which need not exist yet, for dev builds.
pub fn seed(project: &Project, folder: &str) {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| build_dependencies("starter", ""));
    prepare(project, folder);
    project.copy(&*BUILT, &format!("{folder}/target/debug"));
}

/// Like [`seed`], for the starter project in `src`, and turns on the feature `pack` there.
pub fn seed_with_pack(project: &Project) {
    static BUILT: LazyLock<PathBuf> =
        LazyLock::new(|| build_dependencies("packing-starter", TURN_ON_PACK));
    prepare(project, "src");
    project.sh(TURN_ON_PACK);
    project.copy(&*BUILT, "src/target/debug");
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
