//! The names and places of what is written.

use super::metadata::Distribution;
use crate::engine::Group;

pub(crate) struct Convention {
    /// A device distribution is `<prefix>-<package>`.
    pub device_prefix: String,
    /// Only the members that begin with this are split. It ends in `/` unless it is empty.
    pub root: String,
    /// Without this, each binary has archives of its own.
    pub group: Option<Group>,
    /// What device wheels require besides the host.
    pub device_requirements: Vec<String>,
    pub as_folders: bool,
    /// Whether a plain install brings every GPU's code, and every processor and family has an extra.
    pub works_without_extra: bool,
    /// Whether a device wheel has an empty file in each package that it adds to. pip removes a folder
    /// only with a file directly in it, and an empty one could still be imported.
    pub marks_folders: bool,
    /// Whether a run removes the device wheels that only an earlier run of this wheel made.
    pub replaces_earlier: bool,
}

impl Convention {
    pub fn own(distribution: &Distribution) -> Self {
        Self {
            device_prefix: format!("{}-device", distribution.name),
            root: String::new(),
            group: None,
            device_requirements: Vec::new(),
            as_folders: false,
            works_without_extra: true,
            marks_folders: true,
            replaces_earlier: true,
        }
    }

    /// The name in the output of the wheel `stem`.
    pub(super) fn file_name(&self, stem: &str) -> String {
        if self.as_folders {
            stem.to_owned()
        } else {
            format!("{stem}.whl")
        }
    }
}
