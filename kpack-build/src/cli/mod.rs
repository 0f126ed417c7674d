//! The command line. It is in the library only so that the programs can share it.

mod help;
pub(crate) mod options;

use crate::error::{At, Result};
use crate::wheel::Convention;
use crate::{Config, Packer, Targets, extract, inspect, templates, verify};
use clap::builder::PossibleValuesParser;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use options::{Common, Packing, Selection};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Moves the GPU code of HIP binaries into per-target .kpack archives
#[derive(Debug, Parser)]
#[command(name = "kpack-build", version, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print a folder for CMAKE_MODULE_PATH, in which include(KPack) finds its module
    #[arg(long, exclusive = true)]
    cmake_dir: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Write one tree: host binaries, archives, and everything else as it was
    Pack {
        /// An install tree, or one binary
        tree: PathBuf,
        /// The folder to write to
        #[arg(short, long, value_name = "DIR", required_unless_present = "in_place")]
        output: Option<PathBuf>,
        /// Change the tree itself
        #[arg(long, conflicts_with = "output")]
        in_place: bool,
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
    /// Write a host wheel, and one device wheel per GPU family
    Wheel {
        /// A Python wheel with HIP code in it
        wheel: PathBuf,
        /// The folder to write to
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        #[command(flatten)]
        packing: Packing,
    },
    /// Check that every split binary finds intact code
    Verify {
        /// A packed tree, or one binary or archive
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
        /// An installed tree, or one binary
        tree: PathBuf,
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
    },
    /// The tools of AMD's rocm-kpack, with their flags and layouts
    #[command(subcommand)]
    Rocm(crate::rocm::Tool),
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
    Cmake(crate::cmake_hook::Command),
}

/// Runs `kpack-build`. The exit code is 0, 1 for a failure, or 2 for wrong usage.
pub fn main() -> ExitCode {
    let Cli { command, cmake_dir, common } = Cli::parse();
    let result = match command {
        Some(command) => common.start_threads().and_then(|()| run(command, &common)),
        None if cmake_dir => print_cmake_dir().map(|()| ExitCode::SUCCESS),
        None => Cli::command().error(ErrorKind::MissingSubcommand, "a command is needed").exit(),
    };
    exit_code(result)
}

pub(crate) fn exit_code(result: Result<ExitCode>) -> ExitCode {
    result.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn print_cmake_dir() -> Result<()> {
    options::print(
        format!("{}\n", crate::cmake_script::path(&crate::modules::folder()?)).as_bytes(),
    )
}

fn init(
    tree: Option<&Path>,
    template: Option<&str>,
    output: Option<PathBuf>,
    common: &Common,
) -> Result<()> {
    let output = output.unwrap_or_else(|| template.unwrap_or(Config::FILE_NAME).into());
    if let Some(name) = template {
        templates::write(name, &output)?;
    } else {
        let text = crate::init::manifest(tree)?;
        if output == Path::new("-") {
            return options::print(text.as_bytes());
        }
        File::create_new(&output)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .at(&output)?;
    }
    if !common.quiet {
        eprintln!("Wrote {}.", output.display());
    }
    Ok(())
}

fn run(command: Command, common: &Common) -> Result<ExitCode> {
    match command {
        Command::Pack { tree, output, packing, .. } => {
            packing.run(common, |packer| match output {
                Some(output) => packer.pack(tree, output),
                None => packer.pack_in_place(tree),
            })?
        }
        Command::Split { tree, output, packing } => {
            packing.run(common, |it| it.split(tree, output))?
        }
        Command::Wheel { wheel, output, packing } => {
            let report = crate::wheel::split(
                &packing.packer(common, Path::new(""))?,
                &wheel,
                &output,
                Convention::own,
            )?;
            packing.write_file_lists(&report.contents, "")?;
            common.print(&report)?
        }
        Command::Init { tree, template, output } => {
            init(tree.as_deref(), template.as_deref(), output, common)?
        }
        Command::Completions { shell } => options::print(&help::completions(shell))?,
        Command::Merge { shards, output, keep_first, overwrite } => {
            common.print(&crate::merge::merge(&shards, &output, &keep_first, overwrite)?)?
        }
        Command::Rocm(tool) => return tool.run(common),
        Command::Doctor { tree, gpu } => {
            let named = Targets(gpu.into_iter().flat_map(|targets| targets.0).collect());
            let diagnosis =
                crate::doctor::doctor(&tree, Some(&named).filter(|it| !it.0.is_empty()))?;
            common.print(&diagnosis)?;
            if !diagnosis.is_healthy() {
                return Ok(ExitCode::FAILURE);
            }
        }
        Command::Unpack { tree, output, overwrite } => {
            common.print(&Packer::default().overwrite(overwrite).unpack(tree, output)?)?
        }
        Command::Man => options::print(&help::manual_page()?)?,
        Command::Cmake(command) => return command.run(common.quiet),
        Command::Verify { tree, against, selection } => {
            let verification = verify(tree, against.as_deref(), &selection.config(Path::new(""))?)?;
            verification.problems.iter().for_each(|problem| eprintln!("error: {problem}"));
            common.print(&verification)?;
            if !verification.problems.is_empty() {
                return Ok(ExitCode::FAILURE);
            }
        }
        Command::Inspect { path, targets } => {
            common.print(&inspect(path, &targets.unwrap_or_default())?)?
        }
        Command::Extract { path, output, targets, overwrite } => {
            common.print(&extract(path, output, &targets.unwrap_or_default(), overwrite)?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
