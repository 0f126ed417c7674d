//! Real fat binaries, fetched once into `target/`.

use crate::measure::{run, scratch};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Copy)]
pub enum Source {
    Debian(&'static str),
    /// A requirement, and a platform tag.
    Wheel(&'static str, &'static str),
}

pub const ROCSPARSE: Source = Source::Debian("librocsparse0");
pub const ROCRAND: Source = Source::Debian("librocrand1");
pub const CUPY: Source = Source::Wheel("cupy-rocm-7-0==14.2.0", "manylinux2014_x86_64");
pub const BITSANDBYTES: Source = Source::Wheel("bitsandbytes==0.51.0", "manylinux_2_24_x86_64");

pub const JAX: Source = Source::Wheel("jax-rocm7-pjrt==0.12.0", "manylinux_2_27_x86_64");

/// Runs `make` on an empty folder unless it has succeeded for `name` before.
pub fn cached(name: &str, make: impl FnOnce(&Path)) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join("corpus")
        .join(name);
    if !folder.exists() {
        let unfinished = scratch(&format!("unfinished-{name}"));
        make(&unfinished);
        fs::create_dir_all(folder.parent().unwrap()).unwrap();
        fs::rename(unfinished, &folder).unwrap();
    }
    folder
}

impl Source {
    fn name(self) -> String {
        match self {
            Self::Debian(package) => package.to_owned(),
            Self::Wheel(requirement, platform) => format!("{requirement}-{platform}"),
        }
    }

    /// The package's file.
    pub fn file(self) -> PathBuf {
        let folder = cached(&format!("{}-download", self.name()), |folder| match self {
            Self::Debian(package) => run(Command::new("apt-get")
                .args(["download", package])
                .current_dir(folder)),
            Self::Wheel(requirement, platform) => run(Command::new("python3")
                .args([
                    "-m",
                    "pip",
                    "download",
                    "--no-deps",
                    "--only-binary=:all:",
                    "--python-version=3.12",
                ])
                .args(["--platform", platform, requirement])
                .current_dir(folder)),
        });
        folder.read_dir().unwrap().next().unwrap().unwrap().path()
    }

    /// Its contents as `pack` writes them for a runtime with kpack.
    pub fn packed(self) -> PathBuf {
        self.packed_by("packed", "pack \"$1\" --assume-runtime --output \"$2\"")
    }

    /// What the shell words `line` of `kpack-build` write to `$2`, from its contents in `$1`.
    pub fn packed_by(self, name: &str, line: &str) -> PathBuf {
        let output = cached(&format!("{}-{name}", self.name()), |folder| {
            let program = env!("CARGO_BIN_EXE_kpack-build");
            run(Command::new("bash")
                .args(["-ec", &format!("\"$0\" {line}"), program])
                .arg(self.tree())
                .arg(folder.join("out")));
        });
        output.join("out")
    }

    /// The package's contents.
    pub fn tree(self) -> PathBuf {
        cached(&self.name(), |folder| match self {
            Self::Debian(_) => run(Command::new("dpkg").arg("-x").arg(self.file()).arg(folder)),
            Self::Wheel(..) => run(Command::new("unzip")
                .arg("-q")
                .arg(self.file())
                .arg("-d")
                .arg(folder)),
        })
    }
}

/// `count` copies of `file`, each a library of its own.
pub fn copies(file: &Path, count: usize) -> PathBuf {
    cached(
        &format!("{count}-copies-of-{}", file.file_name().unwrap().display()),
        |folder| {
            fs::create_dir(folder.join("lib")).unwrap();
            for number in 0..count {
                fs::copy(file, folder.join(format!("lib/lib{number}.so"))).unwrap();
            }
        },
    )
}
