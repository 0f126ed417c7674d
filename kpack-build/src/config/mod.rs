//! The settings of a run, and the manifest and families in them.

mod databases;
mod exclude;
mod families;
mod file_names;
mod given;
mod local_gpus;
mod manifest;
mod names;
mod packages;
mod settings;
mod syntax;

pub(crate) use databases::presets;
pub(crate) use databases::{DatabaseFinder, Databases};
pub(crate) use exclude::Excludes;
pub(crate) use families::Families;
pub(crate) use file_names::processor_in;
pub(crate) use given::{Given, is_true, variables};
pub(crate) use local_gpus::local_gpus;
pub use manifest::Config;
pub(crate) use names::ALL;
pub(crate) use names::HOST;
pub use names::{Audience, PackageName};
pub(crate) use packages::{Coverage, DevicePackage, add_debug_package};
pub use settings::DebugData;
pub(crate) use settings::{Loading, Method, Settings};
#[cfg(test)]
pub(crate) use syntax::assert_schema;
