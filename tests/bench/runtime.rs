//! `librocm_kpack` and the resolver, on rocSPARSE's code.

use crate::corpus::{ROCSPARSE, cached};
use crate::measure::{Contender, files, run, scratch};
use crate::{Options, repository};
use std::cell::LazyCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Builds the library and the drivers.
const BUILD: &str = r#"cmake -S "$0/kpack-build/runtime" -B ../runtime-build -DBUILD_SHARED_LIBS=ON
    cmake --build ../runtime-build; cp ../runtime-build/*.so* .
    cc -O2 -pthread "$0/tests/bench/loader.c" -o loader
    
    cc "$0/tests/bench/dlopen.c" -o dlopen"#;

/// Makes fifty copies of a small library for Debian's HIP, and packs them.
const FIFTY: &str = r#"mkdir fat; cc "$0/tests/bench/dlopen.c" -o dlopen
    clang++-22 -w -x hip -nogpuinc -nogpulib --no-offload-new-driver -O1 -fPIC -DUNIT=1 -c "$0/tests/launch/unit.hip" \
      --offload-arch=gfx90a --offload-arch=gfx942 --offload-arch=gfx1030 --offload-arch=gfx1100
    cc -shared unit.o -lamdhip64 -o libunit.so
    for number in $(seq 50); do cp libunit.so fat/lib$number.so; done
    "$1" pack fat --output packed --quiet"#;

struct Setup {
    folder: PathBuf,
    archive: PathBuf,
    /// The name of its largest object. `largest.zst` has its frame.
    largest: String,
}

fn setup() -> Setup {
    let folder = scratch("runtime");
    run(Command::new("sh")
        .args(["-ec", BUILD])
        .arg(repository())
        .current_dir(&folder));
    let archive = files(&ROCSPARSE.packed())
        .map(|it| it.0)
        .find(|it| it.to_string_lossy().ends_with("gfx1030.kpack"))
        .unwrap();
    let opened = kpack_runtime::open(&archive).unwrap();
    let read = |name: &str| opened.read(opened.entry(name, "gfx1030").unwrap()).unwrap();
    let frame = |name: &str| zstd::bulk::compress(&read(name), 3).unwrap();
    let largest = opened
        .names()
        .max_by_key(|name| read(name).len())
        .unwrap()
        .to_owned();
    fs::write(folder.join("largest.zst"), frame(&largest)).unwrap();

    Setup {
        folder,
        archive,
        largest,
    }
}

pub fn cases(options: &Options) {
    let setup = LazyCell::new(setup);
    let loader = |label: &str, library: &Path, work: &[&str]| {
        let mut arguments: Vec<&dyn AsRef<std::ffi::OsStr>> = vec![&library, &setup.archive];
        arguments.extend(work.iter().map(|it| it as &dyn AsRef<_>));
        Contender::new(label, setup.folder.join("loader"), &arguments).timing_itself()
    };
    let both = |label: &str, work: &[&str]| {
        let ours = loader(label, &setup.folder.join("librocm_kpack.so"), work);
        let theirs = options
            .loader
            .iter()
            .map(|it| loader(&format!("upstream {label}"), it, work));
        Vec::from_iter([ours].into_iter().chain(theirs))
    };
    let zstd = |file: &str| Contender::new("`zstd -t`", "zstd", &[&"-t", &setup.folder.join(file)]);
    options.case("runtime open", || both("`kpack_open`", &["open"]));
    options.case("runtime largest object", || {
        both("`kpack_get_kernel`", &["largest", &setup.largest])
            .into_iter()
            .chain([zstd("largest.zst")])
            .collect()
    });
    options.case("runtime all objects 4 times", || {
        [
            both("2 threads", &["all", "2"]),
            both("1 thread", &["all", "1"]),
        ]
        .into_iter()
        .flatten()
        .collect()
    });
    options.case("runtime fifty small libraries", || {
        let folder = cached("fifty", |folder| {
            let program = env!("CARGO_BIN_EXE_kpack-build");
            run(Command::new("sh")
                .args(["-ec", FIFTY])
                .arg(repository())
                .arg(program)
                .current_dir(folder));
        });
        let mut contenders = Vec::new();
        for (tree, mappings) in [
            ("packed", "100"),
            ("packed", "20000"),
            ("fat", "100"),
            ("fat", "20000"),
        ] {
            let libraries = Vec::from_iter(
                (1..=50).map(|number| folder.join(format!("{tree}/lib{number}.so"))),
            );
            let arguments = Vec::from_iter(libraries.iter().map(|path| path as &dyn AsRef<_>));
            let label = format!("`dlopen`, {tree}, after {mappings} mappings");
            let contender = Contender::new(&label, folder.join("dlopen"), &arguments);
            contenders.push(contender.env("MAPPINGS", mappings).timing_itself());
        }
        contenders
    });
    options.case("runtime start-up", || {
        let start = |label: &str, tree: &Path| {
            let library = files(tree)
                .map(|it| it.0)
                .find(|it| it.ends_with("librocsparse.so.0.1"))
                .unwrap();
            Contender::new(label, setup.folder.join("dlopen"), &[&library]).timing_itself()
        };
        // Debian's rocSPARSE needs HIP 5, for which `pack` writes no zstd. With no GPU, HIP reads no bundle.
        let zstd = ROCSPARSE.packed_by(
            "resolver",
            r#"pack "$1" --output "$2" --assume-runtime --compat; rm "$2"/usr/lib/kpack/*"#,
        );
        for (archive, _) in files(&ROCSPARSE.packed().join("usr/lib/kpack")) {
            let _ = fs::hard_link(
                &archive,
                zstd.join("usr/lib/kpack")
                    .join(archive.file_name().unwrap()),
            );
        }
        vec![
            start(
                "`dlopen`, plain archives",
                &ROCSPARSE.packed_by("default", r#"pack "$1" --output "$2""#),
            ),
            start("`dlopen`, fat", &ROCSPARSE.tree()),
            start("`dlopen`, zstd archives", &zstd),
        ]
    });
}
