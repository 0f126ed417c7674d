//! llama.cpp's stack: ggml, rocBLAS, hipBLASLt and rocSOLVER, with their database files.

use crate::Options;
use crate::corpus::cached;
use crate::measure::{Contender, run};
use crate::pack::as_one_file;
use std::path::PathBuf;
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
