//! The lines that the resolver prints. HIP itself would say only that there is no code for the GPU.

use super::search::Search;
use super::system::{self, Process};
use crate::catalog::Fault;
use kpack_wire::text::decimal;
use kpack_wire::verdict::{DAMAGED, advice, hint};

/// Says `text` of `path`. The text ends the line.
pub fn about(path: &[u8], text: &[u8]) {
    system::warn(&[b"kpack: ", path, text]);
}

/// Says that `path` has a `fault`. `problem` follows the path, and the cause follows that.
pub fn report(path: &[u8], problem: &[u8], fault: Fault) {
    let mut digits = [0; _];
    let mut code: &[u8] = b"";
    let cause: &[u8] = match fault {
        Fault::DAMAGED => b"an archive has changed meanwhile",
        Fault::NO_MEMORY => b"the process has reached its limit of memory or of mappings",
        _ if system::is_out_of_descriptors(fault) => b"too many files are open",
        _ if system::is_denied(fault) => b"permission is denied",
        Fault(number) => {
            code = decimal(number.get() as u32, &mut digits);
            b"system error "
        }
    };
    system::warn(&[b"kpack: ", path, problem, cause, code, b"\n"]);
}

/// Says why the archive or folder `path` is left out.
pub fn unusable(path: &[u8], fault: Fault) {
    if fault == Fault::DAMAGED {
        about(path, DAMAGED.as_bytes());
    } else {
        report(path, b" cannot be read: ", fault);
    }
}

pub fn unknown_location(binary: &[u8]) {
    let problem = b" cannot tell where it was loaded from, so it has no GPU code; mount /proc\n";
    about(binary, problem);
}

/// Says how to get the code of `processor`, which the binary of `search` needs on `gpu`.
pub fn missing_package(
    search: &Search<'_, '_>,
    process: &Process<'_>,
    gpu: &[u8],
    processor: &[u8],
) -> Option<()> {
    let arena = search.catalog.arena;
    let marker = search.catalog.marker;
    let prefix = marker.package_prefix().unwrap_or_default();
    let package = marker.packages().get(processor).str()?;
    let wheel = marker.wheel();
    let mut remedy = arena.join(&advice(processor, prefix, package, wheel))?;
    if let Some(folders) = search.folders_in_vain {
        // A host wheel makes its archive folder, so this binary is no longer where pip put it.
        let start = match wheel {
            Some(_) => b"",
            None => arena.join(&[remedy, b", unless "])?,
        };
        let moved = b"it was moved without its archives; looked in";
        remedy = arena.join(&[start, moved, folders])?;
    }
    process.hint(gpu, &hint(search.binary, gpu, remedy));
    Some(())
}
