//! `--format`: the files of a release, and their index.

mod installers;

use crate::support::project::Project;
use crate::support::synthetic::{bundle_for, library};
use crate::support::tools::ZOO;
use crate::support::{assert_has, sample};
use serde_json::Value;
use std::collections::BTreeSet;

const FORMATS: [&str; 4] = ["tar.xz", "tar.zst", "tar.gz", "zip"];

/// The sample in `fat`, with two families and files of every kind.
fn application() -> Project {
    let project = Project::new("cmake");
    project.copy(sample(), "fat");
    project.write(
        "kpack.toml",
        "[families]\ninstinct = ['gfx9*']\nradeon = ['gfx1*', 'gfx11-generic']",
    );
    project.write(
        format!("fat/share/{}/it's $(a) \"b\" \\c.txt", "long ".repeat(30)),
        "text",
    );
    project.write("fat/lib/rocblas/library/Kernels_gfx1100.dat", "for one GPU");
    project.sh("mkdir -p fat/var/empty; chmod 750 fat/var; echo 1 >fat/one; chmod 600 fat/one; ln fat/one fat/two");
    project
}

fn index(project: &Project, path: &str) -> Value {
    serde_json::from_slice(&project.read(path)).unwrap()
}

/// Unpacks every download in `folder` into `tree`, with the system's tools.
fn unpack_all(project: &Project, folder: &str, format: &str, tree: &str) {
    let unpack = if format == "zip" {
        "unzip -qo"
    } else {
        "tar -xpf"
    };
    project.sh(&format!(
        "mkdir {tree}; cd {tree}; for file in ../{folder}/*.{format}; do {unpack} $file; done"
    ));
}

#[test]
#[ignore = "needs tests/run.sh"]
fn each_format_unpacks_to_the_packed_tree() {
    let project = application();
    project.sh("kpack-build pack fat --output plain; cp kpack.toml zstd.toml; printf '\\n[archive]\\nlevel = 3' >>zstd.toml
        kpack-build pack fat --output compressed --config zstd.toml");
    for (format, packed) in FORMATS
        .into_iter()
        .zip(["plain", "plain", "compressed", "compressed"])
    {
        project.ok(&format!(
            "split fat --output {format} --format {format} --name app-1.0"
        ));
        let [host, instinct, radeon] =
            ["host", "instinct", "radeon"].map(|it| format!("app-1.0-{it}.{format}"));
        assert_eq!(
            project.files(format),
            [&host, &instinct, &radeon, "app-1.0.json", "install.sh"]
        );
        let tree = format!("from-{format}");
        unpack_all(&project, format, format, &tree);
        assert_eq!(
            project.snapshot(&tree),
            project.snapshot(packed),
            "{format}"
        );
        assert_eq!(
            project.sh(&format!("stat -c %h {tree}/two")) == "2\n",
            format != "zip"
        );

        for file in index(&project, &format!("{format}/app-1.0.json"))["files"]
            .as_array()
            .unwrap()
        {
            let path = format!("{format}/{}", file["file"].as_str().unwrap());
            assert_eq!(file["bytes"], project.read(&path).len());
            assert_eq!(
                file["sha256"],
                project.sh(&format!("sha256sum {path}"))[..64]
            );
        }
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_bytes_follow_only_the_contents() {
    let project = application();
    project.write("fat/share/large", "0123456789".repeat(900_000));
    for format in FORMATS {
        project.sh(&format!(
            "rm -rf a b c later; kpack-build split fat -o a --format {format} --name app-1.0 --jobs 1
            cp -a fat later; find later -exec touch -h {{}} +
            kpack-build split later -o b --format {format} --name app-1.0 --jobs 3
            diff -r --exclude '.kpack-*' a b
            sed -i s/GCC:/gcc:/ later/bin/sample later/lib/libsample.so.1.0; echo new >later/README
            kpack-build split later -o c --format {format} --name app-1.1
            for package in instinct radeon; do cmp a/app-1.0-$package.{format} c/app-1.1-$package.{format}; done
            ! cmp -s fat/bin/sample later/bin/sample && ! cmp -s a/app-1.0-host.{format} c/app-1.1-host.{format}"
        ));
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn archives_take_the_form_that_suits_the_format_and_their_hip() {
    let project = Project::new("cmake");
    project.copy(ZOO.join("obj/mingw/lld"), "fat");
    let mut old = project.read("fat/bin/case.dll");
    while let Some(at) = memchr::memmem::find(&old, b"amdhip64_7.dll") {
        old[at + 9] = b'6';
    }
    project.write("fat/bin/old.dll", old);
    project.write("zstd.toml", "archive.compression = 'zstd'");
    // Each binary has one plain bundle and one compressed bundle.
    for (format, flags, compressed_for_7, compressed_for_6) in [
        ("tar.xz", "", 0, 0),
        ("tar.zst", "", 0, 0),
        ("tar.gz", "", 2, 1),
        ("zip", "", 2, 1),
        ("tar.xz", "--config zstd.toml", 2, 2),
    ] {
        project.sh(&format!(
            "rm -rf out tree; kpack-build split fat -o out --format {format} --name a {flags}"
        ));
        assert!(project.path("out/install.ps1").exists());
        unpack_all(&project, "out", format, "tree");
        project.ok("verify tree --against fat");
        for (binary, expected) in [("case", compressed_for_7), ("old", compressed_for_6)] {
            let count = project.sh(&format!(
                "grep -ao CCOB tree/lib/kpack/{binary}*gfx90a* | wc -l"
            ));
            assert_eq!(count.trim(), expected.to_string(), "{format} {binary}");
        }
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn the_archives_of_a_merge_become_those_of_a_split() {
    let project = application();
    project.copy(ZOO.join("obj/mingw/lld"), "fat");
    project.write("zstd.toml", "archive.compression = 'zstd'");
    project.ok("split fat --output shard --debug separate");
    for format in ["tar.xz", "zip"] {
        project.sh(&format!(
            "rm -rf merged direct a b; kpack-build merge shard -o merged --format {format} --name app
            kpack-build split fat -o direct --format {format} --name app --debug separate"
        ));
        unpack_all(&project, "merged", format, "a");
        unpack_all(&project, "direct", format, "b");
        project.ok("verify a --against fat");
        // Their names and headers have the digest of the first split.
        let bodies = |tree: &str| {
            let archives = project.archives(tree).into_iter();
            BTreeSet::from_iter(
                archives.map(|path| project.read(format!("{tree}/{path}")).split_off(64)),
            )
        };
        assert!(
            bodies("a").len() > 6 && bodies("a") == bodies("b"),
            "{format}"
        );
    }
    project.sh("rm -r merged a; kpack-build merge shard -o merged --format tar.xz --name app --config zstd.toml");
    unpack_all(&project, "merged", "tar.xz", "a");
    project.sh(
        "for archive in a/lib/kpack/case*; do cmp $archive shard/*/lib/kpack/${archive##*/}; done",
    );
}

#[test]
fn the_index_says_which_gpus_every_binary_serves() {
    let project = Project::new("cmake");
    project.write(
        "fat/lib/libmain.so",
        library(&[bundle_for(&["gfx90a", "gfx1100"], 0)]),
    );
    project.write(
        "fat/lib/libhelper.so",
        library(&[bundle_for(&["gfx90a", "gfx942", "gfx11-generic"], 1)]),
    );
    let summary = project.ok("split fat --output out --format tar.gz --name app");
    assert_has(&summary, " gfx942 (only in part)\n");
    let index = index(&project, "out/app.json");
    assert_eq!(index["version"], 1);
    for (gpu, complete, packages) in [
        ("gfx90a", true, &["host", "gfx90a"][..]),
        ("gfx1100", true, &["host", "gfx11-generic", "gfx1100"]),
        ("gfx1101", false, &["host", "gfx11-generic"]),
        ("gfx942", false, &["host", "gfx942"]),
    ] {
        let files: Vec<String> = packages
            .iter()
            .map(|it| format!("app-{it}.tar.gz"))
            .collect();
        let bytes: usize = files
            .iter()
            .map(|it| project.read(format!("out/{it}")).len())
            .sum();
        let entry = &index["processors"][gpu];
        assert_eq!(
            (&entry["complete"], &entry["files"], &entry["bytes"]),
            (&complete.into(), &files.into(), &bytes.into())
        );
    }
}

#[test]
fn a_rerun_replaces_only_its_own_release() {
    let project = application();
    let split = "split fat --output fat/dist --format tar.gz --name";
    assert_has(
        &project.ok(&format!("{split} app-1.0 --dry-run")),
        "Would write app-1.0.json, install.sh and 3 downloads",
    );
    assert!(!project.path("fat/dist").exists());
    project.ok(&format!("{split} app-1.0"));
    project.ok(&format!("{split} app-1.1"));
    assert_eq!(
        project.read("fat/dist/app-1.0-host.tar.gz"),
        project.read("fat/dist/app-1.1-host.tar.gz")
    );
    assert_has(
        &project.ok(&format!("{split} app-1.1 --targets instinct")),
        "app-1.1-radeon.tar.gz",
    );
    assert_eq!(
        project.sh("cd fat/dist; echo *-radeon*"),
        "app-1.0-radeon.tar.gz\n"
    );

    let before = project.snapshot("fat/dist");
    assert_has(
        &project.fails(&format!("{split} ../app")),
        "cannot begin the names of files",
    );
    project.write("fat/a\nb", "");
    assert_has(
        &project.fails(&format!("{split} app-1.2")),
        "a name with a line break",
    );
    assert_eq!(project.snapshot("fat/dist"), before);
    project.write("mine/install.sh", "the user's own");
    project.sh("rm fat/a?b");
    assert_has(
        &project.fails("split fat --output mine --format zip --name app"),
        "install.sh",
    );
    assert_eq!(project.files("mine"), ["install.sh"]);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_merge_and_cargo_write_downloads_too() {
    let project = application();
    project.sh("for family in instinct radeon; do kpack-build split fat -o shards/$family --targets $family; done
        kpack-build merge shards/* --output out --format tar.xz --name app-1.0
        sh out/install.sh --from out --prefix app --gpu all; kpack-build verify app --against fat");

    let project = crate::cargo::packing_starter("cargo-cmake");
    project.sh(&format!(
        "{} cargo kpack install --debug --split --prefix ../out --format tar.xz --name saxpy-1.0",
        crate::cargo::SETUP
    ));
    project.sh(
        "rm -r src; sh out/install.sh --from out --prefix app --gpu all; kpack-build verify app",
    );
    assert_has(
        &project.sh("LD_LIBRARY_PATH=$ROCM/lib app/bin/saxpy-app"),
        "saxpy returned 0",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_read_only_folder_stops_nobody() {
    let project = application();
    project.sh(r#"chmod -R a-w fat/share; chmod a+rwx .; chmod -R a+rX fat; cp $(command -v kpack-build) .
        as_user() { if [ $(id -u) = 0 ]; then setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; else "$@"; fi; }
        for run in 1 2; do as_user ./kpack-build split fat --output out --format tar.gz --name app-1 --product other; done
        as_user busybox sh out/install.sh --from out --prefix app --gpu none
        test -d app/.kpack-install/other; chmod -R u+w fat"#);
    assert!(!project.sh("ls -A out").contains(".kpack-tmp"));
}
