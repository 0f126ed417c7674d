//! The one reader of the `KPACK_*` variables of the environment. CMake reads them for its own builds.

use super::settings::DebugData;
use crate::error::{At, Result};

/// Whether a CMake or environment variable is on.
pub(crate) fn is_true(value: &str) -> bool {
    let value = value.trim().to_ascii_uppercase();
    !["", "0", "OFF", "NO", "FALSE", "N", "IGNORE"].contains(&value.as_str())
        && !value.ends_with("NOTFOUND")
}

/// Each is `None` if its variable is unset or empty.
#[derive(Clone, Debug)]
pub(crate) struct Variables {
    /// `KPACK_ENABLE`, which is on by default.
    pub enable: bool,
    pub assume_runtime: Option<bool>,
    pub compat: Option<bool>,
    pub config: Option<String>,
    pub archive_dir: Option<String>,
    /// A wrong value is an error only for a run that packs.
    pub debug: Result<Option<DebugData>>,
}

impl Variables {
    /// `watch` gets each variable's name, for a build script to pass on to Cargo.
    pub fn read(watch: impl Fn(&'static str)) -> Self {
        let text = |name| {
            watch(name);
            std::env::var(name).ok().filter(|value| !value.is_empty())
        };
        let switch = |name| text(name).map(|value| is_true(&value));
        Self {
            enable: switch("KPACK_ENABLE").unwrap_or(true),
            assume_runtime: switch("KPACK_ASSUME_RUNTIME"),
            compat: switch("KPACK_COMPAT"),
            config: text("KPACK_CONFIG"),
            archive_dir: text("KPACK_ARCHIVE_DIR"),
            debug: text("KPACK_DEBUG").map(|it| it.parse()).transpose().at("KPACK_DEBUG"),
        }
    }
}
