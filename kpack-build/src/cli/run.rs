//! Runs each command.

use super::arguments::{Cli, Command, Places};
use super::common::{Common, exit_code, write_file_lists};
use super::{flags, help, templates};
use crate::config::{Config, Given, Settings};
use crate::console::{print, warn};
use crate::error::{At, Error, OneLine, Result};
use crate::frontends::cmake::{modules, script};
use crate::frontends::wheel::{self, Convention, Upload, as_tree, is_wheel};
use crate::ops::extract::extract_with;
use crate::ops::inspect::inspect;
use crate::ops::merge::merge;
use crate::ops::unpack::unpack;
use crate::ops::verify::{Verification, verify_with};
use crate::ops::{doctor, pack, prune};
use crate::report::ProblemKind;
use crate::targets::Targets;
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Runs `kpack-build`. The exit code is 0, 1 for a failure, or 2 for wrong usage.
pub fn main() -> ExitCode {
    let matches = Cli::command().get_matches();
    let Cli {
        command,
        cmake_dir,
        common,
    } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let mut given = Given::default();
    flags::read(&matches, &mut given);
    let result = match command {
        Some(command) => common.run(|| run(command, given, &common)),
        None if cmake_dir => print_cmake_dir(),
        None => Cli::command()
            .error(ErrorKind::MissingSubcommand, "a command is needed")
            .exit(),
    };
    exit_code(result)
}

fn run(command: Command, mut given: Given, common: &Common) -> Result<ExitCode> {
    if command.reads_manifest() {
        given.read_manifest(Path::new(""))?;
    }
    let settings = &flags::resolve(given.clone())?;
    match command {
        Command::Pack {
            places: Places { tree, output, .. },
        } => {
            let report = common.with_progress(|on_progress| match &output {
                Some(output) => pack::pack(settings, &tree, output, on_progress),
                None => pack::pack_in_place(settings, &tree, on_progress),
            })?;
            write_file_lists(settings, &report, output.as_ref().unwrap_or(&tree))?;
            common.print(&report)?;
        }
        Command::Split {
            tree,
            output,
            downloads,
        } => {
            if let Some(mut draft) = downloads.draft(settings, &output)? {
                common.with_progress(|on_progress| draft.split(&tree, on_progress))?;
                return common
                    .finish_downloads(draft, settings, &output)
                    .map(|()| ExitCode::SUCCESS);
            }

            let report = common
                .with_progress(|on_progress| pack::split(settings, &tree, &output, on_progress))?;
            write_file_lists(settings, &report, &output)?;
            common.print(&report)?;
        }
        Command::Wheel { wheels, output } => {
            let report = common.with_progress(|on_progress| {
                wheel::split(settings, &wheels, &output, Convention::own, on_progress)
            })?;
            write_file_lists(settings, &report.contents, &output)?;
            common.print(&report)?;
        }
        Command::Prune {
            places: Places { tree, output, .. },
        } => {
            let pruned = match output {
                _ if is_wheel(&tree) => wheel::prune(settings, &tree, output.as_deref())?,
                Some(output) => prune::prune(settings, &tree, &output)?,
                None => prune::prune_in_place(settings, &tree)?,
            };
            common.print(&pruned)?;
        }
        Command::Unpack { tree, output } => common.print(&unpack(settings, &tree, &output)?)?,
        Command::Merge {
            shards,
            output,
            keep_first,
            downloads,
        } => {
            if let Some(draft) = downloads.draft(settings, &output)? {
                draft.merge(&shards, &keep_first)?;
                return common
                    .finish_downloads(draft, settings, &output)
                    .map(|()| ExitCode::SUCCESS);
            }

            common.print(&merge(settings, &shards, &output, &keep_first)?)?;
        }
        Command::Extract { path, output } => {
            common.print(&extract_with(settings, &path, &output)?)?
        }
        Command::Inspect { path } => {
            common.print(&as_tree(
                &path,
                |tree| inspect(tree, &settings.targets),
                |_, _| {},
            )?)?;
        }
        Command::Verify { trees, against } => {
            return verify(settings, &trees, against.as_deref(), common);
        }
        Command::Doctor { tree, gpu } => return doctor(tree.as_deref(), gpu, common),
        Command::Init {
            tree,
            template,
            output,
        } => {
            init(
                settings,
                tree.as_deref(),
                template.as_deref(),
                output,
                common,
            )?;
        }
        Command::Completions { shell } => print(help::completions(shell))?,
        Command::Man => print(help::manual_page()?)?,
        Command::Rocm(tool) => return tool.run(given, common),
        Command::Cmake(hook) => return hook.run(common.quiet),
    }
    Ok(ExitCode::SUCCESS)
}

fn print_cmake_dir() -> Result<ExitCode> {
    print(format!("{}\n", script::path(&modules::folder()?)))?;
    Ok(ExitCode::SUCCESS)
}

fn verify(
    settings: &Settings,
    trees: &[PathBuf],
    against: Option<&Path>,
    common: &Common,
) -> Result<ExitCode> {
    let relocate = |verification: &mut Verification, rename: &dyn Fn(Error) -> Error| {
        for problem in &mut verification.problems {
            problem.error = rename(problem.error.clone());
        }
    };
    let check = |tree: &Path| match against {
        Some(against) => as_tree(
            against,
            |against| verify_with(settings, tree, Some(against)),
            relocate,
        ),
        None => verify_with(settings, tree, None),
    };
    let mut verification = Verification::default();
    if let [tree] = trees {
        verification = as_tree(tree, check, relocate)?;
    } else if against.is_some() {
        return Err(Error::settings(
            "--against takes one tree or one host wheel",
        ));
    } else {
        let upload = Upload::check(trees)?;
        for fault in upload.faults {
            verification.add(ProblemKind::Release, fault);
        }
        for host in upload.hosts {
            verification.absorb(as_tree(host, check, relocate)?);
        }
    }
    let mut code = ExitCode::SUCCESS;
    for problem in &verification.problems {
        code = exit_code(Err(problem.error.clone()));
    }
    common.print(&verification)?;
    Ok(code)
}

fn doctor(tree: Option<&Path>, gpus: Vec<Targets>, common: &Common) -> Result<ExitCode> {
    let named = Targets(gpus.into_iter().flat_map(|targets| targets.0).collect());
    let named = if named.0.is_empty() {
        None
    } else {
        Some(&named)
    };
    let diagnosis = match tree {
        Some(tree) => as_tree(tree, |tree| doctor::doctor(Some(tree), named), |_, _| {})?,
        None => doctor::doctor(None, named)?,
    };
    common.print(&diagnosis)?;
    Ok(if diagnosis.is_healthy() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn init(
    settings: &Settings,
    tree: Option<&Path>,
    template: Option<&str>,
    output: Option<PathBuf>,
    common: &Common,
) -> Result<()> {
    let output = output.unwrap_or_else(|| template.unwrap_or(Config::FILE_NAME).into());
    let files = match (template, tree) {
        (Some(name), _) => templates::files(name, &output),
        (None, Some(tree)) => {
            vec![(
                output.clone(),
                as_tree(tree, super::init::manifest, |_, _| {})?,
            )]
        }
        (None, None) => vec![(output.clone(), templates::manifest().to_owned())],
    };
    if template.is_none() && output == Path::new("-") {
        return print(&files[0].1);
    }
    for (path, _) in &files {
        if path.symlink_metadata().is_ok() {
            let ways: &[&str] = match template {
                Some(_) => &[],
                None => &["To print the manifest instead, pass `{output} -`."],
            };
            return Err(Error::at(path, "it is there already").with_ways(ways));
        }
    }
    for (path, text) in &files {
        if settings.dry_run {
            print(format!("Would write {}.\n", OneLine(path.display())))?;
        } else {
            write_new(path, text)?;
        }
    }
    if !common.quiet && !settings.dry_run {
        warn(format_args!("Wrote {}.", output.display()));
    }
    Ok(())
}

fn write_new(path: &Path, text: &str) -> Result<()> {
    fs_err::create_dir_all(crate::paths::parent(path))?;
    File::create_new(path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .at(path)?;
    if text.starts_with("#!") {
        crate::fs::set_mode(path, 0o755)?;
    }
    Ok(())
}
