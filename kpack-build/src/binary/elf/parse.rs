//! Finds a binary's bundles, wrappers and marker, and what would keep it from being rewritten.

use super::dynamic::Dynamic;
use super::headers::{EHDR_SIZE, Headers};
use super::hooks::{self, Hooks};
use super::image::{BUNDLE_SECTION, COMPAT_SECTION, ElfImage, MARKER_SECTION, WRAPPER_SECTION};
use super::references::{Machine, References};
use super::resolver;
use crate::binary::image::{Parsed, mentions_hip};
use crate::binary::reason::Reason;
use crate::binary::region::Region;
use crate::binary::region::overlap;
use crate::binary::runtime::Needs;
use crate::binary::{table, wrapper};
use crate::error::{Error, Result};
use kpack_format::{Marker, ReadAt};
use object::read::archive::ArchiveFile;
use object::{LittleEndian as LE, ReadCache, elf};
use std::fs::File;

/// Parses `file`. For a split binary, the image is made only with `to_unpack`, since it costs a pass over the
/// symbols.
pub(in crate::binary) fn parse(file: &File, to_unpack: bool) -> Result<Option<Parsed<ElfImage>>> {
    let mut ident = [0; 6];
    file.read_at(&mut ident, 0)?;
    // HIP has no 32-bit or big-endian host.
    if ident[4..] != [elf::ELFCLASS64.0, elf::ELFDATA2LSB.0] {
        return Ok(None);
    }
    let headers = match Headers::parse(&ReadCache::new(file)) {
        Ok(headers) if !headers.sections.is_empty() => headers,
        _ if !mentions_hip(file)? => return Ok(None),
        Ok(headers) => return without_sections(file, &headers).map(Some),
        Err(error) => return Err(error),
    };
    let [fatbin, marker] = [BUNDLE_SECTION, MARKER_SECTION].map(|name| headers.find(name));
    if fatbin.is_none() && marker.is_none() {
        return Ok(None);
    }
    let replaced = if to_unpack { marker } else { fatbin };
    headers.check_bounds(file.size()?)?;
    let region = |index: usize| headers.sections[index].region();
    let (bundles, marker) = (fatbin.map(region), marker.map(region));
    let machine = match supported_machine(&headers) {
        Ok(machine) => machine,
        Err(reason) => {
            return Ok(Some(Parsed {
                bundles,
                ..Parsed::opaque(reason)
            }));
        }
    };

    let wrapper_section = headers.find(WRAPPER_SECTION);
    let mut wrappers = Vec::new();
    if let Some(index) = wrapper_section {
        check_placement(&headers, index)?;
        wrappers = wrapper::read_all(file, region(index))?;
    }
    let dynamic = Dynamic::parse(file, &headers)?;
    let needs = needs(file, &headers, &dynamic)?;
    let slots = Vec::from_iter(hooks::slots(&dynamic).into_iter().flatten());
    let references = References::find(file, &headers, machine, replaced, &mut wrappers, &slots)?;
    let image = match replaced {
        None => Err(Reason::NoWrappers),
        Some(fatbin) => {
            let load = check_placement(&headers, fatbin)?;
            match obstacle(file, &headers, &references)? {
                Some(reason) => Err(reason),
                None => {
                    let hooks = Hooks::find(
                        file,
                        &headers,
                        machine,
                        &dynamic,
                        &references,
                        wrapper_section,
                    );
                    let resolver = hooks::attached(file, &headers, &dynamic);
                    Ok(ElfImage {
                        headers,
                        machine,
                        fatbin,
                        load,
                        dynamic,
                        references,
                        hooks,
                        resolver,
                    })
                }
            }
        }
    };
    Ok(Some(Parsed {
        bundles,
        marker,
        wrappers,
        needs,
        image,
    }))
}

/// What any ELF `file` links, whether it has device code or not.
pub(in crate::binary) fn needs_of(file: &File) -> Option<Needs> {
    let headers = Headers::parse(&ReadCache::new(file)).ok()?;
    headers.check_bounds(file.size().ok()?).ok()?;
    needs(file, &headers, &Dynamic::parse(file, &headers).ok()?).ok()
}

fn needs(file: &File, headers: &Headers, dynamic: &Dynamic) -> Result<Needs> {
    let strings = |tag| dynamic.strings(file, headers, tag);
    let resolver =
        hooks::attached(file, headers, dynamic).map(|it| resolver::age(file, headers, &it));
    Ok(Needs {
        libraries: strings(elf::DT_NEEDED)?,
        search_paths: [strings(elf::DT_RPATH)?, strings(elf::DT_RUNPATH)?],
        runs_anywhere: resolver.is_some() || headers.find(COMPAT_SECTION).is_some(),
        resolver,
    })
}

/// Reads a binary without section headers. It cannot be rewritten, but a split one still runs and needs its
/// archives. Each of its wrappers stores the marker's address.
fn without_sections(file: &File, headers: &Headers) -> Result<Parsed<ElfImage>> {
    headers.check_bounds(file.size()?)?;
    let mut parsed = Parsed::opaque(Reason::unsupported("it has no section headers"));
    for load in headers
        .loads()
        .filter(|load| load.p_flags.0 & elf::PF_W.0 != 0)
    {
        let segment = Region {
            offset: load.p_offset,
            address: load.p_vaddr,
            size: load.p_filesz,
        };
        for wrapper in wrapper::find_split(file, segment)? {
            let place = wrapper
                .pointer
                .and_then(|it| Some((headers.offset_of(it)?, it)));
            if let Some((offset, address)) = place {
                parsed.marker.get_or_insert(Region {
                    offset,
                    address,
                    size: Marker::MAX_SIZE as u64,
                });
                parsed.wrappers.push(wrapper);
            }
        }
    }
    Ok(Parsed {
        needs: needs(file, headers, &Dynamic::parse(file, headers)?)?,
        ..parsed
    })
}

fn supported_machine(headers: &Headers) -> Result<Machine, Reason> {
    if ![elf::ET_EXEC, elf::ET_DYN].contains(&headers.file.e_type.get(LE)) {
        return Err(Reason::NotLinked);
    }
    Machine::of(headers.file.e_machine.get(LE))
        .ok_or_else(|| Reason::unsupported("its host machine is neither x86-64 nor AArch64"))
}

/// Checks that a section which the rewrite writes to is loaded and shares no byte with anything
/// else, and returns the index of its PT_LOAD.
fn check_placement(headers: &Headers, index: usize) -> Result<usize> {
    let section = &headers.sections[index];
    let damaged = |cause: &str| {
        Error::new(format!(
            "damaged: {} {cause}",
            String::from_utf8_lossy(headers.name(section))
        ))
    };
    let others = headers
        .sections
        .iter()
        .enumerate()
        .filter(|(other, _)| *other != index);
    let tables = [
        0..EHDR_SIZE,
        headers.program_header_range(),
        headers.section_header_range(),
    ];
    let mut ranges = others.map(|(_, other)| other.file_range()).chain(tables);
    if index == headers.shstrndx || ranges.any(|range| overlap(&range, &section.file_range())) {
        return Err(damaged("overlaps another section or the headers"));
    }
    headers
        .load_of(section)
        .ok_or_else(|| damaged("is in no loaded segment"))
}

fn obstacle(file: &File, headers: &Headers, references: &References) -> Result<Option<Reason>> {
    let names = &headers.sections[headers.shstrndx];
    let known_end = headers
        .content_end()
        .max(names.file_range().end)
        .max(headers.section_header_range().end);
    let mut appended = false;
    table::for_each(
        file,
        known_end..file.size()?.max(known_end),
        |_, &byte: &u8| {
            appended |= byte != 0;
            Ok(())
        },
    )?;
    let has_room = headers.sections.len() + 3 < usize::from(elf::SHN_LORESERVE)
        && headers.segments.len() + 2 < usize::from(elf::PN_XNUM);
    let bundle_sections = headers
        .sections
        .iter()
        .filter(|s| headers.name(s) == BUNDLE_SECTION.as_bytes());
    Ok(if references.into_bundles {
        Some(Reason::OtherReference)
    } else if references.unreadable {
        Some(Reason::unsupported(
            "its relocations are not in RELA or RELR form",
        ))
    } else if appended {
        Some(Reason::unsupported(
            "it has appended data, such as a signature; add that after packing",
        ))
    } else if !has_room || names.is_allocated() || bundle_sections.count() > 1 {
        Some(Reason::unsupported(
            "its section headers are of an unusual kind",
        ))
    } else {
        None
    })
}

/// Whether a member of the static library `file` has device code.
pub(in crate::binary) fn static_library_is_fat(file: &File) -> bool {
    let data = ReadCache::new(file);
    let Ok(library) = ArchiveFile::parse(&data) else {
        return false;
    };
    library.members().map_while(Result::ok).any(|member| {
        let (offset, size) = member.file_range();
        // A cache of its own, so that one member's headers are in memory at a time.
        let member = ReadCache::new(file);
        Headers::parse(member.range(offset, size)).is_ok_and(|it| it.find(BUNDLE_SECTION).is_some())
    })
}
