//! Where an archive's writer puts its bytes.

use std::fs::OpenOptions;
use std::io::{self, Cursor, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub(super) type Memory = Arc<Mutex<Cursor<Vec<u8>>>>;

/// Writes to memory, or to a file that is open only during each write, since threads times targets can
/// pass the limit on open files. With neither, it discards the bytes.
pub(super) struct Appender {
    path: Option<PathBuf>,
    memory: Option<Memory>,
    position: u64,
}

impl Appender {
    pub fn new(path: Option<PathBuf>, memory: Option<Memory>) -> Self {
        Self { path, memory, position: 0 }
    }

    fn write_to(&self, mut output: impl Write + Seek, bytes: &[u8]) -> io::Result<()> {
        output.seek(SeekFrom::Start(self.position))?;
        output.write_all(bytes)
    }
}

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(memory) = &self.memory {
            self.write_to(&mut *memory.lock().unwrap(), bytes)?;
        } else if let Some(path) = &self.path {
            self.write_to(OpenOptions::new().write(true).open(path)?, bytes)?;
        }
        self.position += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Appender {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(position) = to else { return Err(io::ErrorKind::Unsupported.into()) };
        self.position = position;
        Ok(position)
    }
}
