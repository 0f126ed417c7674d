//! The CPack variables that give each package its name and dependencies.

use super::packaging::{PackageSet, component_of};
use super::variables::HOST_GROUP;
use crate::config::{ALL, HOST, PackageName};
use crate::error::{Error, Result};
use crate::frontends::cmake::script::Script;

/// How one kind of package spells things.
struct Dialect {
    /// The middle of its variables' names.
    tag: &'static str,
    switch: &'static str,
    depends: &'static str,
    default_file_name: &'static str,
    /// What a project says of its own package, and must not be said of each family's too.
    host_only: &'static [&'static str],
}

const DEB: Dialect = Dialect {
    tag: "DEBIAN",
    switch: "CPACK_DEB_COMPONENT_INSTALL",
    depends: "PACKAGE_DEPENDS",
    default_file_name: "DEB-DEFAULT",
    host_only: &[
        "PACKAGE_PROVIDES",
        "PACKAGE_CONFLICTS",
        "PACKAGE_REPLACES",
        "PACKAGE_BREAKS",
        "PACKAGE_RECOMMENDS",
        "PACKAGE_SUGGESTS",
        "PACKAGE_CONTROL_EXTRA",
        "FILE_NAME",
    ],
};

const RPM: Dialect = Dialect {
    tag: "RPM",
    switch: "CPACK_RPM_COMPONENT_INSTALL",
    depends: "PACKAGE_REQUIRES",
    default_file_name: "RPM-DEFAULT",
    host_only: &[
        "PACKAGE_PROVIDES",
        "PACKAGE_CONFLICTS",
        "PACKAGE_OBSOLETES",
        "PACKAGE_RECOMMENDS",
        "PACKAGE_SUGGESTS",
        "FILE_NAME",
        "DEBUGINFO_PACKAGE",
        "PRE_INSTALL_SCRIPT_FILE",
        "POST_INSTALL_SCRIPT_FILE",
        "PRE_UNINSTALL_SCRIPT_FILE",
        "POST_UNINSTALL_SCRIPT_FILE",
    ],
};

struct Setter<'a> {
    set: &'a PackageSet,
    code: Script,
    /// The group or component that is the host package.
    host: String,
    /// The groups and components that are the project's other packages.
    others: Vec<String>,
}

pub(super) fn script(set: &PackageSet) -> Result<Script> {
    let PackageSet { variables, host_components, .. } = set;
    let mut code = Script::default();
    let grouped = host_components.len() > 1 && !variables.ignores_groups();
    let host = if grouped { component_of(&HOST) } else { host_components[0].clone() };
    for (name, value) in variables.0.iter().filter(|(name, _)| name.contains(HOST_GROUP)) {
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
            others.push(
                variables
                    .get(&group)
                    .filter(|_| !variables.ignores_groups())
                    .unwrap_or(component)
                    .to_owned(),
            );
        }
    }
    if let Some(name) = others.iter().find(|it| {
        ALL == it.as_str() || set.packages.keys().any(|name| name.eq_ignore_ascii_case(it))
    }) {
        return Err(Error::new(format!(
            "the component {name} and a package of GPU code would have the same name"
        )));
    }

    let mut setter = Setter { set, code, host, others };
    let dialect = match variables.get("CPACK_GENERATOR") {
        Some("DEB") => Some(&DEB),
        Some("RPM") => Some(&RPM),
        _ => None,
    };
    // Only a package manager has use for a package that is nothing but dependencies.
    let ours = set.packages.keys().chain(dialect.map(|_| &ALL));
    let components: Vec<String> =
        set.components.iter().cloned().chain(ours.map(component_of)).collect();
    setter.code.set("CPACK_COMPONENTS_ALL", components.join(";"));
    match dialect {
        Some(dialect) => setter.packages(dialect),
        None => setter.archives(),
    }
    Ok(setter.code)
}

/// A name that both dpkg and rpm take.
fn legal(name: &str) -> String {
    let name =
        name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && !"+.".contains(c), "-");
    name.trim_matches(['-', '+', '.']).to_owned()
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
        self.suggest("CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY".into(), top_folder);
        let base = self
            .get("CPACK_ARCHIVE_FILE_NAME")
            .or(self.get("CPACK_PACKAGE_FILE_NAME"))
            .unwrap_or_default();
        let variable =
            |component: &str| format!("CPACK_ARCHIVE_{}_FILE_NAME", component.to_uppercase());
        self.suggest(variable(&self.host), base);
        for package in self.set.packages.keys() {
            self.suggest(variable(&component_of(package)), &format!("{base}-{package}"));
        }
    }

    /// A dependency on exactly this build of `name`.
    fn pin(&self, dialect: &Dialect, name: &str) -> String {
        let get = |field: &str| self.get(&format!("CPACK_{}_PACKAGE_{field}", dialect.tag));
        let epoch = get("EPOCH").map(|epoch| format!("{epoch}:")).unwrap_or_default();
        if dialect.tag == RPM.tag {
            return format!("{name} = {epoch}%{{version}}-%{{release}}");
        }
        let version = get("VERSION").or(self.get("CPACK_PACKAGE_VERSION")).unwrap_or_default();
        format!(
            "{name} (= {epoch}{version}{})",
            get("RELEASE").map(|it| format!("-{it}")).unwrap_or_default()
        )
    }

    fn packages(&mut self, dialect: &Dialect) {
        let global = |field: &str| format!("CPACK_{}_{field}", dialect.tag);
        let own = |component: &str, field: &str| {
            format!("CPACK_{}_{}_{field}", dialect.tag, component.to_uppercase())
        };
        let (host, variables) = (self.host.clone(), &self.set.variables);
        let inherited = |component: &str, field: &str| {
            variables.get(&own(component, field)).or(variables.get(&global(field)))
        };
        let base = legal(
            inherited(&host, "PACKAGE_NAME").or(self.get("CPACK_PACKAGE_NAME")).unwrap_or_default(),
        );
        let with_suffix = |suffix: &str| format!("{base}-{suffix}");
        let name_of = |package: &PackageName| {
            if package.is_host() { base.clone() } else { with_suffix(package) }
        };
        let joined = |first: Option<&str>, second: String| {
            first.map_or(second.clone(), |it| format!("{it}, {second}"))
        };

        self.code.set(dialect.switch, "ON").set(own(&host, "PACKAGE_NAME"), &base);
        for field in dialect.host_only {
            let others = self.others.iter().filter(|_| *field == "DEBUGINFO_PACKAGE");
            for component in others.chain([&host]) {
                inherited(component, field)
                    .map(|value| self.code.set(own(component, field), value));
            }
            self.code.call("unset", &[&global(field)]);
        }
        self.code.set(global("FILE_NAME"), dialect.default_file_name);
        let all = self.pin(dialect, &name_of(&ALL));
        if dialect.tag == RPM.tag {
            // Before CMake 4.1 the spec file has no place for Recommends, so it rides on another tag.
            let provides = joined(inherited(&host, "PACKAGE_PROVIDES"), self.pin(dialect, &base));
            self.code.set(own(&host, "PACKAGE_PROVIDES"), format!("{provides}\nRecommends: {all}"));
        } else {
            self.code.set(
                own(&host, "PACKAGE_RECOMMENDS"),
                joined(inherited(&host, "PACKAGE_RECOMMENDS"), all),
            );
        }
        // Without groups, each host component is a package, and any of them may hold the binaries.
        let mut more_hosts = Vec::new();
        for other in self.others.clone() {
            let name = self
                .get(&own(&other, "PACKAGE_NAME"))
                .map_or_else(|| with_suffix(&legal(&other)), str::to_owned);
            self.code.set(own(&other, "PACKAGE_NAME"), &name);
            more_hosts.extend(
                self.set.host_components.contains(&other).then(|| self.pin(dialect, &name)),
            );
            let depends = joined(inherited(&other, dialect.depends), self.pin(dialect, &base));
            self.code.set(own(&other, dialect.depends), depends);
        }

        let everything: Vec<PackageName> = [HOST.clone()]
            .into_iter()
            .chain(
                self.set
                    .packages
                    .keys()
                    .filter(|it| !self.set.debug_packages.contains(it))
                    .cloned(),
            )
            .collect();
        for (package, depends) in self.set.packages.iter().chain([(&ALL, &everything)]) {
            let component = component_of(package);
            let depends: Vec<_> = depends
                .iter()
                .map(|it| self.pin(dialect, &name_of(it)))
                .chain(more_hosts.clone())
                .collect();
            self.code.set(own(&component, "PACKAGE_NAME"), name_of(package));
            self.code.set(own(&component, dialect.depends), depends.join(", "));
            let description = format!(
                "GPU code of {base} for {}",
                if *package == ALL { "every family" } else { package }
            );
            self.suggest(own(&component, "PACKAGE_SUMMARY"), &description);
            self.suggest(
                format!("CPACK_COMPONENT_{}_DESCRIPTION", component.to_uppercase()),
                &description,
            );
        }
    }
}
