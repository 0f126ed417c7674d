//! A tree with all its GPU code in one archive.

use super::common::{Ignored, Storage, name_part};
use crate::binary::CodeFile;
use crate::cli::common::Common;
use crate::config::{Given, Settings, processor_in};
use crate::engine::{Group, Job, Naming};
use crate::error::{Error, Result};
use crate::fs::Kind;
use crate::fs::{Input, Tree};
use crate::ops::pack::pack_files;
use crate::output::Layout;
use crate::paths::resolve;
use clap::Args;

use std::path::PathBuf;

#[derive(Args, Debug)]
pub(crate) struct PackTree {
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

impl PackTree {
    pub(super) fn run(&self, mut given: Given, common: &Common) -> Result<()> {
        let (tree, output) = (Tree::new(&self.input)?, resolve(&self.output)?);
        if !tree.is_folder() || tree.root == output {
            return Err(Error::at(
                &self.input,
                "the input must be a folder, and not the output",
            ));
        }
        let named = self.gfx_arches.iter().filter(|it| !it.trim().is_empty());
        let naming = Naming::Group(Group {
            name: name_part(&self.group_name)?.to_owned(),
            label: Some(name_part(&self.gfx_arch_family)?.to_owned()),
            processors: named.map(|it| processor_in(it)).collect::<Result<_>>()?,
            ..Group::default()
        });
        // Like AMD's tool, a run only adds to the output.
        let layout = Layout::added_tree(&tree, &output);
        // AMD's tool replaces only the binaries.
        let is_wanted = |input: &Input| match input.stat.kind {
            _ if output.join(&input.path).symlink_metadata().is_err() => true,
            Kind::File => CodeFile::open(&input.source).map_or(true, |it| it.is_fat()),
            kind => kind == Kind::Folder,
        };
        self.storage.add_to(&mut given);
        let settings = Settings::resolve(&given)?;
        let job = Job {
            naming,
            ..Job::new(&settings, &tree.root)
        };
        let inputs = || {
            Ok(tree
                .inputs(Some(&output))?
                .into_iter()
                .filter(is_wanted)
                .collect())
        };
        common.print(&crate::fs::with_threads(self.max_workers, || {
            pack_files(&job, layout, inputs)
        })?)
    }
}
