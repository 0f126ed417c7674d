//! What the owner of one GPU downloads.

use crate::Options;
use crate::corpus::{JAX, ROCSPARSE, Source};
use crate::measure::{files, run, scratch};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Eight families. Processors that none names are packages of their own.
pub const FAMILIES: &str = "[families]
vega = ['gfx900', 'gfx906', 'gfx90c']
cdna = ['gfx908', 'gfx90a']
cdna3 = ['gfx94*', 'gfx95*']
rdna1 = ['gfx101*']
rdna2 = ['gfx103*']
rdna3 = ['gfx110*', 'gfx115*']
rdna4 = ['gfx120*']
rest = ['gfx117*', 'gfx125*', 'gfx8*']";

/// Splits `source` for an assumed HIP 7, whatever it links, so that the resolver may have zstd.
fn split(source: Source, manifest: &str, flags: &str) -> PathBuf {
    let folder = scratch("download");
    // A level alone chooses zstd.
    fs::write(
        folder.join("kpack.toml"),
        format!("archive.level = 3\n{manifest}"),
    )
    .unwrap();
    let script = format!(
        r#"cp -a "$1" fat; for it in $(find fat -type f -name 'librocsparse.so*'); do
            for at in $(head -c 20000000 $it | grep -aob libamdhip64.so.5 | cut -d: -f1); do printf 7 | dd of=$it bs=1 seek=$((at + 15)) conv=notrunc; done
        done; "$0" split fat --output parts {flags}"#
    );
    run(Command::new("sh")
        .args(["-ec", &script, env!("CARGO_BIN_EXE_kpack-build")])
        .arg(source.tree())
        .current_dir(&folder));
    folder.join("parts")
}

fn bytes(tree: &Path) -> u64 {
    files(tree).map(|(_, size)| size).sum()
}

fn archives(tree: &Path) -> u64 {
    files(tree)
        .filter(|it| it.0.extension() == Some("kpack".as_ref()))
        .map(|it| it.1)
        .sum()
}

/// The size of `tree` as an xz-compressed deb.
fn deb(tree: &Path) -> u64 {
    let control = "Package: it\nVersion: 1\nArchitecture: all\nMaintainer: it\nDescription: it\n";
    fs::create_dir(tree.join("DEBIAN")).unwrap();
    fs::write(tree.join("DEBIAN/control"), control).unwrap();
    run(Command::new("dpkg-deb").args(["-Zxz", "--build"]).arg(tree));
    tree.with_extension("deb").metadata().unwrap().len()
}

pub fn table(options: &Options) {
    if !options.has_chosen("download") {
        return;
    }
    let row = |name: &str, [first, second]: [u64; 2]| {
        println!(
            "| {name} | {:.1} MB | {:.1} MB |",
            first as f64 / 1e6,
            second as f64 / 1e6
        )
    };
    let inputs = [(ROCSPARSE, "gfx1030", "rdna2"), (JAX, "gfx1100", "rdna3")];
    let each = |manifest: &str, flags: &str, by_family: bool| {
        inputs.map(|(source, gpu, family)| {
            bytes(&split(source, manifest, flags).join(if by_family { family } else { gpu }))
        })
    };
    println!(
        "\n| GPU code that one user downloads | rocSPARSE, gfx1030 | JAX, gfx1100 |\n|---|--:|--:|"
    );
    // clang compresses each bundle as one zstd frame at level 3, as a shared archive does.
    row(
        "`--offload-compress`, all targets",
        inputs.map(|it| archives(&split(it.0, "families.every = ['gfx*']", ""))),
    );
    row(
        "One such build per family, or ours with families",
        each(FAMILIES, "", true),
    );
    row(
        "AMD's scheme, one processor",
        each("", "--assume-runtime", false),
    );
    row(
        "Ours with families and `--debug strip`",
        each(FAMILIES, "--debug strip", true),
    );
    row(
        "All families' archives together",
        inputs.map(|it| archives(&split(it.0, FAMILIES, ""))),
    );
    row(
        "The fat package as it is published",
        inputs.map(|it| it.0.file().metadata().unwrap().len()),
    );

    let parts = split(ROCSPARSE, "archive.compression = 'none'", "--debug strip");
    let debs = deb(&parts.join("host")) + deb(&parts.join("gfx1030"));
    println!(
        "\nrocSPARSE's host and stripped gfx1030 code as xz-compressed debs: {:.1} MB",
        debs as f64 / 1e6
    );
}
