//! What ELF and PE have in common, and the choice between them.

use super::edit::Edit;
use super::elf::{self, ElfImage};
use super::format::Format;
use super::pe::{self, PeImage};
use super::reason::Reason;
use super::region::Region;
use super::runtime::Needs;
use super::wrapper::Wrapper;
use crate::error::{Error, Result};
use std::fs::File;

#[derive(Debug)]
pub(super) enum Image {
    Elf(Box<ElfImage>),
    Pe(Box<PeImage>),
}

/// What the parser of a host format finds. `I` is all that a rewrite needs to know.
pub(super) struct Parsed<I> {
    pub bundles: Option<Region>,
    pub marker: Option<Region>,
    pub wrappers: Vec<Wrapper>,
    pub needs: Needs,
    pub image: Result<I, Reason>,
}

impl<I> Parsed<I> {
    /// Device code that cannot even be listed.
    pub fn opaque(reason: Reason) -> Self {
        Self {
            bundles: None,
            marker: None,
            wrappers: Vec::new(),
            needs: Needs::default(),
            image: Err(reason),
        }
    }

    pub fn map<J>(self, convert: impl FnOnce(Box<I>) -> J) -> Parsed<J> {
        let Self {
            bundles,
            marker,
            wrappers,
            needs,
            image,
        } = self;
        Parsed {
            bundles,
            marker,
            wrappers,
            needs,
            image: image.map(|it| convert(Box::new(it))),
        }
    }
}

/// Whether a binary whose headers cannot be read uses HIP device code.
pub(super) fn mentions_hip(file: &File) -> Result<bool> {
    let signs: [&[u8]; 3] = [
        b"__hipRegisterFatBinary",
        b"__CLANG_OFFLOAD_BUNDLE__",
        kpack_wire::key::marker::SEARCH_PATHS.as_bytes(),
    ];
    crate::fs::contains_any(file, &signs)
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
    let wrappers: Vec<_> = parsed
        .wrappers
        .iter()
        .zip(distances.iter().copied())
        .collect();
    match parsed.image {
        Ok(Image::Elf(image)) => image.unpack(size, &wrappers),
        Ok(Image::Pe(image)) => image.unpack(size, &wrappers),
        Err(Reason::Signed) => Err(Error::new("it is signed")
            .with_ways(&["Remove the signature, unpack the binary, and sign it again."])),
        Err(reason) => Err(Error::new(format!("it cannot be unpacked: {reason}"))),
    }
}

/// Plans the edit that gives the split binary `file` the first of `markers` that fits the place of its
/// marker, and this release's resolver in place of another's. It gives `None` for a binary that must not be
/// changed, such as a signed one.
pub(super) fn plan_update(file: &File, markers: &[Vec<u8>]) -> Result<Option<Edit>> {
    let Some(Parsed {
        marker: Some(place),
        image: Ok(image),
        needs,
        ..
    }) = parse(file, Format::of(file)?, true)?
    else {
        return Ok(None);
    };
    let Some(marker) = markers.iter().find(|it| it.len() as u64 <= place.size) else {
        return Ok(None);
    };
    let is_old = needs.has_old_resolver();
    match &image {
        Image::Pe(image) => return Ok(image.update(marker, is_old).ok()),
        Image::Elf(image) if is_old => return Ok(image.renew_resolver(marker).ok()),
        Image::Elf(_) => {}
    }
    let mut edit = Edit::default();
    edit.size = file.metadata()?.len();
    edit.copy(0..place.offset, 0);
    edit.write(place.offset, marker);
    edit.copy(place.file_range().end..edit.size, place.file_range().end);
    Ok(Some(edit))
}
