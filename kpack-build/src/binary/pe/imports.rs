//! Reads and writes import tables. The `object` crate's reader wants all parts of one in a single section, where
//! tools such as delvewheel do not leave them.

use object::pe::{self, ImageImportDescriptor};
use object::pod::{Pod, bytes_of};
use object::read::pe::PeFile64;
use object::{LittleEndian as LE, ReadRef, U16, U32, U64};

/// The size of an entry in a lookup table, and in an address table.
pub(super) const SLOT_SIZE: u32 = 8;

/// What a binary imports from one DLL.
#[derive(Clone, Debug)]
pub(super) struct Library {
    pub name: Vec<u8>,
    /// Where the loader puts the addresses.
    pub address_table: u32,
    pub functions: Vec<Function>,
}

#[derive(Clone, Debug)]
pub(super) enum Function {
    /// Its entry in the lookup table.
    Ordinal(u64),
    Named {
        hint: u16,
        name: Vec<u8>,
    },
}

fn offset_of<'a>(binary: &PeFile64<'a, impl ReadRef<'a>>, address: u32) -> Option<u64> {
    let (offset, _size) = binary.section_table().pe_file_range_at(address)?;
    Some(offset.into())
}

fn value_at<'a, T: Pod>(binary: &PeFile64<'a, impl ReadRef<'a>>, address: u32) -> Option<T> {
    binary
        .data()
        .read_at(offset_of(binary, address)?)
        .ok()
        .copied()
}

pub(super) fn text_at<'a>(
    binary: &PeFile64<'a, impl ReadRef<'a>>,
    address: u32,
) -> Option<Vec<u8>> {
    let range = offset_of(binary, address)?..binary.data().len().ok()?;
    Some(binary.data().read_bytes_at_until(range, 0).ok()?.to_vec())
}

/// The entries of the import directory. It gives `None` if they lead out of the file.
pub(super) fn descriptors<'a>(
    binary: &PeFile64<'a, impl ReadRef<'a>>,
) -> Option<Vec<ImageImportDescriptor>> {
    let mut descriptors = Vec::new();
    let Some(directory) = binary.data_directory(pe::IMAGE_DIRECTORY_ENTRY_IMPORT) else {
        return Some(descriptors);
    };
    let mut address = directory.virtual_address.get(LE);
    loop {
        let descriptor: ImageImportDescriptor = value_at(binary, address)?;
        if descriptor.name.get(LE) == 0 {
            return Some(descriptors);
        }
        descriptors.push(descriptor);
        address = address.checked_add(size_of_val(&descriptor) as u32)?;
    }
}

/// All that `binary` imports. It gives `None` if that leads out of the file.
pub(super) fn read<'a>(binary: &PeFile64<'a, impl ReadRef<'a>>) -> Option<Vec<Library>> {
    let mut libraries = Vec::new();
    for descriptor in descriptors(binary)? {
        let address_table = descriptor.first_thunk.get(LE);
        let mut address = match descriptor.original_first_thunk.get(LE) {
            0 => address_table,
            lookup_table => lookup_table,
        };
        let mut functions = Vec::new();
        loop {
            let entry = value_at::<U64<LE>>(binary, address)?.get(LE);
            if entry == 0 {
                break;
            }
            functions.push(if entry & pe::IMAGE_ORDINAL_FLAG64 != 0 {
                Function::Ordinal(entry)
            } else {
                Function::Named {
                    hint: value_at::<U16<LE>>(binary, entry as u32)?.get(LE),
                    name: text_at(binary, (entry as u32).checked_add(2)?)?,
                }
            });
            address = address.checked_add(SLOT_SIZE)?;
        }
        libraries.push(Library {
            name: text_at(binary, descriptor.name.get(LE))?,
            address_table,
            functions,
        });
    }
    Some(libraries)
}

/// An import directory with its lookup tables and names. The address tables are not a part of it.
pub(super) struct Directory {
    pub bytes: Vec<u8>,
    /// The size of the descriptors, which come first.
    pub descriptors_size: u64,
    /// The lookup table of the last library. Its address table must start out with these bytes.
    pub last_lookup_table: Vec<u8>,
}

/// The directory of `libraries`, for a place at `address`.
pub(super) fn write(libraries: &[Library], address: u64) -> Directory {
    let descriptors_size = (libraries.len() + 1) * size_of::<ImageImportDescriptor>();
    let mut bytes = vec![0; descriptors_size];
    let mut append = |parts: &[&[u8]], alignment: usize| {
        bytes.resize(bytes.len().next_multiple_of(alignment), 0);
        let start = address + bytes.len() as u64;
        bytes.extend(parts.concat());
        start
    };
    let mut descriptors = Vec::new();
    let mut lookup_table = Vec::new();
    for library in libraries {
        lookup_table.clear();
        for function in &library.functions {
            let entry = match function {
                Function::Ordinal(entry) => *entry,
                Function::Named { hint, name } => append(&[&hint.to_le_bytes(), name, &[0]], 2),
            };
            lookup_table.extend(entry.to_le_bytes());
        }
        lookup_table.extend([0; SLOT_SIZE as usize]);
        let descriptor = ImageImportDescriptor {
            original_first_thunk: U32::new(LE, append(&[&lookup_table], SLOT_SIZE as usize) as u32),
            time_date_stamp: U32::default(),
            forwarder_chain: U32::default(),
            name: U32::new(LE, append(&[&library.name, &[0]], 2) as u32),
            first_thunk: U32::new(LE, library.address_table),
        };
        descriptors.extend(bytes_of(&descriptor));
    }
    bytes[..descriptors.len()].copy_from_slice(&descriptors);
    Directory {
        bytes,
        descriptors_size: descriptors_size as u64,
        last_lookup_table: lookup_table,
    }
}
