//! Host binaries: finding their device code, and planning the rewrite that leaves only a marker.

mod code_file;
mod edit;
mod elf;
mod fat;
mod format;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod image;
mod in_use;
pub(crate) mod installation;
mod kernels;
mod library;
mod loose;
mod pe;
mod reason;
mod region;
pub(crate) mod runtime;
mod split;
pub(crate) mod stream;
pub(crate) mod survey;
mod table;
mod unneeded;
mod wrapper;

pub(crate) use code_file::DeviceCode;
pub use code_file::{CodeFile, CodeObject};
pub(crate) use edit::Edit;
pub(crate) use elf::{debug_size, strip};
pub(crate) use fat::{Fat, Loader, Rewriter};
pub use format::Format;
pub(crate) use image::plan_unpacking;
pub(crate) use in_use::InUse;
pub(crate) use installation::Installation;
pub(crate) use kernels::Kernels;
pub(crate) use library::{Library, OpenArchive, may_have_debug_data, open_archive, read_entries};
pub(crate) use loose::share_in_file;
pub use loose::{Loose, LooseKind};
pub use reason::Reason;
pub use runtime::Runtime;
pub(crate) use runtime::{Needs, ResolverAge};
pub(crate) use split::Split;
pub(crate) use unneeded::ArchiveOwners;
