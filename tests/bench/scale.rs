//! Each kind of large input beside a tenth of it.

use crate::corpus::cached;
use crate::measure::{Contender, run};
use crate::{Options, synthetic};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use synthetic::PAGE;

const TARGETS: [&str; 4] = ["gfx90a", "gfx942", "gfx1100", "gfx1201"];

/// A tree with one library of `count` bundles.
fn library(count: usize, object_size: usize) -> PathBuf {
    cached(&format!("{count}-bundles-of-{object_size}"), |folder| {
        let mut objects = TARGETS.map(|target| {
            (
                target,
                synthetic::code(0, object_size.min(PAGE * 16))
                    .repeat(object_size.div_ceil(PAGE * 16)),
            )
        });
        let stride = synthetic::bundle(&objects, PAGE)
            .len()
            .next_multiple_of(PAGE);
        let pointers: Vec<usize> = (0..count).map(|index| PAGE + index * stride).collect();
        let (head, tail) = synthetic::frame(count * stride, &pointers);
        let mut file = File::create(folder.join("libx.so")).unwrap();
        file.write_all(&head).unwrap();
        for index in 0..count {
            objects
                .iter_mut()
                .for_each(|(_, code)| code[..8].copy_from_slice(&(index as u64).to_le_bytes()));
            let mut bundle = synthetic::bundle(&objects, PAGE);
            bundle.resize(stride, 0);
            file.write_all(&bundle).unwrap();
        }
        file.write_all(&tail).unwrap();
    })
}

fn tree(count: usize) -> PathBuf {
    cached(&format!("{count}-files"), |folder| {
        for index in 0..count {
            let path = folder.join(format!("share/group-{}/part-{}", index / 5000, index / 100));
            fs::create_dir_all(&path).unwrap();
            fs::write(
                path.join(format!("file-{index}.txt")),
                synthetic::code(index, 200),
            )
            .unwrap();
        }
        fs::write(
            folder.join("libx.so"),
            synthetic::library(&[synthetic::bundle_for(&TARGETS, 0)]),
        )
        .unwrap();
    })
}

/// A tree of `count` small libraries with similar names. `build` changes their code.
fn libraries(count: usize, build: usize) -> PathBuf {
    cached(&format!("{count}-libraries-{build}"), |folder| {
        fs::create_dir_all(folder.join("stage/lib")).unwrap();
        fs::write(folder.join("artifact_manifest.txt"), "stage\n").unwrap();
        for index in 0..count {
            let library =
                synthetic::library(&[synthetic::bundle_for(&TARGETS, build * count + index)]);
            fs::write(folder.join(format!("stage/lib/kernel.{index}.so")), library).unwrap();
        }
    })
}

/// Each command's name, what prepares for it, and its arguments.  `$REBUILD` changes the tree's code.
const COMMANDS: [(&str, &str, &str); 17] = [
    ("pack", "", "pack a/stage -o out"),
    ("pack --in-place", "", "pack a/stage --in-place"),
    ("split", "", "split a/stage -o out"),
    (
        "split_artifacts",
        "",
        "rocm split_artifacts --artifact-dir a --output-dir out --artifact-prefix x",
    ),
    ("wheel", WHEEL, "wheel a/stage -o out"),
    (
        "pack again",
        "$KPACK pack a/stage -o out; $REBUILD",
        "pack a/stage -o out",
    ),
    (
        "pack again, no record",
        "$KPACK pack a/stage -o out; rm .kpack-record*; $REBUILD",
        "pack a/stage -o out --overwrite",
    ),
    (
        "pack --in-place again",
        "$KPACK pack a/stage --in-place; $REBUILD",
        "pack a/stage --in-place",
    ),
    (
        "split again",
        "$KPACK split a/stage -o out; $REBUILD",
        "split a/stage -o out",
    ),
    ("unpack", PACK, "unpack packed -o out"),
    ("unpack, one archive", PACK_TREE, "unpack packed -o out"),
    ("verify", PACK, "verify packed --against a/stage"),
    (
        "verify, one archive",
        PACK_TREE,
        "verify packed --against a/stage",
    ),
    ("doctor", PACK, "doctor packed --gpu gfx90a"),
    ("inspect", PACK, "inspect packed"),
    ("extract", PACK, "extract packed -o out"),
    (
        "merge",
        "$KPACK split a/stage -o one --targets gfx9*; $KPACK split a/stage -o two --targets gfx1*",
        "merge one two -o out",
    ),
];
const PACK: &str = "$KPACK pack a/stage -o packed";
const PACK_TREE: &str = "$KPACK rocm pack_tree --input a/stage --output packed --group-name a --gfx-arch-family b --gfx-arches gfx90a";
const WHEEL: &str = r"mkdir a/stage/x-1.dist-info; cd a/stage/x-1.dist-info; printf 'Name: x\nVersion: 1\n' >METADATA; echo 'Tag: py3-none-any' >WHEEL";

fn growth_cases(options: &Options) {
    for (name, setup, arguments) in COMMANDS {
        let with = |count: usize| {
            let words: Vec<&str> = arguments.split(' ').collect();
            let words: Vec<_> = words.iter().map(|it| it as &dyn AsRef<_>).collect();
            options
                .ours(&format!("{count} libraries"), &words)
                .timing_cpu()
                .prepare(move |folder| {
                    let mut shell = Command::new("sh");
                    shell
                        .args(["-ec", &format!("cp -al \"$0\" a; {setup}")])
                        .arg(libraries(count, 0));
                    shell
                        .env("REBUILD", "cp -alf new/. a")
                        .env("KPACK", env!("CARGO_BIN_EXE_kpack-build"));
                    std::os::unix::fs::symlink(libraries(count, 1), folder.join("new")).unwrap();
                    run(shell.current_dir(folder));
                })
        };
        options.case(&format!("growth: {name}"), || vec![with(2000), with(500)]);
    }
}

pub fn cases(options: &Options) {
    growth_cases(options);
    let pack = |label: &str, tree: &PathBuf| options.ours(label, &[&"pack", tree, &"--output=out"]);
    options.case("scale: a binary of 5.4 GB", || {
        vec![
            pack("`pack`", &library(160, 8 << 20)),
            pack("a tenth of it", &library(16, 8 << 20)),
        ]
    });
    options.case("scale: 10,000 bundles", || {
        vec![
            pack("`pack`", &library(10_000, 4000)),
            pack("a tenth of it", &library(1000, 4000)),
        ]
    });
    options.case("scale: 200,000 files", || {
        let large = tree(200_000);
        vec![
            pack("`pack`", &large),
            pack("a tenth of it", &tree(20_000)),
            Contender::new("`cp -a`", "cp", &[&"-a", &large, &"out"]),
        ]
    });
}
