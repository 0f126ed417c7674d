//! PE32+ programs and DLLs.

mod editor;
mod hooks;
mod image;
mod imports;
mod resolver;
mod rewrite;
mod tail;

pub(super) use image::{PeImage, data_ranges, parse};
