//! The manifest, targets and families, and the variables that override them.

mod builtin;
mod databases;
mod exclude;
mod families;
mod file_names;
mod manifest;
mod names;
mod packages;
mod settings;
mod suggest;
mod targets;
mod variables;

pub use builtin::Family;
pub(crate) use databases::Databases;
pub(crate) use databases::presets;
pub(crate) use exclude::Excludes;
pub(crate) use families::{Families, generations};
pub(crate) use file_names::processor_in;
pub(crate) use names::ALL;
pub(crate) use names::HOST;
pub use names::{Audience, PackageName};
pub(crate) use packages::{Coverage, DevicePackage, add_debug_package};
pub use settings::{Config, DebugData};
pub use targets::Targets;
pub(crate) use variables::Variables;
pub(crate) use variables::is_true;
