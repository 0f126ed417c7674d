//! The CPack variables that give each package its name and dependencies.

use super::dialect::{Dialect, legal};
use super::packaging::PackageSet;
use super::variables::HOST_GROUP;
use crate::config::{ALL, HOST, PackageName};
use crate::error::{Error, Result};
use crate::frontends::cmake::script::Script;
use crate::report::text::joined;

struct Setter<'a> {
    set: &'a PackageSet,
    code: Script,
    /// The group or component that is the host package.
    host: String,
    /// The groups and components that are the project's other packages.
    others: Vec<String>,
}

pub(super) fn script(set: &PackageSet) -> Result<Script> {
    if set.is_installer() {
        return Ok(installer_script(set));
    }
    let PackageSet {
        variables,
        host_components,
        ..
    } = set;
    let mut code = Script::default();
    let (grouped, host) = (set.is_grouped(), set.host());
    for (name, value) in variables
        .0
        .iter()
        .filter(|(name, _)| name.contains(HOST_GROUP))
    {
        code.set(name, value);
    }
    let mut others = Vec::new();
    for component in &set.components {
        let group = format!("CPACK_COMPONENT_{}_GROUP", component.to_uppercase());
        if grouped && host_components.contains(component) {
            code.set(group, &host);
        } else if *component == host {
            code.call("unset", &[&group]);
        } else {
            others.push(set.package_of(component));
        }
    }
    others.sort();
    others.dedup();
    if let Some(name) = others.iter().find(|it| {
        ALL == it.as_str()
            || set
                .packages
                .keys()
                .any(|name| name.eq_ignore_ascii_case(it))
    }) {
        return Err(Error::new(format!(
            "the component {name} and a package of GPU code would have the same name"
        )));
    }

    let mut setter = Setter {
        set,
        code,
        host,
        others,
    };
    let dialect = set.dialect();
    // Only a package manager has use for a package that is nothing but dependencies.
    let ours = set.packages.keys().chain(dialect.map(|_| &ALL));
    let components: Vec<String> = set
        .components
        .iter()
        .cloned()
        .chain(ours.map(|package| set.component_of(package)))
        .collect();
    setter
        .code
        .set("CPACK_COMPONENTS_ALL", components.join(";"));
    match dialect {
        Some(dialect) => setter.packages(dialect),
        None => setter.archives(),
    }
    Ok(setter.code)
}

/// The project's components stay as they are, and each device package becomes one more that the user can choose.
fn installer_script(set: &PackageSet) -> Script {
    const GROUP: &str = "kpack_gpus";
    let mut code = Script::default();
    let mut suggest = |owner: &str, field: &str, value: &str| {
        let name = format!("CPACK_COMPONENT_{}_{field}", owner.to_uppercase());
        code.set(&name, set.variables.get(&name).unwrap_or(value));
    };
    suggest(&format!("GROUP_{GROUP}"), "DISPLAY_NAME", "GPU code");
    suggest(&format!("GROUP_{GROUP}"), "EXPANDED", "ON");
    let mut components = set.components.clone();
    for (package, depends) in &set.packages {
        let component = set.component_of(package);
        let mut needed = Vec::new();
        for other in depends.iter().filter(|other| !other.is_host()) {
            needed.push(set.component_of(other));
        }
        suggest(&component, "GROUP", GROUP);
        suggest(&component, "DISPLAY_NAME", package);
        suggest(&component, "DEPENDS", &needed.join(";"));
        if set.debug_packages.contains(package) {
            suggest(&component, "DISABLED", "ON");
        }
        components.push(component);
    }
    code.set("CPACK_COMPONENTS_ALL", components.join(";"));
    code
}

impl<'a> Setter<'a> {
    fn get(&self, name: &str) -> Option<&'a str> {
        self.set.variables.get(name)
    }

    /// Sets a variable unless the project has.
    fn suggest(&mut self, name: String, value: &str) {
        self.code.set(&name, self.get(&name).unwrap_or(value));
    }

    fn archives(&mut self) {
        self.code.set("CPACK_ARCHIVE_COMPONENT_INSTALL", "ON");
        let top_folder = self.get("CPACK_INCLUDE_TOPLEVEL_DIRECTORY").unwrap_or("ON");
        self.suggest(
            "CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY".into(),
            top_folder,
        );
        let base = self
            .get("CPACK_ARCHIVE_FILE_NAME")
            .or(self.get("CPACK_PACKAGE_FILE_NAME"))
            .unwrap_or_default();
        let variable =
            |component: &str| format!("CPACK_ARCHIVE_{}_FILE_NAME", component.to_uppercase());
        self.suggest(variable(&self.host), base);
        for package in self.set.packages.keys() {
            self.suggest(
                variable(&self.set.component_of(package)),
                &format!("{base}-{package}"),
            );
        }
    }

    /// A dependency on exactly this build of `name`.
    fn pin(&self, dialect: &Dialect, name: &str) -> String {
        let get = |field: &str| self.get(&format!("CPACK_{}_PACKAGE_{field}", dialect.tag));
        let epoch = get("EPOCH")
            .map(|epoch| format!("{epoch}:"))
            .unwrap_or_default();
        if dialect.is_rpm() {
            return format!("{name} = {epoch}%{{version}}-%{{release}}");
        }
        let version = get("VERSION")
            .or(self.get("CPACK_PACKAGE_VERSION"))
            .unwrap_or_default();
        format!(
            "{name} (= {epoch}{version}{})",
            get("RELEASE")
                .map(|it| format!("-{it}"))
                .unwrap_or_default()
        )
    }

    /// The project's value of `field` for the package of `component`.
    fn inherited(&self, dialect: &Dialect, component: &str, field: &str) -> Option<&'a str> {
        self.get(&dialect.own(component, field))
            .or(self.get(&dialect.global(field)))
    }

    /// Adds `item` to the project's list `field` for the package of `component`.
    fn append(&mut self, dialect: &Dialect, component: &str, field: &str, item: &str) {
        let items = self
            .inherited(dialect, component, field)
            .into_iter()
            .chain([item]);
        self.code
            .set(dialect.own(component, field), joined(items, ", "));
    }

    fn packages(&mut self, dialect: &Dialect) {
        self.code.set(dialect.switch, "ON");
        self.keep_from_families(dialect);
        self.host_package(dialect);
        let hosts = self.other_packages(dialect);
        self.families(dialect, &hosts);
        for (component, lines) in self.set.file_lists() {
            self.code
                .set(dialect.own(&component, "USER_FILELIST"), lines.join(";"));
        }
    }

    /// Moves the variables that the families must not inherit to the packages that had them without KPack.
    fn keep_from_families(&mut self, dialect: &Dialect) {
        let had_components = self.set.variables.is_on(dialect.switch);
        for field in dialect.host_only {
            let is_for_all =
                *field == "DEBUGINFO_PACKAGE" || (had_components && !field.ends_with("FILE_NAME"));
            for component in self
                .others
                .iter()
                .filter(|_| is_for_all)
                .chain([&self.host])
            {
                if let Some(value) = self.inherited(dialect, component, field) {
                    self.code.set(dialect.own(component, field), value);
                }
            }
            self.code.call("unset", &[&dialect.global(field)]);
        }
        self.code
            .set(dialect.global("FILE_NAME"), dialect.default_file_name);
    }

    fn host_package(&mut self, dialect: &Dialect) {
        let (host, set) = (self.host.clone(), self.set);
        // A dependency on a component that has joined the host must name the host's package.
        for component in set
            .host_components
            .iter()
            .filter(|it| set.package_of(it) == host)
            .chain([&host])
        {
            self.code
                .set(dialect.own(component, "PACKAGE_NAME"), set.name_of(&HOST));
        }
        if self
            .get("CPACK_RPM_MAIN_COMPONENT")
            .is_some_and(|it| set.package_of(it) == host)
        {
            self.code.set("CPACK_RPM_MAIN_COMPONENT", &host);
        }
        // With components, the DEB generator does not read the project's description.
        let descriptions = [
            dialect.own(&host, "DESCRIPTION"),
            format!("CPACK_COMPONENT_{}_DESCRIPTION", host.to_uppercase()),
            dialect.global("PACKAGE_DESCRIPTION"),
            "CPACK_PACKAGE_DESCRIPTION".into(),
        ];
        let is_placeholder = set
            .variables
            .is_on("CPACK_USED_DEFAULT_PACKAGE_DESCRIPTION_FILE");
        if let Some(text) = descriptions[..if is_placeholder { 3 } else { 4 }]
            .iter()
            .find_map(|it| self.get(it))
        {
            self.code.set(&descriptions[0], text);
        }
        if set.families().next().is_some() {
            let choices: Vec<_> = [&ALL]
                .into_iter()
                .chain(set.families())
                .map(|it| self.pin(dialect, &set.name_of(it)))
                .collect();
            let mut choice = dialect.any_of(&choices);
            // dnf has no first choice among alternatives, but it follows a suggestion. An older CPack drops
            // its own variable for that, so the tag rides on this one.
            if dialect.is_rpm() {
                choice += &format!("\nSuggests: {}", choices[0]);
            }
            self.append(dialect, &host, dialect.depends, &choice);
        }
    }

    /// Returns the dependencies on those that are host packages too, as they are where groups are ignored.
    fn other_packages(&mut self, dialect: &Dialect) -> Vec<String> {
        let (base, mut hosts) = (self.set.name_of(&HOST), Vec::new());
        for other in self.others.clone() {
            let variable = dialect.own(&other, "PACKAGE_NAME");
            let name = self
                .get(&variable)
                .map_or_else(|| format!("{base}-{}", legal(&other)), str::to_owned);
            self.code.set(variable, &name);
            hosts.extend(
                self.set
                    .host_components
                    .contains(&other)
                    .then(|| self.pin(dialect, &name)),
            );
            self.append(dialect, &other, dialect.depends, &self.pin(dialect, &base));
        }
        hosts
    }

    fn families(&mut self, dialect: &Dialect, more_hosts: &[String]) {
        let set = self.set;
        let everything: Vec<PackageName> =
            [&HOST].into_iter().chain(set.families()).cloned().collect();
        for (package, depends) in set.packages.iter().chain([(&ALL, &everything)]) {
            let component = set.component_of(package);
            let depends = depends.iter().map(|it| self.pin(dialect, &set.name_of(it)));
            let depends = joined(depends.chain(more_hosts.iter().cloned()), ", ");
            self.code.set(
                dialect.own(&component, "PACKAGE_NAME"),
                set.name_of(package),
            );
            self.code
                .set(dialect.own(&component, dialect.depends), depends);
            let gpus = if *package == ALL {
                "every family"
            } else {
                package
            };
            let description = format!("GPU code of {} for {gpus}", set.name_of(&HOST));
            let variable = format!("CPACK_COMPONENT_{}_DESCRIPTION", component.to_uppercase());
            let description = self.get(&variable).unwrap_or(&description);
            for field in ["PACKAGE_SUMMARY", "DESCRIPTION"] {
                self.suggest(dialect.own(&component, field), description);
            }
            self.code.set(variable, description);
        }
    }
}
