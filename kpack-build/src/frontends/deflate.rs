//! Deflates a stream, or one member of a zip file, on every core.
//!
//! Each piece is deflated alone and ends in a sync flush, so the next can follow it. The result is one
//! ordinary stream, whose bytes do not depend on the number of threads.

use crate::error::{Error, Result};
use flate2::Compression;
use flate2::write::DeflateEncoder;
use fs_err::File;
use rayon::prelude::*;
use std::io::{self, BufReader, BufWriter, Seek, Write};
use std::path::Path;
use tempfile::{NamedTempFile, TempPath};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

const PIECE_SIZE: usize = 2 << 20;
const PIECES_PER_THREAD: usize = 4;
/// Bounds the memory on a machine with many cores.
const MAX_THREADS: usize = 8;

/// A larger member needs zip64. Deflating may add a little.
pub(super) const MAX_SMALL_SIZE: u64 = u32::MAX as u64 / 65 * 64;

/// Offsets in a central directory header of a zip file.
const METHOD_OFFSET: u64 = 10;
const CRC_OFFSET: u64 = 16;
const UNCOMPRESSED_SIZE_OFFSET: u64 = 24;
const METHOD_DEFLATED: u16 = 8;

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

impl From<zip::result::ZipError> for Error {
    fn from(error: zip::result::ZipError) -> Self {
        Self::new(error)
    }
}

/// A zip file with one deflated member, which waits to be copied into another.
pub(super) struct Deflated(TempPath);

impl Deflated {
    pub fn add_to(&self, zip: &mut ZipWriter<impl Write + Seek>) -> Result<()> {
        let mut own = ZipArchive::new(BufReader::new(File::open(&*self.0)?))?;
        Ok(zip.raw_copy_file(own.by_index_raw(0)?)?)
    }
}

/// Deflates the `size` bytes that `fill` writes, into a file in `scratch`. The zip crate does not accept deflated
/// bytes, so they are written as a stored member, and the central directory is corrected afterwards.
pub(super) fn member(
    name: &str,
    options: SimpleFileOptions,
    size: u64,
    scratch: &Path,
    fill: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<Deflated> {
    let (file, path) = NamedTempFile::new_in(scratch)?.into_parts();
    let file = File::from_parts(file, path.to_path_buf());
    let mut zip = ZipWriter::new(BufWriter::new(&file));
    if size > MAX_SMALL_SIZE {
        zip.start_file(
            name,
            options
                .compression_method(CompressionMethod::Deflated)
                .large_file(true),
        )?;
        fill(&mut zip)?;
        zip.finish()?.flush()?;
        return Ok(Deflated(path));
    }
    zip.start_file(name, options.compression_method(CompressionMethod::Stored))?;
    let mut summed = flate2::CrcWriter::new(Deflater::new(&mut zip));
    fill(&mut summed)?;
    let crc = summed.crc().sum();
    summed.into_inner().finish()?;
    zip.finish()?.flush()?;
    mark_deflated(&file, crc, size as u32)?;
    Ok(Deflated(path))
}

/// Declares the only member of the zip `file` to be the deflated form of `size` bytes with this `crc`. A raw copy
/// takes these fields from the central directory, so the local header is left alone.
fn mark_deflated(mut file: &File, crc: u32, size: u32) -> Result<()> {
    let header = ZipArchive::new(BufReader::new(file))?
        .by_index_raw(0)?
        .central_header_start();
    let mut set_field = |offset: u64, bytes: &[u8]| {
        file.seek(io::SeekFrom::Start(header + offset))?;
        file.write_all(bytes)
    };
    set_field(METHOD_OFFSET, &METHOD_DEFLATED.to_le_bytes())?;
    set_field(CRC_OFFSET, &crc.to_le_bytes())?;
    set_field(UNCOMPRESSED_SIZE_OFFSET, &size.to_le_bytes())?;
    Ok(())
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
