//! Runs Cargo, and takes what it built from its messages.

use crate::cli::common::Common;
use crate::config::Config;
use crate::error::{At, Error, Result};
use crate::fs::write_if_changed;
use crate::paths::real_path;
use cargo_metadata::{BuildScript, Message, MetadataCommand, PackageId, TargetKind};
use clap::Args;
use std::env;
use std::ffi::OsString;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[derive(Args, Debug)]
#[command(next_help_heading = "Options for `cargo build`")]
pub(super) struct Flags {
    /// The packages to install
    #[arg(short, long, value_name = "SPEC")]
    package: Vec<String>,
    /// Install every package of the workspace
    #[arg(long)]
    workspace: bool,
    /// Leave out this package
    #[arg(long, value_name = "SPEC")]
    exclude: Vec<String>,
    /// Only the library
    #[arg(long)]
    lib: bool,
    /// Only the programs
    #[arg(long)]
    bins: bool,
    /// Only this program
    #[arg(long, value_name = "NAME")]
    bin: Vec<String>,
    /// Only this example
    #[arg(long, value_name = "NAME")]
    example: Vec<String>,
    /// The features to turn on
    #[arg(short = 'F', long)]
    features: Vec<String>,
    /// Turn on every feature
    #[arg(long)]
    all_features: bool,
    /// Leave off the default features
    #[arg(long)]
    no_default_features: bool,
    /// The profile to build with
    #[arg(long, value_name = "NAME", default_value = "release")]
    profile: String,
    /// The release profile, which is the default
    #[arg(short, long, conflicts_with_all = ["profile", "debug"])]
    release: bool,
    /// The dev profile
    #[arg(long, conflicts_with = "profile")]
    debug: bool,
    /// The target triple [default: this machine's]
    #[arg(long, value_name = "TRIPLE", env = "CARGO_BUILD_TARGET")]
    target: Option<String>,
    /// Cargo's folder; the build goes in its `kpack`
    #[arg(long, value_name = "DIR")]
    target_dir: Option<PathBuf>,
    /// The path of Cargo.toml
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<PathBuf>,
    /// Do not change Cargo.lock
    #[arg(long)]
    locked: bool,
    /// Do not use the network
    #[arg(long)]
    offline: bool,
    /// Both of these
    #[arg(long)]
    frozen: bool,
}

pub(super) struct Workspace {
    members: Vec<PackageId>,
    /// Where `kpack.toml` is looked for.
    pub manifest_dir: PathBuf,
    /// Our programs link differently, so they are kept apart from those of a plain `cargo build`.
    target_dir: PathBuf,
    /// Where a plain `cargo build` has its intermediate files. We share those, so that no build dependency is
    /// compiled twice.
    build_dir: PathBuf,
}

/// What a build has made.
#[derive(Default)]
pub(super) struct Built {
    pub programs: Vec<PathBuf>,
    pub cdylibs: Vec<PathBuf>,
    pub scripts: Vec<BuildScript>,
    /// Every file and `OUT_DIR` of the build, whether or not it is installed.
    pub outputs: Vec<PathBuf>,
}

impl Workspace {
    pub fn stage_dir(&self) -> PathBuf {
        self.target_dir.join("stage")
    }

    /// Where the records of installed files are.
    pub fn records_dir(&self) -> PathBuf {
        self.target_dir.join("installed")
    }
}

impl Flags {
    pub fn workspace(&self) -> Result<Workspace> {
        let mut command = MetadataCommand::new();
        if let Some(path) = &self.manifest_path {
            command.manifest_path(path);
        }
        if let Some(folder) = &self.target_dir {
            command.env("CARGO_TARGET_DIR", folder);
        }
        let metadata = command
            .no_deps()
            .verbose(true)
            .exec()
            .map_err(|_| Error::new("`cargo metadata` failed"))?;
        let chosen = match self.package.as_slice() {
            [] if !self.workspace => metadata.workspace_default_packages(),
            names => metadata
                .packages
                .iter()
                .filter(|it| names.contains(&it.name))
                .collect(),
        };
        let own_dir = if let [package] = chosen.as_slice() {
            package.manifest_path.parent()
        } else {
            None
        };
        let manifest_dir = own_dir
            .filter(|it| it.join(Config::FILE_NAME).exists())
            .unwrap_or(&metadata.workspace_root)
            .into();
        let target_dir = metadata.target_directory;
        Ok(Workspace {
            members: metadata.workspace_members,
            manifest_dir,
            target_dir: target_dir.join("kpack").into(),
            build_dir: metadata.build_directory.unwrap_or(target_dir).into(),
        })
    }

    /// The flags that say what is installed.
    pub fn selection(&self) -> impl serde::Serialize {
        (
            &self.package,
            self.workspace,
            &self.exclude,
            self.lib,
            self.bins,
            &self.bin,
            &self.example,
        )
    }

    fn arguments(&self) -> Vec<OsString> {
        let switches = [
            ("--workspace", self.workspace),
            ("--lib", self.lib),
            ("--bins", self.bins),
            ("--all-features", self.all_features),
            ("--no-default-features", self.no_default_features),
            ("--locked", self.locked),
            ("--offline", self.offline),
            ("--frozen", self.frozen),
        ];
        let profile = [if self.debug {
            "dev".to_owned()
        } else {
            self.profile.clone()
        }];
        let lists = [
            ("--package", self.package.as_slice()),
            ("--exclude", &self.exclude),
            ("--bin", &self.bin),
            ("--example", &self.example),
            ("--features", &self.features),
            ("--profile", &profile),
        ];
        let switches = switches
            .into_iter()
            .filter(|(_, on)| *on)
            .map(|(name, _)| name.into());
        let values = lists
            .into_iter()
            .flat_map(|(name, values)| values.iter().map(move |it| format!("{name}={it}").into()));
        let manifest = self
            .manifest_path
            .iter()
            .flat_map(|path| ["--manifest-path".into(), path.into()]);
        switches.chain(values).chain(manifest).collect()
    }

    /// The triple that is built for.
    pub fn target(&self) -> Result<String> {
        self.target
            .clone()
            .filter(|it| it != "host-tuple")
            .map_or_else(|| host_triple(&program()), Ok)
    }

    pub fn build(&self, workspace: &Workspace, target: &str, common: &Common) -> Result<Built> {
        let program = program();
        let target_dir = &workspace.target_dir;
        create_cache_folder(crate::paths::parent(target_dir))?;
        // With a target, what is built only for build scripts lands in another folder.
        let name = target
            .trim_end_matches(".json")
            .rsplit('/')
            .next()
            .unwrap_or_default();
        let folders = [
            crate::paths::resolve(&target_dir.join(name))?,
            crate::paths::resolve(&workspace.build_dir.join(name))?,
        ];
        let is_for_target = |path: &cargo_metadata::camino::Utf8Path| {
            real_path(path.as_ref()).is_ok_and(|path| folders.iter().any(|it| path.starts_with(it)))
        };
        let mut cargo = Command::new(&program);
        cargo
            .args([
                "build",
                "--message-format=json-render-diagnostics",
                "--target-dir",
            ])
            .arg(target_dir);
        cargo
            .args(["--target", target])
            .args(self.arguments())
            .args(common.quiet.then_some("--quiet"))
            .args(common.jobs.map(|it| format!("--jobs={it}")));
        // Build scripts watch the variables, so passing one on would recompile the workspace. The install
        // applies them, except those that it cannot apply to a library that is split already.
        for (name, variable) in crate::config::variables() {
            if !["enable", "config", "archive-dir"].contains(&name) {
                cargo.env_remove(variable);
            }
        }
        cargo.env_remove("DESTDIR");
        // Cargo reads this setting as a template, which has no way to spell a brace. As a variable, it would reach a
        // Cargo that a build script runs, which would then wait for our lock forever.
        if let Some(folder) = workspace.build_dir.to_str()
            && !folder.contains(['{', '}'])
        {
            // A JSON string is a TOML string too.
            let setting = format!("build.build-dir={}", serde_json::Value::from(folder));
            cargo.arg("--config").arg(setting);
        }
        super::rustc::stand_in(&mut cargo)?;
        let mut child = cargo.stdout(Stdio::piped()).spawn().at(&program)?;

        let mut built = Built::default();
        for message in
            Message::parse_stream(BufReader::new(child.stdout.take().expect("it is piped")))
        {
            let message = message.at(&program)?;
            match &message {
                Message::BuildScriptExecuted(script) => {
                    built.outputs.push(script.out_dir.clone().into())
                }
                Message::CompilerArtifact(artifact) => built
                    .outputs
                    .extend(artifact.filenames.iter().map(PathBuf::from)),
                _ => {}
            }
            match message {
                Message::BuildScriptExecuted(script) if is_for_target(&script.out_dir) => {
                    built.scripts.push(script)
                }
                Message::CompilerArtifact(artifact)
                    if workspace.members.contains(&artifact.package_id) =>
                {
                    built
                        .programs
                        .extend(artifact.executable.map(PathBuf::from));
                    let is_cdylib = artifact.target.kind.contains(&TargetKind::CDyLib);
                    let libraries = artifact
                        .filenames
                        .into_iter()
                        .filter(|it| matches!(it.extension(), Some("so" | "dll")));
                    built.cdylibs.extend(
                        libraries
                            .filter(|it| is_cdylib && is_for_target(it))
                            .map(PathBuf::from),
                    );
                }
                _ => {}
            }
        }
        match child.wait().at(&program)?.success() {
            true if built.programs.is_empty() && built.cdylibs.is_empty() => Err(Error::new(
                "these packages have no program or cdylib to install",
            )),
            true => Ok(built),
            false => Err(Error::new("`cargo build` failed")),
        }
    }
}

/// Cargo tags its target folder only if it creates that itself, and `cargo clean` asks for the tag.
fn create_cache_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    let tag = b"Signature: 8a477f597d28d172789f06886806bc55\n";
    write_if_changed(&folder.join("CACHEDIR.TAG"), tag)
}

fn program() -> std::ffi::OsString {
    env::var_os("CARGO").unwrap_or_else(|| "cargo".into())
}

fn host_triple(cargo: &std::ffi::OsStr) -> Result<String> {
    let version = Command::new(cargo).arg("-vV").output().at(cargo)?.stdout;
    let host = String::from_utf8_lossy(&version)
        .lines()
        .find_map(|line| Some(line.strip_prefix("host: ")?.to_owned()));
    host.ok_or_else(|| Error::at(cargo, "it does not name its host; pass --target"))
}
