//! Writes one wheel, as a zip file or a folder.

use super::record::record;
use super::source::{Member, Source, Zip};
use crate::error::{Error, Result};
use crate::frontends::deflate::{self, Deflated, MAX_SMALL_SIZE};
use crate::frontends::sha256::{Digest, Hashing};
use crate::paths::parent;
use fs_err::{self as fs, File};
use rayon::prelude::*;
use std::io::{self, BufReader, BufWriter, Seek, Write};
use std::path::{Path, PathBuf};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipWriter};

const BUFFER: usize = 256 << 10;

pub(super) enum Data<'a> {
    /// As it is in the input.
    Untouched(&'a Member, Digest),
    File(PathBuf),
    Bytes(Vec<u8>),
}

pub(super) struct NewMember<'a> {
    pub name: String,
    pub mode: u32,
    pub time: DateTime,
    pub content: Data<'a>,
}

impl NewMember<'_> {
    pub fn copy_to(&self, source: &Source, output: impl Write) -> Result<Digest> {
        let mut output = Hashing(output, Digest::default());
        self.write_to(source, &mut output).map(|_| output.1)
    }

    fn write_to(&self, source: &Source, mut output: impl Write) -> Result<u64> {
        let mut copy = |reader: &mut dyn io::Read| {
            Ok(io::copy(
                &mut BufReader::with_capacity(BUFFER, reader),
                &mut output,
            )?)
        };
        match &self.content {
            Data::Untouched(member, _) => source.read(member, copy),
            Data::File(path) => copy(&mut File::open(path)?),
            Data::Bytes(bytes) => copy(&mut &bytes[..]),
        }
    }

    /// Deflating gains nothing on an archive of zstd frames.
    fn is_stored(&self) -> bool {
        let Data::File(path) = &self.content else {
            return false;
        };
        self.name.ends_with(".kpack")
            && crate::binary::open_archive(path.as_ref()).is_ok_and(|it| it.is_compressed())
    }

    /// The member's compressed bytes in the input, if they can be copied as they are.
    fn zipped(&self, source: &Source) -> Option<((Zip, usize), &Digest)> {
        match &self.content {
            // The zip crate cannot both rename a raw copy and set its time, so a renamed member is compressed
            // again.
            Data::Untouched(member, digest) if member.name == self.name => {
                Some((source.zipped(member)?, digest))
            }
            _ => None,
        }
    }

    fn size(&self) -> Result<u64> {
        Ok(match &self.content {
            Data::Untouched(member, _) => member.size,
            Data::File(path) => fs::metadata(path)?.len(),
            Data::Bytes(bytes) => bytes.len() as u64,
        })
    }

    fn options(&self) -> SimpleFileOptions {
        SimpleFileOptions::default()
            .system(System::Unix)
            .unix_permissions(self.mode)
            .last_modified_time(self.time)
    }

    fn add_to(&self, source: &Source, zip: &mut ZipWriter<impl Write + Seek>) -> Result<Digest> {
        let options = self.options().large_file(self.size()? > MAX_SMALL_SIZE);
        let options = if self.is_stored() {
            options.compression_method(CompressionMethod::Stored)
        } else {
            options
                .compression_method(CompressionMethod::Deflated)
                .compression_level(Some(9))
        };
        zip.start_file(&self.name, options)?;
        self.copy_to(source, zip)
    }

    /// Deflates the member into a zip file of its own in `scratch`, so that all cores can work on one wheel.
    fn deflate_ahead(&self, source: &Source, scratch: &Path) -> Result<Option<(Deflated, Digest)>> {
        if self.zipped(source).is_some()
            || self.is_stored()
            || matches!(self.content, Data::Bytes(_))
        {
            return Ok(None);
        }
        let size = self.size()?;
        let fill = |output: &mut (dyn Write + Send)| self.write_to(source, output).map(drop);
        // Hashing is one thread's work, so it runs beside the deflating and not between its rounds.
        let (digest, deflated) = rayon::join(
            || self.copy_to(source, io::sink()),
            || deflate::member(&self.name, self.options(), size, scratch, fill),
        );
        Ok(Some((deflated?, digest?)))
    }
}

/// `last` is the entry for `RECORD`, whose content is still to be made.
pub(super) fn zip_file(
    source: &Source,
    entries: &[NewMember<'_>],
    mut last: NewMember<'_>,
    path: &Path,
) -> Result<()> {
    let ahead = entries
        .par_iter()
        .with_max_len(1)
        .map(|entry| entry.deflate_ahead(source, parent(path)));
    let ahead = ahead.collect::<Result<Vec<_>>>()?;
    let mut zip = ZipWriter::new(BufWriter::with_capacity(BUFFER, File::create_new(path)?));
    let mut digests = Vec::new();
    for (entry, ahead) in entries.iter().zip(ahead) {
        let digest = if let Some((deflated, digest)) = ahead {
            deflated.add_to(&mut zip)?;
            digest
        } else if let Some(((mut input, index), digest)) = entry.zipped(source) {
            zip.raw_copy_file_touch(input.by_index_raw(index)?, entry.time, None)?;
            digest.clone()
        } else {
            entry.add_to(source, &mut zip)?
        };
        digests.push((entry.name.as_str(), digest));
    }
    last.content = Data::Bytes(record(digests, &last.name));
    last.add_to(source, &mut zip)?;
    Ok(zip.finish()?.flush()?)
}

pub(super) fn folder(
    source: &Source,
    entries: &[NewMember<'_>],
    mut last: NewMember<'_>,
    path: &Path,
) -> Result<()> {
    let write = |entry: &NewMember<'_>| {
        let file = path.join(&entry.name);
        fs::create_dir_all(parent(&file))?;
        let mut options = fs::OpenOptions::new();
        #[cfg(unix)]
        fs::os::unix::fs::OpenOptionsExt::mode(&mut options, entry.mode & 0o777 | 0o600);
        entry.copy_to(source, options.write(true).create_new(true).open(file)?)
    };
    let digests = entries
        .par_iter()
        .map(|entry| Ok((entry.name.as_str(), write(entry)?)));
    last.content = Data::Bytes(record(digests.collect::<Result<_>>()?, &last.name));
    write(&last).map(drop)
}

/// The time that `SOURCE_DATE_EPOCH` gives every member. A zip file has none before 1980.
pub(super) fn fixed_time() -> Result<Option<DateTime>> {
    let Some(text) = std::env::var("SOURCE_DATE_EPOCH")
        .ok()
        .filter(|it| !it.is_empty())
    else {
        return Ok(None);
    };
    let time = text
        .trim()
        .parse()
        .ok()
        .and_then(|it| time::OffsetDateTime::from_unix_timestamp(it).ok());
    let time = time.ok_or_else(|| {
        Error::new(format!(
            "SOURCE_DATE_EPOCH is {text:?}, and not a number of seconds"
        ))
    })?;
    Ok(Some(
        time::PrimitiveDateTime::new(time.date(), time.time())
            .try_into()
            .unwrap_or_default(),
    ))
}
