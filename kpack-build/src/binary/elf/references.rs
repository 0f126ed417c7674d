//! Finds what points at the parts of a binary that the rewrite changes.

use super::headers::{Headers, Section};
use super::movable::may_move;
use crate::binary::table::{self, Words};
use crate::binary::wrapper::{POINTER, Wrapper};
use crate::error::Result;
use object::elf::{self, FileHeader64, Rela64, RelocationType, Relr64, Sym64};
use object::read::elf::RelrIterator;
use object::{LittleEndian as LE, U64};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::ops::Range;

/// The relocation types of a host machine that store an address.
#[derive(Clone, Copy, Debug)]
pub(super) struct Machine {
    pub relative: RelocationType,
    pub absolute: RelocationType,
}

impl Machine {
    pub fn of(e_machine: elf::Machine) -> Option<Self> {
        let (relative, absolute) = match e_machine {
            elf::EM_X86_64 => (elf::R_X86_64_RELATIVE, elf::R_X86_64_64),
            elf::EM_AARCH64 => (elf::R_AARCH64_RELATIVE, elf::R_AARCH64_ABS64),
            _ => return None,
        };
        Some(Self { relative, absolute })
    }
}

#[derive(Debug)]
pub(super) struct Symbol {
    pub offset: u64,
    pub dynamic: bool,
    pub value: Sym64<LE>,
}

#[derive(Debug, Default)]
pub(super) struct References {
    /// The symbols in the bundle section, and in sections that may have to move.
    pub symbols: Vec<Symbol>,
    /// The RELA entries that fill in wrappers' pointers, each with its file offset.
    pub relocations: Vec<(u64, Rela64<LE>)>,
    /// The RELA entries that fill in the slots that were asked for, each with its file offset.
    pub slots: Vec<(u64, Rela64<LE>)>,
    /// The sections that may have to move, but that a stored address points into.
    pub pinned: HashSet<usize>,
    /// Whether anything but a wrapper points into the bundles.
    pub into_bundles: bool,
    /// Whether there are relocations in a form that is not read.
    pub unreadable: bool,
}

struct Search<'a> {
    file: &'a File,
    headers: &'a Headers,
    machine: Machine,
    fatbin: Option<usize>,
    /// The addresses of the sections that may have to move.
    movable: Vec<(usize, Range<u64>)>,
    /// Sorted by address.
    wrappers: &'a mut [Wrapper],
    /// The addresses of the dynamic symbols in the bundle section, by symbol index.
    bundle_symbols: HashMap<u32, u64>,
    slots: &'a [u64],
    found: References,
}

impl References {
    /// Also sets each wrapper's pointer to what its relocation makes it.
    pub fn find(
        file: &File,
        headers: &Headers,
        machine: Machine,
        fatbin: Option<usize>,
        wrappers: &mut [Wrapper],
        slots: &[u64],
    ) -> Result<Self> {
        let sections = || headers.sections.iter().enumerate();
        let movable = sections().filter(|(_, section)| may_move(headers, section));
        let movable = movable
            .map(|(index, section)| (index, section.address_range()))
            .collect();
        let (bundle_symbols, found) = Default::default();
        let mut search = Search {
            file,
            headers,
            machine,
            fatbin,
            movable,
            wrappers,
            bundle_symbols,
            slots,
            found,
        };
        // Of a split binary only the wrappers' pointers matter.
        for (_, section) in sections().filter(|_| fatbin.is_some()) {
            if [elf::SHT_DYNSYM, elf::SHT_SYMTAB].contains(&section.sh_type) {
                search.read_symbols(section)?;
            }
        }
        let fixed_address = headers.file.e_type.get(LE) == elf::ET_EXEC;
        for (index, section) in sections().filter(|(_, section)| section.is_allocated()) {
            match section.sh_type {
                elf::SHT_RELA => search.read_rela(section)?,
                elf::SHT_RELR | elf::SHT_ANDROID_RELR => search.read_relr(section)?,
                elf::SHT_REL | elf::SHT_CREL | elf::SHT_ANDROID_REL | elf::SHT_ANDROID_RELA => {
                    search.found.unreadable = true;
                }
                elf::SHT_PROGBITS if fixed_address && fatbin.is_some_and(|it| it != index) => {
                    search.read_data(section)?;
                }
                _ => {}
            }
        }
        Ok(search.found)
    }
}

impl Search<'_> {
    fn read_symbols(&mut self, table: &Section) -> Result<()> {
        let dynamic = table.sh_type == elf::SHT_DYNSYM;
        table::for_each(
            self.file,
            table.file_range(),
            |offset, symbol: &Sym64<LE>| {
                let section = usize::from(symbol.st_shndx.get(LE).0);
                let in_bundles = Some(section) == self.fatbin;
                if in_bundles || self.movable.iter().any(|(index, _)| *index == section) {
                    self.found.symbols.push(Symbol {
                        offset,
                        dynamic,
                        value: *symbol,
                    });
                }
                if in_bundles && dynamic {
                    let index = (offset - table.sh_offset) / size_of::<Sym64<LE>>() as u64;
                    self.bundle_symbols
                        .insert(index as u32, symbol.st_value.get(LE));
                }
                Ok(())
            },
        )
    }

    fn read_rela(&mut self, table: &Section) -> Result<()> {
        table::for_each(
            self.file,
            table.file_range(),
            |offset, rela: &Rela64<LE>| {
                let (r_type, addend) = (rela.r_type(LE, false), rela.r_addend.get(LE));
                let symbol = self.bundle_symbols.get(&rela.r_sym(LE, false)).copied();
                let relative = r_type == self.machine.relative;
                let target = if relative { Some(0) } else { symbol };
                let target = target.map(|base| base.wrapping_add_signed(addend));
                if self.slots.contains(&rela.r_offset.get(LE)) {
                    self.found.slots.push((offset, *rela));
                }
                if let Some(index) = self.wrapper_at(rela.r_offset.get(LE)) {
                    let plain = relative || r_type == self.machine.absolute;
                    self.wrappers[index].pointer = target.filter(|_| plain);
                    self.found.relocations.push((offset, *rela));
                } else if let Some(target) = target {
                    self.found.into_bundles |= symbol.is_some();
                    self.note(target);
                }
                Ok(())
            },
        )
    }

    /// RELR lists only places. Each holds its own target.
    fn read_relr(&mut self, table: &Section) -> Result<()> {
        let mut entries = Vec::new();
        table::for_each(self.file, table.file_range(), |_, entry: &Relr64<LE>| {
            entries.push(*entry);
            Ok(())
        })?;
        let mut words = Words::new(self.file);
        for place in RelrIterator::<FileHeader64<LE>>::new(LE, &entries) {
            if let (None, Some(offset)) = (self.wrapper_at(place), self.headers.offset_of(place)) {
                self.note(words.get(offset)?);
            }
        }
        Ok(())
    }

    /// A program at a fixed address has no relocations to tell pointers from numbers. A word that
    /// equals a bundle's own address is taken for one.
    fn read_data(&mut self, section: &Section) -> Result<()> {
        if section.has_flag(elf::SHF_EXECINSTR) || section.sh_addralign < 8 {
            return Ok(());
        }
        let mut bundles: Vec<u64> = self
            .wrappers
            .iter()
            .filter_map(|wrapper| wrapper.pointer)
            .collect();
        bundles.sort_unstable();
        table::for_each(self.file, section.file_range(), |offset, word: &U64<LE>| {
            let place = section.sh_addr + (offset - section.sh_offset);
            if bundles.binary_search(&word.get(LE)).is_ok() && self.wrapper_at(place).is_none() {
                self.note(word.get(LE));
            }
            Ok(())
        })
    }

    /// The wrapper whose pointer is at `place`.
    fn wrapper_at(&self, place: u64) -> Option<usize> {
        self.wrappers
            .binary_search_by_key(&place, |wrapper| wrapper.address + POINTER)
            .ok()
    }

    /// Records that something other than a wrapper holds the address `target`.
    fn note(&mut self, target: u64) {
        let bundles = self
            .fatbin
            .map(|index| self.headers.sections[index].address_range());
        self.found.into_bundles |= bundles.is_some_and(|bundles| bundles.contains(&target));
        let pinned = self
            .movable
            .iter()
            .filter(|(_, range)| range.contains(&target));
        self.found.pinned.extend(pinned.map(|(index, _)| index));
    }
}
