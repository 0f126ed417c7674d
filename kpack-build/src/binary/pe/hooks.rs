//! What the resolver needs of a PE, and the tables that must learn of its code.

use super::image::{PAGE_SIZE, PeImage};
use super::imports::{self, Function, Library, SLOT_SIZE};
use crate::binary::reason::Reason;
use object::pe::{self, ImageLoadConfigDirectory64, ImageRuntimeFunctionEntry, ImageSectionHeader};
use object::read::pe::PeFile64;
use object::{LittleEndian as LE, ReadRef, U32, U64};
use std::mem::offset_of;
use std::ops::Range;

/// A binary imports the second if it was compiled with a default stream for each thread.
const LAUNCH_FUNCTIONS: [&[u8]; 2] = [b"hipLaunchKernel", b"hipLaunchKernel_spt"];

/// The high bits of `GuardFlags` hold the number of bytes that follow each address in the table.
const GUARD_CF_FUNCTION_TABLE_SIZE_SHIFT: u32 = 28;

#[derive(Debug)]
pub(super) struct Hooks {
    pub wrappers: ImageSectionHeader,
    pub imports: Vec<Library>,
    /// Where the table of functions with unwind data lies in the file.
    pub exception_table: Range<u64>,
    pub guard_table: Option<GuardTable>,
}

/// The addresses that Control Flow Guard allows an indirect call to.
#[derive(Debug)]
pub(super) struct GuardTable {
    /// Where its entries lie in the file.
    pub entries: Range<u64>,
    pub entry_size: u64,
    /// The file offset of `GuardCFFunctionTable`, which `GuardCFFunctionCount` follows.
    pub fields: u64,
}

fn no(cause: &str) -> Reason {
    Reason::NoResolver(cause.to_owned())
}

impl Hooks {
    pub fn find<'a>(
        image: &PeImage,
        binary: &PeFile64<'a, impl ReadRef<'a>>,
        wrappers: Option<usize>,
    ) -> Result<Self, Reason> {
        let header = &image.nt_headers.optional_header;
        let config = LoadConfig::find(image, binary)?;
        let is_hybrid = config.word(offset_of!(
            ImageLoadConfigDirectory64,
            chpe_metadata_pointer
        )) != 0;
        if image.nt_headers.file_header.machine.get(LE) != pe::IMAGE_FILE_MACHINE_AMD64 || is_hybrid
        {
            return Err(no("it is not for x64 alone"));
        }
        if header.address_of_entry_point.get(LE) == 0 {
            return Err(no("it has no entry point"));
        }
        if header.section_alignment.get(LE) != PAGE_SIZE {
            return Err(no("its sections are not aligned to 4,096 bytes"));
        }
        if binary
            .data_directory(pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR)
            .is_some()
        {
            return Err(no("it has .NET code"));
        }
        if binary
            .data_directory(pe::IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT)
            .is_some()
        {
            return Err(no("its imports are bound"));
        }
        // Without this entry, Windows would make only the new import directory's section writable while it loads.
        if binary
            .data_directory(pe::IMAGE_DIRECTORY_ENTRY_IAT)
            .is_none()
        {
            return Err(no("its headers do not name its import address table"));
        }
        Ok(Self {
            wrappers: image.sections[wrappers.ok_or(Reason::NoWrappers)?],
            imports: imports::read(binary).ok_or_else(|| no("its imports cannot be read"))?,
            exception_table: exception_table(image)?,
            guard_table: config.guard_table(image)?,
        })
    }

    /// The slot of `hipLaunchKernel` in the import address table.
    pub fn launch_slot(&self) -> Option<u64> {
        for library in &self.imports {
            let slots = (u64::from(library.address_table)..).step_by(SLOT_SIZE as usize);
            for (slot, function) in slots.zip(&library.functions) {
                if matches!(function, Function::Named { name, .. } if LAUNCH_FUNCTIONS.contains(&name.as_slice()))
                {
                    return Some(slot);
                }
            }
        }
        None
    }
}

fn exception_table(image: &PeImage) -> Result<Range<u64>, Reason> {
    // The entry exists, since that of the import address table comes later.
    let (address, size) = image.directories[pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION].address_range();
    if size == 0 {
        return Ok(0..0);
    }
    let is_whole = (size as usize).is_multiple_of(size_of::<ImageRuntimeFunctionEntry>());
    match image.file_range(address, size.into()) {
        Some(table) if is_whole => Ok(table),
        _ => Err(no("its unwind data cannot be read")),
    }
}

/// Whether the load configuration names a section by its number, as it does for a table of dynamic relocations.
pub(super) fn has_dynamic_relocations<'a>(
    image: &PeImage,
    binary: &PeFile64<'a, impl ReadRef<'a>>,
) -> bool {
    let field = offset_of!(ImageLoadConfigDirectory64, dynamic_value_reloc_table_offset);
    LoadConfig::find(image, binary).is_ok_and(|config| config.word(field) != 0)
}

/// The load configuration. Its first field gives its size, and the fields beyond that count as zero.
struct LoadConfig<'a> {
    offset: u64,
    bytes: &'a [u8],
}

impl<'a> LoadConfig<'a> {
    fn find(image: &PeImage, binary: &PeFile64<'a, impl ReadRef<'a>>) -> Result<Self, Reason> {
        let Some(directory) = binary.data_directory(pe::IMAGE_DIRECTORY_ENTRY_LOAD_CONFIG) else {
            return Ok(Self {
                offset: 0,
                bytes: &[],
            });
        };
        let address = directory.virtual_address.get(LE);
        let read = || {
            let offset = image.file_range(address, 4)?.start;
            let size = u64::from(binary.data().read_at::<U32<LE>>(offset).ok()?.get(LE));
            image.file_range(address, size)?;
            let bytes = binary.data().read_bytes_at(offset, size).ok()?;
            Some(Self { offset, bytes })
        };
        read().ok_or_else(|| no("its load configuration cannot be read"))
    }

    fn word(&self, field: usize) -> u64 {
        self.bytes
            .read_at::<U64<LE>>(field as u64)
            .map_or(0, |word| word.get(LE))
    }

    fn guard_table(&self, image: &PeImage) -> Result<Option<GuardTable>, Reason> {
        let characteristics = image.nt_headers.optional_header.dll_characteristics.get(LE);
        if characteristics.0 & pe::IMAGE_DLLCHARACTERISTICS_GUARD_CF.0 == 0 {
            return Ok(None);
        }
        let field = offset_of!(ImageLoadConfigDirectory64, guard_cf_function_table);
        let count = self.word(offset_of!(
            ImageLoadConfigDirectory64,
            guard_cf_function_count
        ));
        let flags = self
            .bytes
            .read_at::<U32<LE>>(offset_of!(ImageLoadConfigDirectory64, guard_flags) as u64);
        let extra_size = flags.map_or(0, |flags| {
            flags.get(LE) >> GUARD_CF_FUNCTION_TABLE_SIZE_SHIFT
        });
        let entry_size = 4 + u64::from(extra_size);
        let address = u32::try_from(self.word(field).wrapping_sub(image.image_base())).ok();
        let entries =
            address.and_then(|address| image.file_range(address, count.saturating_mul(entry_size)));
        Ok(Some(GuardTable {
            entries: entries
                .ok_or_else(|| no("its table for Control Flow Guard cannot be read"))?,
            entry_size,
            fields: self.offset + field as u64,
        }))
    }
}
