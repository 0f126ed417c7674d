//! One package per family under CPack.
//!
//! CPack installs each component into a folder of its own, in the order that we give it. The host's
//! components come first, and the hook sets their archives aside. Each family's component then
//! takes its own, so any number of families costs one packing pass.

use super::licences::Licences;
use super::package_variables;
use super::packaging::{PackageSet, SCRIPT, is_ours};
use super::project::Project;
use super::variables::CpackVariables;
use crate::binary::survey::Survey;
use crate::config::{
    ALL, Coverage, DebugData, Excludes, HOST, PackageName, Settings, add_debug_package,
};
use crate::error::{At, Error, Result};
use crate::frontends::cmake::script::{self as cmake_script, Script};
use crate::fs::Input;
use crate::paths::parent;
use crate::report::{Outcome, Report};
use kpack_format::Processor;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const SESSION: &str = "session.json";

/// In the work folder, `KPackInstall.cmake` lists here what a component installs by an absolute path.
const ABSOLUTE_FILES: &str = "absolute-files";

/// This file in the work folder says that one package was planned, since no GPU code was found.
const NO_GPU_CODE: &str = "no-gpu-code";

/// Names the work folder. CPack's variables do not reach install scripts, but its environment does.
const ENVIRONMENT: &str = "KPACK_CPACK_WORK";

/// A component whose first word is one of these is a package of its own, and keeps its own archives.
const APART: &str = "test tests testing bench benches benchmark benchmarks sample samples example examples \
    client clients dev devel developer development doc docs documentation";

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
    licences: Licences,
}

pub(super) fn plan(state: &Path, work: &Path) -> Result<()> {
    let project = Project::load(state)?.ok_or_else(|| Error::at(state, "run cmake again"))?;
    let mut variables = CpackVariables::read(&work.join("variables"))?;
    let is_source_package = variables.get("CPACK_INSTALL_CMAKE_PROJECTS").is_none();
    if is_source_package || !variables.wants_several_packages() {
        return Script::default().write(&work.join(SCRIPT));
    }

    if !project.is_hip() && !has_fat_binary(&project.build_dir)? {
        crate::fs::write_if_changed(&work.join(NO_GPU_CODE), b"")?;
        return Script::default()
            .set(
                format_args!("ENV{{{ENVIRONMENT}}}"),
                cmake_script::path(work),
            )
            .write(&work.join(SCRIPT));
    }

    // With only one component, CPack leaves the list empty.
    let listed = variables
        .get("CPACK_COMPONENTS_ALL")
        .unwrap_or(&project.components);
    let mut components: Vec<String> = cmake_script::list(listed).map(str::to_owned).collect();
    components.retain(|it| !is_ours(it));
    let mut host_components = host_components(&project, &components)?;
    // The first host component gives the package its name.
    host_components.sort_by_key(|it| !it.eq_ignore_ascii_case("runtime"));
    variables.merge_into_host(&host_components);
    let settings = project.settings(None, false)?;
    let targets = project
        .processors
        .split([';', ',', ' '])
        .filter(|it| it.starts_with("gfx") || Processor::SPIRV == **it);

    let processors = targets.filter_map(|it| it.split(':').next()?.parse::<Processor>().ok());
    let declared: Vec<_> = processors
        .filter(|it| settings.targets.keeps(&it.clone().into()))
        .collect();
    let mut packages = settings.packages(
        &[declared.iter().cloned().map(Into::into).collect()].into(),
        &[],
    )?;
    for processor in declared
        .iter()
        .filter(|_| settings.debug() == DebugData::Separate)
    {
        add_debug_package(
            &mut packages,
            &settings.families.package_of(&processor.clone().into())?,
        )?;
    }
    let debug_packages = packages
        .iter()
        .filter(|(_, it)| it.is_debug)
        .map(|(name, _)| name.clone())
        .collect();
    let packages = packages
        .into_iter()
        .map(|(name, package)| (name, package.depends))
        .collect();
    let (work, coverage, waiting) = (work.to_owned(), Coverage::new(), BTreeMap::new());
    let file_list = variables
        .get("CPACK_RPM_USER_FILELIST")
        .filter(|_| variables.get("CPACK_GENERATOR") == Some("RPM"));
    let listed_files = cmake_script::list(file_list.unwrap_or_default())
        .map(|it| (it.to_owned(), Vec::new()))
        .collect();
    let set = PackageSet {
        variables,
        components,
        host_components,
        packages,
        debug_packages,
        listed_files,
    };
    Session {
        work,
        set,
        declared,
        coverage,
        waiting,
        licences: Licences::default(),
    }
    .store()
}

/// A project may compile HIP by custom commands, of which CMake knows nothing.
fn has_fat_binary(build_dir: &Path) -> Result<bool> {
    let files = Survey::new(build_dir, None)?.code_files(&Excludes::default());
    Ok(files.iter().flatten().any(|it| it.is_fat()))
}

/// The work folder of the CPack run that this install is a part of. A subproject's hook, or another
/// build's, has none: it leaves its archives for the project whose folder is `state`.
fn work_folder(state: &Path) -> Option<PathBuf> {
    std::env::var_os(ENVIRONMENT)
        .map(PathBuf::from)
        .filter(|work| parent(work) == state)
}

/// Fails if an install has split a binary although CPack was set up to make just one package.
pub(super) fn refuse_unplanned(state: &Path, report: &Report) -> Result<()> {
    let is_unplanned = work_folder(state).is_some_and(|work| work.join(NO_GPU_CODE).exists());
    match report.files.iter().find(|it| is_unplanned && matches!(it.outcome, Outcome::Split { .. })) {
        None => Ok(()),
        Some(file) => Err(Error::at(&file.path, "it has GPU code, but the build does not look like a HIP build, so no family packages were planned")
            .with_ways(&["Add kpack_configure(REQUIRED) to the project, or pass -DKPACK_REQUIRED=ON."])),
    }
}

fn host_components(project: &Project, components: &[String]) -> Result<Vec<String>> {
    let named: Vec<String> = cmake_script::list(&project.host_components)
        .map(str::to_owned)
        .collect();
    if let Some(unknown) = named.iter().find(|it| !components.contains(it)) {
        let known = components.join(", ");
        return Err(Error::new(format!(
            "HOST_COMPONENTS names {unknown}, but the components are: {known}"
        )));
    }
    let host = if named.is_empty() {
        components
            .iter()
            .filter(|it| !is_apart(it))
            .cloned()
            .collect()
    } else {
        named
    };
    match host.is_empty() {
        true => Err(Error::new("no component is left for the host package")
            .with_ways(&["Name its components with kpack_cpack(HOST_COMPONENTS …)."])),
        false => Ok(host),
    }
}

fn is_apart(component: &str) -> bool {
    let mut first_word = String::new();
    for letter in component.chars().take_while(char::is_ascii_alphabetic) {
        // A capital begins the second word of `TestData`.
        if letter.is_ascii_uppercase() && first_word.ends_with(|it: char| it.is_ascii_lowercase()) {
            break;
        }
        first_word.push(letter);
    }
    APART
        .split(' ')
        .any(|word| word.eq_ignore_ascii_case(&first_word))
}

impl Session {
    /// The session of the project whose folder is `state`, if this install is a part of one.
    pub fn current(state: &Path) -> Result<Option<Self>> {
        work_folder(state).map_or(Ok(None), |work| super::state::load(&work.join(SESSION)))
    }

    /// What the names of the packages for the binaries of `component` begin with.
    pub fn package_prefix(&self, component: &str) -> Option<String> {
        let is_host = self.set.host_components.iter().any(|it| it == component);
        (is_host && self.set.dialect().is_some()).then(|| self.set.name_of(&HOST) + "-")
    }

    fn store(&self) -> Result<()> {
        let mut code = package_variables::script(&self.set)?;
        let path = self.work.join(SCRIPT);
        code.set(
            format_args!("ENV{{{ENVIRONMENT}}}"),
            cmake_script::path(&self.work),
        );
        // The script runs again after the installs, because only they show which packages need generic code.
        let earlier = self
            .set
            .variables
            .get("CPACK_PRE_BUILD_SCRIPTS")
            .unwrap_or_default();
        let scripts: Vec<&str> = cmake_script::list(earlier).collect();
        code.set(
            "CPACK_PRE_BUILD_SCRIPTS",
            [&[cmake_script::path(&path).as_str()], scripts.as_slice()]
                .concat()
                .join(";"),
        );
        code.write(&path)?;
        super::state::store(&self.work.join(SESSION), self)
    }

    /// Runs after the files `installed` of `component` have been packed in `root`.
    pub fn stage(
        mut self,
        component: &str,
        root: &Path,
        installed: &[Input],
        report: Option<&Report>,
        settings: &Settings,
    ) -> Result<()> {
        if let Some(report) =
            report.filter(|_| self.set.host_components.iter().any(|it| it == component))
        {
            self.licences.collect(
                installed,
                &self.set.name_of(&HOST),
                &self.work.join("licences"),
            )?;
            self.set_aside(root, report, settings)?;
        }
        let package = self
            .set
            .packages
            .keys()
            .chain([&ALL])
            .find(|package| self.set.component_of(package) == component);
        for path in package
            .and_then(|package| self.waiting.remove(package))
            .unwrap_or_default()
        {
            relocate(&self.work.join("files"), root, &path)?;
        }
        if let Some(package) = package {
            let resource = self.set.variables.get("CPACK_RESOURCE_FILE_LICENSE");
            self.licences
                .write(&self.set.name_of(package), root, resource)?;
        }
        let absolute = fs::read(self.work.join(ABSOLUTE_FILES)).unwrap_or_default();
        self.set
            .list_absolute_files(cmake_script::list(&String::from_utf8_lossy(&absolute)));
        if let Some(destdir) = std::env::var_os("DESTDIR") {
            self.set.find_listed_files(component, destdir.as_ref());
        }
        self.store()
    }

    fn set_aside(&mut self, root: &Path, report: &Report, settings: &Settings) -> Result<()> {
        // Database files have no package unless it is declared, and stay with the host.
        let has_archive = |processor: &Processor| {
            let package = settings.families.package_of(&processor.clone().into());
            package.is_ok_and(|package| report.archives.iter().any(|it| it.package == package))
        };
        let mut processors = report
            .coverage
            .iter()
            .flatten()
            .filter_map(|it| it.processor());
        if let Some(processor) =
            processors.find(|it| !self.declared.contains(it) && has_archive(it))
        {
            let declared = match crate::report::text::joined(&self.declared, ", ") {
                list if list.is_empty() => "the project declares no processors".into(),
                list => format!("the project declares only {list}"),
            };
            return Err(
                Error::new(format!("there is code for {processor}, but {declared}")).with_ways(&[
                    "Add it to CMAKE_HIP_ARCHITECTURES, GPU_TARGETS or kpack_cpack(PROCESSORS …).",
                    "To leave its code out, set `targets`.",
                ]),
            );
        }
        for package in report
            .packages
            .iter()
            .filter(|package| self.set.packages.contains_key(&package.name))
        {
            for path in &package.files {
                relocate(root, &self.work.join("files"), path)?;
                self.waiting
                    .entry(package.name.clone())
                    .or_default()
                    .insert(path.clone());
            }
        }
        self.coverage.extend(report.coverage.iter().cloned());
        for (name, mut package) in settings.packages(&self.coverage, &self.declared)? {
            package
                .depends
                .retain(|it| it.is_host() || self.set.packages.contains_key(it));
            self.set
                .packages
                .entry(name)
                .and_modify(|depends| *depends = package.depends);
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
