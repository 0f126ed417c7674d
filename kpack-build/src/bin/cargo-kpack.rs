//! The `cargo kpack` subcommand.

fn main() -> std::process::ExitCode {
    kpack_build::cli::cargo::main()
}
