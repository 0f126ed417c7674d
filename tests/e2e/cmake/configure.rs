//! What happens at configure time: finding the helper, and refusing bad settings.

use super::{project, split_in};
use crate::support::{Sandbox, assert_has, repository};

crate::with_each_cmake!(
    bad_settings_stop_the_configure,
    finding_the_helper,
    a_build_without_hip_needs_no_helper,
    a_runtime_without_kpack_will_do
);

const ONE: &str = "include(KPack)\nkpack_configure(REQUIRED)\ninstall(FILES a.so TYPE LIB)\n";

/// Leaves only CMake, Make and a shell within reach.
const BARE: &str = "PATH=$(dirname $(command -v cmake)):/usr/bin:/bin; export HOME=$PWD; ";

fn bad_settings_stop_the_configure(cmake: &str) {
    for (call, expected) in [
        (
            "kpack_configure(ARCHIVE_DIRECTORY x)",
            "unknown keyword: ARCHIVE_DIRECTORY",
        ),
        (
            "kpack_configure(TARGETS gfx90a STRICKT)",
            "\"strickt\" is not a GPU target",
        ),
        ("kpack_configure(CONFIG)", "no value after CONFIG"),
        (
            "kpack_configure(CONFIG gone.toml)",
            "src/gone.toml: No such file",
        ),
    ] {
        assert_has(
            &project(cmake, &format!("{ONE}{call}")).configure_fails(""),
            expected,
        );
    }

    let project = project(
        cmake,
        &format!("{ONE}kpack_configure(ARCHIVE_DIR from-call)"),
    );
    project.write("src/kpack.toml", "archive.dir = 'from-manifest'");
    project.write("other.toml", "targets = ['gfx90a']");
    project.configure("");
    project.sh("cmake --build build; echo 'tragets = []' >>src/kpack.toml; touch -d '2 seconds' src/kpack.toml");
    assert_has(
        &project.sh_fails("cmake --build build || exit 1"),
        "kpack.toml:1:",
    );

    project.configure("-DKPACK_CONFIG=other.toml");
    project.sh("cmake --install build --prefix one");
    project.configure("-DKPACK_ARCHIVE_DIR=from-packager");
    project.sh("cmake --install build --prefix two");
    let folders = |tree| {
        project
            .archives(tree)
            .iter()
            .map(|it| it.split('/').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [folders("one"), folders("two")],
        [["from-call"], ["from-packager"]]
    );
}

fn finding_the_helper(cmake: &str) {
    let project = project(cmake, ONE);
    project.sh("cp -r $MODULES modules; mkdir bin; cp $(command -v kpack-build) $(command -v cargo-kpack) bin");
    let configure = format!("{BARE} rm -rf build prefix; cmake -S src -B build");
    let installs = |flags: &str| {
        project.sh(&format!(
            "{configure} {flags}; cmake --install build --prefix prefix"
        ));
        split_in(&project, "prefix")
    };
    assert_has(
        &project.sh_fails(&format!("{configure} -DCMAKE_MODULE_PATH=$PWD/modules")),
        "cannot find the kpack-build program",
    );
    assert!(installs("-DCMAKE_MODULE_PATH=$PWD/modules -DKPACK_ENABLE=OFF").is_empty());
    assert_eq!(
        installs("-DCMAKE_MODULE_PATH=$PWD/modules -DKPACK_BUILD_EXECUTABLE=bin/kpack-build"),
        ["a.so"]
    );
    assert_eq!(
        installs("-DCMAKE_MODULE_PATH=$(bin/kpack-build --cmake-dir)"),
        ["a.so"]
    );

    project.sh("printf '#!/bin/sh\\necho kpack-build 0.0.1' >modules/kpack-build; chmod +x modules/kpack-build");
    assert_has(
        &project.sh_fails(&format!("{configure} -DCMAKE_MODULE_PATH=$PWD/modules")),
        "gives \"kpack-build 0.0.1\"",
    );
    project.sh("cp bin/kpack-build modules");
    assert_eq!(installs("-DCMAKE_MODULE_PATH=$PWD/modules"), ["a.so"]);

    project.sh("cmake -S $REPOSITORY -B tool -DKPACK_BUILD_EXECUTABLE=bin/kpack-build; cmake --install tool --prefix copy; mv copy moved; moved/bin/cargo-kpack kpack --version");
    assert_eq!(
        project.sh("moved/bin/kpack-build --cmake-dir").trim(),
        project.path("moved/share/cmake/KPack").to_str().unwrap()
    );
    project.sh("sed -i 's/include(KPack)/find_package(KPack 0.1 REQUIRED)/' src/CMakeLists.txt");
    assert_eq!(installs("-DCMAKE_PREFIX_PATH=$PWD/moved"), ["a.so"]);
}

fn a_build_without_hip_needs_no_helper(cmake: &str) {
    let project = project(
        cmake,
        "include(KPack)\nif(CUDA)\nfind_package(hip)\nendif()\ninstall(FILES CMakeLists.txt TYPE DATA)\nkpack_cpack()\ninclude(CPack)",
    );
    for flags in [
        "",
        "-DCUDA=ON -DHIP_PLATFORM=nvidia -DCMAKE_PREFIX_PATH=$ROCM",
    ] {
        let configure = format!(
            "cmake -S src -B build -DCMAKE_MODULE_PATH=$MODULES -DGPU_TARGETS=gfx90a {flags}"
        );
        project.sh(&format!("{BARE} {configure}; cmake --install build --prefix prefix; cpack --config build/CPackConfig.cmake -G TGZ"));
        assert_eq!(project.files("prefix"), ["share/CMakeLists.txt"]);
        assert_eq!(project.sh("ls *.tar.gz"), "Some_Thing-2.0-Linux.tar.gz\n");
    }
}

fn a_runtime_without_kpack_will_do(cmake: &str) {
    let project = project(cmake, "include(KPack)\nadd_subdirectory(sub)");
    project.write("src/sub/CMakeLists.txt", "find_package(hip REQUIRED)");
    project.sh("cp -a $ROCM rocm");
    project.write("rocm/lib/libamdhip64.so.7", "a runtime from before kpack");
    project.configure("-DCMAKE_PREFIX_PATH=$PWD/rocm -DCMAKE_SYSTEM_NAME=Windows");
    project.sh("rm -r build");
    project.configure("-DCMAKE_PREFIX_PATH=$PWD/rocm");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn fetch_content_builds_the_helper() {
    let declare = "include(FetchContent)\nFetchContent_Declare(KPack SOURCE_DIR $ENV{CHECKOUT})\nFetchContent_MakeAvailable(KPack)\n";
    let project = project("cmake", &format!("{declare}{ONE}"));
    // The dev profile's dependencies are built already.
    project.write(
        "cargo",
        "#!/bin/bash\nexec cargo \"${@/--release/--profile=dev}\"",
    );
    let output = crate::support::builds::with_checkout(
        &project,
        &format!(
            "chmod +x cargo; mkdir build; ln -s $CARGO_TARGET_DIR build/kpack-build-target; ln -sfn debug $CARGO_TARGET_DIR/release
            rm -f $CARGO_TARGET_DIR/debug/kpack-build; PATH='{}' cmake -S src -B build -DKPACK_CARGO=$PWD/cargo; cmake --install build --prefix prefix",
            std::env::var("PATH").unwrap()
        ),
    );
    assert_has(&output, "building kpack-build with Cargo");
    assert_eq!(split_in(&project, "prefix"), ["a.so"]);
}

#[test]
fn init_proposes_the_families_of_a_tree() {
    let sandbox = Sandbox::with_sample();
    assert_eq!(
        sandbox.ok("init --output -").as_bytes(),
        std::fs::read(repository().join("templates/kpack.toml")).unwrap()
    );
    sandbox.ok("init fat");
    let report = sandbox.json("split fat --output out");
    let names: Vec<_> = report["packages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].as_str().unwrap())
        .collect();
    assert_eq!(
        names,
        [
            "host",
            "cdna2",
            "cdna3",
            "gfx11-generic",
            "rdna2",
            "rdna3",
            "rdna3.5",
            "rdna4"
        ]
    );
    assert_has(&sandbox.fails("init"), "kpack.toml: it is there already");

    // The examples in its comments are valid too.
    let uncomment = |line: &str| {
        line.strip_prefix("# ")
            .filter(|it| it.contains(" = ") || it.starts_with("[["))
            .unwrap_or(line)
            .to_owned()
    };
    let examples: Vec<_> = sandbox
        .ok("init --output -")
        .lines()
        .map(uncomment)
        .filter(|it| !it.starts_with("A "))
        .collect();
    kpack_build::Config::parse(&examples.join("\n")).unwrap();
}
