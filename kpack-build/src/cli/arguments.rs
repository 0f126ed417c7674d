//! The commands and their flags.

use super::options::{Common, Packing, Selection};
use super::rocm::Tool;
use super::templates;
use crate::config::{DebugData, Targets};
use crate::frontends::cmake::Hook;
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
    Pack {
        #[command(flatten)]
        places: Places,
        #[command(flatten)]
        packing: Packing,
    },
    /// Write DIR/host, and one folder in DIR per GPU family
    Split {
        /// An install tree, or one binary
        tree: PathBuf,
        /// The folder to write to
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        #[command(flatten)]
        packing: Packing,
    },
    /// Remove the code of other GPUs: fat binaries stay fat, and split ones lose their other archives
    Prune {
        #[command(flatten)]
        places: Places,
        #[command(flatten)]
        selection: Selection,
        /// Keep or strip the debug data inside GPU code
        #[arg(long, value_name = "keep|strip", ignore_case = true)]
        debug: Option<DebugData>,
        /// Replace files in the output folder that are not from an earlier run
        #[arg(long)]
        overwrite: bool,
        /// Print what would be written and removed, but change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Write host wheels, and one device wheel per GPU family
    Wheel {
        /// The wheels of one release, for all its platforms
        #[arg(required = true, value_name = "WHEEL")]
        wheels: Vec<PathBuf>,
        /// The folder to write to
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        #[command(flatten)]
        packing: Packing,
    },
    /// Check that every split binary finds intact code
    Verify {
        /// A packed tree, an output of `split`, or one binary or archive
        tree: PathBuf,
        /// Also check that each device gets the same bytes as from this fat original
        #[arg(long, value_name = "FAT_TREE")]
        against: Option<PathBuf>,
        #[command(flatten)]
        selection: Selection,
    },
    /// Show targets and sizes
    Inspect {
        /// A tree, a fat or split binary, a bundle or an archive
        path: PathBuf,
        /// Only these targets, globs or families, and the generic code that serves them
        #[arg(long, value_name = "A,B")]
        targets: Option<Targets>,
    },
    /// Write code objects to files of their own
    Extract {
        /// A tree, a fat or split binary, a bundle or an archive
        path: PathBuf,
        /// The folder to write to
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        /// Only these targets, globs or families, and the generic code that serves them
        #[arg(long, value_name = "A,B")]
        targets: Option<Targets>,
        /// Replace different files of the same name
        #[arg(long)]
        overwrite: bool,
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
    Unpack {
        /// A packed tree, or one binary
        tree: PathBuf,
        /// The folder to write to
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        /// Replace different files of the same name
        #[arg(long)]
        overwrite: bool,
        /// Print what would be written and removed, but change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Join the outputs of `split` from builds for different GPUs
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
        /// Replace files in the output folder that are not from an earlier run
        #[arg(long)]
        overwrite: bool,
        /// Print what would be written and removed, but change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// The tools of AMD's rocm-kpack, with their flags and layouts
    #[command(subcommand)]
    Rocm(Tool),
    /// Write a first kpack.toml, or a starter project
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
