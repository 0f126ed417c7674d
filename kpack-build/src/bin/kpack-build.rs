//! The `kpack-build` program.

fn main() -> std::process::ExitCode {
    kpack_build::cli::main()
}
