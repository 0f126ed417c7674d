//! `pack`, beside the compressor alone.

use crate::corpus::{self, BITSANDBYTES, CUPY, JAX, ROCRAND, ROCSPARSE};
use crate::measure::{Contender, files, run, scratch};
use crate::{Options, repository};
use std::path::{Path, PathBuf};
use std::process::Command;

/// `tree` as one of TheRock's artifacts.
pub fn artifact(tree: &Path) -> PathBuf {
    let folder = scratch("artifact");
    run(Command::new("cp")
        .arg("-al")
        .arg(tree)
        .arg(folder.join("stage")));
    std::fs::write(folder.join("artifact_manifest.txt"), "stage\n").unwrap();
    folder
}

/// The one file that makes up nearly all of `tree`, or else a tar file of it.
pub fn as_one_file(tree: &Path) -> PathBuf {
    let (largest, size) = files(tree).max_by_key(|(_, size)| *size).unwrap();
    if size > files(tree).map(|(_, size)| size).sum::<u64>() / 100 * 99 {
        return largest;
    }
    let tar = scratch("tar").join("tree.tar");
    run(Command::new("tar")
        .arg("-cf")
        .arg(&tar)
        .arg("-C")
        .arg(tree)
        .arg("."));
    tar
}

fn contenders(options: &Options, tree: &Path) -> Vec<Contender> {
    let threads = format!("-T{}", options.jobs);
    let artifact = artifact(tree);
    let mut all = vec![
        options.ours("`pack`", &[&"pack", &tree, &"--output=out"]),
        options.ours(
            "`pack --assume-runtime`",
            &[&"pack", &tree, &"--output=out", &"--assume-runtime"],
        ),
        Contender::new(
            &format!("`zstd -3 {threads}`"),
            "zstd",
            &[&"-3", &threads, &as_one_file(tree), &"-o", &"out"],
        ),
    ];
    all.extend(options.upstream(
        "split_artifacts",
        &[
            &"--artifact-dir",
            &artifact,
            &"--output-dir=out",
            &"--artifact-prefix=a_lib",
        ],
    ));
    all
}

pub fn cases(options: &Options) {
    for (name, source) in [
        ("rocSPARSE", ROCSPARSE),
        ("rocRAND", ROCRAND),
        ("CuPy", CUPY),
        ("bitsandbytes", BITSANDBYTES),
    ] {
        options.case(&format!("pack {name}"), || {
            contenders(options, &source.tree())
        });
    }
    for (name, source) in [("rocSPARSE", ROCSPARSE), ("rocRAND", ROCRAND)] {
        options.case(&format!("split_artifacts {name}"), || {
            let (tree, artifact) = (source.tree(), artifact(&source.tree()));
            vec![
                options.ours(
                    "`rocm split_artifacts`",
                    &[
                        &"rocm",
                        &"split_artifacts",
                        &"--artifact-dir",
                        &artifact,
                        &"--output-dir=out",
                        &"--artifact-prefix=a_lib",
                    ],
                ),
                options.ours(
                    "`pack`",
                    &[&"pack", &tree, &"--output=out", &"--assume-runtime"],
                ),
                options.ours(
                    "`split`",
                    &[&"split", &tree, &"--output=out", &"--assume-runtime"],
                ),
                options.ours(
                    "`rocm pack_tree`",
                    &[
                        &"rocm",
                        &"pack_tree",
                        &"--input",
                        &tree,
                        &"--output=out",
                        &"--group-name=a",
                        &"--gfx-arch-family=b",
                        &"--gfx-arches=gfx90a",
                    ],
                ),
            ]
        });
    }
    options.case("strip rocSPARSE", || {
        let pack = |label: &str, debug: &str| {
            options.ours(
                label,
                &[
                    &"pack",
                    &ROCSPARSE.tree(),
                    &"--output=out",
                    &"--assume-runtime",
                    &"--debug",
                    &debug,
                ],
            )
        };
        vec![
            pack("`pack --debug strip`", "strip"),
            pack("`pack --debug keep`", "keep"),
        ]
    });
    options.case("prune rocSPARSE", || {
        vec![
            options.ours(
                "`prune`",
                &[
                    &"prune",
                    &ROCSPARSE.tree(),
                    &"--output=out",
                    &"--targets=gfx1030",
                ],
            ),
            Contender::new("`cp -a`", "cp", &[&"-a", &ROCSPARSE.tree(), &"out"]),
        ]
    });
    options.case("share JAX", || {
        let manifest = scratch("families").join("kpack.toml");
        std::fs::write(&manifest, crate::download::FAMILIES).unwrap();
        vec![
            options.ours(
                "`pack`, eight families",
                &[
                    &"pack",
                    &JAX.tree(),
                    &"--output=out",
                    &"--config",
                    &manifest,
                ],
            ),
            options.ours(
                "`pack`, no families",
                &[&"pack", &JAX.tree(), &"--output=out"],
            ),
        ]
    });
    let small = repository().join("tests/sample/tree/lib/libsample.so.1.0");
    for (name, count) in [("500", 500), ("5,000", 5000)] {
        options.case(&format!("pack {name} small libraries"), || {
            let (tree, packed) = (corpus::copies(&small, count), scratch("small").join("out"));
            run(Command::new(env!("CARGO_BIN_EXE_kpack-build"))
                .arg("pack")
                .arg(&tree)
                .arg("--output")
                .arg(&packed));
            let mut all = contenders(options, &tree);
            all.push(Contender::new(
                "`cp -a` of the result",
                "cp",
                &[&"-a", &packed, &"out"],
            ));
            all
        });
    }
    options.case("pack 500 small libraries in place", || {
        let tree = corpus::copies(&small, 500);
        let elsewhere = options.ours("`pack --output`", &[&"pack", &tree, &"--output=out"]);
        let in_place = options.ours("`pack --in-place`", &[&"pack", &"out", &"--in-place"]);
        let copy = move |folder: &Path| {
            run(Command::new("cp")
                .arg("-a")
                .arg(&tree)
                .arg(folder.join("out")))
        };
        vec![in_place.prepare(copy), elsewhere]
    });
    options.case("pack 40 libraries of 11 MB", || {
        let module = CUPY
            .tree()
            .join("cupy/random/_generator_api.cpython-312-x86_64-linux-gnu.so");
        contenders(options, &corpus::copies(&module, 40))
    });
    options.case("pack rocSPARSE again", || {
        let packed = ROCSPARSE.packed();
        let ours = options.ours("`pack --in-place`", &[&"pack", &"tree", &"--in-place"]);
        let floor = Contender::new("`find -ls`", "find", &[&packed, &"-ls"]);
        vec![
            ours.prepare(move |folder| {
                run(Command::new("cp")
                    .arg("-al")
                    .arg(&packed)
                    .arg(folder.join("tree")))
            }),
            floor,
        ]
    });
}
