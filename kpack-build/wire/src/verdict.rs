//! Whether a split binary has its code for a GPU. Every command and every loader asks here.

use crate::processor::{SPIRV, generic_of};

/// What is installed of one processor's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// No archive.
    Absent,
    /// An archive that cannot be read, or that is not this binary's.
    Damaged,
    /// The binary's own archive.
    Whole,
}

/// Whether one binary has its code for one GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict<'a> {
    /// The archive of this processor has its code.
    Served(&'a [u8]),
    /// The binary has no code for it, as far as the marker tells.
    NotBuilt,
    /// The archive of this processor is not installed.
    Missing(&'a [u8]),
    /// The archive of this processor is damaged.
    Damaged(&'a [u8]),
}

/// The processors whose code `gpu` can run, best first.
pub fn processors_for(gpu: &[u8]) -> [&[u8]; 3] {
    [gpu, generic_of(gpu).unwrap_or(gpu), SPIRV.as_bytes()]
}

/// Judges by the best archive that the binary has for `gpu`, since that also holds the generic code that the
/// GPU needs. `is_built` says whether the marker lists a processor.
pub fn judge<'a>(
    gpu: &'a [u8],
    is_built: impl Fn(&[u8]) -> bool,
    state: impl Fn(&[u8]) -> State,
) -> Verdict<'a> {
    for &processor in &processors_for(gpu) {
        match state(processor) {
            State::Whole => return Verdict::Served(processor),
            State::Damaged => return Verdict::Damaged(processor),
            State::Absent if is_built(processor) => return Verdict::Missing(processor),
            State::Absent => {}
        }
    }
    Verdict::NotBuilt
}

/// The parts of the advice for a binary that lacks the archive of `processor`, which is in `package`
/// after its `prefix`. If the binary is in a `wheel`, each processor is an extra of that.
pub fn advice<'a>(
    processor: &'a [u8],
    prefix: &'a [u8],
    package: &'a [u8],
    wheel: Option<&'a [u8]>,
) -> [&'a [u8]; 5] {
    // A tool that locks a project would undo pip's work. The command prompt of Windows knows only double quotes.
    let (start, end): (&[u8], &[u8]) = if cfg!(windows) {
        (
            b"run: pip install \"",
            b"]\" (or uv add, poetry add, pdm add)",
        )
    } else {
        (
            b"run: pip install '",
            b"]' (or uv add, poetry add, pdm add)",
        )
    };
    match wheel {
        Some(wheel) => [start, wheel, b"[device-", processor, end],
        None => [b"install its device package `", prefix, package, b"`", b""],
    }
}

/// The parts of the line that gives this `advice`.
pub fn hint<'a>(binary: &'a [u8], gpu: &'a [u8], advice: &'a [u8]) -> [&'a [u8]; 7] {
    [
        b"kpack: ",
        binary,
        b" has no GPU code installed for ",
        gpu,
        b"; ",
        advice,
        b"\n",
    ]
}

/// What follows an archive's path in the line that says that it is damaged.
pub const DAMAGED: &str = " is damaged, unreadable or of another build; reinstall its package\n";
