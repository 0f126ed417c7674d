//! Host binaries: finding their device code, and planning the rewrite that leaves only a marker.

mod edit;
mod elf;
mod fat;
mod format;
mod pe;
mod table;
mod wrapper;

pub(crate) use edit::Edit;
pub(crate) use fat::{Fat, Rewriter};
pub use format::Format;

use crate::error::{Error, Result};
use crate::reason::Reason;
use kpack_format::{Marker, RangeReader};
use std::fs::File;
use std::io::BufReader;
use std::ops::Range;
use wrapper::Wrapper;

/// A binary that uses HIP device code.
#[derive(Debug)]
pub(crate) enum Host {
    Fat(Fat),
    Split(Split),
}

/// A binary whose device code is in archives.
#[derive(Debug)]
pub(crate) struct Split {
    pub marker: Marker,
    /// For each wrapper, its index; `None` where HIP would not find the marker through it.
    pub wrappers: Vec<Option<u32>>,
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only `doctor` needs it"))]
    pub needs: Needs,
}

/// What a binary asks of the HIP runtime.
#[derive(Clone, Debug, Default)]
pub(crate) struct Needs {
    /// The shared libraries that it links.
    pub libraries: Vec<String>,
    /// Its DT_RPATH, which comes before `LD_LIBRARY_PATH`, and its DT_RUNPATH, which comes after.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only `doctor` needs it"))]
    pub search_paths: [Vec<String>; 2],
    /// Whether it has our compatibility library inside, and so runs on any runtime.
    pub has_compat: bool,
}

#[derive(Debug)]
enum Image {
    Elf(Box<elf::Image>),
    Pe(Box<pe::Image>),
}

/// Where a section is, in the file and in memory.
#[derive(Clone, Copy, Debug)]
struct Region {
    offset: u64,
    address: u64,
    size: u64,
}

impl Region {
    fn file_range(self) -> Range<u64> {
        self.offset..self.offset + self.size
    }
}

/// What the parser of a host format finds.
struct Parsed {
    bundles: Option<Region>,
    marker: Option<Region>,
    wrappers: Vec<Wrapper>,
    needs: Needs,
    image: Result<Image, Reason>,
}

impl Parsed {
    /// Device code that cannot even be listed.
    fn opaque(reason: Reason) -> Self {
        let (bundles, marker, wrappers, needs) = Default::default();
        Self { bundles, marker, wrappers, needs, image: Err(reason) }
    }
}

impl Host {
    /// Reads the headers of `file`. It gives `None` for a file without HIP device code.
    pub fn examine(file: &File, format: Format) -> Result<Option<Self>> {
        let parsed = match format {
            Format::Elf => elf::parse(file, false)?,
            Format::Pe => pe::parse(file)?,
            Format::StaticLibrary => {
                elf::static_library_is_fat(file).then(|| Parsed::opaque(Reason::NotLinked))
            }
            _ => None,
        };
        let Some(parsed) = parsed else { return Ok(None) };
        if parsed.wrappers.iter().any(|wrapper| wrapper.split) {
            return Split::new(file, &parsed).map(|split| Some(Self::Split(split)));
        }
        Fat::new(file, parsed).map(|fat| Some(Self::Fat(fat)))
    }

    /// The marker of the regular file `path`, if it is a split binary that can be read.
    pub fn marker_of(path: &std::path::Path) -> Option<Marker> {
        let file = File::open(path).ok()?;
        match Self::examine(&file, Format::of(&file).ok()?) {
            Ok(Some(Self::Split(split))) => Some(split.marker),
            _ => None,
        }
    }
}

impl Split {
    fn new(file: &File, parsed: &Parsed) -> Result<Self> {
        let region = parsed.marker.ok_or_else(|| Error::new("it is split, but has no marker"))?;
        let marker = Marker::read(BufReader::new(RangeReader::new(file, region.file_range())))?;
        let index = |wrapper: &Wrapper| {
            (wrapper.split && wrapper.pointer == Some(region.address)).then_some(wrapper.index)
        };
        Ok(Self {
            marker,
            wrappers: parsed.wrappers.iter().map(index).collect(),
            needs: parsed.needs.clone(),
        })
    }
}

/// Plans the edit that gives the split binary `file` room for `size` bytes of bundles, and aims each
/// wrapper at its distance into them. Also returns the file offset of that room.
pub(crate) fn unpack(file: &File, size: u64, distances: &[u64]) -> Result<(Edit, u64)> {
    let parsed =
        if Format::of(file)? == Format::Pe { pe::parse(file)? } else { elf::parse(file, true)? };
    let parsed = parsed.ok_or_else(|| Error::new("it changed while it was read"))?;
    let wrappers: Vec<_> = parsed.wrappers.iter().zip(distances.iter().copied()).collect();
    match parsed.image {
        Ok(Image::Elf(image)) => image.unpack(size, &wrappers),
        Ok(Image::Pe(image)) => image.unpack(size, &wrappers),
        Err(Reason::Signed) => Err(Error::new("it is signed; remove the signature to unpack it")),
        Err(reason) => Err(Error::new(format!("it cannot be unpacked: {reason}"))),
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// Whether a binary whose headers cannot be read uses HIP device code.
fn mentions_hip(file: &File) -> Result<bool> {
    crate::contents::contains_any(file, &[b"__hipRegisterFatBinary", b"__CLANG_OFFLOAD_BUNDLE__"])
}
