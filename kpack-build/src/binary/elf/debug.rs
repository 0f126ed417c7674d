//! Takes the debug sections out of a GPU code object.
//!
//! What is loaded keeps its bytes and offsets. `.symtab` stays too: ROCr crashes without it.

use super::headers::{Headers, Section};
use object::elf::{self, Sym64};
use object::pod::{bytes_of, bytes_of_slice, slice_from_all_bytes_mut};
use object::{LittleEndian as LE, ReadRef, U16, U64};
use std::borrow::Cow;

/// A linked code object, and for each of its sections whether it is debug data.
fn parse<'a>(data: impl ReadRef<'a>) -> Option<(Headers, Vec<bool>)> {
    let headers = Headers::parse(data)
        .ok()
        .filter(|it| it.file.e_type.get(LE) == elf::ET_DYN)?;
    headers.check_bounds(data.len().ok()?).ok()?;
    let is_debug = |section: &Section| {
        let name = headers.name(section);
        !section.is_allocated()
            && [".debug_", ".zdebug_", ".rela.debug_"]
                .iter()
                .any(|it| name.starts_with(it.as_bytes()))
    };
    let marks = headers.sections.iter().map(is_debug).collect();
    Some((headers, marks))
}

/// The bytes of debug data in a code object. It reads only the headers.
pub(crate) fn debug_size<'a>(code: impl ReadRef<'a>) -> u64 {
    let Some((headers, marks)) = parse(code) else {
        return 0;
    };
    headers
        .sections
        .iter()
        .zip(marks)
        .filter(|it| it.1)
        .map(|it| it.0.file_size())
        .sum()
}

/// The code object without its debug sections. Anything else, such as SPIR-V, stays as it is.
pub(crate) fn strip(code: &[u8]) -> Cow<'_, [u8]> {
    parse(code)
        .and_then(|(headers, marks)| remove(code, headers, &marks))
        .map_or(Cow::Borrowed(code), Cow::Owned)
}

fn remove(code: &[u8], mut headers: Headers, marks: &[bool]) -> Option<Vec<u8>> {
    let (first, loaded_end) = (marks.iter().position(|&it| it)?, headers.loaded_end());
    // `.dynsym` is loaded, and has the indices of loaded sections. Linkers put those first.
    if headers.sections[first..].iter().any(Section::is_allocated)
        || marks.len() >= usize::from(elf::SHN_LORESERVE)
    {
        return None;
    }
    let kept_before: Vec<u32> = marks
        .iter()
        .scan(0, |count, &is_debug| {
            Some(std::mem::replace(count, *count + u32::from(!is_debug)))
        })
        .collect();
    let new_index = |index: usize| kept_before.get(index).copied().filter(|_| !marks[index]);

    let (mut new, mut sections) = (code.get(..loaded_end as usize)?.to_vec(), Vec::new());
    for (mut section, _) in headers
        .sections
        .iter()
        .copied()
        .zip(marks)
        .filter(|it| !it.1)
    {
        if section.sh_offset >= loaded_end && !section.is_allocated() {
            let (contents, start) = (
                section.file_range(),
                new.len()
                    .next_multiple_of(section.sh_addralign.clamp(1, 4096) as usize),
            );
            new.resize(start, 0);
            new.extend(code.get(contents.start as usize..contents.end as usize)?);
            section.sh_offset = start as u64;
            if section.sh_type == elf::SHT_SYMTAB {
                for symbol in slice_from_all_bytes_mut::<Sym64<LE>>(&mut new[start..]).ok()? {
                    let index = usize::from(symbol.st_shndx.get(LE).0);
                    if index < marks.len() {
                        symbol.st_shndx.set(
                            LE,
                            new_index(index)
                                .map_or(elf::SHN_ABS, |it| elf::SymbolSection(it as u16)),
                        );
                    }
                }
            }
        }
        section.sh_link = new_index(section.sh_link as usize).unwrap_or(0);
        if section.has_flag(elf::SHF_INFO_LINK) {
            section.sh_info = new_index(section.sh_info as usize).unwrap_or(0);
        }
        sections.push(section.encode());
    }
    new.resize(new.len().next_multiple_of(8), 0);
    headers.file.e_shoff = U64::new(LE, new.len() as u64);
    headers.file.e_shnum = U16::new(LE, sections.len() as u16);
    headers
        .file
        .e_shstrndx
        .set(LE, elf::SymbolSection(new_index(headers.shstrndx)? as u16));
    new.extend(bytes_of_slice(&sections));
    new.get_mut(..size_of_val(&headers.file))?
        .copy_from_slice(bytes_of(&headers.file));
    Some(new)
}
