//! The packages that one CPack generator makes.

use super::variables::CpackVariables;
use crate::config::PackageName;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Sets CPack's variables. It runs before the components are installed, and again after.
pub(super) const SCRIPT: &str = "packages.cmake";

#[derive(Serialize, Deserialize)]
pub(super) struct PackageSet {
    pub variables: CpackVariables,
    /// The project's components, in CPack's order.
    pub components: Vec<String>,
    /// Those that make up the host package.
    pub host_components: Vec<String>,
    /// The device packages, each with those that it depends on.
    pub packages: BTreeMap<PackageName, Vec<PackageName>>,
    /// Those of them that no user needs to run the code.
    pub debug_packages: Vec<PackageName>,
}

/// How the names of our components begin.
pub(super) const COMPONENT_PREFIX: &str = "kpack-";

/// The component that carries `package`.
pub(super) fn component_of(package: &PackageName) -> String {
    format!("{COMPONENT_PREFIX}{package}")
}
