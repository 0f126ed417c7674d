//! Where the bytes of an archive are until it has a name.

use crate::fs::{KnownPieces, Staged, allocate};
use kpack_format::ReadAt;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

#[derive(Default)]
pub(super) enum Body {
    /// Nowhere, in a dry run.
    #[default]
    Discarded,
    Memory(Vec<u8>),
    /// In a file in `folder`, once there are any. It will have at least `least_size` bytes.
    Unwritten {
        folder: PathBuf,
        least_size: u64,
    },
    File(Staged, KnownPieces),
}

/// Reads and writes a [`Body`]. A file is open only during each call, since threads times targets can
/// pass the limit on open files.
pub(super) struct BodyCursor {
    body: Arc<Mutex<Body>>,
    position: u64,
}

impl BodyCursor {
    pub fn new(body: &Arc<Mutex<Body>>) -> Self {
        Self {
            body: body.clone(),
            position: 0,
        }
    }

    fn write_to(&self, mut output: impl Write + Seek, bytes: &[u8]) -> io::Result<()> {
        output.seek(SeekFrom::Start(self.position))?;
        output.write_all(bytes)
    }
}

impl Read for BodyCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = match &*self.body.lock().unwrap() {
            Body::Discarded | Body::Unwritten { .. } => 0,
            Body::Memory(bytes) => bytes.read_at(buffer, self.position)?,
            Body::File(staged, _) => staged.open()?.read_at(buffer, self.position)?,
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Write for BodyCursor {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let body = &mut *self.body.lock().unwrap();
        match body {
            Body::Discarded => {}
            Body::Memory(memory) => self.write_to(Cursor::new(memory), bytes)?,
            Body::Unwritten { folder, least_size } => {
                let (staged, file) = Staged::private(folder)?;
                allocate(&file, 0..*least_size);
                self.write_to(file, bytes)?;
                *body = Body::File(staged, KnownPieces::default());
            }
            Body::File(staged, pieces) => {
                self.write_to(staged.open()?, bytes)?;
                pieces.write(self.position, bytes);
            }
        }
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for BodyCursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(position) = to else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        self.position = position;
        Ok(position)
    }
}
