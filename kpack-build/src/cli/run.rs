//! Runs each command.

use super::arguments::{Cli, Command, Places};
use super::options::{Common, exit_code};
use super::{help, templates};
use crate::config::{Config, Targets};
use crate::error::{At, Error, Result};
use crate::frontends::wheel::{self, as_tree, is_wheel};
use crate::ops::doctor::doctor;
use crate::ops::extract::extract;
use crate::ops::inspect::inspect;
use crate::ops::pack::Packer;
use crate::ops::verify::{Verification, verify};
use crate::report::text::{print, warn};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Runs `kpack-build`. The exit code is 0, 1 for a failure, or 2 for wrong usage.
pub fn main() -> ExitCode {
    let Cli { command, cmake_dir, common } = Cli::parse();
    let result = match command {
        Some(command) => common.with_threads(|| run(command, &common)),
        None if cmake_dir => print_cmake_dir().map(|()| ExitCode::SUCCESS),
        None => Cli::command().error(ErrorKind::MissingSubcommand, "a command is needed").exit(),
    };
    exit_code(result)
}

fn print_cmake_dir() -> Result<()> {
    print(
        format!(
            "{}\n",
            crate::frontends::cmake::script::path(&crate::frontends::cmake::modules::folder()?)
        )
        .as_bytes(),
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
        let text = tree.map_or_else(
            || Ok(templates::manifest().to_owned()),
            |it| as_tree(it, super::init::manifest, |_, _| {}),
        )?;
        if output == Path::new("-") {
            return print(text.as_bytes());
        }
        File::create_new(&output)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .at(&output)
            .map_err(|it| it.with_ways(&["To print the manifest instead, pass `{output} -`."]))?;
    }
    if !common.quiet {
        warn(format_args!("Wrote {}.", output.display()));
    }
    Ok(())
}

fn run(command: Command, common: &Common) -> Result<ExitCode> {
    match command {
        Command::Pack { places: Places { tree, output, .. }, packing } => {
            packing.run(common, output.as_ref().unwrap_or(&tree), |packer| match &output {
                Some(output) => packer.pack(&tree, output),
                None => packer.pack_in_place(&tree),
            })?
        }
        Command::Split { tree, output, packing } => {
            packing.run(common, &output, |it| it.split(tree, &output))?
        }
        Command::Prune {
            places: Places { tree, output, .. },
            selection,
            debug,
            overwrite,
            dry_run,
        } => {
            let mut config = selection.config(Path::new(""))?;
            config.debug = debug.or(config.debug);
            let mut packer = Packer::new(config);
            packer.overwrite(overwrite).dry_run(dry_run);
            common.print(&match output {
                _ if is_wheel(&tree) => wheel::prune(&packer, &tree, output.as_deref())?,
                Some(output) => packer.prune(tree, output)?,
                None => packer.prune_in_place(tree)?,
            })?
        }
        Command::Wheel { wheels, output, packing } => {
            let report = packing.packer(common, Path::new(""))?.split_wheels(&wheels, &output)?;
            packing.write_file_lists(&report.contents, "", &output, None)?;
            common.print(&report)?
        }
        Command::Init { tree, template, output } => {
            init(tree.as_deref(), template.as_deref(), output, common)?
        }
        Command::Completions { shell } => print(help::completions(shell))?,
        Command::Merge { shards, output, keep_first, overwrite, dry_run } => {
            common.print(&Packer::default().overwrite(overwrite).dry_run(dry_run).merge(
                &shards,
                &output,
                &keep_first,
            )?)?
        }
        Command::Rocm(tool) => return tool.run(common),
        Command::Doctor { tree, gpu } => {
            let named = Targets(gpu.into_iter().flat_map(|targets| targets.0).collect());
            let named = Some(&named).filter(|it| !it.0.is_empty());
            let diagnosis = tree.map_or_else(
                || doctor(None, named),
                |it| as_tree(&it, |tree| doctor(Some(tree), named), |_, _| {}),
            )?;
            common.print(&diagnosis)?;
            if !diagnosis.is_healthy() {
                return Ok(ExitCode::FAILURE);
            }
        }
        Command::Unpack { tree, output, overwrite, dry_run } => common.print(
            &Packer::default().overwrite(overwrite).dry_run(dry_run).unpack(tree, output)?,
        )?,
        Command::Man => print(&help::manual_page()?)?,
        Command::Cmake(command) => return command.run(common.quiet),
        Command::Verify { tree, against, selection } => {
            let config = selection.config(Path::new(""))?;
            let relocate = |it: &mut Verification, rename: &dyn Fn(Error) -> Error| {
                it.problems.iter_mut().for_each(|it| it.error = rename(it.error.clone()))
            };
            let check = |tree: &Path| match &against {
                Some(against) => {
                    as_tree(against, |against| verify(tree, Some(against), &config), relocate)
                }
                None => verify(tree, None, &config),
            };
            let verification = as_tree(&tree, check, relocate)?;
            verification
                .problems
                .iter()
                .for_each(|problem| _ = exit_code(Err(problem.error.clone())));
            common.print(&verification)?;
            if !verification.problems.is_empty() {
                return Ok(ExitCode::FAILURE);
            }
        }
        Command::Inspect { path, targets } => common.print(&as_tree(
            &path,
            |tree| inspect(tree, &targets.unwrap_or_default()),
            |_, _| {},
        )?)?,
        Command::Extract { path, output, targets, overwrite } => {
            common.print(&extract(path, output, &targets.unwrap_or_default(), overwrite)?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
