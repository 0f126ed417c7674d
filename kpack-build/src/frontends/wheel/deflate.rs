//! Deflates one member of a wheel on every core.
//!
//! Each piece is deflated alone and ends in a sync flush, so the next can follow it. The result is one
//! ordinary stream, whose bytes do not depend on the number of threads.

use flate2::Compression;
use flate2::write::DeflateEncoder;
use rayon::prelude::*;
use std::io::{self, Write};

const PIECE_SIZE: usize = 2 << 20;
const PIECES_PER_THREAD: usize = 4;
/// Bounds the memory on a machine with many cores.
const MAX_THREADS: usize = 8;

pub(super) struct Deflater<W> {
    output: W,
    /// What is still to be deflated.
    buffer: Vec<u8>,
}

impl<W: Write> Deflater<W> {
    pub fn new(output: W) -> Self {
        Self {
            output,
            buffer: Vec::new(),
        }
    }

    fn drain(&mut self) -> io::Result<()> {
        let pieces = self.buffer.par_chunks(PIECE_SIZE).with_max_len(1);
        let deflated: Vec<Vec<u8>> = pieces.map(deflate_piece).collect::<io::Result<_>>()?;
        for blocks in deflated {
            self.output.write_all(&blocks)?;
        }
        self.buffer.clear();
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.drain()?;
        // An empty stream is just the final block, which no piece has.
        DeflateEncoder::new(self.output, Compression::default()).finish()?;
        Ok(())
    }
}

fn deflate_piece(piece: &[u8]) -> io::Result<Vec<u8>> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(piece)?;
    encoder.flush_finish()
}

impl<W: Write> Write for Deflater<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let threads = rayon::current_num_threads().min(MAX_THREADS);
        let capacity = PIECE_SIZE * PIECES_PER_THREAD * threads;
        if self.buffer.len() == capacity {
            self.drain()?;
        }
        let count = bytes.len().min(capacity - self.buffer.len());
        self.buffer.extend(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Read;

    fn deflate(bytes: &[u8], threads: usize) -> Vec<u8> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        let mut stream = Vec::new();
        pool.install(|| {
            let mut deflater = Deflater::new(&mut stream);
            deflater.write_all(bytes).unwrap();
            deflater.finish().unwrap();
        });
        stream
    }

    #[test]
    fn the_pieces_form_one_stream_on_any_number_of_threads() {
        let one_round = PIECE_SIZE * PIECES_PER_THREAD;
        for size in [0, 1, one_round, one_round + 1] {
            let bytes: Vec<u8> = (0..size).map(|index| (index % 251) as u8).collect();
            let stream = deflate(&bytes, 1);
            assert!(stream == deflate(&bytes, 3), "{size}");

            // What follows the stream stays unread only if the stream has a final block.
            let followed = [stream.as_slice(), b"rest"].concat();
            let mut decoder = flate2::bufread::DeflateDecoder::new(followed.as_slice());
            let mut inflated = Vec::new();
            decoder.read_to_end(&mut inflated).unwrap();
            assert!(inflated == bytes, "{size}");
            assert_eq!(decoder.into_inner(), b"rest");
        }
    }
}
