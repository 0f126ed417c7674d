//! `include(KPack)` and `kpack_cpack()` in a build for Windows.

use super::WINE;
use super::resolver::{LOAD, assert_runs_like_fat, project};
use crate::support::assert_has;
use crate::support::project::Project;
use crate::support::tools::wheel;

const LISTS: &str = r#"cmake_minimum_required(VERSION 3.21)
project(demo VERSION 1.0 LANGUAGES NONE)
set(GPU_TARGETS gfx90a gfx1100 gfx1101)
include(KPack)
kpack_configure(REQUIRED)
install(PROGRAMS ../fat/bin/case.dll DESTINATION bin COMPONENT device_plugins)
install(PROGRAMS ../fat/bin/imports.exe DESTINATION bin COMPONENT runtime)
install(FILES CMakeLists.txt DESTINATION share COMPONENT DevTools)
set(CPACK_PACKAGE_FILE_NAME demo)
kpack_cpack()
include(CPack)
"#;

fn demo() -> Project {
    let project = project("gnu");
    project.write("src/CMakeLists.txt", LISTS);
    project.write(
        "src/kpack.toml",
        "[families]\n'rdna3-big' = ['gfx110*']\ninstinct = ['gfx90a']",
    );
    project
}

#[test]
#[ignore = "needs tests/run.sh"]
fn cmake_for_windows_installs_and_makes_zip_files() {
    let project = demo();
    let program = crate::support::repository().join("target/windows");
    project.sh(&format!(
        r#"unzip -q {} 'cmake/data/*'; {WINE}
        export WINEPATH="Z:{};Z:$PWD/cmake/data/bin"
        echo 'int main(void) {{ __builtin_puts("1.12.0"); }}' | x86_64-w64-mingw32-gcc -x c - -o cmake/data/bin/ninja.exe
        wine cmake -S src -B 'the build' -G Ninja -DCMAKE_MODULE_PATH="$(wine kpack-build --cmake-dir)"
        wine cmake --install 'the build' --prefix 'Z:'"$PWD"'\the prefix'
        wine cpack --config 'the build/CPackConfig.cmake' -G ZIP
        mv 'the prefix' prefix; for it in demo.zip demo-instinct.zip demo-rdna3-big.zip; do unzip -q $it; done"#,
        wheel("cmake==3.31.*", "win_amd64").display(),
        program.display()
    ));
    for tree in ["prefix", "demo"] {
        assert_eq!(project.archives(tree).len(), 2);
        assert_runs_like_fat(&project, LOAD, tree);
    }
    assert!(project.path("demo-DevTools.zip").exists());
}

#[test]
#[ignore = "needs tests/run.sh"]
fn each_family_is_a_component_of_the_nsis_installer() {
    let project = demo();
    project.configure("-DCMAKE_SYSTEM_NAME=Windows");
    project.sh("cpack --config build/CPackConfig.cmake -G NSIS");
    let script = project.sh("cat _CPack_Packages/*/NSIS/project.nsi");
    assert_has(&script, "SectionGroup /e \"GPU code\" kpack_gpus");
    assert_has(&script, "Section \"rdna3-big\" kpack_rdna3_2dbig");
    assert_has(&script, "Section \"instinct\" kpack_instinct");
    let staged = project.sh("cd _CPack_Packages/*/NSIS/demo; find . -name '*.kpack' -o -name '*.dll' | cut -d/ -f2,3 | sort");
    assert_eq!(
        staged,
        "device_plugins/bin\nkpack_instinct/lib\nkpack_rdna3_2dbig/lib\n"
    );
}
