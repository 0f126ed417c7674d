//! What the resolver learns of its process, from the auxiliary vector and the dynamic loader's lists.

use super::sys;
use crate::loaded::Arena;
use crate::loaded::search::LoadedName;
use core::{ptr, slice};
use kpack_wire::text::{number, take_until};

const AT_PHDR: usize = 3;
const AT_PHNUM: usize = 5;
const AT_PAGESZ: usize = 6;
const AT_SECURE: usize = 23;
const AT_EXECFN: usize = 31;
const PT_DYNAMIC: u32 = 2;
const PT_PHDR: u32 = 6;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_DEBUG: usize = 21;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const STT_FUNC: u8 = 2;

/// Nothing is mapped below this address, and every `AT_` type is smaller.
const LOWEST_ADDRESS: usize = 4096;
/// A multiple of every page size of these machines.
const LARGEST_PAGE: usize = 64 << 10;
/// The hash of `getenv` in a `DT_GNU_HASH` table.
const GETENV_HASH: u32 = 0xff87_60ae;

/// The first two arguments that glibc gives each constructor.
#[derive(Clone, Copy, Debug)]
pub struct Arguments {
    /// The number of the program's arguments.
    pub argc: usize,
    /// Their array, on the stack that the program started with.
    pub argv: *const usize,
}

/// A list of types and values that ends with the type 0: the auxiliary vector, or a dynamic section.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Tags(*const [usize; 2]);

#[repr(C)]
struct ProgramHeader {
    p_type: u32,
    p_flags: u32,
    p_offset: usize,
    p_vaddr: usize,
    p_paddr: usize,
    p_filesz: usize,
    p_memsz: usize,
    p_align: usize,
}

#[repr(C)]
struct Symbol {
    st_name: u32,
    st_info: u8,
    st_other: u8,
    st_shndx: u16,
    st_value: usize,
    st_size: usize,
}

/// `struct r_debug_extended`, which the dynamic loader keeps for debuggers.
#[repr(C)]
struct RDebug {
    r_version: i32,
    r_map: *const LinkMap,
    r_brk: usize,
    r_state: i32,
    r_ldbase: usize,
    /// The next namespace of `dlmopen`. Version 1 lacks this field.
    r_next: *const RDebug,
}

#[repr(C)]
struct LinkMap {
    l_addr: usize,
    l_name: *const u8,
    l_ld: Tags,
    l_next: *const LinkMap,
}

type Getenv = unsafe extern "C" fn(*const u8) -> *const u8;

pub struct Process<'a> {
    pub arena: &'a Arena,
    auxv: Tags,
    program_bias: Option<usize>,
    r_debug: *const RDebug,
    getenv: Option<Getenv>,
}

impl Tags {
    /// # Safety
    ///
    /// The list must be null, or readable to its end.
    unsafe fn get(self, tag: usize) -> Option<usize> {
        let mut entry = self.0;
        // SAFETY: the caller's promise.
        unsafe {
            loop {
                match *entry.as_ref()? {
                    [0, _] => return None,
                    [other, value] if other == tag => return Some(value),
                    _ => entry = entry.add(1),
                }
            }
        }
    }
}

impl Arguments {
    /// The environment's array follows that of the arguments, and the auxiliary vector follows that. Unlike
    /// `/proc/self/auxv`, this one describes the program under proot and `ld.so PROGRAM` too.
    ///
    /// # Safety
    ///
    /// The arguments must be glibc's.
    unsafe fn auxv(self) -> Tags {
        // SAFETY: the caller's promise.
        unsafe {
            let mut word = self.argv.add(self.argc);
            // `unsetenv` leaves more than one null at the end of the environment.
            while !(1..LOWEST_ADDRESS).contains(&*word) {
                word = word.add(1);
            }
            Tags(word.cast())
        }
    }
}

impl<'a> Process<'a> {
    /// # Safety
    ///
    /// Any `arguments` must be glibc's, and the caller must be a constructor. The dynamic loader then either
    /// holds its lock, or has not yet finished with the libraries that it never unloads.
    pub unsafe fn new(arena: &'a Arena, arguments: Option<Arguments>) -> Self {
        let auxv = match arguments {
            // SAFETY: the caller's promise.
            Some(arguments) => unsafe { arguments.auxv() },
            None => match sys::read_all(arena, b"/proc/thread-self/auxv") {
                Ok(bytes) => Tags(bytes.as_ptr().cast()),
                Err(_) => Tags(ptr::null()),
            },
        };
        let mut process = Self {
            arena,
            auxv,
            program_bias: None,
            r_debug: ptr::null(),
            getenv: None,
        };
        process.find_lists();
        if process.trusts_user() {
            process.getenv = process.find_getenv();
        }
        process
    }

    fn find_getenv(&self) -> Option<Getenv> {
        let mut objects = self.objects();
        // A program's own `getenv`, such as bash's, may not work before its `main`.
        let _program = objects.next()?;
        objects.find_map(LinkMap::getenv)
    }

    fn aux(&self, tag: usize) -> Option<usize> {
        // SAFETY: `new` has found a whole vector, or none.
        unsafe { self.auxv.get(tag) }
    }

    fn find_lists(&mut self) -> Option<()> {
        let headers = self.aux(AT_PHDR)?;
        // SAFETY: the program's headers and its dynamic section are mapped.
        unsafe {
            let table = slice::from_raw_parts(headers as *const ProgramHeader, self.aux(AT_PHNUM)?);
            let bias = headers.wrapping_sub(segment_address(table, PT_PHDR)?);
            self.program_bias = Some(bias);
            let dynamic = Tags(bias.wrapping_add(segment_address(table, PT_DYNAMIC)?) as *const _);
            self.r_debug = dynamic.get(DT_DEBUG)? as *const RDebug;
        }
        Some(())
    }

    fn objects(&self) -> Objects<'a> {
        Objects {
            next_namespace: self.r_debug,
            last: None,
        }
    }

    pub fn page_size(&self) -> usize {
        if cfg!(target_arch = "x86_64") {
            return 4096;
        }
        self.aux(AT_PAGESZ).unwrap_or(LARGEST_PAGE)
    }

    /// A mapping of a file starts at a multiple of this, in memory and in the file.
    pub fn mapping_unit(&self) -> usize {
        self.page_size()
    }

    /// Says `line`, which is about a GPU that the machine has.
    pub fn hint(&self, _gpu: &[u8], line: &[&[u8]]) {
        sys::warn(line);
    }

    /// Whether the user may choose which files are read. In a setuid program they may not.
    fn trusts_user(&self) -> bool {
        self.aux(AT_SECURE) == Some(0)
    }

    /// The variable whose name is `start` and then `end`, unless it is empty or the user is not trusted.
    ///
    /// It comes from `getenv`, since a program may have set it. The array that glibc gives a constructor is
    /// of no use: an earlier constructor's `setenv` may have freed it.
    pub fn variable(&self, start: &[u8], end: &[u8]) -> Option<&'a [u8]> {
        let getenv = self.getenv?;
        let name = self.arena.join(&[start, end])?;
        // SAFETY: a zero follows the name, and `getenv` gives null or a C string.
        let value = unsafe { text_at(getenv(name.as_ptr())) }?;
        if value.is_empty() {
            return None;
        }
        Some(value)
    }

    /// The name of the binary with this load `bias`.
    pub fn loaded_name(&self, bias: usize) -> Option<LoadedName<'a>> {
        // SAFETY: both names are null or C strings.
        unsafe {
            if self.program_bias != Some(bias) {
                let library = self.objects().find(|object| object.l_addr == bias)?;
                text_at(library.l_name).map(LoadedName::Library)
            } else if self.trusts_user() {
                text_at(self.aux(AT_EXECFN)? as *const u8).map(LoadedName::Program)
            } else {
                None
            }
        }
    }

    /// The real path of the file that is mapped at `address`. This is slow in a process with many mappings.
    pub fn mapped_path(&self, address: usize) -> Option<&'a [u8]> {
        // `/proc/self` has no mappings once the main thread has ended.
        let mut lines = sys::read_all(self.arena, b"/proc/thread-self/maps").ok()?;
        while !lines.is_empty() {
            let mut line = take_until(&mut lines, b'\n');
            let start = number(take_until(&mut line, b'-'), 16)?;
            let end = number(take_until(&mut line, b' '), 16)?;
            if (start..end).contains(&(address as u64)) {
                // Only the path, which comes last, has a slash.
                let slash = line.iter().position(|&byte| byte == b'/')?;
                return line.get(slash..);
            }
        }
        None
    }
}

fn segment_address(table: &[ProgramHeader], p_type: u32) -> Option<usize> {
    let header = table.iter().find(|header| header.p_type == p_type)?;
    Some(header.p_vaddr)
}

/// The program, and then its libraries in the order in which they were loaded.
struct Objects<'a> {
    next_namespace: *const RDebug,
    last: Option<&'a LinkMap>,
}

impl<'a> Iterator for Objects<'a> {
    type Item = &'a LinkMap;

    fn next(&mut self) -> Option<&'a LinkMap> {
        let mut object = match self.last {
            Some(last) => last.l_next,
            None => ptr::null(),
        };
        // SAFETY: `Process::new` has the promise that the lists do not change up to the resolver's own binary.
        unsafe {
            while object.is_null() && !self.next_namespace.is_null() {
                let namespace = self.next_namespace;
                object = (*namespace).r_map;
                let has_next = (*namespace).r_version > 1;
                self.next_namespace = if has_next {
                    (*namespace).r_next
                } else {
                    ptr::null()
                };
            }
            self.last = object.as_ref();
        }
        self.last
    }
}

impl LinkMap {
    /// The address of one of its dynamic tables. glibc adds the bias to most such entries and musl to none, and
    /// either way the table lies near the dynamic section.
    fn table(&self, tag: usize) -> Option<usize> {
        // SAFETY: a loaded object's dynamic section is mapped.
        let stored = unsafe { self.l_ld.get(tag) }?;
        let biased = stored.wrapping_add(self.l_addr);
        let dynamic = self.l_ld.0 as usize;
        Some(if stored.abs_diff(dynamic) < biased.abs_diff(dynamic) {
            stored
        } else {
            biased
        })
    }

    /// Its function `getenv`, if it defines one.
    fn getenv(&self) -> Option<Getenv> {
        let header = self.table(DT_GNU_HASH)? as *const [u32; 4];
        let symbols = self.table(DT_SYMTAB)? as *const Symbol;
        let strings = self.table(DT_STRTAB)? as *const u8;
        // SAFETY: the dynamic loader looks symbols up in the same tables, in the same way.
        unsafe {
            let [bucket_count, first_symbol, bloom_size, _] = *header;
            let buckets = header
                .add(1)
                .cast::<usize>()
                .add(bloom_size as usize)
                .cast::<u32>();
            let chains = buckets.add(bucket_count as usize);
            let mut index = *buckets.add(GETENV_HASH.checked_rem(bucket_count)? as usize);
            while index != 0 {
                let symbol = &*symbols.add(index as usize);
                let is_function = symbol.st_info & 0xf == STT_FUNC && symbol.st_shndx != 0;
                if is_function && text_at(strings.add(symbol.st_name as usize))? == b"getenv" {
                    let address = self.l_addr.wrapping_add(symbol.st_value);
                    return Some(core::mem::transmute::<usize, Getenv>(address));
                }
                // The lowest bit marks the end of a chain.
                let chain_word = *chains.add(index.checked_sub(first_symbol)? as usize);
                if chain_word & 1 == 1 {
                    break;
                }
                index += 1;
            }
        }
        None
    }
}

/// # Safety
///
/// `start` must be null or a C string.
unsafe fn text_at<'a>(start: *const u8) -> Option<&'a [u8]> {
    if start.is_null() {
        return None;
    }
    let mut length = 0;
    // SAFETY: the caller's promise. A volatile read keeps the compiler from calling `strlen`.
    unsafe {
        while start.add(length).read_volatile() != 0 {
            length += 1;
        }
        Some(slice::from_raw_parts(start, length))
    }
}
