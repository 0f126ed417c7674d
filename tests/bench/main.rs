//! `cargo bench`: our commands beside their floors, and beside AMD's rocm-kpack, on real input.

#![allow(clippy::print_stdout, reason = "the table is its result")]

mod cargo;
mod cmake;
mod corpus;
mod download;
mod measure;
mod pack;
mod read;
mod runtime;
mod scale;
mod stack;
#[path = "../e2e/support/synthetic.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod synthetic;
mod wheel;

use clap::Parser;
use measure::Contender;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

#[derive(Parser)]
struct Options {
    /// Only the cases whose name contains this
    filter: Option<String>,
    /// Threads for every contender
    #[arg(long, default_value = "2")]
    jobs: String,
    /// Runs of each contender
    #[arg(long, default_value_t = 7)]
    rounds: usize,
    /// A checkout of ROCm/rocm-systems, whose tools run beside ours
    #[arg(long)]
    upstream: Option<PathBuf>,
    /// A Python that has upstream's dependencies
    #[arg(long, default_value = "python3")]
    python: PathBuf,
    /// A build of upstream's librocm_kpack.so, which runs beside ours
    #[arg(long)]
    loader: Option<PathBuf>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn has_chosen(&self, name: &str) -> bool {
        self.filter
            .as_ref()
            .is_none_or(|it| name.to_lowercase().contains(&it.to_lowercase()))
    }

    /// Prepares and runs a case, if it is chosen.
    fn case(&self, name: &str, contenders: impl FnOnce() -> Vec<Contender>) {
        if self.has_chosen(name) {
            measure::race(name, self.rounds, contenders());
        }
    }

    fn ours(&self, label: &str, arguments: &[&dyn AsRef<OsStr>]) -> Contender {
        let common: [&dyn AsRef<OsStr>; 2] = [&"--jobs", &self.jobs];
        Contender::new(
            label,
            env!("CARGO_BIN_EXE_kpack-build"),
            &[&common, arguments].concat(),
        )
    }

    fn upstream(&self, tool: &str, arguments: &[&dyn AsRef<OsStr>]) -> Option<Contender> {
        let root = self.upstream.as_ref()?;
        let folders =
            ["shared/kpack/python", "python/rocm-bootstrap/python"].map(|it| root.join(it));
        let module: [&dyn AsRef<OsStr>; 2] = [&"-m", &format!("rocm_kpack.tools.{tool}")];
        let contender = Contender::new(
            &format!("upstream `{tool}`"),
            &self.python,
            &[&module, arguments].concat(),
        );
        Some(contender.env("PYTHONPATH", std::env::join_paths(folders).unwrap()))
    }
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn main() {
    let options = Options::parse();
    // `cargo test --all-targets` runs this without the flag, and should fetch nothing.
    if options.bench {
        measure::print_header();
        pack::cases(&options);
        stack::cases(&options);
        cmake::cases(&options);
        cargo::cases(&options);
        read::cases(&options);
        wheel::cases(&options);
        runtime::cases(&options);
        scale::cases(&options);
        download::table(&options);
    }
}
