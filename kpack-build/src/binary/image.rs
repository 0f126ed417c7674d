//! Chooses between ELF and PE.

use super::edit::Edit;
use super::elf::{self, ElfImage};
use super::format::Format;
use super::parsed::Parsed;
use super::pe::{self, PeImage};
use super::reason::Reason;

use crate::error::{Error, Result};
use std::fs::File;

#[derive(Debug)]
pub(super) enum Image {
    Elf(Box<ElfImage>),
    Pe(Box<PeImage>),
}

/// `None` for a file without HIP device code.
pub(super) fn parse(file: &File, format: Format, to_unpack: bool) -> Result<Option<Parsed<Image>>> {
    Ok(match format {
        Format::Elf => elf::parse(file, to_unpack)?.map(|it| it.map(Image::Elf)),
        Format::Pe => pe::parse(file)?.map(|it| it.map(Image::Pe)),
        Format::StaticLibrary => {
            elf::static_library_is_fat(file).then(|| Parsed::opaque(Reason::NotLinked))
        }
        _ => None,
    })
}

/// Plans the edit that gives the split binary `file` room for `size` bytes of bundles, and aims each
/// wrapper at its distance into them. Also returns the file offset of that room.
pub(crate) fn plan_unpacking(file: &File, size: u64, distances: &[u64]) -> Result<(Edit, u64)> {
    let parsed = parse(file, Format::of(file)?, true)?;
    let parsed = parsed.ok_or_else(|| Error::new("it changed while it was read"))?;
    let wrappers: Vec<_> = parsed.wrappers.iter().zip(distances.iter().copied()).collect();
    match parsed.image {
        Ok(Image::Elf(image)) => image.unpack(size, &wrappers),
        Ok(Image::Pe(image)) => image.unpack(size, &wrappers),
        Err(Reason::Signed) => Err(Error::new("it is signed; remove the signature to unpack it")),
        Err(reason) => Err(Error::new(format!("it cannot be unpacked: {reason}"))),
    }
}
