//! How CPack's DEB and RPM generators differ.

/// How one kind of package spells things.
pub(super) struct Dialect {
    /// The middle of its variables' names.
    pub tag: &'static str,
    pub switch: &'static str,
    pub depends: &'static str,
    pub default_file_name: &'static str,
    /// The settings of a project's own package that the families' packages must not inherit.
    pub host_only: &'static [&'static str],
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
        "PACKAGE_ENHANCES",
        "PACKAGE_PREDEPENDS",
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
        "PACKAGE_SUPPLEMENTS",
        "PACKAGE_ENHANCES",
        "PACKAGE_REQUIRES_PRE",
        "PACKAGE_REQUIRES_POST",
        "PACKAGE_REQUIRES_PREUN",
        "PACKAGE_REQUIRES_POSTUN",
        "FILE_NAME",
        "DEBUGINFO_PACKAGE",
        "DEBUGINFO_FILE_NAME",
        "USER_BINARY_SPECFILE",
        "PRE_TRANS_SCRIPT_FILE",
        "POST_TRANS_SCRIPT_FILE",
        "PRE_INSTALL_SCRIPT_FILE",
        "POST_INSTALL_SCRIPT_FILE",
        "PRE_UNINSTALL_SCRIPT_FILE",
        "POST_UNINSTALL_SCRIPT_FILE",
    ],
};

impl Dialect {
    /// `None` for a generator that has no dependencies between its packages.
    pub fn of(generator: &str) -> Option<&'static Self> {
        match generator {
            "DEB" => Some(&DEB),
            "RPM" => Some(&RPM),
            _ => None,
        }
    }

    /// The variable that sets `field` for every package.
    pub fn global(&self, field: &str) -> String {
        format!("CPACK_{}_{field}", self.tag)
    }

    /// The variable that sets `field` for the package of one component or group.
    pub fn own(&self, component: &str, field: &str) -> String {
        format!("CPACK_{}_{}_{field}", self.tag, component.to_uppercase())
    }

    /// A dependency that any of `alternatives` meets. A package manager takes the first by default.
    pub fn any_of(&self, alternatives: &[String]) -> String {
        if self.is_rpm() {
            format!("({})", alternatives.join(" or "))
        } else {
            alternatives.join(" | ")
        }
    }

    pub fn is_rpm(&self) -> bool {
        self.tag == RPM.tag
    }
}

/// A name that both dpkg and rpm take.
pub(super) fn legal(name: &str) -> String {
    let name = name.to_lowercase().replace(
        |c: char| !c.is_ascii_alphanumeric() && !"+.".contains(c),
        "-",
    );
    name.trim_matches(['-', '+', '.']).to_owned()
}
