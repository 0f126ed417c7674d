//! What the resolver learns of its process, and how it speaks to the user.

use super::hints::{self, Arguments};
use super::kernel32::*;
use super::memory::GRANULARITY;
use super::text::{ask, plain_path, wide};
use crate::loaded::resolve::GpuKind;
use crate::loaded::search::LoadedName;
use crate::loaded::{Arena, Catalog};
use kpack_wire::processor::{SPIRV, known};
use kpack_wire::verdict::Verdict;

pub struct Process<'a> {
    pub arena: &'a Arena,
    arguments: Option<Arguments>,
}

impl<'a> Process<'a> {
    /// # Safety
    ///
    /// Any `arguments` must be true of the binary whose entry point is the caller.
    pub unsafe fn new(arena: &'a Arena, arguments: Option<Arguments>) -> Self {
        Self { arena, arguments }
    }

    pub fn page_size(&self) -> usize {
        4096
    }

    /// A view of a file starts at a multiple of this, in memory and in the file.
    pub fn mapping_unit(&self) -> usize {
        GRANULARITY
    }

    /// Keeps `line` until HIP can tell whether the machine has this `gpu`.
    pub fn hint(&self, gpu: &[u8], line: &[&[u8]]) {
        if let Some(arguments) = self.arguments {
            // SAFETY: `new` has the caller's promise.
            unsafe { hints::keep(arguments, gpu, line) };
        }
    }

    /// The variable whose name is `start` and then `end`, unless it is empty.
    pub fn variable(&self, start: &[u8], end: &[u8]) -> Option<&'a [u8]> {
        let name = wide(self.arena, &[start, end])?.as_ptr();
        // SAFETY: a zero follows the name, and it writes only the buffer.
        ask(self.arena, |buffer, capacity| unsafe {
            GetEnvironmentVariableW(name, buffer, capacity)
        })
    }

    /// The full path of the module at this `base` address.
    pub fn loaded_name(&self, base: usize) -> Option<LoadedName<'a>> {
        // SAFETY: it writes only the buffer.
        let path = ask(self.arena, |buffer, capacity| unsafe {
            GetModuleFileNameW(base, buffer, capacity)
        })?;
        plain_path(self.arena, path).map(LoadedName::Library)
    }

    /// Windows has no better path than the [`loaded_name`](Self::loaded_name).
    pub fn mapped_path(&self, _address: usize) -> Option<&'a [u8]> {
        None
    }
}

/// Each kind of GPU that the binary was built for, once. Only HIP knows which of them the machine has, and an entry
/// point must not start it.
pub fn gpus<'a>(process: &Process<'a>, catalog: &Catalog<'a>) -> Option<&'a mut [GpuKind<'a>]> {
    let listed = catalog.marker.packages().map()?;
    let kinds = process
        .arena
        .slice::<GpuKind<'_>>(listed.clone().count() + known().count())?;
    let mut count = 0;
    // The marker can list GPUs that are newer than the table, and the table has those that run generic code.
    let listed = listed.map(|(processor, _)| processor);
    for name in listed.chain(known().map(|gpu| gpu.name)) {
        let is_gpu = name != SPIRV.as_bytes() && !name.ends_with(b"-generic");
        let is_new = kinds.iter().all(|kind| kind.name != name);
        if is_gpu && is_new && catalog.judge(name) != Verdict::NotBuilt {
            kinds.get_mut(count)?.name = name;
            count += 1;
        }
    }
    kinds.get_mut(..count)
}

/// Writes `parts` to standard error, in one call so that the line stays whole.
pub fn warn(parts: &[&[u8]]) {
    let arena = Arena::new();
    let (Some(line), Some(wide_line)) = (arena.join(parts), wide(&arena, parts)) else {
        return;
    };
    let errors = GetStdHandle(STD_ERROR_HANDLE);
    let mut done = 0;
    // SAFETY: they only read the line. The first fails unless it writes to a console.
    unsafe {
        if WriteConsoleW(
            errors,
            wide_line.as_ptr(),
            wide_line.len() as u32,
            &mut done,
            0,
        ) == 0
        {
            WriteFile(errors, line.as_ptr(), line.len() as u32, &mut done, 0);
        }
    }
}
