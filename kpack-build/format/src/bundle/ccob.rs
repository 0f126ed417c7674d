//! The compressed bundle, versions 1 to 3: a header, then one plain bundle as a zlib or zstd stream.

use super::shape::Bytes;
use crate::encode::Encoder;
use crate::error::{Error, ErrorKind, Result};
use crate::object::hash;
use crate::source::read_array;
use crate::source::{RangeReader, ReadAt};
use kpack_wire::bundle::{CompressedHeader, METHOD_ZLIB, METHOD_ZSTD};
use std::fmt;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use zstd::stream::raw::{self, DParameter, Operation};
use zstd::stream::zio;

pub(super) use kpack_wire::bundle::COMPRESSED_MAGIC as MAGIC;

const MAX_DECODED_SIZE: u64 = 256 << 30;

#[derive(Clone, Debug)]
pub(super) struct Ccob {
    version: u16,
    pub zlib: bool,
    pub(super) hash: u64,
    pub(super) stream: Range<u64>,
    pub(super) decoded_size: u64,
}

type Input<S> = BufReader<RangeReader<S>>;

pub(super) enum Decoder<S> {
    Zlib(flate2::bufread::ZlibDecoder<Input<S>>),
    Zstd(zio::Reader<Input<S>, raw::Decoder<'static>>),
}

/// What a decoder has allocated. Using it again spares the page faults of a new window, which for large bundles
/// take as long as decoding them.
#[derive(Default)]
pub struct DecoderMemory(Option<raw::Decoder<'static>>);

impl fmt::Debug for DecoderMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DecoderMemory").finish_non_exhaustive()
    }
}

impl Ccob {
    pub(super) fn parse<S: ReadAt + ?Sized>(source: &S, room: Range<u64>) -> Result<Self> {
        let unsupported = |what: String| Error::new(ErrorKind::Unsupported, what);
        let mut reader = RangeReader::new(source, room.start + MAGIC.len() as u64..room.end);
        let version = u16::from_le_bytes(read_array(&mut reader)?);
        let zlib = match u16::from_le_bytes(read_array(&mut reader)?) {
            METHOD_ZLIB => true,
            METHOD_ZSTD => false,
            method => return Err(unsupported(format!("unknown compression method {method}"))),
        };
        let mut size = || match version {
            3 => read_array(&mut reader).map(u64::from_le_bytes),
            _ => read_array(&mut reader).map(|bytes| u32::from_le_bytes(bytes).into()),
        };
        let total_size = match version {
            1 => None,
            2 | 3 => Some(size()?),
            _ => {
                return Err(unsupported(format!(
                    "unknown compressed bundle version {version}"
                )));
            }
        };
        let decoded_size = size()?;
        if decoded_size > MAX_DECODED_SIZE {
            return Err(Error::invalid(format!(
                "{decoded_size} decoded bytes; the limit is 256 GiB"
            )));
        }
        // Each writer has its own hash function, so a reader cannot check the hash.
        let hash = u64::from_le_bytes(read_array(&mut reader)?);
        let mut ccob = Self {
            version,
            zlib,
            hash,
            stream: reader.position()..room.end,
            decoded_size,
        };
        ccob.stream.end = match total_size {
            Some(total_size) => room.start.saturating_add(total_size),
            None => ccob.find_end(source)?,
        };
        if ccob.stream.is_empty() || ccob.stream.end > room.end {
            return Err(Error::invalid("its compressed size does not fit the data"));
        }
        Ok(ccob)
    }

    /// The bundle `plain`, compressed with the version and method of this one, which its readers know.
    pub(super) fn encode(&self, plain: &[u8], encoder: &mut Encoder) -> Result<Vec<u8>> {
        let stream = match self.zlib {
            true => {
                let mut stream = Vec::new();
                flate2::read::ZlibEncoder::new(plain, flate2::Compression::default())
                    .read_to_end(&mut stream)?;
                stream
            }
            false => encoder.compress(plain, true)?,
        };
        self.with_stream(&stream, plain)
    }

    /// A bundle of this version and method whose `stream` decodes to `plain`.
    pub(super) fn with_stream(&self, stream: &[u8], plain: &[u8]) -> Result<Vec<u8>> {
        let header = CompressedHeader {
            version: self.version,
            method: if self.zlib { METHOD_ZLIB } else { METHOD_ZSTD },
            stream_size: stream.len() as u64,
            decoded_size: plain.len() as u64,
            hash: hash(plain) as u64,
        };
        let mut bytes = Bytes::default();
        header.write(&mut bytes);
        bytes.0.try_reserve_exact(stream.len())?;
        bytes.0.extend(stream);
        Ok(bytes.0)
    }

    /// Version 1 stores no compressed size.
    fn find_end<S: ReadAt + ?Sized>(&self, source: &S) -> Result<u64> {
        let mut decoder = self.decoder(source, DecoderMemory::default())?;
        decoder.expect_end(self.decoded_size)?;
        let input = match &decoder {
            Decoder::Zlib(decoder) => decoder.get_ref(),
            Decoder::Zstd(decoder) => decoder.reader(),
        };
        Ok(input.get_ref().position() - input.buffer().len() as u64)
    }

    pub(super) fn decoder<S: ReadAt>(
        &self,
        source: S,
        memory: DecoderMemory,
    ) -> Result<Decoder<S>> {
        let input =
            BufReader::with_capacity(64 << 10, RangeReader::new(source, self.stream.clone()));
        if self.zlib {
            return Ok(Decoder::Zlib(flate2::bufread::ZlibDecoder::new(input)));
        }
        let mut context = memory.0.map_or_else(raw::Decoder::new, Ok)?;
        context.reinit()?;
        // LLVM decodes in one call, which allows any window.
        let window_log = if usize::BITS > 32 { 31 } else { 30 };
        context.set_parameter(DParameter::WindowLogMax(window_log))?;
        let mut decoder = zio::Reader::new(input, context);
        // If the header gives the stream's size, the stream may have several frames, and skippable ones.
        if self.version == 1 {
            decoder.set_single_frame();
        }
        Ok(Decoder::Zstd(decoder))
    }
}

impl<S: ReadAt> Decoder<S> {
    pub(super) fn into_memory(self) -> io::Result<DecoderMemory> {
        let Self::Zstd(mut decoder) = self else {
            return Ok(DecoderMemory::default());
        };
        // The reader has no other way to give up its context.
        let context = std::mem::replace(decoder.operation_mut(), raw::Decoder::new()?);
        Ok(DecoderMemory(Some(context)))
    }

    /// Decodes and drops up to `count` bytes, and returns how many there were.
    pub(super) fn skip(&mut self, count: u64) -> io::Result<u64> {
        io::copy(&mut self.take(count), &mut io::sink())
    }

    /// Checks that exactly `count` bytes are left, and the stream's checksum if it has one.
    pub(super) fn expect_end(&mut self, count: u64) -> Result<()> {
        if self.skip(count + 1)? != count {
            return Err(Error::invalid(
                "it does not decode to the size in its header",
            ));
        }
        Ok(())
    }
}

impl<S: ReadAt> Read for Decoder<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Zlib(decoder) => decoder.read(buffer),
            Self::Zstd(decoder) => decoder.read(buffer),
        }
    }
}
