//! Finds the GPU code in an ELF file that is not in its bundle section.

use super::headers::{Headers, Section};
use super::image::BUNDLE_SECTION;
use crate::binary::loose::{Found, LooseKind, bundles_in};
use kpack_format::ReadAt;
use kpack_format::TargetId;
use kpack_format::bundle::{EntryKind, MAGIC};
use memchr::memmem;
use object::read::archive::ArchiveFile;
use object::{LittleEndian as LE, ReadCache, ReadRef, elf};
use std::fs::File;
use std::ops::Range;

/// A code object's metadata has this key, and then a MessagePack string.
const TARGET_KEY: &[u8] = b"amdhsa.target";

/// The offload driver puts its images here: those for `-fgpu-rdc` until they are linked, and those
/// for OpenMP for good.
const OFFLOADING_SECTION: &[u8] = b".llvm.offloading";
/// Each image is an offload binary. It begins with this, a 32-bit version and its 64-bit size.
const OFFLOAD_MAGIC: &[u8] = b"\x10\xff\x10\xad";
/// An offload binary's strings, which name its triple and processor, end within this many bytes.
const OFFLOAD_FRONT_SIZE: u64 = 4096;
const AMD_TRIPLE: &[u8] = b"amdgcn-amd-amdhsa";

fn contents<'a>(data: impl ReadRef<'a>, section: &Section, limit: u64) -> &'a [u8] {
    data.read_bytes_at(section.sh_offset, section.file_size().min(limit))
        .unwrap_or_default()
}

fn target_of<'a>(data: impl ReadRef<'a>, headers: &Headers) -> Option<TargetId> {
    headers
        .sections
        .iter()
        .filter(|it| it.sh_type == elf::SHT_NOTE)
        .find_map(|section| {
            let note = contents(data, section, 64 << 20);
            let value = &note[memmem::rfind(note, TARGET_KEY)? + TARGET_KEY.len()..];
            let name = str::from_utf8(kpack_wire::msgpack::Value::new(value).str()?).ok()?;
            name.strip_prefix(kpack_format::lookup::ISA_PREFIX)?
                .parse()
                .ok()
        })
}

/// The code that the offload driver, or the bundler for `-fgpu-rdc`, has left in sections.
fn in_offload_sections<'a>(data: impl ReadRef<'a>, headers: &Headers) -> Vec<Found> {
    let is_linked = headers.file.e_type.get(LE) != elf::ET_REL;
    let kind = if is_linked {
        LooseKind::OpenMp
    } else {
        LooseKind::Relocatable
    };
    let mut found = Vec::new();
    for section in &headers.sections {
        let name = headers.name(section);
        if name == OFFLOADING_SECTION {
            found.extend(offload_binaries(data, section.file_range(), kind));
        } else if let Some(id) = name.strip_prefix(MAGIC)
            && let EntryKind::Device(target) = EntryKind::of(&String::from_utf8_lossy(id))
        {
            found.push(Found {
                kind: LooseKind::Relocatable,
                target,
                size: section.file_size(),
            });
        }
    }
    found
}

/// The images for AMD GPUs among the offload binaries in `range`.
fn offload_binaries<'a>(
    data: impl ReadRef<'a>,
    mut range: Range<u64>,
    kind: LooseKind,
) -> Vec<Found> {
    let mut found = Vec::new();
    while range.start < range.end {
        let rest = range.end - range.start;
        let front = data
            .read_bytes_at(range.start, rest.min(OFFLOAD_FRONT_SIZE))
            .unwrap_or_default();
        // Linkers may pad between two of them.
        let Some(start) = memmem::find(front, OFFLOAD_MAGIC) else {
            break;
        };
        let front = &front[start..];
        let Some(size) = front.get(8..).and_then(<[u8]>::first_chunk) else {
            break;
        };
        let size = u64::from_le_bytes(*size).min(rest - start as u64);
        if size < 16 {
            break;
        }
        let front = &front[..front.len().min(size as usize)];
        if memmem::find(front, AMD_TRIPLE).is_some() {
            let mut strings = front
                .split(|&byte| byte == 0)
                .filter(|text| text.starts_with(b"gfx"));
            let target = strings.find_map(|text| str::from_utf8(text).ok()?.parse().ok());
            found.push(Found {
                kind,
                target: target.unwrap_or_else(TargetId::unknown),
                size,
            });
        }
        range.start += start as u64 + size;
    }
    found
}

pub(in crate::binary) fn in_file(file: &File) -> Vec<Found> {
    let data = ReadCache::new(file);
    let Ok(headers) = Headers::parse(&data) else {
        return Vec::new();
    };
    let size = file.size().unwrap_or(0);
    if headers.check_bounds(size).is_err() {
        return Vec::new();
    }
    if headers.file.e_machine.get(LE) == elf::EM_AMDGPU {
        return vec![Found {
            kind: LooseKind::File,
            target: target_of(&data, &headers).unwrap_or_else(TargetId::unknown),
            size,
        }];
    }
    let is_data = |it: &&Section| {
        it.sh_type == elf::SHT_PROGBITS
            && it.is_allocated()
            && !it.has_flag(elf::SHF_EXECINSTR)
            && headers.name(it) != BUNDLE_SECTION.as_bytes()
    };
    let embedded = headers
        .sections
        .iter()
        .filter(is_data)
        .flat_map(|it| bundles_in(file, it.file_range(), LooseKind::Embedded));
    embedded
        .chain(in_offload_sections(&data, &headers))
        .collect()
}

pub(in crate::binary) fn in_static_library(file: &File) -> Vec<Found> {
    let data = ReadCache::new(file);
    let Ok(library) = ArchiveFile::parse(&data) else {
        return Vec::new();
    };
    let in_member = |(offset, size)| {
        // A cache of its own, so that one member's headers are in memory at a time.
        let member = ReadCache::new(file);
        let member = member.range(offset, size);
        Headers::parse(member)
            .map(|headers| in_offload_sections(member, &headers))
            .unwrap_or_default()
    };
    library
        .members()
        .map_while(Result::ok)
        .flat_map(|member| in_member(member.file_range()))
        .collect()
}
