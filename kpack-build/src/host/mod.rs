//! Host binaries: finding their device code, and planning the rewrite that leaves only a marker.

mod edit;
mod elf;
mod pe;
mod table;
mod wrapper;

pub(crate) use edit::Edit;

use crate::error::{Error, Result};
use crate::reason::Reason;
use kpack_format::bundle::{self, Bundle, EntryKind};
use kpack_format::{Marker, RangeReader, ReadAt};
use serde::Serialize;
use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::Range;
use wrapper::Wrapper;

/// What a file is, by its first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Format {
    /// An ELF program, library or object file.
    Elf,
    /// A Windows program or DLL.
    Pe,
    /// A static library.
    StaticLibrary,
    /// One or more offload bundles, as in a `.co` file.
    Bundle,
    /// A `.kpack` archive.
    Archive,
    /// Anything else.
    Other,
}

impl Format {
    pub(crate) fn of(file: &File) -> Result<Self> {
        let mut buffer = [0; 32];
        let count = file.read_at(&mut buffer, 0)?;
        Ok(Self::of_bytes(&buffer[..count]))
    }

    /// `start` has the first bytes of a file.
    pub(crate) fn of_bytes(start: &[u8]) -> Self {
        match start {
            [0x7f, b'E', b'L', b'F', ..] => Self::Elf,
            [b'M', b'Z', ..] => Self::Pe,
            bytes if bytes.starts_with(&object::archive::MAGIC) => Self::StaticLibrary,
            bytes if bytes.starts_with(kpack_format::archive::MAGIC) => Self::Archive,
            bytes if bundle::has_magic(bytes) => Self::Bundle,
            _ => Self::Other,
        }
    }
}

/// A binary that uses HIP device code.
#[derive(Debug)]
pub(crate) enum Host {
    Fat(Fat),
    Split(Split),
}

/// A binary that holds its device code.
#[derive(Debug)]
pub(crate) struct Fat {
    pub bundles: Vec<Bundle>,
    /// For each wrapper, the position of the bundle that it points at. Empty if one is unclear.
    pub wrappers: Vec<u32>,
    pub needs: Needs,
    pub rewriter: Result<Rewriter, Reason>,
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
    /// Whether it has our compatibility library inside, and so runs on any runtime.
    pub has_compat: bool,
}

/// Plans the rewrite of one fat binary, from its headers alone.
#[derive(Debug)]
pub(crate) struct Rewriter {
    image: Image,
    /// Each with its index.
    wrappers: Vec<(Wrapper, u32)>,
    /// The size of the section that the marker takes over.
    room: u64,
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

impl Fat {
    fn new(file: &File, parsed: Parsed) -> Result<Self> {
        let Parsed { needs, image, .. } = parsed;
        let Some(region) = parsed.bundles else {
            let reason = image.err().unwrap_or(Reason::NoWrappers);
            return Ok(Self {
                bundles: Vec::new(),
                wrappers: Vec::new(),
                needs,
                rewriter: Err(reason),
            });
        };
        let scan = bundle::scan(file, region.file_range())?;
        let wrappers = follow_wrappers(file, region, &scan, &parsed.wrappers)?;
        let rewriter = image.and_then(|image| {
            if let Some(reason) = obstacle(&scan, wrappers.as_deref()) {
                return Err(reason);
            }

            let wrappers =
                parsed.wrappers.iter().cloned().zip(wrappers.iter().flatten().copied()).collect();
            Ok(Rewriter { image, wrappers, room: region.size })
        });
        Ok(Self { bundles: scan.bundles, wrappers: wrappers.unwrap_or_default(), needs, rewriter })
    }
}

/// The position of each wrapper's bundle, or `None` if one points at something else that HIP takes.
fn follow_wrappers(
    file: &File,
    region: Region,
    scan: &bundle::Scan,
    wrappers: &[Wrapper],
) -> Result<Option<Vec<u32>>> {
    let mut positions = Vec::new();
    for wrapper in wrappers {
        let distance = wrapper.pointer.and_then(|pointer| pointer.checked_sub(region.address));
        let Some(offset) = distance.filter(|&at| at < region.size).map(|at| region.offset + at)
        else {
            return Ok(None);
        };
        if let Ok(position) =
            scan.bundles.binary_search_by_key(&offset, |bundle| bundle.range.start)
        {
            positions.push(position as u32);
            continue;
        }
        let mut magic = Vec::new();
        RangeReader::new(file, offset..offset + 24).read_to_end(&mut magic)?;
        // HIP also takes a bare code object, and a bundle may lie beyond foreign data.
        if magic.starts_with(&object::elf::ELFMAG) || bundle::has_magic(&magic) {
            return Ok(None);
        }
        return Err(Error::new(format!(
            "a wrapper points at offset {offset:#x}, where no bundle starts"
        )));
    }
    Ok(Some(positions))
}

/// What would behave differently if these bundles moved to archives.
fn obstacle(scan: &bundle::Scan, wrappers: Option<&[u32]>) -> Option<Reason> {
    for entry in scan.bundles.iter().flat_map(|bundle| &bundle.entries) {
        match entry.kind {
            EntryKind::Spirv => return Some(Reason::Spirv),
            EntryKind::Unknown => return Some(Reason::UnknownEntry(entry.id.clone())),
            EntryKind::Empty | EntryKind::Device(_) => {}
        }
    }
    if scan.foreign.is_some() {
        return Some(Reason::unsupported("its bundle section holds other data too"));
    }
    let Some(wrappers) = wrappers else {
        return Some(Reason::unsupported("a wrapper points at code outside its bundles"));
    };
    // Code can reach a bundle without leaving a relocation, so one that no wrapper claims must stay.
    let mut claimed = vec![false; scan.bundles.len()];
    wrappers.iter().for_each(|&position| claimed[position as usize] = true);
    (claimed.is_empty() || claimed.contains(&false)).then_some(Reason::NoWrappers)
}

impl Rewriter {
    pub fn has_room_for(&self, marker: &Marker) -> bool {
        marker.to_bytes().len() as u64 <= self.room.min(Marker::MAX_SIZE as u64)
    }

    /// The edit that replaces the bundles with `marker`, for which there must be room.
    pub fn rewrite(&self, marker: &[u8]) -> Edit {
        match &self.image {
            Image::Elf(image) => image.rewrite(marker, &self.wrappers),
            Image::Pe(image) => image.rewrite(marker, &self.wrappers),
        }
    }

    /// Reads the `new` file back. Headers can be damaged in more ways than we can list, and a binary
    /// that does not find its marker must never replace one that has its code.
    pub fn check(&self, new: &File, marker: &Marker) -> Result<()> {
        let expected = self.wrappers.iter().map(|(_, index)| Some(*index));
        match Host::examine(new, Format::of(new)?) {
            Ok(Some(Host::Split(split)))
                if split.marker == *marker && split.wrappers.iter().copied().eq(expected) =>
            {
                Ok(())
            }
            _ => Err(Error::new(
                "its headers are damaged or unusual, so that the split form would not load",
            )),
        }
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
