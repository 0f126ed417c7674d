//! The header tables of a 64-bit little-endian ELF file, as plain values that can be edited.

use crate::binary::region::Region;
use crate::error::{Error, Result};
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::FileHeader;
use object::{LittleEndian as LE, ReadRef, U32, U64};
use std::ops::Range;

pub(super) const EHDR_SIZE: u64 = size_of::<FileHeader64<LE>>() as u64;
pub(super) const PHDR_SIZE: u64 = size_of::<ProgramHeader64<LE>>() as u64;
pub(super) const SHDR_SIZE: u64 = size_of::<SectionHeader64<LE>>() as u64;

/// No real address is this large, so sums of checked values cannot overflow.
const MAX_ADDRESS: u64 = 1 << 60;
const MAX_NAMES_SIZE: u64 = 256 << 20;

#[derive(Clone, Debug)]
pub(super) struct Headers {
    pub file: FileHeader64<LE>,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    pub shstrndx: usize,
    /// The contents of section `shstrndx`.
    pub names: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    pub p_type: elf::ProgramType,
    pub p_flags: elf::ProgramFlags,
    pub p_offset: u64,
    pub p_vaddr: u64,
    pub p_paddr: u64,
    pub p_filesz: u64,
    pub p_memsz: u64,
    pub p_align: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Section {
    pub sh_name: u32,
    pub sh_type: elf::SectionType,
    pub sh_flags: elf::SectionFlags,
    pub sh_addr: u64,
    pub sh_offset: u64,
    pub sh_size: u64,
    pub sh_link: u32,
    pub sh_info: u32,
    pub sh_addralign: u64,
    pub sh_entsize: u64,
}

pub(super) fn within(inner: &Range<u64>, outer: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

impl Headers {
    pub fn parse<'a>(data: impl ReadRef<'a>) -> Result<Self> {
        let damaged = |error: object::Error| Error::new(format!("truncated or damaged: {error}"));
        let file = *FileHeader64::<LE>::parse(data).map_err(damaged)?;
        let segments = file.program_headers(LE, data).map_err(damaged)?;
        let sections = file.section_headers(LE, data).map_err(damaged)?;
        let sections: Vec<Section> = sections.iter().map(Section::new).collect();
        let (mut shstrndx, mut names) = (0, Vec::new());
        if !sections.is_empty() {
            shstrndx = file.shstrndx(LE, data).map_err(damaged)? as usize;
            let table = sections
                .get(shstrndx)
                .filter(|table| table.sh_size <= MAX_NAMES_SIZE);
            let bytes =
                table.and_then(|table| data.read_bytes_at(table.sh_offset, table.sh_size).ok());
            names = bytes
                .ok_or_else(|| Error::new("truncated or damaged: no section names"))?
                .to_vec();
        }
        Ok(Self {
            file,
            segments: segments.iter().map(Segment::new).collect(),
            sections,
            shstrndx,
            names,
        })
    }

    /// Checks that every range lies in the file, which the rest of this module relies on.
    pub fn check_bounds(&self, file_size: u64) -> Result<()> {
        let fits = |offset: u64, size: u64| size == 0 || offset.saturating_add(size) <= file_size;
        let sane = |values: &[u64]| values.iter().all(|&value| value < MAX_ADDRESS);
        let outside = |what: &str, index: usize| {
            Err(Error::new(format!(
                "truncated or damaged: {what} {index} lies outside the file"
            )))
        };
        for (index, s) in self.segments.iter().enumerate() {
            let sizes_agree = s.p_type != elf::PT_LOAD || s.p_filesz <= s.p_memsz;
            let numbers = [s.p_offset, s.p_vaddr, s.p_memsz, s.p_align];
            if !(sane(&numbers) && fits(s.p_offset, s.p_filesz) && sizes_agree) {
                return outside("segment", index);
            }
        }
        for (index, s) in self.sections.iter().enumerate() {
            let numbers = [s.sh_offset, s.sh_addr, s.sh_size, s.sh_addralign];
            if !(sane(&numbers) && fits(s.sh_offset, s.file_size())) {
                return outside("section", index);
            }
        }
        Ok(())
    }

    pub fn name(&self, section: &Section) -> &[u8] {
        let rest = self
            .names
            .get(section.sh_name as usize..)
            .unwrap_or_default();
        rest.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// The index of the section `name`, if it has contents. In a debug file it has none.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.sections
            .iter()
            .position(|s| s.file_size() > 0 && self.name(s) == name.as_bytes())
    }

    /// The index of the PT_LOAD that maps `section` to its address.
    pub fn load_of(&self, section: &Section) -> Option<usize> {
        self.segments.iter().position(|load| {
            load.p_type == elf::PT_LOAD
                && within(&section.file_range(), &load.file_range())
                && load.address_of(section.sh_offset) == section.sh_addr
        })
    }

    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.loads().find_map(|load| {
            let distance = address.checked_sub(load.p_vaddr)?;
            (distance < load.p_filesz).then(|| load.p_offset + distance)
        })
    }

    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments
            .iter()
            .filter(|segment| segment.p_type == elf::PT_LOAD)
    }

    pub fn program_header_range(&self) -> Range<u64> {
        let start = if self.segments.is_empty() {
            0
        } else {
            self.file.e_phoff.get(LE)
        };
        start..start + self.segments.len() as u64 * PHDR_SIZE
    }

    pub fn section_header_range(&self) -> Range<u64> {
        let start = self.file.e_shoff.get(LE);
        start..start + self.sections.len() as u64 * SHDR_SIZE
    }

    /// Where all that is loaded ends in the file, with any other section that begins before that.
    pub fn loaded_end(&self) -> u64 {
        let loaded = self
            .segments
            .iter()
            .map(Segment::file_range)
            .chain([self.program_header_range()]);
        let mut end = loaded
            .filter(|range| !range.is_empty())
            .map(|range| range.end)
            .max()
            .unwrap_or(0);
        let mut sections: Vec<_> = self.contents().collect();
        sections.sort_by_key(|section| section.sh_offset);
        for section in sections {
            if section.is_allocated() || section.sh_offset < end {
                end = end.max(section.file_range().end);
            }
        }
        end
    }

    /// The sections that have bytes in the file, but for the section names.
    pub fn contents(&self) -> impl Iterator<Item = &Section> {
        let sections = self.sections.iter().enumerate();
        sections
            .filter(|(index, it)| *index != self.shstrndx && it.file_size() > 0)
            .map(|(_, it)| it)
    }

    /// Where everything ends but the section names and headers, which a rewrite writes anew.
    pub fn content_end(&self) -> u64 {
        self.contents()
            .map(|section| section.file_range().end)
            .fold(self.loaded_end(), u64::max)
    }
}

impl Segment {
    fn new(header: &ProgramHeader64<LE>) -> Self {
        Self {
            p_type: header.p_type.get(LE),
            p_flags: header.p_flags.get(LE),
            p_offset: header.p_offset.get(LE),
            p_vaddr: header.p_vaddr.get(LE),
            p_paddr: header.p_paddr.get(LE),
            p_filesz: header.p_filesz.get(LE),
            p_memsz: header.p_memsz.get(LE),
            p_align: header.p_align.get(LE),
        }
    }

    pub fn encode(&self) -> ProgramHeader64<LE> {
        ProgramHeader64 {
            p_type: U32::new(LE, self.p_type),
            p_flags: U32::new(LE, self.p_flags),
            p_offset: U64::new(LE, self.p_offset),
            p_vaddr: U64::new(LE, self.p_vaddr),
            p_paddr: U64::new(LE, self.p_paddr),
            p_filesz: U64::new(LE, self.p_filesz),
            p_memsz: U64::new(LE, self.p_memsz),
            p_align: U64::new(LE, self.p_align),
        }
    }

    pub fn file_range(&self) -> Range<u64> {
        self.p_offset..self.p_offset + self.p_filesz
    }

    pub fn address_range(&self) -> Range<u64> {
        self.p_vaddr..self.p_vaddr + self.p_memsz
    }

    /// The address of the byte at `offset`, which is in this segment.
    pub fn address_of(&self, offset: u64) -> u64 {
        self.p_vaddr + (offset - self.p_offset)
    }

    /// Moves the start later by `distance`, in the file and in memory.
    pub fn advance(&mut self, distance: u64) {
        self.p_offset += distance;
        self.p_vaddr += distance;
        self.p_paddr = self.p_paddr.wrapping_add(distance);
    }
}

impl Section {
    fn new(header: &SectionHeader64<LE>) -> Self {
        Self {
            sh_name: header.sh_name.get(LE),
            sh_type: header.sh_type.get(LE),
            sh_flags: header.sh_flags.get(LE),
            sh_addr: header.sh_addr.get(LE),
            sh_offset: header.sh_offset.get(LE),
            sh_size: header.sh_size.get(LE),
            sh_link: header.sh_link.get(LE),
            sh_info: header.sh_info.get(LE),
            sh_addralign: header.sh_addralign.get(LE),
            sh_entsize: header.sh_entsize.get(LE),
        }
    }

    pub fn encode(&self) -> SectionHeader64<LE> {
        SectionHeader64 {
            sh_name: U32::new(LE, self.sh_name),
            sh_type: U32::new(LE, self.sh_type),
            sh_flags: U64::new(LE, self.sh_flags),
            sh_addr: U64::new(LE, self.sh_addr),
            sh_offset: U64::new(LE, self.sh_offset),
            sh_size: U64::new(LE, self.sh_size),
            sh_link: U32::new(LE, self.sh_link),
            sh_info: U32::new(LE, self.sh_info),
            sh_addralign: U64::new(LE, self.sh_addralign),
            sh_entsize: U64::new(LE, self.sh_entsize),
        }
    }

    pub fn has_flag(&self, flag: elf::SectionFlags) -> bool {
        self.sh_flags.0 & flag.0 != 0
    }

    pub fn is_allocated(&self) -> bool {
        self.has_flag(elf::SHF_ALLOC)
    }

    pub fn file_size(&self) -> u64 {
        if [elf::SHT_NOBITS, elf::SHT_NULL].contains(&self.sh_type) {
            0
        } else {
            self.sh_size
        }
    }

    pub fn file_range(&self) -> Range<u64> {
        self.sh_offset..self.sh_offset + self.file_size()
    }

    pub fn address_range(&self) -> Range<u64> {
        self.sh_addr..self.sh_addr + self.sh_size
    }

    pub fn region(&self) -> Region {
        Region {
            offset: self.sh_offset,
            address: self.sh_addr,
            size: self.sh_size,
        }
    }
}
