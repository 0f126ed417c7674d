//! Turns the packages of a split into files to download, with an index and installers.

mod container;
mod draft;
mod index;
mod installers;
mod recode;
mod release;
mod report;

pub use container::DownloadFormat;
pub(crate) use draft::Draft;
pub use index::{Download, DownloadIndex, ProcessorDownloads};
pub use release::Release;
pub use report::Downloads;
