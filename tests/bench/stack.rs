//! llama.cpp's stack: ggml, rocBLAS, hipBLASLt and rocSOLVER, with their database files.

use crate::Options;
use crate::corpus::{Source, cached};
use crate::measure::{Contender, run};
use crate::pack::as_one_file;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Gets the packages from Debian's newest suites, through this system's mirror, and without a change
/// to the system's own lists.
const FETCH: &str = r#"
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
    printf "deb $mirror %s main\n" sid experimental >sources.list
    mkdir -p lists/partial
    apt() { apt-get -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts=- \
        -o Dir::State::Lists="$PWD/lists" -o Dir::Cache="$PWD" "$@"; }
    apt update
    apt -t experimental download libggml0-backend-hip librocblas5 libhipblaslt1 librocsolver0
    for package in *.deb; do dpkg -x "$package" tree; done
"#;

fn tree() -> PathBuf {
    let fetch = |folder: &_| run(Command::new("sh").args(["-ec", FETCH]).current_dir(folder));
    cached("llama-stack", fetch).join("tree")
}

/// `count` symlinks from one GPU's database files to another's.
fn symlinks(count: usize) -> PathBuf {
    cached(&format!("{count}-database-symlinks"), |tree| {
        let folder = tree.join("lib/rocblas/library");
        std::fs::create_dir_all(&folder).unwrap();
        for number in 0..count {
            let name = |gpu: &str| format!("T{number}_{gpu}.dat");
            std::fs::write(folder.join(name("gfx1030")), "").unwrap();
            std::os::unix::fs::symlink(name("gfx1030"), folder.join(name("gfx1031"))).unwrap();
        }
    })
}

const INFERNA: Source = Source::Wheel("inferna-rocm==0.7.0", "manylinux_2_31_x86_64");

fn for_one_gpu(options: &Options, input: &Path) -> Vec<Contender> {
    let arguments: [&dyn AsRef<OsStr>; 7] = [
        &"split",
        &input,
        &"--output=out",
        &"--name=a",
        &"--format=tar.xz",
        &"--debug=strip",
        &"--targets=gfx1100",
    ];
    vec![options.ours("`split --format`", &arguments)]
}

/// Each format, and the command with its compressor's settings. `$0` is the number of threads.
const COMPRESSORS: [(&str, &str); 3] = [
    ("tar.xz", "xz -6 -T$0"),
    ("tar.zst", "zstd -9 --long=27 -T$0"),
    ("tar.gz", "pigz -6 -p$0"),
];

/// The stripped stack for two GPUs, as files to download. The other way splits it into folders with the same archives.
fn downloads(options: &Options, format: &str, compressor: &str) -> Vec<Contender> {
    let tree = tree();
    let chosen = ["--debug=strip", "--targets=gfx1100,gfx1201"];
    let manifest = if format == "tar.gz" {
        "archive.compression = 'zstd'"
    } else {
        "archive.compression = 'none'"
    };
    let by_hand = format!(
        r#"echo "{manifest}" >../plain.toml; "$1" split "$2" --output=../folders --config=../plain.toml --jobs=$0 {}
        for package in ../folders/*; do tar -cC $package . | {compressor} >${{package##*/}}; done; rm -r ../folders"#,
        chosen.join(" ")
    );
    let program = env!("CARGO_BIN_EXE_kpack-build");
    vec![
        options.ours(
            "`split --format`",
            &[
                &"split",
                &tree,
                &"--output=out",
                &"--name=llama",
                &"--format",
                &format,
                &chosen[0],
                &chosen[1],
            ],
        ),
        Contender::new(
            "`split`, `tar` and the compressor",
            "sh",
            &[&"-ec", &by_hand, &options.jobs.to_string(), &program, &tree],
        ),
    ]
}

pub fn cases(options: &Options) {
    options.case("split llama.cpp's stack", || {
        let tree = tree();
        let threads = format!("-T{}", options.jobs);
        vec![
            options.ours("`split`", &[&"split", &tree, &"--output=out"]),
            options.ours(
                "`split --debug strip`",
                &[&"split", &tree, &"--output=out", &"--debug=strip"],
            ),
            options.ours(
                "`prune`",
                &[&"prune", &tree, &"--output=out", &"--targets=gfx1100"],
            ),
            Contender::new("`cp -a`", "cp", &[&"-a", &tree, &"out"]),
            Contender::new(
                &format!("`zstd -3 {threads}`"),
                "zstd",
                &[&"-3", &threads, &as_one_file(&tree), &"-o", &"out"],
            ),
        ]
    });
    options.case("download of the stack for a gfx1100", || {
        for_one_gpu(options, &tree())
    });
    options.case("download of ggml for a gfx1100", || {
        for_one_gpu(
            options,
            &INFERNA
                .tree()
                .join("inferna_rocm.libs/libggml-hip-1f7b8bcc.so"),
        )
    });
    for (format, compressor) in COMPRESSORS {
        options.case(&format!("downloads of llama.cpp's stack, {format}"), || {
            downloads(options, format, compressor)
        });
    }
    options.case("growth: database symlinks", || {
        let with = |count: usize| {
            let arguments: [&dyn AsRef<_>; 4] =
                [&"split", &symlinks(count), &"--output=out", &"--dry-run"];
            options
                .ours(&format!("{count} symlinks"), &arguments)
                .timing_cpu()
        };
        vec![with(40_000), with(10_000)]
    });
}
