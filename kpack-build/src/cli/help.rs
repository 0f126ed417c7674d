//! Help for shells and for `man`, made from the definition of the command line.

use super::arguments::Cli;
use crate::error::Result;
use clap::CommandFactory;
use clap_mangen::Man;

pub(super) fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kpack-build", &mut script);
    // For bash, clap_complete spells a name with a hyphen in two ways, and so never matches it.
    String::from_utf8_lossy(&script)
        .replace("kpack__subcmd__build", "kpack__build")
        .into_bytes()
}

/// One page with every command's options, so that there is one file to install.
pub(super) fn manual_page() -> Result<Vec<u8>> {
    let (command, mut page) = (Cli::command(), Vec::new());
    let man = Man::new(command.clone());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_options_section(&mut page)?;
    page.extend(b".SH COMMANDS\n");
    for command in command.get_subcommands().filter(|it| !it.is_hide_set()) {
        let name = format!("kpack-build {}", command.get_name());
        let (man, mut part) = (Man::new(command.clone().bin_name(&name)), Vec::new());
        man.render_synopsis_section(&mut part)?;
        man.render_description_section(&mut part)?;
        man.render_options_section(&mut part)?;
        let part = String::from_utf8_lossy(&part);
        let lines = part
            .lines()
            .map(|line| if line.starts_with(".SH") { ".PP" } else { line });
        page.extend(format!(".SS \"{name}\"\n{}\n", lines.collect::<Vec<_>>().join("\n")).bytes());
    }
    Ok(page)
}
