//! Adds linker flags to a Cargo build, by standing between Cargo and rustc. Unlike RUSTFLAGS, that
//! adds to the user's flags, wherever those come from.

use crate::error::{At, Result};
use std::env;
use std::ffi::OsString;

use std::process::{Command, ExitCode};

/// Set when Cargo runs this program in place of rustc.
const WRAPPER_VARIABLE: &str = "KPACK_RUSTC_WRAPPER";

/// The search path of installed programs and libraries. As DT_RPATH, it also serves the libraries' own
/// dependencies.
const RPATH: &str = "-Clink-arg=-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib:$ORIGIN/../lib64";

/// Makes `cargo` run this program in place of rustc.
pub(super) fn stand_in(cargo: &mut Command) -> Result<()> {
    cargo
        .env(
            "RUSTC_WORKSPACE_WRAPPER",
            env::current_exe().at("the path of this program")?,
        )
        .env(WRAPPER_VARIABLE, "1");

    Ok(())
}

/// If Cargo has started this program in place of rustc, runs rustc with our library search path added.
pub(super) fn act_as_rustc() -> Option<Result<ExitCode>> {
    let mut arguments = env::args_os().skip(1);
    let rustc = arguments
        .next()
        .filter(|it| it != "kpack" && env::var_os(WRAPPER_VARIABLE).is_some())?;
    let arguments: Vec<OsString> = arguments.collect();
    let value = |flag: &str| {
        arguments
            .windows(2)
            .find(|pair| pair[0] == flag)
            .map(|pair| pair[1].to_string_lossy())
    };
    let is_elf = value("--target").is_some_and(|triple| triple.contains("linux"));
    let mut command = Command::new(&rustc);
    command.args(&arguments).args(is_elf.then_some(RPATH));

    let status = command.status().at(&rustc);
    Some(status.map(|status| {
        if status.success() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        }
    }))
}
