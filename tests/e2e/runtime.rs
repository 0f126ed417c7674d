//! `librocm_kpack`, as it is installed, and its Rust API.

use crate::support::project::Project;
use crate::support::synthetic::{bundle_for, library};
use crate::support::tools::RUNTIME;
use crate::support::{Sandbox, assert_has, documented, oracle};
use kpack_runtime::{Cache, Error, Marker};
use rmpv::Value;

fn map<const N: usize>(pairs: [(&str, Value); N]) -> Value {
    Value::Map(
        pairs
            .into_iter()
            .map(|(key, value)| (key.into(), value))
            .collect(),
    )
}

/// An archive with only what rocm-kpack writes: several binaries and targets, and no hashes.
fn foreign_archive(code: &[u8]) -> Vec<u8> {
    let frame = zstd::bulk::compress(code, 3).unwrap();
    let area = [
        &1u32.to_le_bytes(),
        &(frame.len() as u32).to_le_bytes(),
        &frame[..],
    ]
    .concat();
    let entry = |size: u64| {
        map([(
            "gfx90a",
            map([
                ("type", "hsaco".into()),
                ("ordinal", 0.into()),
                ("original_size", size.into()),
            ]),
        )])
    };
    let toc = map([
        ("format_version", 1.into()),
        ("group_name", "g".into()),
        ("gfx_arch_family", "f".into()),
        (
            "gfx_arches",
            Value::Array(vec!["gfx90a".into(), "gfx908".into()]),
        ),
        (
            "toc",
            map([
                ("small#0", entry(code.len() as u64)),
                ("huge#0", entry(15 << 30)),
            ]),
        ),
        ("compression_scheme", "zstd-per-kernel".into()),
        ("zstd_offset", 64.into()),
        ("zstd_size", area.len().into()),
    ]);
    let mut file = [
        b"KPAK\x01\0\0\0",
        &(64 + area.len() as u64).to_le_bytes()[..],
        &[0; 48],
        &area,
    ]
    .concat();
    rmpv::encode::write_value(&mut file, &toc).unwrap();
    file
}

/// Writes the files that `runtime/api.c` reads.
fn prepare(sandbox: &Sandbox) {
    let bundles: Vec<_> = (0..12)
        .map(|n| bundle_for(&["gfx90a", "gfx1100"], n * 2))
        .collect();
    sandbox.write("fat/lib/libx.so", library(&bundles));
    for (n, bundle) in bundles.iter().enumerate() {
        sandbox.write(
            format!("expected/{n}"),
            oracle::choose(&oracle::unbundle(bundle), "gfx90a").unwrap(),
        );
    }
    sandbox.ok("pack fat --output packed --assume-runtime");
    let split = sandbox.read("packed/lib/libx.so");
    let marker = &split[oracle::wrappers(&split)[0].target..];
    let mut rest = marker;
    rmpv::decode::read_value(&mut rest).unwrap();
    sandbox.write("marker", &marker[..marker.len() - rest.len()]);

    let good = sandbox.read(format!("packed/{}", sandbox.archives("packed")[1]));
    let toc = oracle::number(&good, 8, 8);
    for (name, at, byte) in [
        ("good", 0, b'K'),
        ("magic", 0, b'X'),
        ("version", 4, 2),
        ("toc", toc, 1),
        ("damaged", 200, !good[200]),
    ] {
        let mut file = good.clone();
        file[at] = byte;
        sandbox.write(format!("{name}.kpack"), file);
    }
    sandbox.write("empty.kpack", "");
    sandbox.write(
        "foreign.kpack",
        foreign_archive(&sandbox.read("expected/0")),
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn every_function_and_error_code_under_valgrind() {
    let project = Project::new("cmake");
    prepare(&project);
    let printed = project.sh(&format!(
        "export PKG_CONFIG_PATH={0}/shared/lib/pkgconfig LD_LIBRARY_PATH={0}/shared/lib
         cc -std=gnu99 -Wall -Wextra -Werror -pthread $REPOSITORY/tests/runtime/api.c $(pkg-config --cflags --libs rocm-kpack) -o api
         ./api; valgrind -q --error-exitcode=9 --leak-check=full --errors-for-leak-kinds=all ./api",
        RUNTIME.display()
    ));
    assert_eq!(printed.matches("passed").count(), 2);
    assert_has(&printed, "kpack: loaded lib/libx.so#0 for gfx90a\n");
    assert_has(&project.sh("readelf -d api"), "[librocm_kpack.so.0]");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_cmake_package_links_either_kind_into_cpp() {
    let lists = documented("docs/runtime.md", "find_package(rocm-kpack");
    let project = Project::with_lists(
        "cmake",
        &format!("enable_language(CXX)\nadd_executable(app api.cpp)\n{lists}"),
    );
    prepare(&project);
    project.sh("cp $REPOSITORY/tests/runtime/api.c src/api.cpp");
    for (kind, is_shared) in [("shared", true), ("static", false)] {
        // The package is relocatable.
        project.copy(RUNTIME.join(kind), kind);
        project.sh(&format!("cmake -S src -B {kind}-build -DCMAKE_PREFIX_PATH=$PWD/{kind}; cmake --build {kind}-build"));
        assert_has(&project.sh(&format!("{kind}-build/app")), "passed");
        assert_eq!(
            project
                .sh(&format!("readelf -d {kind}-build/app"))
                .contains("librocm_kpack"),
            is_shared
        );
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn only_the_documented_names_are_exported() {
    let sandbox = Sandbox::new();
    let shell =
        |script: &str| sandbox.shell(&format!("cd {}; {script} | sort -u", RUNTIME.display()));
    let declared = shell(
        "grep -o 'kpack_[a-z_]*(' shared/include/rocm_kpack/kpack.h | grep -v _t.$ | tr -d '('",
    );
    assert_eq!(declared.lines().count(), 14);
    let names = |flag: &str, file: &str| shell(&format!("nm {flag} --defined-only -j {file}"));
    assert_eq!(names("-D", "shared/lib/librocm_kpack.so.0"), declared);
    assert_eq!(names("-g", "static/lib/librocm_kpack.a"), declared);
}

#[test]
fn the_rust_api() {
    let sandbox = Sandbox::new();
    prepare(&sandbox);
    let (binary, cache) = (sandbox.path("packed/lib/libx.so"), Cache::default());
    let marker: Marker = kpack_build::CodeFile::open(&binary)
        .unwrap()
        .marker()
        .unwrap()
        .clone();
    assert_eq!(
        cache.load(&marker, &binary, 5, &["gfx942", "gfx90a:xnack+"]),
        Ok(sandbox.read("expected/5"))
    );
    assert_eq!(
        cache.load(&marker, &binary, 5, &["gfx942"]),
        Err(Error::ArchiveNotFound)
    );
    let foreign = kpack_runtime::open(&sandbox.path("foreign.kpack")).unwrap();
    assert_eq!(
        foreign
            .read(foreign.entry("small#0", "gfx90a").unwrap())
            .unwrap(),
        sandbox.read("expected/0")
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_missing_package_a_damaged_archive_and_a_bundle_without_code() {
    let project = Project::new("cmake");
    project.write(
        "fat/lib/libx.so",
        library(&[
            bundle_for(&["gfx90a", "gfx1100"], 0),
            bundle_for(&["gfx1100"], 1),
        ]),
    );
    project.ok("pack fat --output packed");
    let split = project.read("packed/lib/libx.so");
    project.write("marker", &split[oracle::wrappers(&split)[0].target..]);
    crate::resolver::plug_in(&project, &[90010]);
    project.sh(&format!("cc $REPOSITORY/tests/runtime/load.c -I{0}/include -L{0}/lib -Wl,-rpath,{0}/lib -lrocm_kpack -o load", RUNTIME.join("shared").display()));
    let load = || project.sh("ROCM_KPACK_SYSROOT=machine ./load packed/lib/libx.so gfx90a <marker");
    assert_eq!(load(), "0 14\n");
    project.sh("truncate -s 100 packed/lib/kpack/*gfx90a*");
    assert_has(
        &load(),
        "gfx90a.kpack is damaged, unreadable or of another build; reinstall its package\n13 13\n",
    );
    project.sh("rm packed/lib/kpack/*gfx90a*");
    assert_eq!(
        load(),
        "kpack: packed/lib/libx.so has no GPU code installed for gfx90a; install its device package `gfx90a`\n13 13\n"
    );
}
