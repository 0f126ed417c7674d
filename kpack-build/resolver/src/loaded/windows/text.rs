//! The resolver's text is UTF-8, and that of Windows is UTF-16.

use super::kernel32::{CP_UTF8, GetFullPathNameW, MultiByteToWideChar, WideCharToMultiByte};
use crate::loaded::Arena;

/// No path or variable is longer.
const MAX_LENGTH: usize = 32767;
const USUAL_LENGTH: usize = 511;

/// Only a path with this start may be longer than 260 characters.
const VERBATIM: &[u8] = br"\\?\";
const VERBATIM_SHARE: &[u8] = br"\\?\UNC\";
const SHARE: &[u8] = br"\\";

/// `parts` one after another. A zero follows them in memory.
pub fn wide<'a>(arena: &'a Arena, parts: &[&[u8]]) -> Option<&'a [u16]> {
    let text = arena.join(parts)?;
    let buffer = arena.slice::<u16>(text.len() + 1)?;
    let size = text.len() as i32;
    // SAFETY: it reads the text, and writes only the buffer.
    let count =
        unsafe { MultiByteToWideChar(CP_UTF8, 0, text.as_ptr(), size, buffer.as_mut_ptr(), size) };
    buffer.get(..count as usize)
}

pub fn narrow<'a>(arena: &'a Arena, text: &[u16]) -> Option<&'a [u8]> {
    let buffer = arena.bytes(3 * text.len())?;
    let (count, capacity) = (text.len() as i32, buffer.len() as i32);
    // SAFETY: it reads the text, and writes only the buffer.
    let size = unsafe {
        WideCharToMultiByte(
            CP_UTF8,
            0,
            text.as_ptr(),
            count,
            buffer.as_mut_ptr(),
            capacity,
            0,
            0,
        )
    };
    buffer.get(..size as usize)
}

/// The text that `fill` puts into a buffer, unless there is none. `fill` returns its length, or at least the
/// buffer's if that is too short.
pub fn ask(arena: &Arena, fill: impl Fn(*mut u16, u32) -> u32) -> Option<&[u8]> {
    for max_length in [USUAL_LENGTH, MAX_LENGTH] {
        let buffer = arena.slice::<u16>(max_length + 1)?;
        match fill(buffer.as_mut_ptr(), buffer.len() as u32) as usize {
            0 => break,
            length if length <= max_length => return narrow(arena, buffer.get(..length)?),
            _ => {}
        }
    }
    None
}

/// The path that is made of `parts`, in a form that may have any length. A zero follows it in memory.
pub fn verbatim_path<'a>(arena: &'a Arena, parts: &[&[u8]]) -> Option<&'a [u16]> {
    let path = wide(arena, parts)?.as_ptr();
    // A verbatim path can have neither `..` nor `/`, which this call takes out.
    // SAFETY: a zero follows the path, and it writes only the buffer.
    let full = ask(arena, |buffer, capacity| unsafe {
        GetFullPathNameW(path, capacity, buffer, 0)
    })?;
    match full.strip_prefix(SHARE) {
        Some([b'?' | b'.', b'\\', ..]) => wide(arena, &[full]),
        Some(share) => wide(arena, &[VERBATIM_SHARE, share]),
        None => wide(arena, &[VERBATIM, full]),
    }
}

/// `path` as people write it.
pub fn plain_path<'a>(arena: &'a Arena, path: &'a [u8]) -> Option<&'a [u8]> {
    if let Some(share) = path.strip_prefix(VERBATIM_SHARE) {
        return arena.join(&[SHARE, share]);
    }
    match path.strip_prefix(VERBATIM) {
        Some(on_drive @ [_, b':', ..]) => Some(on_drive),
        _ => Some(path),
    }
}
