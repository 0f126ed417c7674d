//! CPack's variables, as the project has set them.

use crate::config::is_true;
use crate::error::{At, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

/// The group of the host components, as the names of variables have it.
pub(super) const HOST_GROUP: &str = "KPACK-HOST";

#[derive(Serialize, Deserialize)]
pub(super) struct CpackVariables(pub BTreeMap<String, String>);

impl CpackVariables {
    pub fn read(path: &Path) -> Result<Self> {
        let text = String::from_utf8_lossy(&std::fs::read(path).at(path)?).into_owned();
        let pairs = text.split('\u{1e}').filter_map(|pair| pair.split_once('='));
        Ok(Self(
            pairs
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .collect(),
        ))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .get(name)
            .map(String::as_str)
            .filter(|value| !value.is_empty())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(is_true)
    }

    pub fn wants_several_packages(&self) -> bool {
        !self.is_on("CPACK_MONOLITHIC_INSTALL")
            && !self.is_on("CPACK_COMPONENTS_ALL_IN_ONE_PACKAGE")
            && self.get("CPACK_COMPONENTS_GROUPING") != Some("ALL_COMPONENTS_IN_ONE")
    }

    /// Copies the project's settings for the packages of `components` to the host group, which replaces those
    /// packages.
    pub fn merge_into_host(&mut self, components: &[String]) {
        const LISTS: &str = "DEPENDS REQUIRES PROVIDES CONFLICTS REPLACES BREAKS OBSOLETES RECOMMENDS SUGGESTS \
            SUPPLEMENTS ENHANCES _PRE _POST _PREUN _POSTUN";
        for tag in ["DEBIAN", "RPM", "ARCHIVE"] {
            for component in components {
                let prefix = format!("CPACK_{tag}_{}_", component.to_uppercase());
                let own = self.0.iter().filter_map(|(name, value)| {
                    Some((name.strip_prefix(&prefix)?.to_owned(), value.clone()))
                });
                for (field, value) in own.collect::<Vec<_>>() {
                    let merged = self
                        .0
                        .entry(format!("CPACK_{tag}_{HOST_GROUP}_{field}"))
                        .or_default();
                    if merged.is_empty() {
                        *merged = value;
                    } else if field == "USER_FILELIST" {
                        *merged += &format!(";{value}");
                    } else if LISTS.split(' ').any(|it| field.ends_with(it)) && *merged != value {
                        *merged += &format!(", {value}");
                    }
                }
            }
        }
    }

    pub fn ignores_groups(&self) -> bool {
        self.get("CPACK_COMPONENTS_GROUPING") == Some("IGNORE")
            || self.is_on("CPACK_COMPONENTS_IGNORE_GROUPS")
    }
}
