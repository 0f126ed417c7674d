//! What the tests share. None of it uses the product's own readers or writers.

pub mod builds;
pub mod oracle;
pub mod project;
pub mod synthetic;
pub mod tools;
pub mod wheels;

use serde_json::Value;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_kpack-build");
pub const LIBRARY: &str = "lib/libsample.so.1.0";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn sample() -> PathBuf {
    repository().join("tests/sample/tree")
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn output(command: &mut Command) -> Output {
    command
        .output()
        .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"))
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let output = output(command);
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}{}",
        output.status,
        text(&output.stdout),
        text(&output.stderr)
    );
    text(&output.stdout)
}

/// Runs a command that must exit with 1, and returns its errors.
#[track_caller]
pub fn run_failing(command: &mut Command) -> String {
    let output = output(command);
    assert_eq!(
        output.status.code(),
        Some(1),
        "{command:?}:\n{}{}",
        text(&output.stdout),
        text(&output.stderr)
    );
    text(&output.stderr)
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// A folder to work in, which is the current folder of the commands that it runs.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(
            tempfile::Builder::new()
                .prefix("kpack-test-")
                .tempdir()
                .unwrap(),
        )
    }

    /// With a copy of `tree` in `fat`.
    pub fn with(tree: &Path) -> Self {
        let sandbox = Self::new();
        sandbox.copy(tree, "fat");
        sandbox
    }

    pub fn with_sample() -> Self {
        Self::with(&sample())
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0
            .path()
            .canonicalize()
            .unwrap()
            .join(path)
            .components()
            .collect()
    }

    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        // A new inode, as an install or a linker gives.
        let _ = fs::remove_file(&path);
        fs::write(&path, contents).unwrap();
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(&path)).unwrap_or_else(|error| panic!("{:?}: {error}", path.as_ref()))
    }

    /// Lays the contents of the folder `from` over the folder `to`.
    pub fn copy(&self, from: impl AsRef<Path>, to: &str) {
        fs::create_dir_all(self.path(to)).unwrap();
        run(Command::new("cp")
            .arg("-a")
            .arg(self.path(from).join("."))
            .arg(self.path(to)));
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path(""));
        command
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        run(self
            .command("sh")
            .args(["-ec", script])
            .env("KPACK", PROGRAM))
    }

    /// `kpack-build` with the words of `line`.
    pub fn kpack(&self, line: &str) -> Command {
        let mut command = self.command(PROGRAM);
        command.args(line.split_whitespace());
        command
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        run(&mut self.kpack(line))
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&run(self.kpack(line).arg("--json"))).unwrap()
    }

    #[track_caller]
    pub fn fails(&self, line: &str) -> String {
        run_failing(&mut self.kpack(line))
    }

    /// The files and symlinks under `tree`, sorted.
    pub fn files(&self, tree: impl AsRef<Path>) -> Vec<String> {
        let all = self
            .snapshot(tree)
            .into_iter()
            .filter(|(_, it)| !it.starts_with("folder"));
        all.map(|(path, _)| path).collect()
    }

    pub fn archives(&self, tree: impl AsRef<Path>) -> Vec<String> {
        self.files(tree)
            .into_iter()
            .filter(|path| path.ends_with(".kpack"))
            .collect()
    }

    /// For everything under `tree`, its kind, mode and contents. Records and indexes are left out.
    pub fn snapshot(&self, tree: impl AsRef<Path>) -> BTreeMap<String, String> {
        let root = self.path(tree);
        let describe = |entry: walkdir::DirEntry| {
            let path = entry.path();
            let metadata = path.symlink_metadata().unwrap();
            let mode = metadata.mode() & 0o7777;
            let description = match metadata.file_type() {
                it if it.is_dir() => format!("folder {mode:o}"),
                it if it.is_symlink() => format!("symlink {:?}", path.read_link().unwrap()),
                it if it.is_file() => {
                    let hash = std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new();
                    format!(
                        "file {mode:o} {:x}",
                        std::hash::BuildHasher::hash_one(&hash, fs::read(path).unwrap())
                    )
                }
                _ => "special".to_owned(),
            };
            (
                path.strip_prefix(&root)
                    .unwrap()
                    .to_string_lossy()
                    .into_owned(),
                description,
            )
        };
        walkdir::WalkDir::new(&root)
            .min_depth(1)
            .into_iter()
            .filter_entry(|entry| {
                ![".kpack-record", ".kpack-index"]
                    .iter()
                    .any(|it| entry.file_name().to_string_lossy().starts_with(it))
            })
            .map(|entry| describe(entry.unwrap()))
            .collect()
    }

    /// Checks that each wrapper of `file` gets, on each device, what it does in the tree `fat`.
    #[track_caller]
    pub fn assert_same_code(&self, packed: &str, file: &str) {
        oracle::assert_same_code(&self.path("fat").join(file), &self.path(packed).join(file));
    }
}

/// What a report says of the file `path`.
#[track_caller]
pub fn outcome<'a>(report: &'a Value, path: &str) -> &'a Value {
    let mut files = report["files"].as_array().unwrap().iter();
    files
        .find(|file| file["path"] == path)
        .unwrap_or_else(|| panic!("{path} is not in {report:#}"))
}

/// Each package of a report with what it depends on, as in `rdna3 [host,gfx11-generic]`.
pub fn dependencies(report: &Value) -> Vec<String> {
    let packages = report["packages"].as_array().unwrap().iter();
    packages
        .map(|it| format!("{} {}", it["name"], it["depends"]).replace('"', ""))
        .collect()
}

/// The code block of the manual's `page` that holds `part`.
#[track_caller]
pub fn documented(page: &str, part: &str) -> String {
    let text = fs::read_to_string(repository().join(page)).unwrap();
    let block = text
        .split("```")
        .skip(1)
        .step_by(2)
        .find(|block| block.contains(part));
    block
        .unwrap_or_else(|| panic!("{page} has no example with {part:?}"))
        .split_once('\n')
        .unwrap()
        .1
        .to_owned()
}

/// Compares `actual` with the file `expected`, which `SNAPSHOTS=overwrite` replaces.
#[track_caller]
pub fn assert_snapshot(actual: &str, expected: &Path) {
    snapbox::Assert::new()
        .action_env("SNAPSHOTS")
        .eq(actual, snapbox::Data::read_from(expected, None).raw());
}
