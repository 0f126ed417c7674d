//! PE32+ programs and DLLs.

mod image;
mod rewrite;
mod unpack;

pub(super) use image::{PeImage, data_ranges, parse};
