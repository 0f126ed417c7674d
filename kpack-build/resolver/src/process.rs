//! What the resolver learns of its process, from `/proc` and from the dynamic loader's lists.

use crate::arena::Arena;
use kpack_wire::text::{number, split_after_last, take_until};

const AT_PHDR: usize = 3;
const AT_PHNUM: usize = 5;
const AT_PAGESZ: usize = 6;
const AT_SECURE: usize = 23;
const AT_EXECFN: usize = 31;
const PT_DYNAMIC: u32 = 2;
const PT_PHDR: u32 = 6;
const DT_DEBUG: usize = 21;

/// A multiple of every page size of these machines.
const LARGEST_PAGE: usize = 64 << 10;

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

/// The start of `struct r_debug`, which the dynamic loader keeps for debuggers.
#[repr(C)]
struct RDebug {
    r_version: i32,
    r_map: *const LinkMap,
}

#[repr(C)]
struct LinkMap {
    l_addr: usize,
    l_name: *const u8,
    l_ld: usize,
    l_next: *const LinkMap,
}

/// A file that cannot be read counts as empty.
pub struct Process<'a> {
    auxv: &'a [u8],
}

/// What `/proc/self/maps` says.
#[derive(Default)]
pub struct Maps<'a> {
    /// The real path of the binary.
    pub binary: Option<&'a [u8]>,
    /// Whether AMD's loader, or ours, is in the process.
    pub has_kpack: bool,
}

impl<'a> Maps<'a> {
    /// The binary is the file that is mapped at `address`.
    pub fn read(arena: &'a Arena, address: usize) -> Self {
        let (mut lines, mut maps) =
            (arena.read(b"/proc/self/maps").unwrap_or_default(), Self::default());
        while !lines.is_empty() {
            let mut line = take_until(&mut lines, b'\n');
            let mut hex = |end| number(take_until(&mut line, end), 16).unwrap_or(0) as usize;
            if (hex(b'-')..hex(b' ')).contains(&address) {
                // Only the path, which comes last, has a slash.
                maps.binary =
                    line.iter().position(|&byte| byte == b'/').and_then(|at| line.get(at..));
            }
            // auditwheel adds a hash to its name.
            maps.has_kpack |= split_after_last(line, b'/').1.starts_with(b"librocm_kpack");
        }
        maps
    }
}

impl<'a> Process<'a> {
    pub fn new(arena: &'a Arena) -> Self {
        Self { auxv: arena.read(b"/proc/self/auxv").unwrap_or_default() }
    }

    fn aux(&self, wanted: usize) -> Option<usize> {
        let pairs: &[[[u8; 8]; 2]] = self.auxv.as_chunks().0.as_chunks().0;
        pairs
            .iter()
            .find(|pair| usize::from_le_bytes(pair[0]) == wanted)
            .map(|pair| usize::from_le_bytes(pair[1]))
    }

    pub fn page_size(&self) -> usize {
        let known = if cfg!(target_arch = "x86_64") { Some(4096) } else { self.aux(AT_PAGESZ) };
        known.unwrap_or(LARGEST_PAGE)
    }

    /// Whether the environment may choose which files are read. In a setuid program it may not.
    pub fn trusts_user(&self) -> bool {
        self.aux(AT_SECURE) == Some(0)
    }

    /// The name under which the binary with this load `bias` was opened. It may be a symlink's.
    pub fn loaded_name(&self, bias: usize) -> Option<&[u8]> {
        let (headers, count) =
            (self.aux(AT_PHDR).filter(|_| self.trusts_user())?, self.aux(AT_PHNUM)?);
        // SAFETY: the kernel and the dynamic loader have made all that these pointers lead to. The
        // loader runs constructors under its lock, so its list does not change meanwhile.
        unsafe {
            let table = core::slice::from_raw_parts(headers as *const ProgramHeader, count);
            let address = |p_type| table.iter().find(|it| it.p_type == p_type).map(|it| it.p_vaddr);
            let program_bias = headers.wrapping_sub(address(PT_PHDR)?);
            if program_bias == bias {
                return text_at(self.aux(AT_EXECFN)? as *const u8);
            }
            let mut entry = program_bias.wrapping_add(address(PT_DYNAMIC)?) as *const [usize; 2];
            while (*entry)[0] != DT_DEBUG {
                entry = ((*entry)[0] != 0).then(|| entry.add(1))?;
            }
            let mut object = ((*entry)[1] as *const RDebug).as_ref()?.r_map.as_ref()?;
            while object.l_addr != bias {
                object = object.l_next.as_ref()?;
            }
            text_at(object.l_name)
        }
    }
}

/// # Safety
///
/// `start` must be null or a C string.
unsafe fn text_at<'a>(start: *const u8) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise. A volatile read keeps the compiler from calling `strlen`.
    unsafe {
        start.as_ref()?;
        Some(core::slice::from_raw_parts(
            start,
            (0..usize::MAX).find(|&at| start.add(at).read_volatile() == 0)?,
        ))
    }
}
