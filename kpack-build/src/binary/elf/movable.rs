//! The sections that can give way to a longer program header table.

use super::headers::{Headers, Section};
use object::elf::{self, DynamicTag};

fn slides(headers: &Headers, section: &Section) -> bool {
    section.sh_type == elf::SHT_NOTE || headers.name(section) == b".interp"
}

/// The dynamic entry that alone leads to a section of this type.
pub(super) fn dynamic_tag(section: &Section) -> Option<DynamicTag> {
    Some(match section.sh_type {
        elf::SHT_GNU_HASH => elf::DT_GNU_HASH,
        elf::SHT_HASH => elf::DT_HASH,
        elf::SHT_DYNSYM => elf::DT_SYMTAB,
        elf::SHT_STRTAB => elf::DT_STRTAB,
        elf::SHT_GNU_VERSYM => elf::DT_VERSYM,
        elf::SHT_GNU_VERDEF => elf::DT_VERDEF,
        elf::SHT_GNU_VERNEED => elf::DT_VERNEED,
        _ => return None,
    })
}

/// Whether `section` is of a kind that can give way.
pub(super) fn may_move(headers: &Headers, section: &Section) -> bool {
    section.is_allocated() && (slides(headers, section) || dynamic_tag(section).is_some())
}
