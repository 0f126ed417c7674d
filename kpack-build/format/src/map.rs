//! Takes one MessagePack value from a stream, for `kpack-wire` to read.

use kpack_wire::msgpack::{self, Input};
use std::io::{self, Read};

/// The bytes of the value that `reader` begins with. It reads no byte beyond them.
pub(crate) fn read(reader: impl Read) -> Result<Vec<u8>, String> {
    let mut recorder = Recorder {
        reader,
        bytes: Vec::new(),
        error: None,
    };
    match (msgpack::skip(&mut recorder), recorder.error) {
        (Some(()), _) => Ok(recorder.bytes),
        (None, Some(error)) => Err(crate::error::Error::from(error).to_string()),
        (None, None) => Err("it is not MessagePack".into()),
    }
}

struct Recorder<R> {
    reader: R,
    bytes: Vec<u8>,
    error: Option<io::Error>,
}

impl<R: Read> Input for Recorder<R> {
    fn number(&mut self, size: usize) -> Option<u64> {
        self.pass(size as u64)?;
        (&self.bytes[self.bytes.len() - size..]).number(size)
    }

    fn pass(&mut self, mut size: u64) -> Option<()> {
        // In pieces, so that a false length takes no more memory than there is data.
        while size > 0 {
            let (start, piece) = (self.bytes.len(), size.min(64 << 10));
            self.bytes.resize(start + piece as usize, 0);
            self.reader
                .read_exact(&mut self.bytes[start..])
                .map_err(|it| self.error = Some(it))
                .ok()?;
            size -= piece;
        }
        Some(())
    }
}

/// `None` unless `bytes` are UTF-8.
pub(crate) fn text(bytes: &[u8]) -> Option<String> {
    str::from_utf8(bytes).ok().map(str::to_owned)
}
