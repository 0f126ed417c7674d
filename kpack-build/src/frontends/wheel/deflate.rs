//! Deflates one large member on every core.
//!
//! Each piece ends on a byte boundary and may look back into the one before, so together they are one
//! ordinary stream. The bytes do not depend on the number of threads.

use crate::error::{Error, Result};
use flate2::{Compress, Compression, FlushCompress, Status};
use rayon::prelude::*;
use std::io::{self, Write};

/// zlib-rs trades size for speed up to level 6. At this level it searches as zlib does at 6.
pub(super) const LEVEL: u32 = 7;

pub(super) const PIECE_SIZE: usize = 1 << 20;
const WINDOW_SIZE: usize = 32 << 10;
const PIECES_PER_THREAD: usize = 8;

pub(super) struct Deflater<W> {
    output: W,
    /// The window before the next piece, which has `window` bytes, and then what is still to be deflated.
    buffer: Vec<u8>,
    window: usize,
}

fn deflate(window: &[u8], piece: &[u8], flush: FlushCompress) -> Result<Vec<u8>> {
    let (mut stream, mut bytes) = (
        Compress::new(Compression::new(LEVEL), false),
        Vec::with_capacity(piece.len() + piece.len() / 64 + 64),
    );
    if !window.is_empty() {
        stream.set_dictionary(window).map_err(Error::new)?;
    }
    let status = stream.compress_vec(piece, &mut bytes, flush).map_err(Error::new)?;
    let is_whole = stream.total_in() == piece.len() as u64
        && (status == Status::StreamEnd || bytes.len() < bytes.capacity());
    if is_whole { Ok(bytes) } else { Err(Error::new("deflating has made it much larger")) }
}

impl<W: Write> Deflater<W> {
    pub fn new(output: W) -> Self {
        Self { output, buffer: Vec::new(), window: 0 }
    }

    fn drain(&mut self) -> Result<()> {
        let (buffer, starts) =
            (&self.buffer, Vec::from_iter((self.window..self.buffer.len()).step_by(PIECE_SIZE)));
        let piece = |start: usize| {
            deflate(
                &buffer[start.saturating_sub(WINDOW_SIZE)..start],
                &buffer[start..buffer.len().min(start + PIECE_SIZE)],
                FlushCompress::Sync,
            )
        };
        for bytes in
            starts.into_par_iter().with_max_len(1).map(piece).collect::<Result<Vec<_>>>()?
        {
            self.output.write_all(&bytes)?;
        }
        self.buffer.drain(..self.buffer.len().saturating_sub(WINDOW_SIZE));
        self.window = self.buffer.len();
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.drain()?;
        Ok(self.output.write_all(&deflate(&[], &[], FlushCompress::Finish)?)?)
    }
}

impl<W: Write> Write for Deflater<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let full =
            self.window + PIECE_SIZE * PIECES_PER_THREAD * rayon::current_num_threads().min(8);
        let count = bytes.len().min(full - self.buffer.len());
        self.buffer.extend(&bytes[..count]);
        if self.buffer.len() == full {
            self.drain().map_err(io::Error::other)?;
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
