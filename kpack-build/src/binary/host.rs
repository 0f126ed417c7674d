//! Tells a fat binary from a split one.

use super::fat::Fat;
use super::format::Format;
use super::image;
use super::split::Split;
use crate::error::Result;
use std::fs::File;

/// A binary that uses HIP device code.
#[derive(Debug)]
pub(crate) enum Host {
    Fat(Fat),
    Split(Split),
}

impl Host {
    /// Reads the headers of `file`. It gives `None` for a file without HIP device code.
    pub fn examine(file: &File, format: Format) -> Result<Option<Self>> {
        let Some(parsed) = image::parse(file, format, false)? else { return Ok(None) };
        Ok(Some(match Split::new(file, &parsed)? {
            Some(split) => Self::Split(split),
            None => Self::Fat(Fat::new(file, parsed)?),
        }))
    }
}
