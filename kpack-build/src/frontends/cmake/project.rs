//! What a project chooses at configure time.

use crate::binary::runtime::Runtime;
use crate::config::{Given, Settings, is_true};
use crate::error::{At, Error, Result};
use crate::frontends::cmake::script::{self as cmake_script, Script};
use crate::hip_library::runtime_near;
use crate::paths::parent;
use clap::Args;
use serde::{Deserialize, Serialize};
use std::path::{Component, Path, PathBuf};

const FILE_NAME: &str = "settings.json";

#[derive(Args, Debug)]
pub(crate) struct Configure {
    /// The project's folder for our files
    state: PathBuf,
    /// Files and folders at or near the HIP runtime that CMake found
    #[arg(long)]
    runtime_places: String,
    #[command(flatten)]
    project: Project,
}

/// The values of CMake variables. An empty one is unset.
#[derive(Args, Debug, Serialize, Deserialize)]
pub(super) struct Project {
    #[arg(long)]
    source_dir: PathBuf,
    /// That of the top-level project
    #[arg(long)]
    pub build_dir: PathBuf,
    #[arg(long)]
    pub name: String,
    #[arg(long)]
    libdir: String,
    #[arg(long)]
    uses_hip: String,
    /// `KEYWORD=value` for each setting
    #[arg(long, value_delimiter = '\u{1e}')]
    settings: Vec<String>,
    /// The HIP runtime that CMake found.
    #[arg(skip)]
    runtime: Option<PathBuf>,
    #[arg(long)]
    pub processors: String,
    /// Whether `kpack_cpack()` has named the processors itself
    #[arg(long)]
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
    let Configure {
        state,
        runtime_places,
        mut project,
    } = arguments;
    project.settings(None, false)?;
    let uses_hip = is_true(&project.uses_hip);
    project.runtime =
        cmake_script::list(&runtime_places).find_map(|place| runtime_near(place.as_ref()));
    super::state::store(&state.join(FILE_NAME), &project)?;

    // The build tree may outlive the folder that the module was included from.
    let modules = state.join("modules");
    crate::frontends::cmake::modules::write(&modules)?;
    let helper = cmake_script::path(&std::env::current_exe().at("the path of this program")?);
    let (folder, work) = (
        cmake_script::path(&state),
        cmake_script::path(&state.join("cpack")),
    );
    let calling = |function: &str, arguments: &[&dyn std::fmt::Display]| {
        let mut code = Script::default();
        code.call(
            "include",
            &[&cmake_script::path(&modules.join("KPackInstall.cmake"))],
        )
        .call(function, arguments);
        code
    };
    calling("_kpack_install", &[&helper, &folder]).write(&state.join("install.cmake"))?;
    if uses_hip || !project.processors.is_empty() {
        let mut code = calling("_kpack_plan_packages", &[&helper, &folder, &work]);
        code.call(
            "include",
            &[&format!("{work}/{}", super::packaging::SCRIPT)],
        )
        .write(&state.join("cpack.cmake"))?;
    }
    let manifest = project.given().manifest_in(&project.source_dir);
    crate::console::print(
        manifest
            .as_deref()
            .map(cmake_script::path)
            .unwrap_or_default(),
    )
}

impl Project {
    /// `None` if KPack has been turned off.
    pub fn load(state: &Path) -> Result<Option<Self>> {
        let project = super::state::load(&state.join(FILE_NAME));
        project.map_err(|error| error.with_ways(&["Run cmake again, with this program's module."]))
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

    /// The values of the `KPACK_*` variables and of the keywords of `kpack_configure()`.
    fn given(&self) -> Given {
        let mut given = Given::default();
        for setting in &self.settings {
            if let Some((keyword, value)) = setting.split_once('=')
                && !value.is_empty()
            {
                let name = keyword.to_lowercase().replace('_', "-");
                given.set_from(format!("KPACK_{keyword}"), &name, value);
            }
        }
        given
    }

    /// The settings for an install into `prefix`, which `strips` its binaries or not. Without a
    /// prefix, they serve every purpose but placing archives.
    pub fn settings(&self, prefix: Option<&Path>, strips: bool) -> Result<Settings> {
        let mut given = self.given();
        given.read_manifest(&self.source_dir)?;
        if strips {
            given.set_default("debug", "strip");
        }
        if !self.libdir.is_empty() {
            given.set_default("archive-dir", Path::new(&self.libdir).join("kpack"));
        }
        if let Some(dir) = given.get("archive-dir").map(Path::new)
            && dir.has_root()
        {
            given.set("archive-dir", way_to_archives(prefix, dir)?);
        }
        Settings::resolve(&given)
    }

    /// A digest that changes whenever a binary would be split in another way.
    pub fn fingerprint(&self, settings: &Settings) -> Result<String> {
        let runtime = Runtime::of_libraries(self.runtime())?;
        Ok(crate::fs::key(&(settings.fingerprint(), runtime)))
    }

    pub fn is_top_level(&self, state: &Path) -> bool {
        parent(state) == self.build_dir
    }
}

/// The absolute folder `dir` as a path from `prefix`, or else from the root.
fn way_to_archives(prefix: Option<&Path>, dir: &Path) -> Result<PathBuf> {
    let Some(prefix) = prefix else {
        return Ok(dir
            .components()
            .filter(|part| matches!(part, Component::Normal(_)))
            .collect());
    };
    match dir.strip_prefix(prefix) {
        Ok(way) => Ok(way.to_owned()),
        Err(_) => {
            let cause = format!(
                "the archive folder is outside the prefix {}",
                prefix.display()
            );
            Err(Error::at(dir, cause)
                .with_ways(&["Set KPACK_ARCHIVE_DIR to a folder inside the prefix."]))
        }
    }
}
