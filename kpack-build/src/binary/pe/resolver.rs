//! Puts the resolver into a PE, as its new entry point.

use super::editor::{Editor, NewSection};
use super::hooks::{GuardTable, Hooks};
use super::image::PeImage;
use super::imports::{self, Library, SLOT_SIZE};
use crate::binary::reason::Reason;
use crate::binary::runtime::ResolverAge;
use kpack_format::ReadAt;
use kpack_wire::descriptor::{Descriptor, INIT, LAUNCH, MAGIC, PROGRAM, READ_ONLY_WRAPPERS};
use object::pe::{self, SectionFlags};
use object::read::pe::PeFile64;
use object::{LittleEndian as LE, Object, ObjectSection};
use std::fs::File;
use std::ops::Range;
use std::sync::LazyLock;

const CODE_SECTION: &[u8; 8] = b".kpackrs";
const IMPORT_SECTION: &[u8; 8] = b".kpackim";
const GUARD_SECTION: &[u8; 8] = b".kpackcf";
/// GNU's tools take the section with this name for the exception table.
const EXCEPTION_SECTION: &[u8; 8] = b".pdata\0\0";

const READ_ONLY: u32 = pe::IMAGE_SCN_CNT_INITIALIZED_DATA.0 | pe::IMAGE_SCN_MEM_READ.0;
const WRITABLE: u32 = READ_ONLY | pe::IMAGE_SCN_MEM_WRITE.0;
const EXECUTABLE: u32 =
    pe::IMAGE_SCN_CNT_CODE.0 | pe::IMAGE_SCN_MEM_READ.0 | pe::IMAGE_SCN_MEM_EXECUTE.0;

/// The parts of the resolver's image. Its addresses count from the start of its code.
struct Parts {
    /// The descriptor, the code, its constants and its unwind data.
    code: &'static [u8],
    /// Its variables and its import address table, which follow the code on the next page.
    data: Vec<u8>,
    kernel32: Library,
    /// The words of its exception table, each of which is an address.
    exception_table: Vec<u32>,
}

static PARTS: LazyLock<Parts> = LazyLock::new(|| {
    Parts::of(include_bytes!("../../../resolver-images/windows.bin"))
        .expect("resolver/build.sh makes these parts")
});

impl Parts {
    fn of(image: &'static [u8]) -> Option<Self> {
        let binary = PeFile64::parse(image).ok()?;
        let [code, data, exceptions] =
            [".text", ".data", ".pdata"].map(|name| binary.section_by_name(name));
        let (code, data) = (code?, data?);
        let start = code.pe_section().virtual_address.get(LE);
        let mut data_bytes = data.data().ok()?.to_vec();
        data_bytes.resize(
            (data.size() as usize).next_multiple_of(SLOT_SIZE as usize),
            0,
        );
        let mut kernel32 = imports::read(&binary)?.pop()?;
        kernel32.address_table -= start;
        let (words, _) = exceptions?.data().ok()?.as_chunks();
        let is_expected = binary.entry() == code.address() + INIT
            && data.address() == (code.address() + code.size()).next_multiple_of(4096);
        is_expected.then_some(Self {
            code: code.data().ok()?,
            data: data_bytes,
            kernel32,
            exception_table: words
                .iter()
                .map(|word| u32::from_le_bytes(*word) - start)
                .collect(),
        })
    }
}

fn section(name: &[u8; 8], flags: u32, copy: Range<u64>, bytes: Vec<u8>) -> NewSection {
    NewSection {
        name: *name,
        flags: SectionFlags(flags),
        copy,
        bytes,
        room: 0,
    }
}

impl PeImage {
    /// The descriptor of the resolver that is the entry point, and whether that is ours.
    pub(super) fn attached(&self, file: &File) -> Option<(Descriptor, ResolverAge)> {
        let entry_point = self
            .nt_headers
            .optional_header
            .address_of_entry_point
            .get(LE);
        let address = entry_point.checked_sub(INIT as u32)?;
        let offset = self.file_range(address, INIT)?.start;
        let mut words = [[0; 8]; 9];
        file.fill_at(words.as_flattened_mut(), offset).ok()?;
        let descriptor = Descriptor::from_words(words.map(u64::from_le_bytes))?;
        let ours = &PARTS.code[INIT as usize..];
        let mut theirs = vec![0; ours.len()];
        if file.fill_at(&mut theirs, offset + INIT).is_ok() && theirs == ours {
            Some((descriptor, ResolverAge::Current))
        } else {
            Some((descriptor, ResolverAge::Other))
        }
    }

    /// Adds the resolver's sections, and makes it the entry point.
    pub(super) fn attach(&self, editor: &mut Editor<'_>, marker_size: u64) -> Result<(), Reason> {
        let hooks = self.hooks.as_ref().map_err(Reason::clone)?;
        let address = editor.next_address();
        let words = self
            .descriptor(hooks, address, marker_size)
            .to_words()
            .map(u64::to_le_bytes);
        let mut code = PARTS.code.to_vec();
        code[..size_of::<Descriptor>()].copy_from_slice(words.as_flattened());
        editor.add(section(CODE_SECTION, EXECUTABLE, 0..0, code));
        let header = &mut editor.nt_headers.optional_header;
        header
            .address_of_entry_point
            .set(LE, (address + INIT) as u32);

        add_imports(editor, hooks, address);
        add_exception_table(editor, hooks, address);
        if let Some(table) = &hooks.guard_table {
            add_guard_table(editor, table, address, self.image_base());
        }
        editor
            .check()
            .map_err(|cause| Reason::NoResolver(cause.into()))
    }

    fn descriptor(&self, hooks: &Hooks, address: u64, marker_size: u64) -> Descriptor {
        let (wrappers, wrappers_size) = hooks.wrappers.pe_address_range();
        let entry_point = self
            .nt_headers
            .optional_header
            .address_of_entry_point
            .get(LE);
        let mut flags = 0;
        if self.nt_headers.file_header.characteristics.get(LE).0 & pe::IMAGE_FILE_DLL.0 == 0 {
            flags |= PROGRAM;
        }
        if hooks.wrappers.characteristics.get(LE).0 & pe::IMAGE_SCN_MEM_WRITE.0 == 0 {
            flags |= READ_ONLY_WRAPPERS;
        }
        Descriptor {
            magic: MAGIC,
            address,
            marker: self.sections[self.section].virtual_address.get(LE).into(),
            marker_size,
            wrappers: wrappers.into(),
            wrappers_size: wrappers_size.into(),
            // An earlier resolver knows which entry point it has displaced.
            init: self
                .resolver
                .map_or(entry_point.into(), |earlier| earlier.init),
            fini: hooks.launch_slot().unwrap_or(0),
            flags,
        }
    }
}

/// Adds the resolver's data, and an import directory with the binary's imports and its own. The section is writable,
/// since Windows unprotects only the binary's old address table while it fills them in.
fn add_imports(editor: &mut Editor<'_>, hooks: &Hooks, code_address: u64) {
    let data_address = editor.next_address();
    let address_table = code_address + u64::from(PARTS.kernel32.address_table);
    let mut libraries = hooks.imports.clone();
    libraries.push(Library {
        address_table: address_table as u32,
        ..PARTS.kernel32.clone()
    });
    let directory_address = data_address + PARTS.data.len() as u64;
    let directory = imports::write(&libraries, directory_address);
    let mut bytes = [PARTS.data.as_slice(), &directory.bytes].concat();
    let slots = &mut bytes[(address_table - data_address) as usize..];
    slots[..directory.last_lookup_table.len()].copy_from_slice(&directory.last_lookup_table);
    editor.add(section(IMPORT_SECTION, WRITABLE, 0..0, bytes));
    editor.set_directory(
        pe::IMAGE_DIRECTORY_ENTRY_IMPORT,
        directory_address,
        directory.descriptors_size,
    );
}

/// Adds a copy of the exception table with the resolver's functions. It stays sorted, since they lie above all others.
fn add_exception_table(editor: &mut Editor<'_>, hooks: &Hooks, code_address: u64) {
    let mut entries = Vec::new();
    for &word in &PARTS.exception_table {
        entries.extend(((code_address + u64::from(word)) as u32).to_le_bytes());
    }
    let table = section(
        EXCEPTION_SECTION,
        READ_ONLY,
        hooks.exception_table.clone(),
        entries,
    );
    let size = table.size();
    let address = editor.add(table);
    editor.set_directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION, address, size);
}

/// Adds a copy of the table of call targets with the resolver's two. The pointer to it keeps its base relocation.
fn add_guard_table(editor: &mut Editor<'_>, old: &GuardTable, code_address: u64, image_base: u64) {
    let mut entries = Vec::new();
    for target in [INIT, LAUNCH] {
        let mut entry = ((code_address + target) as u32).to_le_bytes().to_vec();
        entry.resize(old.entry_size as usize, 0);
        entries.extend(entry);
    }
    let table = section(GUARD_SECTION, READ_ONLY, old.entries.clone(), entries);
    let count = table.size() / old.entry_size;
    let address = image_base + editor.add(table);
    editor.patch(old.fields, [address, count].map(u64::to_le_bytes).concat());
}
