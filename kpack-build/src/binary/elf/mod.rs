//! ELF for x86-64 and AArch64. `docs/formats.md` gives the reasons for the rewrite's layout.

mod cut;
mod debug;
mod dynamic;
mod front;
mod headers;
mod hooks;
mod image;
pub(super) mod loose;
mod movable;
mod parse;
mod references;
mod resolver;
mod rewrite;
mod tail;
mod unpack;

pub(crate) use debug::{debug_size, strip};
pub(super) use image::ElfImage;
pub(super) use parse::needs_of;
pub(super) use parse::{parse, static_library_is_fat};
