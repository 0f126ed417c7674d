//! The commands and their flags.

use super::common::Common;
use super::flags::{self, DownloadFlags};
use super::rocm::Tool;
use super::templates;
use crate::frontends::cmake::Hook;
use crate::targets::Targets;
use clap::builder::PossibleValuesParser;
use clap::{Args, Parser, Subcommand};
use std::path::PathBuf;

/// Moves the GPU code of HIP binaries into per-target .kpack archives
#[derive(Debug, Parser)]
#[command(name = "kpack-build", version, arg_required_else_help = true)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Print a folder for CMAKE_MODULE_PATH, in which include(KPack) finds its module
    #[arg(long, exclusive = true)]
    pub cmake_dir: bool,
    #[command(flatten)]
    pub common: Common,
}

// A tree, and where its new form goes. A doc comment would become help text.
#[derive(Args, Debug)]
pub(super) struct Places {
    /// An install tree, or one binary
    pub tree: PathBuf,
    /// The folder to write to
    #[arg(short, long, value_name = "DIR", required_unless_present = "in_place")]
    pub output: Option<PathBuf>,
    /// Change the tree itself
    #[arg(long, conflicts_with = "output")]
    in_place: bool,
}

#[derive(Debug, Subcommand)]
pub(super) enum Command {
    /// Write one tree: host binaries, archives, and everything else as it was
    #[command(args = flags::all())]
    Pack {
        #[command(flatten)]
        places: Places,
    },
    /// Write DIR/host and one folder in DIR per GPU family, or files to download
    #[command(args = flags::all())]
    Split {
        /// An install tree, or one binary
        tree: PathBuf,
        /// The folder to write to
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        #[command(flatten)]
        downloads: DownloadFlags,
    },
    /// Remove the code of other GPUs: fat binaries stay fat, and split ones lose their other archives
    #[command(args = flags::only(&["config", "targets", "debug", "dry-run", "overwrite"]))]
    Prune {
        #[command(flatten)]
        places: Places,
    },
    /// Write host wheels, and one device wheel per GPU family
    #[command(args = flags::all())]
    Wheel {
        /// The wheels of one release, for all its platforms
        #[arg(required = true, value_name = "WHEEL")]
        wheels: Vec<PathBuf>,
        /// The folder to write to
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
    },
    /// Check that every split binary finds intact code
    #[command(args = flags::only(&["config", "targets"]))]
    Verify {
        /// A packed tree, an output of `split`, one binary, archive or wheel, or all the wheels of a release
        #[arg(required = true, value_name = "TREE")]
        trees: Vec<PathBuf>,
        /// Also check that each device gets the same bytes as from this fat original
        #[arg(long, value_name = "FAT_TREE")]
        against: Option<PathBuf>,
    },
    /// Show targets and sizes
    #[command(args = flags::only(&["targets"]))]
    Inspect {
        /// A tree, a fat or split binary, a bundle or an archive
        path: PathBuf,
    },
    /// Write code objects to files of their own
    #[command(args = flags::only(&["targets", "dry-run", "overwrite"]))]
    Extract {
        /// A tree, a fat or split binary, a bundle or an archive
        path: PathBuf,
        /// The folder to write to
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
    },
    /// Say which binaries can load on this machine's GPUs, and what is missing
    Doctor {
        /// An installed tree, an output of `split`, or one binary. Without one, the GPUs and their families are listed
        tree: Option<PathBuf>,
        /// Ask for these GPUs instead
        #[arg(long, value_name = "TARGET", num_args = 1..)]
        gpu: Vec<Targets>,
    },
    /// Write a tree whose split binaries are fat again
    #[command(args = flags::only(flags::WRITING))]
    Unpack {
        /// A packed tree, or one binary
        tree: PathBuf,
        /// The folder to write to
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
    },
    /// Join the outputs of `split` from builds for different GPUs
    #[command(args = flags::only(&["config", "dry-run", "overwrite"]))]
    Merge {
        /// Outputs of `split`. The first gives the host binaries
        #[arg(required = true, value_name = "SHARD")]
        shards: Vec<PathBuf>,
        /// The folder to write to
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        /// Take these host files from the first shard even if another's differ
        #[arg(long, value_name = "GLOB")]
        keep_first: Vec<String>,
        #[command(flatten)]
        downloads: DownloadFlags,
    },
    /// The tools of AMD's rocm-kpack, with their flags and layouts
    #[command(subcommand)]
    Rocm(Tool),
    /// Write a first kpack.toml, or a starter project
    #[command(args = flags::only(&["dry-run"]))]
    Init {
        /// Propose families for the code in this tree
        tree: Option<PathBuf>,
        /// Write this starter project instead
        #[arg(long, value_parser = PossibleValuesParser::new(templates::names()), conflicts_with = "tree")]
        template: Option<String>,
        /// The file to write, - for standard output, or the project's folder [default: kpack.toml, or the template's name]
        #[arg(short, long, value_name = "PATH")]
        output: Option<PathBuf>,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
    #[command(subcommand, hide = true)]
    Cmake(Hook),
}

impl Command {
    pub fn reads_manifest(&self) -> bool {
        // Of the manifest, a merge needs only the `compression` of its downloads.
        if let Self::Merge { downloads, .. } = self {
            return downloads.format.is_some();
        }
        matches!(
            self,
            Self::Pack { .. }
                | Self::Split { .. }
                | Self::Prune { .. }
                | Self::Wheel { .. }
                | Self::Verify { .. }
        )
    }
}
