//! One pass over the members, which hashes them, and unpacks only those that the engine must read.

use super::source::{Member, Source};
use crate::binary::Format;
use crate::error::Result;
use crate::frontends::sha256::Digest;
use crate::hip_library::is_runtime;
use crate::paths::parent;
use fs_err::{self as fs, File};
use memchr::memmem;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::sync::mpsc;

const STEP: usize = 256 << 10;

/// One member can be inflated by only one thread. From this size on, a second thread writes it.
const PIPED_SIZE: u64 = 16 << 20;

/// Byte strings that show a binary to have GPU code. The section's name may come only at the end of the file,
/// while the others come early.
const SIGNS: [&[u8]; 4] = [
    b".hip_fat",
    b"__CLANG_OFFLOAD_BUNDLE__",
    b"CCOB",
    kpack_wire::key::marker::SEARCH_PATHS.as_bytes(),
];

/// Hashes `member`. If it may have GPU code, or is the HIP runtime, it is unpacked to `file` instead, and the
/// result is `None`.
pub(super) fn scan(
    source: &Source,
    member: &Member,
    file: Option<&Path>,
) -> Result<Option<Digest>> {
    let digest = match file {
        Some(file) if is_runtime(file) => None,
        _ => source.read(member, |reader| {
            Ok(hash_unless_fat(reader, member.size, file.is_some())?)
        })?,
    };
    if let (None, Some(file)) = (&digest, file) {
        unzip(source, member, file)?;
    }
    Ok(digest)
}

pub(super) fn unzip(source: &Source, member: &Member, file: &Path) -> Result<()> {
    fs::create_dir_all(parent(file))?;
    let mut output = File::create_new(file)?;
    if member.size < PIPED_SIZE {
        return source.read(member, |reader| {
            Ok(io::copy(&mut BufReader::with_capacity(STEP, reader), &mut output).map(drop)?)
        });
    }
    let (sender, pieces) = mpsc::sync_channel::<Vec<u8>>(8);
    std::thread::scope(|scope| {
        let writing =
            scope.spawn(move || pieces.iter().try_for_each(|piece| output.write_all(&piece)));
        let read = source.read(member, move |reader| {
            loop {
                let mut piece = Vec::with_capacity(STEP);
                // If the writer has gone, it has the error.
                if reader.take(STEP as u64).read_to_end(&mut piece)? == 0
                    || sender.send(piece).is_err()
                {
                    return Ok(());
                }
            }
        });
        writing.join().expect("writing does not panic")?;
        read
    })
}

fn hash_unless_fat(reader: &mut dyn Read, size: u64, look: bool) -> io::Result<Option<Digest>> {
    let (mut digest, mut is_binary) = (Digest::default(), None);
    let mut piece = Vec::with_capacity(size.min(2 * STEP as u64) as usize);
    loop {
        let kept = piece.len();
        if reader.take(STEP as u64).read_to_end(&mut piece)? == 0 {
            return Ok(Some(digest));
        }
        let is_code = |start: &[u8]| match Format::of_bytes(start) {
            Format::Elf => start.get(18..20) == Some(&object::elf::EM_AMDGPU.0.to_le_bytes()),
            format => matches!(format, Format::Bundle | Format::Archive),
        };
        if look && is_binary.is_none() && is_code(&piece) {
            return Ok(None);
        }
        let is_binary = *is_binary.get_or_insert_with(|| {
            look && matches!(
                Format::of_bytes(&piece),
                Format::Elf | Format::Pe | Format::StaticLibrary
            )
        });
        if is_binary
            && SIGNS
                .iter()
                .any(|sign| memmem::find(&piece, sign).is_some())
        {
            return Ok(None);
        }
        digest.update(&piece[kept..]);
        // A sign may span two pieces.
        piece.drain(..piece.len().saturating_sub(SIGNS[1].len()));
    }
}
