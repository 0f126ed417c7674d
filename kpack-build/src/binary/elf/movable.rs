//! The sections that can give way to a longer program header table.

use super::dynamic::Dynamic;
use super::headers::{Headers, Section};
use crate::binary::region::overlap;
use object::elf::{self, DynamicTag, SectionType};

/// Each type of dynamic table, and the entry that alone leads to it. `SHT_RELA` has two.
const TABLES: [(SectionType, DynamicTag); 9] = [
    (elf::SHT_GNU_HASH, elf::DT_GNU_HASH),
    (elf::SHT_HASH, elf::DT_HASH),
    (elf::SHT_DYNSYM, elf::DT_SYMTAB),
    (elf::SHT_STRTAB, elf::DT_STRTAB),
    (elf::SHT_GNU_VERSYM, elf::DT_VERSYM),
    (elf::SHT_GNU_VERDEF, elf::DT_VERDEF),
    (elf::SHT_GNU_VERNEED, elf::DT_VERNEED),
    (elf::SHT_RELA, elf::DT_RELA),
    (elf::SHT_RELR, elf::DT_RELR),
];

pub(super) fn is_dynamic_table(section: &Section) -> bool {
    TABLES
        .iter()
        .any(|(sh_type, _)| *sh_type == section.sh_type)
}

/// Whether `section` is of a kind that can give way.
pub(super) fn may_move(headers: &Headers, section: &Section) -> bool {
    let has_own_segment = section.sh_type == elf::SHT_NOTE || headers.name(section) == b".interp";
    section.is_allocated() && (has_own_segment || is_dynamic_table(section))
}

/// The file offset of the dynamic entry that leads to `table`, if just one does.
pub(super) fn entry_of(dynamic: &Dynamic, table: &Section) -> Option<u64> {
    let &(_, mut tag) = TABLES
        .iter()
        .find(|(sh_type, _)| *sh_type == table.sh_type)?;
    if tag == elf::DT_RELA {
        let own = table.address_range();
        let eager = dynamic.range(elf::DT_RELA, elf::DT_RELASZ);
        let lazy = dynamic.range(elf::DT_JMPREL, elf::DT_PLTRELSZ);
        // A linker may count the PLT's relocations among the others.
        if overlap(&eager, &lazy) || (own != eager && own != lazy) {
            return None;
        }
        if own == lazy {
            tag = elf::DT_JMPREL;
        }
    }
    Some(dynamic.entry(tag, table.sh_addr)?.offset)
}
