//! Entries for the GPUs that a bundle has no code for.
//!
//! HIP stops at the first GPU for which a bundle has no entry, and the GPUs after that one get nothing. A
//! placeholder lets HIP go on. It is an ELF file that HIP accepts and that no GPU can load, so a launch on its
//! GPU returns an error, as it does with no entry. The code object of an empty source file would make HIP abort.

use super::resolve::GpuKind;
use crate::catalog::Bundle;
use kpack_wire::bundle::{Output, processor_of};
use kpack_wire::verdict::processors_for;

/// What comes before the processor in a placeholder's entry ID.
pub const ID_PREFIX: &[u8] = b"hipv4-amdgcn-amd-amdhsa--";

const EHDR_SIZE: u64 = 64;
const PHDR_SIZE: u64 = 56;
const SHDR_SIZE: u64 = 64;
const SYM_SIZE: u64 = 24;
/// A 64-bit little-endian file for ELFOSABI_AMDGPU_HSA, in code object version 4.
const E_IDENT: &[u8; 16] = b"\x7fELF\x02\x01\x01\x40\x02\0\0\0\0\0\0\0";
const ET_DYN: u64 = 3;
const EM_AMDGPU: u64 = 224;
const SHT_SYMTAB: u64 = 2;
const SHT_STRTAB: u64 = 3;

/// HIP looks for these three sections.
const NAMES: &[u8; 32] = b"\0.shstrtab\0.strtab\0.symtab\0\0\0\0\0\0";
const NAMES_OFFSET: u64 = EHDR_SIZE;
const SYMBOLS_OFFSET: u64 = NAMES_OFFSET + NAMES.len() as u64;
const SECTIONS_OFFSET: u64 = SYMBOLS_OFFSET + SYM_SIZE;
const SECTION_COUNT: u64 = 4;

/// The size of what [`write`] writes.
pub const SIZE: u64 = SECTIONS_OFFSET + SECTION_COUNT * SHDR_SIZE;

/// The rest of the ELF header, as little-endian words.
const WORDS_AFTER_IDENT: [u64; 6] = [
    ET_DYN | EM_AMDGPU << 16 | 1 << 32,
    // `e_entry` and `e_phoff`.
    0,
    0,
    SECTIONS_OFFSET,
    // `e_flags` names no processor.
    EHDR_SIZE << 32 | PHDR_SIZE << 48,
    SHDR_SIZE << 16 | SECTION_COUNT << 32 | 1 << 48,
];

/// A section header, as words.
const fn section(sh_name: u64, sh_type: u64, sh_offset: u64, sh_size: u64) -> [u64; 8] {
    let mut sh_link = 0;
    let mut sh_info = 0;
    let mut sh_entsize = 0;
    if sh_type == SHT_SYMTAB {
        // Its names are in section 2, and its one symbol is local.
        sh_link = 2;
        sh_info = 1;
        sh_entsize = SYM_SIZE;
    }
    [
        sh_name | sh_type << 32,
        0,
        0,
        sh_offset,
        sh_size,
        sh_link | sh_info << 32,
        1,
        sh_entsize,
    ]
}

const SECTIONS: [[u64; 8]; SECTION_COUNT as usize] = [
    [0; 8],
    section(1, SHT_STRTAB, NAMES_OFFSET, NAMES.len() as u64),
    section(11, SHT_STRTAB, NAMES_OFFSET, 1),
    section(19, SHT_SYMTAB, SYMBOLS_OFFSET, SYM_SIZE),
];

/// Writes one placeholder's file.
pub fn write(output: &mut impl Output) {
    output.write(E_IDENT);
    for &word in &WORDS_AFTER_IDENT {
        output.write_number(word, 8);
    }
    output.write(NAMES);
    output.write(&[0; SYM_SIZE as usize]);
    for &word in SECTIONS.as_flattened() {
        output.write_number(word, 8);
    }
}

/// Those of `gpus` that need a placeholder in `bundle`: the ones without code, if another has code.
pub fn needed<'a>(bundle: &Bundle<'_>, gpus: &[GpuKind<'a>]) -> impl Iterator<Item = &'a [u8]> {
    let another_has_code = gpus.len() > 1 && gpus.iter().any(|gpu| has_code(bundle, gpu));
    let candidates = if another_has_code { gpus } else { &[] };
    candidates
        .iter()
        .filter(|gpu| !has_code(bundle, gpu))
        .map(|gpu| gpu.name)
}

fn has_code(bundle: &Bundle<'_>, gpu: &GpuKind<'_>) -> bool {
    let [own, generic, spirv] = processors_for(gpu.name);
    for object in bundle.objects {
        let processor = processor_of(object.id);
        // HIP 6.4 and 7.0 find no SPIR-V in a compressed bundle, so that cannot stand in for a missing package.
        let takes_spirv = !(gpu.lacks_package && object.place.is_zstd);
        if processor == own || processor == generic || (processor == spirv && takes_spirv) {
            return true;
        }
    }
    false
}
