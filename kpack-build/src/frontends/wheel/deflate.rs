//! Deflates one member of a wheel on every core.
//!
//! libdeflate is three times as fast as zlib for the same size, but writes only whole streams. So each
//! piece is deflated alone, and then reopened so that the next can follow it. The result is one ordinary
//! stream, whose bytes do not depend on the number of threads.

use crate::error::{Error, Result};
use libdeflater::{CompressionLvl, Compressor};
use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::inflate_flags::{
    TINFL_FLAG_STOP_ON_BLOCK_BOUNDARY, TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF,
};
use miniz_oxide::inflate::core::{BlockBoundaryState, DecompressorOxide, decompress};
use rayon::prelude::*;
use std::io::{self, Write};

/// The lowest level that beats zlib's level 6, although a piece cannot refer to the one before it.
const LEVEL: i32 = 7;
const PIECE_SIZE: usize = 2 << 20;
const PIECES_PER_THREAD: usize = 4;

pub(super) struct Deflater<W> {
    output: W,
    /// What is still to be deflated.
    buffer: Vec<u8>,
}

/// Deflates `piece`, and uses its bytes as scratch space afterwards.
fn deflate(piece: &mut [u8], is_last: bool) -> Result<Vec<u8>> {
    let mut compressor = Compressor::new(CompressionLvl::new(LEVEL).expect("it is a level"));
    let mut stream = vec![0; compressor.deflate_compress_bound(piece.len())];
    let size = compressor.deflate_compress(piece, &mut stream).map_err(Error::new)?;
    stream.truncate(size);
    if !is_last {
        reopen(&mut stream, piece)
            .ok_or_else(|| Error::new("libdeflate wrote a stream that cannot be read"))?;
    }
    Ok(stream)
}

/// Clears the BFINAL bit of the last block of `stream`, and pads it to a whole byte with an empty stored
/// block (RFC 1951). Only inflating the stream, into `scratch`, shows where its blocks begin.
fn reopen(stream: &mut Vec<u8>, scratch: &mut [u8]) -> Option<()> {
    let flags = TINFL_FLAG_STOP_ON_BLOCK_BOUNDARY | TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;
    let (mut bit, mut inflated, mut is_final) = (0usize, 0, false);
    while !is_final {
        let (byte, shift) = (stream.get_mut(bit / 8)?, bit % 8);
        is_final = *byte >> shift & 1 == 1;
        *byte &= !(1 << shift);
        let (num_bits, bit_buf) =
            if shift == 0 { (0, 0) } else { (8 - shift as u8, *byte >> shift) };
        let state = BlockBoundaryState { num_bits, bit_buf, ..BlockBoundaryState::default() };
        let mut inflater = DecompressorOxide::from_block_boundary_state(&state);
        let start = bit.div_ceil(8);
        let (TINFLStatus::BlockBoundary, read, written) =
            decompress(&mut inflater, &stream[start..], scratch, inflated, flags)
        else {
            return None;
        };
        inflated += written;
        bit = 8 * (start + read) - usize::from(inflater.block_boundary_state()?.num_bits);
    }
    // The header of a stored block is three zero bits, and libdeflate pads its last byte with zeros.
    stream.resize((bit + 3).div_ceil(8), 0);
    stream.extend([0, 0, 0xff, 0xff]);
    (inflated == scratch.len()).then_some(())
}

impl<W: Write> Deflater<W> {
    pub fn new(output: W) -> Self {
        Self { output, buffer: Vec::new() }
    }

    fn drain(&mut self, is_end: bool) -> Result<()> {
        let count = self.buffer.len().div_ceil(PIECE_SIZE);
        let pieces = self.buffer.par_chunks_mut(PIECE_SIZE).enumerate().with_max_len(1);
        let streams = pieces.map(|(index, piece)| deflate(piece, is_end && index + 1 == count));
        for stream in streams.collect::<Result<Vec<_>>>()? {
            self.output.write_all(&stream)?;
        }
        self.buffer.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        match self.buffer.is_empty() {
            true => Ok(self.output.write_all(&deflate(&mut [], true)?)?),
            false => self.drain(true),
        }
    }
}

impl<W: Write> Write for Deflater<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let full = PIECE_SIZE * PIECES_PER_THREAD * rayon::current_num_threads().min(8);
        // The last piece must wait for `finish`.
        if self.buffer.len() == full && !bytes.is_empty() {
            self.drain(false).map_err(io::Error::other)?;
        }
        let count = bytes.len().min(full - self.buffer.len());
        self.buffer.extend(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    proptest::proptest! {
        /// Pieces of random bytes give stored blocks, and the others end at every bit.
        #[test]
        fn reopened_pieces_form_one_stream(
            pieces in proptest::collection::vec((proptest::collection::vec(0u8.., 1..600), 1u8..), 1..5),
        ) {
            let pieces: Vec<Vec<u8>> = pieces.iter().map(|(bytes, kinds)| bytes.iter().map(|it| it % kinds).collect()).collect();
            let mut stream = Vec::new();
            for (index, piece) in pieces.iter().enumerate() {
                stream.extend(super::deflate(&mut piece.clone(), index + 1 == pieces.len()).unwrap());
            }
            let mut inflated = Vec::new();
            flate2::read::DeflateDecoder::new(&stream[..]).read_to_end(&mut inflated).unwrap();
            assert_eq!(inflated, pieces.concat());
        }
    }
}
