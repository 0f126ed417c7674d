//! What a project chooses at configure time.

use crate::binary::runtime::{Runtime, runtime_near};
use crate::config::{Config, DebugData, is_true};
use crate::error::{At, Error, Result};
use crate::frontends::cmake::script::{self as cmake_script, Script};
use crate::fs::parent;
use clap::Args;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const FILE_NAME: &str = "settings.json";

#[derive(Args, Debug)]
pub(crate) struct Configure {
    /// The project's folder for our files
    state: PathBuf,
    /// CMAKE_SYSTEM_NAME
    #[arg(long)]
    system: String,
    /// Files and folders at or near the HIP runtime that CMake found
    #[arg(long)]
    runtime_places: String,
    #[command(flatten)]
    settings: Settings,
}

/// The values of CMake variables. An empty one is unset.
#[derive(Args, Debug, Serialize, Deserialize)]
pub(super) struct Settings {
    #[arg(long)]
    source_dir: PathBuf,
    /// That of the top-level project
    #[arg(long)]
    pub build_dir: PathBuf,
    #[arg(long)]
    pub project: String,
    #[arg(long)]
    libdir: String,
    #[arg(long)]
    uses_hip: String,
    #[arg(long)]
    config: String,
    #[arg(long)]
    archive_dir: String,
    #[arg(long)]
    targets: String,
    #[arg(long)]
    pub file_lists: String,
    #[arg(long)]
    pub strict: String,
    #[arg(long)]
    pub assume_runtime: String,
    #[arg(long)]
    #[serde(default)]
    pub compat: String,
    #[arg(long)]
    #[serde(default)]
    debug: String,
    /// Whether the install that is running strips its binaries.
    #[arg(skip)]
    #[serde(skip)]
    pub strips: bool,
    /// The HIP runtime that CMake found.
    #[arg(skip)]
    runtime: Option<PathBuf>,
    #[arg(long)]
    pub processors: String,
    /// Whether `kpack_cpack()` has named the processors itself
    #[arg(long)]
    #[serde(default)]
    named_processors: String,
    #[arg(long)]
    pub host_components: String,
    #[arg(long)]
    pub components: String,
    #[arg(long)]
    pub install_message: String,
}

/// Prints the manifest's path, if there is one, for CMake to watch.
pub(super) fn configure(arguments: Configure) -> Result<()> {
    let Configure { state, system, runtime_places, mut settings } = arguments;
    settings.config(None)?;
    let uses_hip = is_true(&settings.uses_hip);
    settings.runtime =
        cmake_script::list(&runtime_places).find_map(|place| runtime_near(place.as_ref()));
    if system == "Windows" && uses_hip && !is_true(&settings.assume_runtime) {
        Runtime::of_libraries(settings.runtime())?.require()?;
    }
    super::state::store(&state.join(FILE_NAME), &settings)?;

    // The build tree may outlive the folder that the module was included from.
    let modules = state.join("modules");
    crate::frontends::cmake::modules::write(&modules)?;
    let helper = cmake_script::path(&std::env::current_exe().at("the path of this program")?);
    let (folder, work) = (cmake_script::path(&state), cmake_script::path(&state.join("cpack")));
    let calling = |function: &str, arguments: &[&dyn std::fmt::Display]| {
        let mut code = Script::default();
        code.call("include", &[&cmake_script::path(&modules.join("KPackInstall.cmake"))])
            .call(function, arguments);
        code
    };
    calling("_kpack_install", &[&helper, &folder]).write(&state.join("install.cmake"))?;
    if uses_hip || !settings.processors.is_empty() {
        let mut code = calling("_kpack_plan_packages", &[&helper, &folder, &work]);
        code.call("include", &[&format!("{work}/{}", super::packaging::SCRIPT)])
            .write(&state.join("cpack.cmake"))?;
    }
    crate::report::text::print(
        settings.manifest().as_deref().map(cmake_script::path).unwrap_or_default(),
    )
}

impl Settings {
    /// `None` if KPack has been turned off.
    pub fn load(state: &Path) -> Result<Option<Self>> {
        super::state::load(&state.join(FILE_NAME))
    }

    /// Whether the project is known to have GPU code, without a look at what it has built.
    pub fn is_hip(&self) -> bool {
        is_true(&self.uses_hip) || is_true(&self.named_processors)
    }

    /// The HIP runtime that CMake found, if it is still there. A build tree may be installed on another
    /// machine.
    pub fn runtime(&self) -> Option<&Path> {
        self.runtime.as_deref().filter(|it| it.exists())
    }

    fn manifest(&self) -> Option<PathBuf> {
        match self.config.as_str() {
            "" => Some(self.source_dir.join(Config::FILE_NAME)).filter(|path| path.exists()),
            path => Some(self.source_dir.join(path)),
        }
    }

    /// The settings as a [`Config`]. An absolute archive folder is applied only at install time, when `prefix`
    /// is known.
    pub fn config(&self, prefix: Option<&Path>) -> Result<Config> {
        let mut config = self.manifest().map_or_else(|| Ok(Config::default()), Config::load)?;
        if !self.targets.is_empty() {
            let targets = config.families.targets(&self.targets)?;
            config.set_targets(targets);
        }
        if !self.debug.is_empty() {
            config.set_debug(self.debug.parse().at("KPACK_DEBUG")?);
        }
        config.debug = config.debug.or(self.strips.then_some(DebugData::Strip));
        let dir = match (self.archive_dir.as_str(), self.libdir.as_str()) {
            ("", _) if config.archive_dir.is_some() => return Ok(config),
            ("", "") => return Ok(config),
            ("", libdir) => Path::new(libdir).join("kpack"),
            (dir, _) => dir.into(),
        };
        let relative = match prefix {
            _ if !dir.has_root() => &dir,
            None => return Ok(config),
            Some(prefix) => dir.strip_prefix(prefix).map_err(|_| {
                Error::at(
                    &dir,
                    format!("the archive folder is outside the prefix {}", prefix.display()),
                )
                .with_ways(&["Set KPACK_ARCHIVE_DIR to a folder inside the prefix."])
            })?,
        };
        config.set_archive_dir(&relative.to_string_lossy())?;
        Ok(config)
    }

    /// A digest that changes whenever a binary would be split in another way.
    pub fn fingerprint(&self) -> Result<String> {
        let loader = (
            is_true(&self.assume_runtime),
            is_true(&self.compat),
            Runtime::of_libraries(self.runtime())?,
        );
        let all = (self.config(None)?.fingerprint(), &self.libdir, &self.archive_dir, loader);
        Ok(crate::fs::key(&all))
    }

    pub fn is_top_level(&self, state: &Path) -> bool {
        parent(state) == self.build_dir
    }
}
