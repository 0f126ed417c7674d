//! The packages that one CPack generator makes.

use super::dialect::{Dialect, legal};
use super::variables::CpackVariables;
use crate::config::{HOST, PackageName};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Sets CPack's variables. It runs before the components are installed, and again after.
pub(super) const SCRIPT: &str = "packages.cmake";

#[derive(Serialize, Deserialize)]
pub(super) struct PackageSet {
    pub variables: CpackVariables,
    /// The project's components, in CPack's order.
    pub components: Vec<String>,
    /// The components that make up the host package.
    pub host_components: Vec<String>,
    /// The device packages, each with those that it depends on.
    pub packages: BTreeMap<PackageName, Vec<PackageName>>,
    /// The debug packages among the device packages.
    pub debug_packages: Vec<PackageName>,
    /// For each line of `CPACK_RPM_USER_FILELIST`, the components that have installed its path.
    pub listed_files: Vec<(String, Vec<String>)>,
}

impl PackageSet {
    pub fn dialect(&self) -> Option<&'static Dialect> {
        Dialect::of(self.variables.get("CPACK_GENERATOR")?)
    }

    /// Whether the generator makes one installer, in which the user chooses the components.
    pub fn is_installer(&self) -> bool {
        matches!(
            self.variables.get("CPACK_GENERATOR"),
            Some("NSIS" | "NSIS64")
        )
    }

    /// The component that carries `package`.
    pub fn component_of(&self, package: &PackageName) -> String {
        if !self.is_installer() {
            return format!("kpack-{package}");
        }
        // NSIS takes the name for that of a variable.
        let mut name = String::from("kpack_");
        for byte in package.bytes() {
            if byte.is_ascii_alphanumeric() {
                name.push(byte.into());
            } else {
                name += &format!("_{byte:02x}");
            }
        }
        name
    }

    /// Whether the host package is a group of ours.
    pub fn is_grouped(&self) -> bool {
        self.host_components.len() > 1 && !self.variables.ignores_groups()
    }

    /// The group or component that is the host package.
    pub fn host(&self) -> String {
        if self.is_grouped() {
            self.component_of(&HOST)
        } else {
            self.host_components[0].clone()
        }
    }

    /// The group or component whose package holds `component`.
    pub fn package_of(&self, component: &str) -> String {
        if self.host_components.iter().any(|it| it == component) && !self.variables.ignores_groups()
        {
            return self.host();
        }
        let group = self.variables.get(&format!(
            "CPACK_COMPONENT_{}_GROUP",
            component.to_uppercase()
        ));
        group
            .filter(|_| !self.variables.ignores_groups())
            .unwrap_or(component)
            .to_owned()
    }

    /// The name that users install `package` by.
    pub fn name_of(&self, package: &PackageName) -> String {
        let variables = self.dialect().into_iter().flat_map(|it| {
            [
                it.own(&self.host(), "PACKAGE_NAME"),
                it.global("PACKAGE_NAME"),
            ]
        });
        let name = variables
            .chain(["CPACK_PACKAGE_NAME".into()])
            .find_map(|it| self.variables.get(&it));
        let base = legal(name.unwrap_or_default());
        if package.is_host() {
            base
        } else {
            format!("{base}-{package}")
        }
    }

    /// The device packages that a user may choose from.
    pub fn families(&self) -> impl Iterator<Item = &PackageName> {
        self.packages
            .keys()
            .filter(|it| !self.debug_packages.contains(it))
    }

    /// Marks the files with an absolute destination as `%config`, which CPack does only without components.
    pub fn list_absolute_files<'a>(&mut self, paths: impl Iterator<Item = &'a str>) {
        if self
            .dialect()
            .is_some_and(|it| it.is_rpm() && !self.variables.is_on(it.switch))
        {
            let listed: BTreeSet<&str> =
                self.listed_files.iter().map(|it| path_in(&it.0)).collect();
            let paths: BTreeSet<&str> = paths.filter(|it| !listed.contains(it)).collect();
            self.listed_files.extend(
                paths
                    .into_iter()
                    .map(|it| (format!("%config {it}"), Vec::new())),
            );
        }
    }

    /// Records which lines of the project's RPM file list are about `component`, which is in `destdir`.
    pub fn find_listed_files(&mut self, component: &str, destdir: &Path) {
        for (line, components) in &mut self.listed_files {
            let found = destdir
                .join(path_in(line).trim_start_matches('/'))
                .symlink_metadata();
            components.extend(
                found
                    .is_ok_and(|it| !(is_ours(component) && it.is_dir()))
                    .then(|| component.to_owned()),
            );
        }
    }

    /// The RPM file list of each package. With components, CPack reads only these and not the project's one.
    /// A line whose path no component has, such as a glob or a `%ghost`, goes to the host.
    pub fn file_lists(&self) -> BTreeMap<String, Vec<&str>> {
        let mut lists = BTreeMap::<_, Vec<_>>::new();
        for (line, components) in &self.listed_files {
            let mut packages: BTreeSet<_> =
                components.iter().map(|it| self.package_of(it)).collect();
            packages.extend(components.is_empty().then(|| self.host()));
            for package in packages {
                let own = self.variables.get(&format!(
                    "CPACK_RPM_{}_USER_FILELIST",
                    package.to_uppercase()
                ));
                lists
                    .entry(package)
                    .or_insert_with(|| Vec::from_iter(own))
                    .push(line.as_str());
            }
        }
        lists
    }
}

/// The path in a line of an RPM file list, after any directives such as `%config(noreplace)`.
fn path_in(line: &str) -> &str {
    line.find(" /")
        .filter(|_| line.starts_with('%'))
        .map_or(line, |at| &line[at + 1..])
}

/// Whether `component` carries one of our packages.
pub(super) fn is_ours(component: &str) -> bool {
    component.starts_with("kpack-") || component.starts_with("kpack_")
}
