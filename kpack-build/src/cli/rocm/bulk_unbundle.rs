//! `extract`, with AMD's file names.

use super::common::Ignored;
use crate::binary::{CodeFile, CodeObject};
use crate::cli::common::Common;
use crate::config::{Given, Settings, processor_in};
use crate::error::{Error, Result};
use crate::output::{Layout, Part, TreeWriter};
use clap::Args;
use clap::error::ErrorKind;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

#[derive(Args, Debug)]
pub(crate) struct BulkUnbundle {
    /// Fat binaries or bundles
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// For one file [default: its name with the last suffix replaced by .unbundled]
    #[arg(short, long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Only this processor
    #[arg(long, value_name = "TARGET")]
    gfx_arch: Option<String>,
    #[command(flatten)]
    ignored: Ignored,
}

impl BulkUnbundle {
    pub(super) fn run(&self, given: Given, common: &Common) -> Result<()> {
        let settings = Settings::resolve(&given)?;
        let verb = if settings.dry_run {
            "Would unbundle"
        } else {
            "Unbundled"
        };
        if self.output_dir.is_some() && self.files.len() > 1 {
            clap::Error::raw(
                ErrorKind::ArgumentConflict,
                "--output-dir takes only one file\n",
            )
            .exit();
        }
        for path in &self.files {
            let folder = self
                .output_dir
                .clone()
                .unwrap_or_else(|| path.with_extension("unbundled"));
            let names = self.unbundle(path, &folder, &settings)?;
            if !common.quiet {
                crate::console::print(
                    format!("{verb} {}: {}\n", folder.display(), names.join(", ")).as_bytes(),
                )?;
            }
        }
        Ok(())
    }

    fn unbundle(&self, path: &Path, folder: &Path, settings: &Settings) -> Result<Vec<String>> {
        let file = CodeFile::open(path)?;
        let mut objects = file.code_objects()?;
        let chosen = self.gfx_arch.as_deref().map(processor_in).transpose()?;
        objects.retain(|it| chosen.is_none() || Some(it.target.processor()) == chosen.as_ref());
        if objects.is_empty() {
            return Err(Error::at(
                path,
                format!(
                    "it has no code for {}",
                    self.gfx_arch.as_deref().unwrap_or("any GPU")
                ),
            ));
        }
        // Windows has no `:` in names.
        let is_safe =
            |c: char| c.is_ascii_alphanumeric() || "+-_".contains(c) || (c == ':' && cfg!(unix));
        let ids: Vec<String> = objects
            .iter()
            .map(|it| it.entry_id.replace(|c| !is_safe(c), "_"))
            .collect();
        let repeats = ids.iter().collect::<HashSet<_>>().len() < ids.len();
        let name = |(index, (id, object)): (usize, (&String, &CodeObject))| {
            let number = if repeats {
                format!("_{index}")
            } else {
                String::new()
            };
            format!(
                "{id}{number}.{}",
                if object.entry_id.starts_with("hip") {
                    "hsaco"
                } else {
                    "elf"
                }
            )
        };
        let names: Vec<String> = ids.iter().zip(&objects).enumerate().map(name).collect();
        let writer = TreeWriter::open_folder(
            Layout::loose_files(&crate::paths::resolve(folder)?),
            settings,
        )?;
        file.read_each(&objects, |index, code| {
            writer.add_bytes(
                writer.layout.output().join(&names[index]),
                &Part::Data,
                code,
            )
        })?;
        writer.finish()?;
        Ok(names)
    }
}
