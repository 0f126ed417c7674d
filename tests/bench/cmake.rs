//! `cmake --install` and `cpack`, beside the same with KPack turned off.

use crate::corpus::ROCSPARSE;
use crate::measure::{Contender, run, scratch};
use crate::{Options, repository};
use std::path::{Path, PathBuf};
use std::process::Command;

const LISTS: &str = "cmake_minimum_required(VERSION 3.21)
project(bench VERSION 1 LANGUAGES NONE)
include(KPack)
kpack_configure(REQUIRED)
install(DIRECTORY ${TREE}/ DESTINATION .)
kpack_cpack(PROCESSORS gfx803 gfx900 gfx906 gfx908 gfx90a gfx942 gfx1030 gfx1100 gfx1101 gfx1201 gfx11-generic)
include(CPack)";

/// The build trees, with KPack on and off, of a project that installs `tree`.
fn builds(tree: &Path) -> [(&'static str, PathBuf); 2] {
    let folder = scratch("cmake");
    std::fs::write(folder.join("CMakeLists.txt"), LISTS).unwrap();
    ["ON", "OFF"].map(|switch| {
        let mut cmake = Command::new("cmake");
        cmake
            .current_dir(&folder)
            .args(["-B", switch, &format!("-DKPACK_ENABLE={switch}")]);
        cmake.arg(format!("-DTREE={}", tree.display()));
        cmake.arg(format!(
            "-DCMAKE_MODULE_PATH={}",
            repository().join("cmake-modules").display()
        ));
        run(cmake.env("KPACK_BUILD_EXECUTABLE", env!("CARGO_BIN_EXE_kpack-build")));
        (switch, folder.join(switch))
    })
}

pub fn cases(options: &Options) {
    let trees: [(&str, &dyn Fn() -> PathBuf); 2] = [
        ("sample", &|| repository().join("tests/sample/tree")),
        ("rocSPARSE", &|| ROCSPARSE.tree()),
    ];
    let install = |(switch, build): &(&str, PathBuf)| {
        Contender::new(
            &format!("`cmake --install`, KPack {switch}"),
            "cmake",
            &[&"--install", build, &"--prefix", &"out"],
        )
    };
    for (name, tree) in trees {
        options.case(&format!("install {name}"), || {
            builds(&tree()).iter().map(install).collect()
        });
        options.case(&format!("reinstall {name}"), || {
            let again = |build: (&str, PathBuf)| {
                install(&build).prepare(move |folder| {
                    run(Command::new("cmake")
                        .arg("--install")
                        .arg(&build.1)
                        .args(["--prefix", "out"])
                        .current_dir(folder));
                })
            };
            builds(&tree()).into_iter().map(again).collect()
        });
        options.case(&format!("cpack {name}"), || {
            let cpack = |(switch, build): (&str, PathBuf)| {
                let config = build.join("CPackConfig.cmake");
                Contender::new(
                    &format!("`cpack -G TZST`, KPack {switch}"),
                    "cpack",
                    &[&"--config", &config, &"-G", &"TZST"],
                )
            };
            builds(&tree()).into_iter().map(cpack).collect()
        });
    }
}
