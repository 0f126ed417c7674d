//! The front end for Python wheels: `scan → engine → release → assemble → write → publish`.

mod assemble;
mod convention;
mod data_folder;
mod metadata;
mod output;
mod packed;
mod pyinstaller;
mod record;
mod release;
mod report;
mod scan;
mod source;
mod split;
mod tags;
mod unzipped;
mod upload;
mod write;

pub(crate) use convention::Convention;
pub(crate) use metadata::name_token;
pub use report::{Extra, WheelFile, WheelReport};
pub(crate) use split::split;
pub(crate) use unzipped::{as_tree, is_wheel, prune};
pub(crate) use upload::Upload;
