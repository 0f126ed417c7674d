//! Finds the GPU code in an ELF file that is not in its bundle section.

use super::headers::{Headers, Section};
use super::image::BUNDLE_SECTION;
use crate::binary::loose::{Found, LooseKind, bundles_in};
use kpack_format::ReadAt;
use kpack_format::TargetId;
use kpack_format::bundle::{EntryKind, MAGIC};
use object::read::archive::ArchiveFile;
use object::{LittleEndian as LE, ReadCache, ReadRef, elf};
use std::fs::File;

/// A code object's metadata has this key, and then a MessagePack string.
const TARGET_KEY: &[u8] = b"amdhsa.target";

/// The new offload driver puts the code for `-fgpu-rdc` here, and names its target after this key.
const OFFLOADING: (&[u8], &[u8]) = (b".llvm.offloading", b"amdgcn-amd-amdhsa");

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
            let value = &note[memchr::memmem::rfind(note, TARGET_KEY)? + TARGET_KEY.len()..];
            let name = str::from_utf8(kpack_wire::msgpack::Value::new(value).str()?).ok()?;
            name.strip_prefix(kpack_format::lookup::ISA_PREFIX)?
                .parse()
                .ok()
        })
}

/// The code that an object file holds for the link step of `-fgpu-rdc`.
fn relocatable<'a>(data: impl ReadRef<'a>, headers: &Headers) -> Vec<Found> {
    let found = |section: &Section| {
        let name = headers.name(section);
        let target = match name
            .strip_prefix(MAGIC)
            .map(|id| EntryKind::of(&String::from_utf8_lossy(id)))
        {
            Some(EntryKind::Device(target)) => target,
            None if name == OFFLOADING.0
                && memchr::memmem::find(contents(data, section, 4096), OFFLOADING.1).is_some() =>
            {
                TargetId::unknown()
            }
            _ => return None,
        };
        Some(Found {
            kind: LooseKind::Relocatable,
            target,
            size: section.file_size(),
        })
    };
    headers.sections.iter().filter_map(found).collect()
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
    embedded.chain(relocatable(&data, &headers)).collect()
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
            .map(|headers| relocatable(member, &headers))
            .unwrap_or_default()
    };
    library
        .members()
        .map_while(Result::ok)
        .flat_map(|member| in_member(member.file_range()))
        .collect()
}
