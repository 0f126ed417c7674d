//! The install hook: a front end whose files are those that one `cmake --install` has written.

use super::cpack::{Session, refuse_unplanned};
use super::freshness::Freshness;
use super::project::Project;
use super::state::file_for;
use crate::binary::CodeFile;
use crate::config::{Settings, is_true};
use crate::console::{print, warn};
use crate::engine::{Delivery, Job};
use crate::error::{At, Error, OneLine, Result};
use crate::frontends::cmake::script as cmake_script;
use crate::fs::Input;
use crate::ops::pack::{leave_fat, pack_files};
use crate::output::{FileLists, Layout};
use crate::paths::{parent, portable, resolve, under_destdir};
use crate::report::text::{joined, size};
use crate::report::{Outcome, Report};
use clap::Args;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

/// The exit code that asks the CMake script to run the install once more.
const AGAIN: u8 = 3;
/// The script sets this variable to the project's folder for the second install, so that there is no third.
const REPEAT_VARIABLE: &str = "KPACK_REPEAT";

/// Stands for a `;` inside an entry of the list. `KPackInstall.cmake` puts the `;` back in the manifest.
const SEMICOLON: &str = "\u{1f}";

#[derive(Args, Debug)]
pub(crate) struct InstallStep {
    state: PathBuf,
    /// Holds CMake's list of installed files, and gets the new one
    list: PathBuf,
    #[arg(long)]
    prefix: String,
    #[arg(long)]
    component: String,
    /// CMAKE_INSTALL_DO_STRIP
    #[arg(long, default_value = "")]
    strip: String,
}

/// The files of one install.
struct InstallList {
    /// Absolute, and without `DESTDIR`, like the entries of the list.
    prefix: PathBuf,
    /// The real path of the prefix under `DESTDIR`.
    root: PathBuf,
    inputs: Vec<Input>,
    /// Each entry of the list, with its path in the prefix if it has one.
    entries: Vec<(String, Option<PathBuf>)>,
    /// The entries outside the prefix, each with its real path.
    outside: Vec<(PathBuf, PathBuf)>,
}

pub(super) fn install(arguments: &InstallStep, quiet: bool) -> Result<ExitCode> {
    let InstallStep {
        state,
        list,
        prefix,
        component,
        strip,
    } = arguments;
    let strips = is_true(strip);
    // Without a project, KPack has been turned off.
    let project = Project::load(state)?;
    let mut settings = Settings::default();
    let mut fingerprint = String::new();
    if let Some(project) = &project {
        settings = project.settings(None, strips)?;
        fingerprint = project.fingerprint(&settings)?;
    }
    let installed = InstallList::read(&String::from_utf8_lossy(&fs::read(list).at(list)?), prefix)?;
    let session = Session::current(state)?;
    let freshness = Freshness::load(state, &installed.root, &installed.inputs, fingerprint)?;
    let is_repeat = env::var_os(REPEAT_VARIABLE).is_some_and(|it| it == state.as_os_str());
    if session.is_none() && !is_repeat && freshness.expire()? {
        print(
            "-- KPack: the settings have changed or archives are missing, so installing again\n",
        )?;
        return Ok(ExitCode::from(AGAIN));
    }

    // CPack installs into a new folder each time.
    let record = session
        .is_none()
        .then(|| file_for(state, &installed.root, "record"));
    let layout = Layout::installed(&installed.root, record);
    let package_prefix = session.as_ref().and_then(|it| it.package_prefix(component));
    let delivery = package_prefix.map_or(Delivery::Folders, Delivery::SystemPackages);
    let mut report = None;
    if let Some(project) = &project {
        installed.warn_of_outside(&settings)?;
        report = installed.pack(project, strips, &layout, delivery)?;
    }
    if report.is_none() {
        leave_fat(layout, &installed.inputs)?;
    }
    if let (Some(project), Some(report)) = (&project, &report) {
        refuse_unplanned(state, report)?;
        if !quiet {
            installed.announce(report, project)?;
        }
        if session.is_none() {
            installed.write_file_lists(report, project, &settings, state, component)?;
        }
    }
    match (session, &project) {
        (Some(session), Some(_)) => session.stage(
            component,
            &installed.root,
            &installed.inputs,
            report.as_ref(),
            &settings,
        )?,
        _ => freshness.update(report.as_ref())?,
    }
    let entries = installed
        .manifest(report.as_ref())
        .into_iter()
        .map(|it| it.replace(';', SEMICOLON));
    fs::write(list, joined(entries, ";")).at(list)?;
    Ok(ExitCode::SUCCESS)
}

/// The paths in CMake's `list` of installed files, in which nothing marks a `;` that is part of a name.
/// Every path is absolute, so a piece that is not belongs to the path before it.
fn entries(list: &str, exists: impl Fn(&str) -> bool) -> Vec<String> {
    let mut entries = Vec::<String>::new();
    for piece in list
        .trim_start_matches(';')
        .split(';')
        .filter(|_| !list.is_empty())
    {
        let piece = piece.replace(SEMICOLON, ";");
        match entries.last_mut() {
            // A folder's name may end in `;`, so that the next piece looks absolute.
            Some(last)
                if !Path::new(&piece).has_root()
                    || exists(&format!("{last};")) && !exists(&piece) =>
            {
                *last += &format!(";{piece}")
            }
            _ => entries.push(piece),
        }
    }
    entries
}

fn is_fat(path: &Path) -> bool {
    !path.is_symlink() && CodeFile::open(path).is_ok_and(|file| file.is_fat())
}

impl InstallList {
    fn read(list: &str, prefix: &str) -> Result<Self> {
        let destdir = env::var_os("DESTDIR")
            .filter(|it| !it.is_empty())
            .map(PathBuf::from);
        let real = |path: &Path| resolve(&under_destdir(destdir.as_deref(), path));
        // CMake turns `/` into nothing.
        let prefix =
            std::path::absolute(if prefix.is_empty() { "/" } else { prefix }).at(prefix)?;
        let root = real(&prefix)?;
        let mut installed = Self {
            prefix,
            root,
            inputs: Vec::new(),
            entries: Vec::new(),
            outside: Vec::new(),
        };
        let (mut folders, mut seen) = (HashMap::new(), HashSet::new());
        let exists = |entry: &str| {
            under_destdir(destdir.as_deref(), entry.as_ref())
                .symlink_metadata()
                .is_ok()
        };
        for entry in &entries(list, exists) {
            let (folder, name) = (
                parent(entry.as_ref()),
                Path::new(entry).file_name().unwrap_or_default(),
            );
            if !folders.contains_key(folder) {
                folders.insert(folder, real(folder)?);
            }
            let source = folders[folder].join(name);
            let path = source
                .strip_prefix(&installed.root)
                .ok()
                .map(Path::to_owned);
            installed.entries.push((entry.to_owned(), path.clone()));
            match path {
                // The project's own install code may have removed it.
                _ if !seen.insert(source.clone()) || source.symlink_metadata().is_err() => {}
                Some(path) => installed.inputs.push(Input::new(source, path)?),
                None => installed.outside.push((entry.into(), source)),
            }
        }
        installed.inputs.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(installed)
    }

    /// Names the fat binaries that were installed outside the prefix.
    fn warn_of_outside(&self, settings: &Settings) -> Result<()> {
        for (_, path) in &self.outside {
            if is_fat(path) {
                let problem = Error::at(
                    path,
                    "it stays fat, because it is outside the install prefix",
                );
                if settings.strict {
                    return Err(problem);
                }
                warn(format_args!("KPack warning: {problem}"));
            }
        }
        Ok(())
    }

    /// Splits the installed binaries. Returns `None` if nothing was installed, or if the archives' folder is
    /// outside the prefix and no binary needs it.
    fn pack(
        &self,
        project: &Project,
        strips: bool,
        layout: &Layout,
        delivery: Delivery,
    ) -> Result<Option<Report>> {
        if self.inputs.is_empty() {
            return Ok(None);
        }
        let settings = match project.settings(Some(&self.prefix), strips) {
            Err(_) if !self.inputs.iter().any(|input| is_fat(&input.source)) => return Ok(None),
            settings => settings?,
        };
        let runtime_library = project.runtime().map(PathBuf::from);
        let job = Job {
            delivery,
            runtime_library,
            ..Job::new(&settings, &self.root)
        };
        pack_files(&job, layout.clone(), || Ok(self.inputs.clone())).map(Some)
    }

    /// Prints what was split, in the style of CMake's own lines.
    fn announce(&self, report: &Report, project: &Project) -> Result<()> {
        if env::var("CMAKE_INSTALL_MODE").is_ok_and(|mode| mode.contains("SYMLINK")) {
            print(
                "-- KPack: CMAKE_INSTALL_MODE installs symlinks into the build tree; those are not split\n",
            )?;
        }
        for file in &report.files {
            let path = OneLine(self.root.join(&file.path).display().to_string());
            match &file.outcome {
                Outcome::AlreadySplit { archives: 0 } => warn(format_args!(
                    "KPack warning: {path}: its archives are missing"
                )),
                _ if project.install_message == "NEVER" => {}
                Outcome::Split { .. } => print(format!(
                    "-- Split: {path} ({} -> {})\n",
                    size(file.bytes_before),
                    size(file.bytes_after)
                ))?,
                Outcome::LeftFat(reason) => {
                    print(format!("-- Left fat: {path}: {}\n", OneLine(reason)))?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Writes the file lists. Each component and subproject has its own folder, so that they do not replace
    /// each other's lists.
    fn write_file_lists(
        &self,
        report: &Report,
        project: &Project,
        settings: &Settings,
        state: &Path,
        component: &str,
    ) -> Result<()> {
        let Some(folder) = &settings.file_lists else {
            return Ok(());
        };
        let subproject = if project.is_top_level(state) {
            ""
        } else {
            &project.name
        };
        let folder = project
            .build_dir
            .join(folder)
            .join(subproject)
            .join(component);
        let mut report = report.clone();
        report.packages[0]
            .files
            .extend(self.outside.iter().map(|(entry, _)| entry.clone()));
        let record = Some(file_for(state, &folder, "lists"));
        let prefix = cmake_script::path(&self.prefix);
        FileLists {
            folder: &folder,
            prefix: &prefix,
            output: state,
            record,
        }
        .write(&report, settings)
    }

    /// CMake's list of installed files, with the new archives added and the stale ones left out.
    fn manifest(&self, report: Option<&Report>) -> Vec<String> {
        let Some(report) = report else {
            return self
                .entries
                .iter()
                .map(|(entry, _)| entry.clone())
                .collect();
        };
        let listed: HashSet<&PathBuf> = self
            .entries
            .iter()
            .filter_map(|(_, path)| path.as_ref())
            .collect();
        let gone = report
            .files
            .iter()
            .filter(|it| matches!(it.outcome, Outcome::Dropped | Outcome::Stale));
        let gone: HashSet<&PathBuf> = gone.map(|file| &file.path).collect();
        let removed = |path: &PathBuf| gone.contains(path) && !self.root.join(path).exists();
        let kept = self
            .entries
            .iter()
            .filter(|(_, path)| !path.as_ref().is_some_and(removed));
        let prefix = cmake_script::path(&self.prefix);
        let new = report
            .archives
            .iter()
            .filter(|archive| !listed.contains(&archive.path));
        let new = new.map(|archive| {
            format!(
                "{}/{}",
                prefix.trim_end_matches('/'),
                portable(&archive.path)
            )
        });
        kept.map(|(entry, _)| entry.clone()).chain(new).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_semicolon_in_a_name_is_not_a_separator() {
        let exists = |path: &str| path == "/p/odd;";
        assert_eq!(
            entries(";/p/a;b;/p/odd;/c;/p/x;;y;;/p/z", exists),
            ["/p/a;b", "/p/odd;/c", "/p/x;;y;", "/p/z"]
        );
        assert!(entries("", exists).is_empty());
    }
}
