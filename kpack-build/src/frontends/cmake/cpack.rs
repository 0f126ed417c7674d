//! One package per family under CPack.
//!
//! CPack installs each component into a folder of its own, in the order that we give it. The host's
//! components come first, and the hook sets their archives aside. Each family's component then
//! takes its own, so any number of families costs one packing pass.

use super::package_variables;
use super::packaging::{COMPONENT_PREFIX, PackageSet, SCRIPT, component_of};
use super::settings::Settings;
use super::variables::CpackVariables;
use crate::config::{Config, Coverage, DebugData, PackageName, add_debug_package};
use crate::error::{At, Error, Result};
use crate::frontends::cmake::script::{self as cmake_script, Script};
use crate::fs::{Input, parent};
use crate::report::Report;
use kpack_format::Processor;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const SESSION: &str = "session.json";

/// Names the work folder. CPack's variables do not reach install scripts, but its environment does.
const ENVIRONMENT: &str = "KPACK_CPACK_WORK";

/// Components whose names begin so are packages of their own, and keep their own archives.
const APART: &[&str] = &["test", "bench", "sample", "example", "client", "dev", "doc"];

/// The state of one generator's run.
#[derive(Serialize, Deserialize)]
pub(super) struct Session {
    work: PathBuf,
    set: PackageSet,
    /// The processors that the project says it builds for.
    declared: Vec<Processor>,
    coverage: Coverage,
    /// For each package, the paths of the files that are set aside for it.
    waiting: BTreeMap<PackageName, BTreeSet<PathBuf>>,
}

pub(super) fn plan(state: &Path, work: &Path) -> Result<()> {
    let settings = Settings::load(state)?.ok_or_else(|| Error::at(state, "run cmake again"))?;
    let mut variables = CpackVariables::read(&work.join("variables"))?;
    let is_source_package = variables.get("CPACK_INSTALL_CMAKE_PROJECTS").is_none();
    if is_source_package || !variables.wants_several_packages() {
        return Script::default().write(&work.join(SCRIPT));
    }

    // With only one component, CPack leaves the list empty.
    let listed = variables.get("CPACK_COMPONENTS_ALL").unwrap_or(&settings.components);
    let mut components: Vec<String> = cmake_script::list(listed).map(str::to_owned).collect();
    components.retain(|it| !it.starts_with(COMPONENT_PREFIX));
    let mut host_components = host_components(&settings, &components)?;
    // The first gives the package its name.
    host_components.sort_by_key(|it| !it.eq_ignore_ascii_case("runtime"));
    variables.merge_into_host(&host_components);
    let config = settings.config(None)?;
    let targets = settings
        .processors
        .split([';', ',', ' '])
        .filter(|it| it.starts_with("gfx") || Processor::SPIRV == **it);

    let processors = targets.filter_map(|it| it.split(':').next()?.parse::<Processor>().ok());
    let declared: Vec<_> =
        processors.filter(|it| config.targets.keeps(&it.clone().into())).collect();
    let mut packages =
        config.packages(&[declared.iter().cloned().map(Into::into).collect()].into(), &[])?;
    for processor in declared.iter().filter(|_| config.debug == Some(DebugData::Separate)) {
        add_debug_package(&mut packages, &config.families.package_of(&processor.clone().into())?)?;
    }
    let debug_packages =
        packages.iter().filter(|(_, it)| it.is_debug).map(|(name, _)| name.clone()).collect();
    let packages = packages.into_iter().map(|(name, package)| (name, package.depends)).collect();
    let (work, coverage, waiting) = (work.to_owned(), Coverage::new(), BTreeMap::new());
    let set = PackageSet { variables, components, host_components, packages, debug_packages };
    Session { work, set, declared, coverage, waiting }.store()
}

fn host_components(settings: &Settings, components: &[String]) -> Result<Vec<String>> {
    let named: Vec<String> =
        cmake_script::list(&settings.host_components).map(str::to_owned).collect();
    if let Some(unknown) = named.iter().find(|it| !components.contains(it)) {
        let known = components.join(", ");
        return Err(Error::new(format!(
            "HOST_COMPONENTS names {unknown}, but the components are: {known}"
        )));
    }
    let is_apart = |name: &&String| APART.iter().any(|it| name.to_lowercase().starts_with(it));
    let host = if named.is_empty() {
        components.iter().filter(|it| !is_apart(it)).cloned().collect()
    } else {
        named
    };
    match host.is_empty() {
        true => Err(Error::new(
            "no component is left for the host package; name them with kpack_cpack(HOST_COMPONENTS …)",
        )),
        false => Ok(host),
    }
}

impl Session {
    /// The session of the project whose folder is `state`, if this install is a part of one.
    pub fn current(state: &Path) -> Result<Option<Self>> {
        match std::env::var_os(ENVIRONMENT).map(PathBuf::from) {
            // A subproject's hook, or another build's, leaves its archives for this project's.
            Some(work) if parent(&work) == state => super::state::load(&work.join(SESSION)),
            _ => Ok(None),
        }
    }

    fn store(&self) -> Result<()> {
        let mut code = package_variables::script(&self.set)?;
        let path = self.work.join(SCRIPT);
        code.set(format_args!("ENV{{{ENVIRONMENT}}}"), cmake_script::path(&self.work));
        // Only the installs show which packages need generic code.
        let earlier = self.set.variables.get("CPACK_PRE_BUILD_SCRIPTS").unwrap_or_default();
        let scripts: Vec<&str> = cmake_script::list(earlier).collect();
        code.set(
            "CPACK_PRE_BUILD_SCRIPTS",
            [&[cmake_script::path(&path).as_str()], scripts.as_slice()].concat().join(";"),
        );
        code.write(&path)?;
        super::state::store(&self.work.join(SESSION), self)
    }

    /// Runs after `component` has been installed and packed in `root`.
    pub fn stage(
        mut self,
        component: &str,
        root: &Path,
        report: Option<&Report>,
        settings: &Settings,
    ) -> Result<()> {
        if let Some(report) =
            report.filter(|_| self.set.host_components.iter().any(|it| it == component))
        {
            self.set_aside(root, report, &settings.config(None)?)?;
        }
        let package = self.set.packages.keys().find(|package| component_of(package) == component);
        for path in package.and_then(|package| self.waiting.remove(package)).unwrap_or_default() {
            relocate(&self.work.join("files"), root, &path)?;
        }
        self.store()
    }

    fn set_aside(&mut self, root: &Path, report: &Report, config: &Config) -> Result<()> {
        if let Some(processor) = report
            .coverage
            .iter()
            .flatten()
            .filter_map(|it| it.processor())
            .find(|it| !self.declared.contains(it))
        {
            return Err(Error::new(format!(
                "there is code for {processor}, which is not among the declared processors ({}); add it to \
                 CMAKE_HIP_ARCHITECTURES, GPU_TARGETS or kpack_cpack(PROCESSORS …), or drop it with `targets`",
                crate::report::text::joined(&self.declared, ", ")
            )));
        }
        // The database files of a whole family have no package unless it is declared, and stay here.
        for package in
            report.packages.iter().filter(|package| self.set.packages.contains_key(&package.name))
        {
            for path in &package.files {
                relocate(root, &self.work.join("files"), path)?;
                self.waiting.entry(package.name.clone()).or_default().insert(path.clone());
            }
        }
        self.coverage.extend(report.coverage.iter().cloned());
        for (name, mut package) in config.packages(&self.coverage, &self.declared)? {
            package.depends.retain(|it| it.is_host() || self.set.packages.contains_key(it));
            self.set.packages.entry(name).and_modify(|depends| *depends = package.depends);
        }
        Ok(())
    }
}

/// Moves the file `path` from one tree to another, and removes the folders that this empties.
fn relocate(from: &Path, to: &Path, path: &Path) -> Result<()> {
    let (old, new) = (from.join(path), to.join(path));
    crate::fs::create_folders(parent(&new))?;
    // CPack's folder may be on another file system than the build tree.
    if fs::rename(&old, &new).is_err() {
        crate::fs::copy_entry(&Input::new(old.clone(), path.to_owned())?, &new)?;
        fs::remove_file(&old).at(&old)?;
    }
    crate::fs::remove_empty_folders(&old, |folder| folder == from);
    Ok(())
}
