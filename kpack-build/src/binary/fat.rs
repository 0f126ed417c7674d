//! Whether a fat binary can be split, and the rewriter that does it.

use super::edit::Edit;
use super::image::Image;
use super::image::Parsed;
use super::region::Region;
use super::runtime::Needs;
use super::split::Split;
use super::wrapper::Wrapper;
use crate::binary::reason::Reason;
use crate::error::{Error, Result};
use kpack_format::bundle::{self, Bundle, EntryKind};
use kpack_format::{Marker, RangeReader, TargetId};
use std::fs::File;
use std::io::Read;
use std::ops::Range;

/// Zeros follow a marker, so that a merge can add every processor there is to it.
const MARKER_GROWTH: usize = 1024;

/// A binary that holds its device code.
#[derive(Debug)]
pub(crate) struct Fat {
    pub bundles: Vec<Bundle>,
    /// For each wrapper, the position of the bundle that it points at. The list is empty if any wrapper points
    /// elsewhere.
    pub wrappers: Vec<u32>,
    pub needs: Needs,
    pub rewriter: Result<Rewriter, Reason>,
}

/// Plans the rewrite of one fat binary, from its headers alone.
#[derive(Debug)]
pub(crate) struct Rewriter {
    image: Image,
    /// The wrappers, each with the position of its bundle.
    wrappers: Vec<(Wrapper, u32)>,
    /// The bundle section, which the marker takes over.
    section: Region,
}

/// What finds the archives of a split binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Loader {
    /// The HIP runtime, which must have kpack.
    Runtime,
    /// The resolver, on any runtime.
    Resolver,
}

impl Fat {
    pub fn has_spirv(&self) -> bool {
        self.bundles.iter().any(Bundle::has_spirv)
    }

    /// The target of each code object.
    pub fn targets(&self) -> impl Iterator<Item = &TargetId> {
        self.bundles
            .iter()
            .flat_map(|bundle| &bundle.entries)
            .filter_map(|entry| entry.target())
    }

    pub(super) fn new(file: &File, parsed: Parsed<Image>) -> Result<Self> {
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

            let wrappers = parsed
                .wrappers
                .iter()
                .cloned()
                .zip(wrappers.iter().flatten().copied())
                .collect();
            Ok(Rewriter {
                image,
                wrappers,
                section: region,
            })
        });
        Ok(Self {
            bundles: scan.bundles,
            wrappers: wrappers.unwrap_or_default(),
            needs,
            rewriter,
        })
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
        let distance = wrapper
            .pointer
            .and_then(|pointer| pointer.checked_sub(region.address));
        let Some(offset) = distance
            .filter(|&at| at < region.size)
            .map(|at| region.offset + at)
        else {
            return Ok(None);
        };
        if let Ok(position) = scan
            .bundles
            .binary_search_by_key(&offset, |bundle| bundle.range.start)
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

/// The reason to stay fat, if moving these bundles to archives would change how the binary behaves.
fn obstacle(scan: &bundle::Scan, wrappers: Option<&[u32]>) -> Option<Reason> {
    for entry in scan.bundles.iter().flat_map(|bundle| &bundle.entries) {
        match entry.kind {
            EntryKind::Unknown => return Some(Reason::UnknownEntry(entry.id.clone())),
            EntryKind::Empty | EntryKind::Spirv | EntryKind::Device(_) => {}
        }
    }
    // An archive has one place for the SPIR-V of a bundle.
    if scan.bundles.iter().any(|it| {
        it.entries
            .iter()
            .filter(|it| it.kind == EntryKind::Spirv)
            .count()
            > 1
    }) {
        return Some(Reason::unsupported("a bundle holds several SPIR-V modules"));
    }
    if scan.foreign.is_some() {
        return Some(Reason::unsupported(
            "its bundle section holds other data too",
        ));
    }
    let Some(wrappers) = wrappers else {
        return Some(Reason::unsupported(
            "a wrapper points at code outside its bundles",
        ));
    };
    // Code can reach a bundle without leaving a relocation, so one that no wrapper claims must stay.
    let mut claimed = vec![false; scan.bundles.len()];
    wrappers
        .iter()
        .for_each(|&position| claimed[position as usize] = true);
    (claimed.is_empty() || claimed.contains(&false)).then_some(Reason::NoWrappers)
}

impl Rewriter {
    /// The edit that replaces the bundles with `marker`.
    pub fn rewrite(&self, marker: &Marker, loader: Loader) -> Result<Edit, Reason> {
        let (mut marker, room) = (
            marker.to_bytes(),
            self.section.size.min(Marker::MAX_SIZE as u64) as usize,
        );
        if marker.len() > room {
            return Err(Reason::unsupported(
                "its bundles are smaller than the marker that would replace them",
            ));
        }
        marker.resize(
            (marker.len() + MARKER_GROWTH)
                .next_multiple_of(MARKER_GROWTH / 2)
                .min(room),
            0,
        );
        match (&self.image, loader) {
            (Image::Pe(image), Loader::Runtime) => Ok(image.rewrite(&marker, &self.wrappers)),
            (Image::Pe(image), Loader::Resolver) => {
                image.rewrite_with_resolver(&marker, &self.wrappers)
            }
            (Image::Elf(image), Loader::Runtime) => Ok(image.rewrite(&marker, &self.wrappers)),
            (Image::Elf(image), Loader::Resolver) => {
                image.rewrite_with_resolver(&marker, &self.wrappers)
            }
        }
    }

    /// Where the bundles lie in the file.
    pub fn section(&self) -> Range<u64> {
        self.section.file_range()
    }

    /// The edit for a file in which the caller has written smaller bundles, up to the offset `end`. `starts`
    /// has the old and the new offset of each.
    pub fn shrink(&self, starts: &[(u64, u64)], end: u64) -> Edit {
        let Region {
            offset, address, ..
        } = self.section;
        let moved = |old: u64| {
            let after =
                starts.partition_point(|start| start.0 - offset <= old.saturating_sub(address));
            address + (starts[after.saturating_sub(1)].1 - offset)
        };
        match &self.image {
            Image::Elf(image) => image.shrink(end - offset, &self.wrappers, moved),
            Image::Pe(image) => image.shrink(end - offset, &self.wrappers, moved),
        }
    }

    /// Reads the `new` file back, and checks that it finds its marker. Headers can be damaged in more ways than
    /// we can list, and a broken binary must never replace a working one.
    pub fn check(&self, new: &File, marker: &Marker, loader: Loader) -> Result<()> {
        let expected = self.wrappers.iter().map(|(_, index)| Some(*index));
        match Split::of_file(new) {
            Some(split)
                if split.marker == *marker
                    && (loader == Loader::Runtime || split.needs.runs_anywhere)
                    && split.wrappers.iter().copied().eq(expected) =>
            {
                Ok(())
            }
            _ => Err(Error::new(
                "its headers are damaged or unusual, so that the split form would not load",
            )),
        }
    }
}
