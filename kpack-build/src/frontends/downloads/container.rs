//! Writes one package as a tar or zip file. The bytes depend only on its paths, modes and contents.

use crate::config::Method;
use crate::engine::Progress;
use crate::error::{At, Result};
use crate::frontends::deflate::{self, Deflater};
use crate::fs::{Input, Kind};
use crate::paths::{parent, portable};
use liblzma::stream::{Check, MtStreamBuilder};
use liblzma::write::XzEncoder;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;
use zip::write::SimpleFileOptions;
use zip::{DateTime, System, ZipWriter};

/// Every file has this time, in 1980. A zip file has no earlier one, and GNU tar warns of 0.
const TIME: u64 = 315_532_800;

const BUFFER_SIZE: usize = 256 << 10;

const XZ_PRESET: u32 = 6;
/// xz compresses blocks side by side, and each costs some size. The smallest is that of `xz -T0`.
const XZ_BLOCKS: u64 = 4;
const XZ_MIN_BLOCK_SIZE: u64 = 24 << 20;
const XZ_MAX_BLOCK_SIZE: u64 = 64 << 20;

const ZSTD_LEVEL: i32 = 9;
/// The largest window that `zstd` decodes with no flag.
const ZSTD_WINDOW_LOG: u32 = 27;

/// RFC 1952: the magic, the method deflate, no flags, no time, and an unknown system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];

/// The kind of file that each package becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum DownloadFormat {
    /// The smallest
    #[serde(rename = "tar.xz")]
    #[cfg_attr(feature = "cli", value(name = "tar.xz"))]
    TarXz,
    /// Nearly as small, and much faster to write
    #[serde(rename = "tar.zst")]
    #[cfg_attr(feature = "cli", value(name = "tar.zst"))]
    TarZst,
    /// For any Linux system
    #[serde(rename = "tar.gz")]
    #[cfg_attr(feature = "cli", value(name = "tar.gz"))]
    TarGz,
    /// For any Windows system
    #[serde(rename = "zip")]
    Zip,
}

impl fmt::Display for DownloadFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl DownloadFormat {
    /// The form of archives that makes this file smallest. xz and zstd find what kernels have in common only in plain
    /// code, and deflate never does.
    pub(super) fn best_archives(self) -> Method {
        match self {
            Self::TarXz | Self::TarZst => Method::None,
            Self::TarGz | Self::Zip => Method::Zstd,
        }
    }
}

/// The files of one package.
pub(super) struct Contents<'a> {
    pub inputs: &'a [Input],
    pub progress: &'a Progress<'a>,
}

impl Contents<'_> {
    pub fn size(&self) -> u64 {
        self.inputs.iter().map(|input| input.stat.size).sum()
    }

    /// Its size once it is unpacked. Only a zip file makes a copy of each hard link.
    pub fn installed_size(&self, format: DownloadFormat) -> u64 {
        let mut inodes = HashSet::new();
        let stats = self.inputs.iter().map(|input| input.stat);
        let taking_room = stats.filter(|stat| {
            format == DownloadFormat::Zip || !stat.has_links || inodes.insert(stat.inode)
        });
        taking_room.map(|stat| stat.size).sum()
    }

    /// Writes the new file `path`. xz and zstd start so many `threads` of their own.
    pub fn write(&self, format: DownloadFormat, path: &Path, threads: u32) -> Result<()> {
        let mut file = BufWriter::with_capacity(BUFFER_SIZE, File::create_new(path)?);
        match format {
            DownloadFormat::TarXz => {
                let block_size =
                    (self.size() / XZ_BLOCKS).clamp(XZ_MIN_BLOCK_SIZE, XZ_MAX_BLOCK_SIZE);
                let mut builder = MtStreamBuilder::new();
                builder
                    .preset(XZ_PRESET)
                    .check(Check::Crc32)
                    .block_size(block_size)
                    .threads(threads);
                let stream = builder.encoder().map_err(io::Error::from)?;
                self.write_tar(XzEncoder::new_stream(&mut file, stream))?
                    .finish()?;
            }
            DownloadFormat::TarZst => {
                let mut encoder = zstd::Encoder::new(&mut file, ZSTD_LEVEL)?;
                encoder.long_distance_matching(true)?;
                encoder.window_log(ZSTD_WINDOW_LOG)?;
                encoder.include_checksum(true)?;
                encoder.multithread(threads)?;
                self.write_tar(encoder)?.finish()?;
            }
            DownloadFormat::TarGz => {
                file.write_all(&GZIP_HEADER)?;
                let summed = self.write_tar(flate2::CrcWriter::new(Deflater::new(&mut file)))?;
                let trailer = [summed.crc().sum(), summed.crc().amount()].map(u32::to_le_bytes);
                summed.into_inner().finish()?;
                file.write_all(trailer.as_flattened())?;
            }
            DownloadFormat::Zip => self.write_zip(&mut file, parent(path))?,
        }
        Ok(file.flush()?)
    }

    fn open(&self, input: &Input) -> Result<impl Read> {
        let file = Counted(input.open()?, self.progress);
        Ok(BufReader::with_capacity(BUFFER_SIZE, file))
    }

    fn write_tar<W: Write>(&self, output: W) -> Result<W> {
        let mut tar = tar::Builder::new(output);
        // The first name of each file that has several.
        let mut first_names = HashMap::new();
        for input in self.inputs {
            let mut header = tar::Header::new_gnu();
            header.set_mode(mode_of(input));
            header.set_mtime(TIME);
            header.set_uid(0);
            header.set_gid(0);
            header.set_size(0);
            let path = &input.path;
            match input.stat.kind {
                Kind::Folder => {
                    header.set_entry_type(tar::EntryType::Directory);
                    tar.append_data(&mut header, path, io::empty())?;
                }
                Kind::Symlink => {
                    header.set_entry_type(tar::EntryType::Symlink);
                    tar.append_link(
                        &mut header,
                        path,
                        input.source.read_link().at(&input.source)?,
                    )?;
                }
                Kind::File
                    if input.stat.has_links
                        && *first_names.entry(input.stat.inode).or_insert(path) != path =>
                {
                    header.set_entry_type(tar::EntryType::Link);
                    tar.append_link(&mut header, path, first_names[&input.stat.inode])?;
                    self.progress.advance(input.stat.size);
                }
                Kind::File => {
                    header.set_size(input.stat.size);
                    tar.append_data(&mut header, path, self.open(input)?)?;
                }
                Kind::Special => {}
            }
        }
        Ok(tar.into_inner()?)
    }

    /// The files are deflated side by side in `scratch`. A zip file has no hard links.
    fn write_zip(&self, output: &mut BufWriter<File>, scratch: &Path) -> Result<()> {
        let options = |input: &Input| {
            let options = SimpleFileOptions::default().system(System::Unix);
            options
                .unix_permissions(mode_of(input))
                .last_modified_time(DateTime::default())
        };
        let deflate = |input: &Input| {
            if input.stat.kind != Kind::File {
                return Ok(None);
            }
            let fill = |output: &mut (dyn Write + Send)| {
                Ok(io::copy(&mut self.open(input)?, output).map(drop)?)
            };
            deflate::member(
                &portable(&input.path),
                options(input),
                input.stat.size,
                scratch,
                fill,
            )
            .map(Some)
        };
        let members: Vec<_> = self
            .inputs
            .par_iter()
            .with_max_len(1)
            .map(deflate)
            .collect::<Result<_>>()?;

        let mut zip = ZipWriter::new(output);
        for (input, member) in self.inputs.iter().zip(members) {
            let name = portable(&input.path);
            if let Some(member) = member {
                member.add_to(&mut zip)?;
            } else if input.stat.kind == Kind::Symlink {
                let target = input.source.read_link().at(&input.source)?;
                zip.add_symlink(name, target.to_string_lossy(), options(input))?;
            } else if input.stat.kind == Kind::Folder {
                zip.add_directory(name, options(input))?;
            }
        }
        zip.finish()?;
        Ok(())
    }
}

/// Some tools cannot unpack into a folder that is read-only.
fn mode_of(input: &Input) -> u32 {
    match input.stat.kind {
        Kind::Folder => input.stat.mode | 0o700,
        _ => input.stat.mode,
    }
}

/// Tells the progress of what is read.
struct Counted<'a>(File, &'a Progress<'a>);

impl Read for Counted<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.advance(count as u64);
        Ok(count)
    }
}
