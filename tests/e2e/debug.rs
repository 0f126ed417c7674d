//! The debug data inside GPU code: kept, stripped, or in packages of its own.

use crate::resolver::{load, record, with_recorder};
use crate::support::project::Project;
use crate::support::tools::ZOO;
use crate::support::{assert_has, oracle};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};

const LIBRARY: &str = "lib/libcase.so";

fn project() -> Project {
    let project = with_recorder(Project::new("cmake"));
    project.copy(ZOO.join("gpu-debug"), "fat");
    project
}

pub fn has_debug_data(code: &[u8]) -> bool {
    object::File::parse(code)
        .unwrap()
        .sections()
        .any(|it| it.name().unwrap().starts_with(".debug"))
}

/// Checks that `new` is `old` without its debug sections, and with nothing else changed.
#[track_caller]
pub fn assert_stripped(new: &[u8], old: &[u8]) {
    assert!(has_debug_data(old) && new.len() < old.len());
    let [new, old] = [new, old].map(|it| object::File::parse(it).unwrap());
    // The ELF header, which says where the section headers are, is the start of the first segment.
    let loaded = |file: &object::File<'_>| -> Vec<_> {
        file.segments()
            .map(|it| {
                (
                    it.address(),
                    it.data().unwrap()[if it.file_range().0 == 0 { 64 } else { 0 }..].to_vec(),
                )
            })
            .collect()
    };
    let sections = |file: &object::File<'_>| -> Vec<_> {
        file.sections()
            .map(|it| (it.name().unwrap().to_owned(), it.size()))
            .collect()
    };
    let symbols = |file: &object::File<'_>| -> Vec<_> {
        let section = |it: &object::Symbol<'_, '_>| {
            it.section_index().map(|it| {
                file.section_by_index(it)
                    .unwrap()
                    .name()
                    .unwrap()
                    .to_owned()
            })
        };
        file.symbols()
            .map(|it| (it.name().unwrap().to_owned(), it.address(), section(&it)))
            .collect()
    };
    assert!(loaded(&new) == loaded(&old) && !symbols(&new).is_empty());
    assert_eq!(symbols(&new), symbols(&old));
    assert_eq!(
        sections(&new),
        Vec::from_iter(
            sections(&old)
                .into_iter()
                .filter(|it| !it.0.starts_with(".debug"))
        )
    );
}

/// The code of the first wrapper for gfx1101: as a loader finds it, and as the resolver hands it to HIP.
fn code(project: &Project, tree: &str) -> Vec<u8> {
    let found = oracle::load(&project.path(tree).join(LIBRARY), "gfx1101")
        .remove(0)
        .unwrap();
    assert!(oracle::choose(&record(project, &load(tree)).1[0], "gfx1101") == Some(&found));
    found
}

#[test]
#[ignore = "needs tests/run.sh"]
fn it_is_kept_and_reported_by_default() {
    let project = project();
    assert_has(
        &project.ok("pack fat --output packed"),
        "is debug data, which `--debug strip` would remove",
    );
    project.assert_same_code("packed", LIBRARY);
    let objects = oracle::bundles(&project.path("fat").join(LIBRARY));
    let sections = |code: &[u8]| {
        object::File::parse(code)
            .unwrap()
            .sections()
            .filter(|it| it.name().unwrap().starts_with(".debug"))
            .map(|it| it.size())
            .sum::<u64>()
    };
    let expected: u64 = objects
        .iter()
        .map(|it| sections(oracle::choose(it, "gfx90a").unwrap()))
        .sum();
    for tree in ["fat", "packed"] {
        assert_eq!(
            project.json(&format!("inspect {tree}"))["targets"]["gfx90a"]["debug_bytes"],
            expected
        );
        assert_has(&project.ok(&format!("inspect {tree}")), "Debug data: ");
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn stripping_removes_only_the_debug_sections() {
    let project = project();
    project.ok("pack fat --output whole");
    project.write(
        "shared.toml",
        "families.rdna3 = ['gfx11']\narchive = { debug = 'strip', compression = 'zstd' }",
    );
    for flags in ["--debug strip", "--config shared.toml"] {
        project.ok(&format!("pack fat --output packed {flags}"));
        assert_stripped(&code(&project, "packed"), &code(&project, "whole"));
        project.write("code", code(&project, "packed"));
        assert_eq!(project.sh("llvm-readelf-22 --all code >/dev/null"), "");
        project.ok("verify packed --against fat");
    }
    project.copy(ZOO.join("lld"), "other");
    assert_has(
        &project.fails("verify packed/lib/libcase.so --against other/lib/libcase.so"),
        "gets other code",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_debug_package_is_preferred_once_it_is_installed() {
    for (manifest, package) in [
        ("", "gfx1101"),
        (
            "families.rdna3 = ['gfx11']\narchive.compression = 'zstd'",
            "rdna3",
        ),
    ] {
        let project = project();
        project.write("kpack.toml", manifest);
        let report = project.json("split fat --output parts --debug separate");
        let debug = report["packages"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == format!("{package}-debug"))
            .unwrap();
        assert_eq!(debug["depends"], serde_json::json!(["host", package]));
        project.sh(&format!(
            "mkdir tree; cp -a parts/host/. parts/{package}/. tree; kpack-build verify tree"
        ));
        let stripped = code(&project, "tree");
        project.sh(&format!(
            "cp -a parts/{package}-debug/. tree; kpack-build verify tree"
        ));
        assert_stripped(&stripped, &code(&project, "tree"));

        project.sh("kpack-build pack fat -o packed --debug separate; kpack-build split packed -o again; kpack-build merge parts -o merged");
        assert_eq!(project.snapshot("again"), project.snapshot("parts"));
        assert_eq!(project.snapshot("merged"), project.snapshot("parts"));
        project.sh("cp fat/lib/libcase.so packed/lib; kpack-build pack packed --in-place");
        assert!(
            !project
                .archives("packed")
                .iter()
                .any(|it| it.contains("debug"))
        );
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn cmake_strips_it_when_it_strips_the_host() {
    let project = Project::with_lists(
        "cmake",
        "include(KPack)\nkpack_configure(REQUIRED)\ninstall(DIRECTORY ../fat/ DESTINATION .)\n\
        kpack_cpack(PROCESSORS gfx90a gfx1100 gfx1101)\ninclude(CPack)",
    );
    project.copy(ZOO.join("gpu-debug"), "fat");
    let is_whole = |tree: &str| {
        has_debug_data(
            &oracle::load(&project.path(tree).join(LIBRARY), "gfx90a")
                .remove(0)
                .unwrap(),
        )
    };
    for (setting, flag, expected) in [
        ("", "", true),
        ("", "--strip", false),
        ("", "", true),
        ("keep", "--strip", true),
        ("strip", "", false),
    ] {
        project.configure(&format!("-DKPACK_DEBUG={setting}"));
        project.sh(&format!("cmake --install build --prefix prefix {flag}"));
        assert_eq!(is_whole("prefix"), expected, "{setting} {flag}");
    }
    let package = "rm -rf out root; cpack --config build/CPackConfig.cmake -G DEB -B out -D CPACK_STRIP_FILES=ON; for it in out/*.deb; do dpkg -x $it root; done";
    for (setting, expected) in [("", false), ("separate", true)] {
        project.configure(&format!("-DKPACK_DEBUG={setting}"));
        project.sh(package);
        assert_eq!(is_whole("root/usr"), expected);
    }
    assert_has(
        &project.sh("dpkg -f out/*-gfx90a-debug_*.deb Depends"),
        "some-thing-gfx90a (=",
    );
    assert!(
        !project
            .sh("dpkg -f out/*-all_*.deb Depends")
            .contains("debug")
    );
    assert_has(
        &project.configure_fails("-DKPACK_DEBUG=yes"),
        "is not keep, strip or separate",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn cargo_strips_what_build_scripts_have_split_too() {
    for project in crate::cargo::each_starter() {
        project.sh(&format!("{} cargo kpack install --debug --gpu-debug separate --split -p saxpy-app --prefix ../parts", crate::cargo::SETUP));
        assert_eq!(project.archives("parts/rdna2-debug").len(), 1);
        project.ok("verify parts");
    }
}
