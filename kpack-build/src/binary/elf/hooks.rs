//! Where the resolver attaches to a binary: the first slots of `.init_array` and `.fini_array`, which
//! run first and last.

use super::dynamic::Dynamic;
use super::headers::{Headers, Section};
use super::references::{Machine, References};
use crate::binary::reason::Reason;
use crate::binary::region::overlap;
use kpack_format::ReadAt;
use kpack_wire::descriptor::{Descriptor, INIT};
use object::elf::{self, Rela64, Sym64};
use object::pod::Pod;
use object::{LittleEndian as LE, U64};
use std::fs::File;

/// A `.ctors` section with no constructor has only its two end marks.
const EMPTY_CTORS_SIZE: u64 = 16;

#[derive(Debug)]
pub(super) struct Hooks {
    pub init: Slot,
    /// The slot in `.fini_array`. Only a library needs it, since a program is never unloaded.
    pub fini: Option<Slot>,
    pub wrappers: Section,
    pub are_wrappers_writable: bool,
    pub needs_glibc: bool,
}

#[derive(Debug)]
pub(super) struct Slot {
    pub offset: u64,
    /// The address of the function that it holds once loaded.
    pub function: u64,
    /// The RELA entry that fills it in, with its file offset.
    pub relocation: Option<(u64, Rela64<LE>)>,
}

/// The addresses of the two slots, as far as there are any.
pub(super) fn slots(dynamic: &Dynamic) -> [Option<u64>; 2] {
    [
        dynamic.first_slot(elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
        dynamic.first_slot(elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
    ]
}

impl Hooks {
    pub fn find(
        file: &File,
        headers: &Headers,
        machine: Machine,
        dynamic: &Dynamic,
        references: &References,
        wrappers: Option<usize>,
    ) -> Result<Self, Reason> {
        let no = |cause: &str| Reason::NoResolver(cause.to_owned());
        let wrappers = headers.sections[wrappers.ok_or(Reason::NoWrappers)?];
        let flags = headers.segments[headers.load_of(&wrappers).ok_or(Reason::NoWrappers)?]
            .p_flags
            .0;
        let are_wrappers_writable = flags & elf::PF_W.0 != 0;
        let mut relro = headers
            .segments
            .iter()
            .filter(|it| it.p_type == elf::PT_GNU_RELRO);
        if relro.any(|it| overlap(&it.address_range(), &wrappers.address_range())) {
            return Err(no("its wrappers are under RELRO"));
        }
        if !are_wrappers_writable && flags & elf::PF_X.0 != 0 {
            return Err(no("its wrappers lie among its code"));
        }
        if headers
            .find(".ctors")
            .is_some_and(|it| headers.sections[it].sh_size > EMPTY_CTORS_SIZE)
        {
            return Err(no(
                "it has constructors in .ctors, which run before those in .init_array",
            ));
        }
        let slot = |address| Slot::read(file, headers, machine, references, address);
        let [init, fini] = slots(dynamic);
        let init = init.ok_or_else(|| no("it is linked statically, or has no .init_array"))?;
        let init =
            slot(init).ok_or_else(|| no("its first constructor is not a function of its own"))?;
        // A library that can be run too has an interpreter, but only a program has a `DT_DEBUG`.
        let has_interpreter = headers
            .segments
            .iter()
            .any(|it| it.p_type == elf::PT_INTERP);
        let is_library = !(has_interpreter && dynamic.has(elf::DT_DEBUG));
        let libraries = dynamic
            .strings(file, headers, elf::DT_NEEDED)
            .unwrap_or_default();
        Ok(Self {
            init,
            fini: fini.filter(|_| is_library).and_then(slot),
            wrappers,
            are_wrappers_writable,
            needs_glibc: libraries.iter().any(|name| name == "libc.so.6"),
        })
    }
}

impl Slot {
    fn read(
        file: &File,
        headers: &Headers,
        machine: Machine,
        references: &References,
        address: u64,
    ) -> Option<Self> {
        let offset = headers.offset_of(address)?;
        let relocation = references
            .slots
            .iter()
            .rfind(|(_, it)| it.r_offset.get(LE) == address)
            .copied();
        let function = match relocation {
            // RELR, or a fixed address.
            None => read::<U64<LE>>(file, offset)?.get(LE),
            Some((_, rela)) => {
                let base = match rela.r_type(LE, false) {
                    r_type if r_type == machine.relative => 0,
                    r_type if r_type == machine.absolute => {
                        own_function(file, headers, rela.r_sym(LE, false))?
                    }
                    _ => return None,
                };
                base.wrapping_add_signed(rela.r_addend.get(LE))
            }
        };
        let mut code = headers.loads().filter(|it| it.p_flags.0 & elf::PF_X.0 != 0);
        code.any(|it| it.address_range().contains(&function))
            .then_some(Self {
                offset,
                function,
                relocation,
            })
    }
}

/// The address of the dynamic symbol `index`, if it is a function that this binary defines.
fn own_function(file: &File, headers: &Headers, index: u32) -> Option<u64> {
    let table = headers
        .sections
        .iter()
        .find(|it| it.sh_type == elf::SHT_DYNSYM)?;
    let symbol: Sym64<LE> = read(
        file,
        table.sh_offset + u64::from(index) * size_of::<Sym64<LE>>() as u64,
    )?;
    (symbol.st_type() == elf::STT_FUNC && symbol.st_shndx.get(LE) != elf::SHN_UNDEF)
        .then(|| symbol.st_value.get(LE))
}

/// The descriptor of the resolver that is attached. The rewrite stores its address in the slot whatever
/// the relocation, so this needs no section header.
pub(super) fn attached(file: &File, headers: &Headers, dynamic: &Dynamic) -> Option<Descriptor> {
    let function: U64<LE> = read(file, headers.offset_of(slots(dynamic)[0]?)?)?;
    let address = function.get(LE).checked_sub(INIT)?;
    let words: [U64<LE>; 9] = read(file, headers.offset_of(address)?)?;
    Descriptor::from_words(words.map(|word| word.get(LE))).filter(|it| it.address == address)
}

fn read<T: Pod>(file: &File, offset: u64) -> Option<T> {
    let mut bytes = vec![0; size_of::<T>()];
    file.fill_at(&mut bytes, offset).ok()?;
    Some(*object::pod::from_bytes(&bytes).ok()?.0)
}
