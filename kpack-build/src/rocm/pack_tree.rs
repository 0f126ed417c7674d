//! A tree with all its GPU code in one archive.

use super::{ARCHIVE_DIR, Ignored, name_part, processor_of};
use crate::cli::options::Common;
use crate::engine::{Layout, Placement, Shared};
use crate::error::{Error, Result};
use crate::input::{Input, Tree, resolve};
use crate::stat::Kind;
use crate::{CodeFile, Config, Packer};
use clap::Args;
use kpack_format::archive::Compression;
use std::path::PathBuf;

#[derive(Args, Debug)]
pub(crate) struct Arguments {
    /// An install tree
    #[arg(long, value_name = "DIR")]
    input: PathBuf,
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    /// The archive is .kpack/<group>-<family>.kpack
    #[arg(long, value_name = "GROUP")]
    group_name: String,
    /// The second part of its name
    #[arg(long, value_name = "FAMILY")]
    gfx_arch_family: String,
    /// Processors to record in the archive. They are no filter
    #[arg(long, value_name = "A,B", value_delimiter = ',', required = true)]
    gfx_arches: Vec<String>,
    /// The number of threads
    #[arg(long, value_name = "N")]
    max_workers: Option<usize>,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    ignored: Ignored,
}

#[derive(Args, Debug)]
pub(super) struct Storage {
    /// How code is stored
    #[arg(long, value_parser = ["none", "zstd"], default_value = "zstd")]
    compression: String,
    /// The zstd level
    #[arg(long, value_name = "N", default_value_t = 3, allow_negative_numbers = true)]
    compression_level: i32,
}

impl Storage {
    pub fn config(&self) -> Config {
        let mut config = Config::default();
        config.compression = if self.compression == "none" {
            Compression::None
        } else {
            Compression::Zstd { level: self.compression_level }
        };
        config
    }
}

impl Arguments {
    pub(super) fn run(&self, common: &Common) -> Result<()> {
        let (tree, output) = (Tree::new(&self.input)?, resolve(&self.output)?);
        if !tree.is_folder() || tree.root == output {
            return Err(Error::at(&self.input, "the input must be a folder, and not the output"));
        }
        let mut layout = Layout::new(&tree.root, &output, Placement::Together, ARCHIVE_DIR.into());
        layout.shared = Some(Shared {
            group: name_part(&self.group_name)?.to_owned(),
            family: Some(name_part(&self.gfx_arch_family)?.to_owned()),
            prefixes: Vec::new(),
            processors: self
                .gfx_arches
                .iter()
                .map(|it| processor_of(it))
                .filter(|it| !it.is_empty())
                .collect(),
            only_these: false,
        });
        // AMD's tool replaces only the binaries.
        let is_wanted = |input: &Input| match input.stat.kind {
            _ if output.join(&input.path).symlink_metadata().is_err() => true,
            Kind::File => CodeFile::open(&input.source).map_or(true, |it| it.is_fat()),
            kind => kind == Kind::Folder,
        };
        let mut packer = Packer::new(self.storage.config());
        self.max_workers.map(|jobs| packer.jobs(jobs));
        let inputs = || Ok(tree.inputs(Some(&output))?.into_iter().filter(is_wanted).collect());
        common.print(&packer.assume_runtime(true).overwrite(true).run(&layout, inputs)?)
    }
}
