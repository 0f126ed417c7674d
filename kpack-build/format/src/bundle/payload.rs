use super::ccob::{Decoder, DecoderMemory};
use super::entry::Entry;
use super::header::{Bundle, located};
use crate::error::Result;
use crate::source::{RangeReader, ReadAt, aligned_place, read_into};
use std::io::Read;
use std::ops::Range;
use std::{fmt, mem};

/// Reads the payloads of one bundle. A compressed bundle is decoded once if they are asked for in
/// offset order, and only as far as needed.
pub struct PayloadReader<'a, S> {
    bundle: &'a Bundle,
    source: S,
    /// The decoder, and how many bytes it has given.
    stream: Option<(Decoder<S>, u64)>,
    /// For the decoder, until there is one.
    memory: DecoderMemory,
}

impl<'a, S: ReadAt + Clone> PayloadReader<'a, S> {
    /// A reader for `bundle`, which was found in `source`.
    pub fn new(bundle: &'a Bundle, source: S) -> Self {
        Self::with_memory(bundle, source, DecoderMemory::default())
    }

    /// Like [`new`](Self::new), with the `memory` that the reader of another bundle has left.
    pub fn with_memory(bundle: &'a Bundle, source: S, memory: DecoderMemory) -> Self {
        Self {
            bundle,
            source,
            memory,
            stream: None,
        }
    }

    /// Reads the payload of `entry` into `scratch`, and returns that part of it.
    pub fn read<'b>(&mut self, entry: &Entry, scratch: &'b mut Vec<u8>) -> Result<&'b [u8]> {
        let place = self.read_to_place(entry, scratch)?;
        Ok(&scratch[place])
    }

    /// Like [`read`](Self::read), but returns where in `scratch` the payload is.
    pub fn read_to_place(&mut self, entry: &Entry, scratch: &mut Vec<u8>) -> Result<Range<usize>> {
        let start = self.bundle.range.start;
        self.read_payload(entry, scratch)
            .map_err(|error| located(start, error))
    }

    fn read_payload(&mut self, entry: &Entry, scratch: &mut Vec<u8>) -> Result<Range<usize>> {
        if entry.size == 0 {
            return Ok(0..0);
        }
        let Some(ccob) = &self.bundle.ccob else {
            // The bundle's parser has checked that the file has this many bytes.
            let place = aligned_place(scratch, entry.size)?;
            let offset = self.bundle.range.start + entry.offset;
            RangeReader::new(&self.source, offset..self.bundle.range.end)
                .read_exact(&mut scratch[place.clone()])?;
            return Ok(place);
        };
        let (mut decoder, position) = match self.stream.take() {
            Some((decoder, position)) if position <= entry.offset => (decoder, position),
            _ => (
                ccob.decoder(self.source.clone(), mem::take(&mut self.memory))?,
                0,
            ),
        };
        decoder.skip(entry.offset - position)?;
        let size = read_into(&mut decoder, entry.size, scratch)?.len();
        self.stream = Some((decoder, entry.offset + entry.size));
        Ok(0..size)
    }

    /// Decodes the rest of a compressed bundle, since only its end shows whether it was intact.
    pub fn finish(mut self) -> Result<()> {
        self.expect_end()
    }

    /// Like [`finish`](Self::finish), and leaves the decoder's memory for another reader.
    pub fn finish_with_memory(mut self) -> Result<DecoderMemory> {
        self.expect_end()?;
        match self.stream {
            Some((decoder, _position)) => Ok(decoder.into_memory()?),
            None => Ok(self.memory),
        }
    }

    fn expect_end(&mut self) -> Result<()> {
        let (Some(ccob), Some((decoder, position))) = (&self.bundle.ccob, &mut self.stream) else {
            return Ok(());
        };
        let rest = ccob.decoded_size - *position;
        decoder
            .expect_end(rest)
            .map_err(|error| located(self.bundle.range.start, error))
    }
}

impl<S> fmt::Debug for PayloadReader<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PayloadReader")
            .field("bundle", self.bundle)
            .finish_non_exhaustive()
    }
}
