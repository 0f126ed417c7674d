//! The flags that give settings. Each is made from its setting's name.

use crate::config::{DebugData, Given, Settings, local_gpus};
use crate::error::Result;
use crate::frontends::downloads::{DownloadFormat, Draft, Release};
use crate::report::text::joined;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, value_parser};
use kpack_format::Gpus;
use std::ffi::OsString;
use std::path::Path;

/// The ID of such a flag is this and the setting's name.
const ID_PREFIX: &str = "setting-";

/// For a command that writes, and has no other setting.
pub(super) const WRITING: &[&str] = &["dry-run", "overwrite"];

/// Every flag. The commands that split binaries take them all.
#[rustfmt::skip]
pub(super) fn all() -> Vec<Arg> {
    vec![
        value("config", "FILE", "The manifest [default: ./kpack.toml if there is one]"),
        value("targets", "A,B", "Only these targets, globs or families, and the generic code that serves them. `local` is this machine's GPUs"),
        value("archive-dir", "DIR", "The archives' folder, from the tree's root [default: lib/kpack in each prefix, or .kpack in a package of a wheel]"),
        value("debug", "WHAT", "What becomes of the debug data inside GPU code [default: keep]").value_parser(value_parser!(DebugData)).ignore_case(true),
        switch("dry-run", "Report what would be written and removed, but change nothing"),
        switch("strict", "Fail if a binary that is not excluded would stay fat"),
        switch("compat", "With --assume-runtime, add the resolver all the same, and keep AMD's archives"),
        switch("assume-runtime", "Assume that the HIP runtime has kpack, and add no resolver"),
        switch("overwrite", "Replace files in the output folder that are not from an earlier run"),
        value("file-lists", "DIR", "Write one list of paths per package into DIR, for debian/*.install and %files -f"),
    ]
}

/// The flags of the settings `names`.
pub(super) fn only(names: &[&str]) -> Vec<Arg> {
    let mut flags = all();
    flags.retain(|flag| flag.get_long().is_some_and(|name| names.contains(&name)));
    flags
}

pub(super) fn id(name: &str) -> String {
    format!("{ID_PREFIX}{name}")
}

fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(id(name))
        .long(name)
        .help(help)
        .help_heading(None)
        .action(ArgAction::SetTrue)
}

fn value(name: &'static str, value_name: &'static str, help: &'static str) -> Arg {
    let flag = switch(name, help).action(ArgAction::Set);
    flag.value_name(value_name)
        .value_parser(value_parser!(OsString))
}

/// Sets in `given` what the flags of the innermost command say.
pub(super) fn read(mut matches: &ArgMatches, given: &mut Given) {
    while let Some((_, inner)) = matches.subcommand() {
        matches = inner;
    }
    for id in matches.ids() {
        let id = id.as_str();
        if let Some(name) = id.strip_prefix(ID_PREFIX)
            && matches.value_source(id) == Some(ValueSource::CommandLine)
            && let Some(text) = matches.get_raw(id).and_then(Iterator::last)
        {
            given.set_from(format!("--{name}"), name, text);
        }
    }
}

/// The settings of a command. Wrong targets are wrong usage, and end the program as clap does. It
/// could not check them itself, since they may name the manifest's families.
pub(super) fn resolve(mut given: Given) -> Result<Settings> {
    const FLAG: &str = "--targets";
    let resolved = spell_out_local(&mut given, FLAG).and_then(|()| Settings::resolve(&given));
    match resolved {
        Err(error) if error.path() == Some(Path::new(FLAG)) => {
            let message = format!("invalid value for {error}\n");
            clap::Error::raw(clap::error::ErrorKind::InvalidValue, message).exit()
        }
        resolved => resolved,
    }
}

/// Replaces `local` among the targets with this machine's GPUs.
fn spell_out_local(given: &mut Given, flag: &str) -> Result<()> {
    let Some(list) = given.get("targets") else {
        return Ok(());
    };
    let mut words = Vec::new();
    for word in list.to_string_lossy().split([',', ';', ' ']) {
        if !word.eq_ignore_ascii_case("local") {
            words.push(word.to_owned());
            continue;
        }
        let gpus = local_gpus(Gpus::detect_for_any_runtime()).map_err(|error| {
            error.or_at(flag).with_ways(&[
                "In place of `local`, name a GPU such as gfx1100, or a family such as rdna3.",
            ])
        })?;
        words.push(joined(gpus, ","));
    }
    given.set_from(flag.to_owned(), "targets", words.join(","));
    Ok(())
}

// For the commands that write packages. A doc comment would become help text.
#[derive(Args, Debug)]
pub(super) struct DownloadFlags {
    /// Write each package as one file of this kind, with an index and installers
    #[arg(long, requires = "name")]
    pub format: Option<DownloadFormat>,
    /// What the names of those files begin with, such as app-1.0
    #[arg(long, requires = "format")]
    name: Option<String>,
    /// The installer replaces earlier releases of this product [default: the name without its version]
    #[arg(long, requires = "format", value_name = "NAME")]
    product: Option<String>,
}

impl DownloadFlags {
    /// `None` if the packages are to be folders.
    pub fn draft(&self, settings: &Settings, output: &Path) -> Result<Option<Draft>> {
        let (Some(format), Some(name)) = (self.format, &self.name) else {
            return Ok(None);
        };
        let mut release = Release::new(name, format);
        if let Some(product) = &self.product {
            release = release.product(product);
        }
        Draft::open(settings, output, release).map(Some)
    }
}
