//! The commands that read packed trees, beside the decompressor alone.

use crate::Options;
use crate::corpus::{ROCRAND, ROCSPARSE, Source, cached};
use crate::measure::{Contender, files, run};
use std::path::PathBuf;
use std::process::Command;

/// The fat library as one zstd file.
fn compressed(name: &str, source: Source) -> PathBuf {
    let folder = cached(&format!("{name}-zstd"), |folder| {
        let library = files(&source.tree())
            .max_by_key(|(_, size)| *size)
            .unwrap()
            .0;
        run(Command::new("zstd")
            .args(["-3", "-T0"])
            .arg(library)
            .arg("-o")
            .arg(folder.join("all.zst")));
    });
    folder.join("all.zst")
}

pub fn cases(options: &Options) {
    for (name, source) in [("rocSPARSE", ROCSPARSE), ("rocRAND", ROCRAND)] {
        options.case(&format!("inspect {name}"), || {
            vec![
                options.ours("`inspect`, fat", &[&"inspect", &source.tree()]),
                options.ours("`inspect`, packed", &[&"inspect", &source.packed()]),
                options.ours("`doctor`", &[&"doctor", &source.tree(), &"--gpu=gfx1030"]),
            ]
        });
        options.case(&format!("verify {name}"), || {
            vec![
                options.ours("`verify`", &[&"verify", &source.packed()]),
                Contender::new("`zstd -t`", "zstd", &[&"-t", &compressed(name, source)]),
            ]
        });
        options.case(&format!("unpack {name}"), || {
            vec![
                options.ours("`unpack`", &[&"unpack", &source.packed(), &"--output=out"]),
                options.ours(
                    "`extract`",
                    &[&"extract", &source.packed(), &"--output=out"],
                ),
                Contender::new(
                    "`zstd -d`",
                    "zstd",
                    &[&"-d", &compressed(name, source), &"-o", &"out"],
                ),
            ]
        });
        options.case(&format!("merge {name}"), || {
            let shards = cached(&format!("{name}-shards"), |folder| {
                for (shard, targets) in [("a", "gfx9*"), ("b", "gfx8*,gfx1*")] {
                    let mut split = Command::new(env!("CARGO_BIN_EXE_kpack-build"));
                    split.arg("split").arg(source.tree()).args([
                        "--assume-runtime",
                        "--targets",
                        targets,
                    ]);
                    run(split.arg("--output").arg(folder.join(shard)));
                }
            });
            vec![
                options.ours(
                    "`merge`",
                    &[
                        &"merge",
                        &shards.join("a"),
                        &shards.join("b"),
                        &"--output=out",
                    ],
                ),
                Contender::new("`cp -a`", "cp", &[&"-a", &shards, &"out"]),
            ]
        });
    }
}
