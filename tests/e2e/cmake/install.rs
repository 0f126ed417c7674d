//! The install hook, against each way in which CMake installs.

use super::{fat, project, split_in};
use crate::support::project::Project;
use crate::support::synthetic::{bundle_for, library};
use crate::support::{assert_has, oracle, text};
use std::path::Path;

crate::with_each_cmake!(
    only_this_install_is_touched,
    destdir_and_prefixes,
    components,
    second_install,
    changed_settings,
    late_rules_and_old_policies,
    subprojects,
    outside_the_prefix,
    a_failing_helper_fails_the_install,
    names_stay_text,
    a_semicolon_in_a_name,
    file_lists,
);

const TWO: &str = "include(KPack)\ninstall(FILES a.so DESTINATION ./lib COMPONENT one)\ninstall(FILES b.so DESTINATION lib/deep COMPONENT two)\n";

fn only_this_install_is_touched(cmake: &str) {
    let project = project(
        cmake,
        &format!(
            "{TWO}install(CODE [[file(COPY ../src/c.so DESTINATION ${{CMAKE_INSTALL_PREFIX}}/opt)]])"
        ),
    );
    project.sh("mkdir -p other/share; cp src/c.so other/share/a.so; kpack-build pack other -o prefix; cp src/c.so prefix/lib");
    let before = project.snapshot("prefix");
    project.configure("");
    assert_has(
        &project.sh("cd build; cmake --install . --prefix ../prefix"),
        "-- Split: ",
    );
    let after = project.snapshot("prefix");
    assert!(before.iter().all(|(path, it)| after[path] == *it));
    assert_eq!(project.read("prefix/opt/c.so"), project.read("src/c.so"));
    oracle::assert_same_code(&project.path("src/a.so"), &project.path("prefix/lib/a.so"));
    oracle::assert_same_code(
        &project.path("src/b.so"),
        &project.path("prefix/lib/deep/b.so"),
    );

    project.sh("xargs rm <build/install_manifest.txt; rm -r prefix/opt prefix/lib/deep");
    assert_eq!(project.snapshot("prefix"), before);
}

fn destdir_and_prefixes(cmake: &str) {
    let project = project(cmake, TWO);
    project.configure("-DCMAKE_INSTALL_PREFIX=/usr -DCMAKE_INSTALL_LIBDIR=/usr/lib64");
    project.sh("DESTDIR=relative cmake --install build");
    assert_eq!(split_in(&project, "relative"), ["a.so", "b.so"]);
    assert!(project.archives("relative")[0].starts_with("usr/lib64/kpack/"));
    project.assert_manifest("install_manifest.txt", Path::new("/"), "relative");

    project.configure("-DCMAKE_INSTALL_LIBDIR=lib64");
    project.sh("DESTDIR=$PWD/root cmake --install build --prefix /");
    project.assert_manifest("install_manifest.txt", Path::new("/"), "root");
    project.sh("cmake --install build --prefix here");
    project.assert_manifest("install_manifest.txt", &project.path("here"), "here");
    project.sh("DESTDIR=$PWD/both cmake --install build --prefix here");
    for tree in [
        "root",
        "relative/usr",
        &format!("both{}", project.path("here").display()),
    ] {
        assert_eq!(project.snapshot(tree), project.snapshot("here"), "{tree}");
    }

    project.sh("mkdir -p real/usr/lib; ln -s usr/lib real/lib; ln -s real link; cmake --install build --prefix link");
    assert_eq!(split_in(&project, "real"), ["a.so", "b.so"]);
}

fn components(cmake: &str) {
    let project = project(cmake, TWO);
    project.configure("");
    project.sh("cmake --install build --prefix prefix --component one");
    assert_eq!(split_in(&project, "prefix"), ["a.so"]);
    project.assert_manifest(
        "install_manifest_one.txt",
        &project.path("prefix"),
        "prefix",
    );
    project.sh("for it in two undeclared one; do cmake --install build --prefix prefix --component $it --config Unknown; done");
    assert_eq!(
        (
            split_in(&project, "prefix").len(),
            project.archives("prefix").len()
        ),
        (2, 4)
    );
    if cmake == "cmake-4" {
        project.sh("cmake --install build --prefix both --component one --component two");
        assert_eq!(project.snapshot("both"), project.snapshot("prefix"));
    }
}

fn second_install(cmake: &str) {
    let project = project(cmake, TWO);
    project.configure("-DCMAKE_INSTALL_PREFIX=prefix");
    project.sh("cmake --install build");
    let first = project.snapshot("prefix");
    assert!(!project.sh("cmake --install build").contains("Split"));
    project.assert_manifest("install_manifest.txt", &project.path("prefix"), "prefix");
    project.sh("CMAKE_INSTALL_ALWAYS=1 cmake --install build; cmake --install build");
    assert_eq!(project.snapshot("prefix"), first);
    project.sh("rm prefix/lib/kpack/a.so*gfx90a*; cmake --install build");
    assert_eq!(project.snapshot("prefix"), first);

    fat(&project, "b.so", &["gfx942"], 7);
    assert_eq!(
        project.sh("cmake --install build").matches("Split").count(),
        1
    );
    assert_eq!(
        (
            split_in(&project, "prefix").len(),
            project.archives("prefix").len()
        ),
        (2, 3)
    );
    oracle::assert_same_code(
        &project.path("src/b.so"),
        &project.path("prefix/lib/deep/b.so"),
    );
    project.assert_manifest("install_manifest.txt", &project.path("prefix"), "prefix");
}

fn changed_settings(cmake: &str) {
    let project = project(cmake, TWO);
    let steps = [
        ("-DKPACK_TARGETS=gfx90a", "", 2),
        ("-DKPACK_TARGETS=", "", 4),
        ("-DKPACK_ARCHIVE_DIR=share/gpu", "", 4),
        ("", "exclude = ['lib/deep']", 2),
        ("-DKPACK_ENABLE=OFF", "", 0),
        ("-DKPACK_ENABLE=ON", "", 4),
    ];
    for (flags, manifest, archives) in steps {
        project.write("src/kpack.toml", manifest);
        project.configure(flags);
        project.sh("rm -rf fresh; cmake --install build --prefix fresh; cmake --install build --prefix prefix");
        assert_eq!(project.archives("prefix").len(), archives, "{flags}");
        assert_eq!(
            project.snapshot("prefix"),
            project.snapshot("fresh"),
            "{flags}"
        );
        project.assert_manifest("install_manifest.txt", &project.path("prefix"), "prefix");
    }
}

fn late_rules_and_old_policies(cmake: &str) {
    let project = project(
        cmake,
        r#"include(KPack)
        include(KPack)
        cmake_policy(VERSION 3.10)
        set_property(GLOBAL PROPERTY INSTALL_PARALLEL ON)
        add_subdirectory(sub)
        function(last)
          install(FILES b.so TYPE LIB)
        endfunction()
        function(late)
          cmake_language(DEFER CALL last)
        endfunction()
        function(waits_for_the_others)
          cmake_language(DEFER GET_CALL_IDS pending)
          if(pending)
            cmake_language(DEFER CALL waits_for_the_others)
          endif()
        endfunction()
        cmake_language(DEFER CALL late)
        cmake_language(DEFER CALL waits_for_the_others)"#,
    );
    project.write("src/sub/CMakeLists.txt", "install(FILES ../a.so TYPE LIB)");
    assert_has(
        &project.configure("-DCMAKE_INSTALL_PREFIX=prefix"),
        "INSTALL_PARALLEL is turned off",
    );
    project.sh(if cmake == "cmake-4" {
        "cmake --install build -j 2"
    } else {
        "cmake --install build"
    });
    assert_eq!(split_in(&project, "prefix"), ["a.so", "b.so"]);

    assert_has(
        &project.sh("rm -r prefix; cmake --build build --target install/local"),
        "leaves out subdirectories",
    );
    assert_eq!(split_in(&project, "prefix"), ["b.so"]);
    project.sh("cmake --install build/sub --prefix partial");
    assert!(split_in(&project, "partial").is_empty());
}

fn subprojects(cmake: &str) {
    let project = project(
        cmake,
        r#"install(FILES a.so TYPE LIB)
        include(FetchContent)
        FetchContent_Declare(child SOURCE_DIR "${CMAKE_SOURCE_DIR}/child")
        FetchContent_MakeAvailable(child)
        add_subdirectory(child excluded EXCLUDE_FROM_ALL)
        install(FILES c.so TYPE LIB)
        if(PARENT_TOO)
          include(KPack)
        endif()"#,
    );
    project.write(
        "src/child/CMakeLists.txt",
        "project(child NONE)\ninclude(KPack)\ninstall(FILES ../b.so TYPE LIB)",
    );
    project.write("src/child/kpack.toml", "archive.dir = 'child'");
    project.configure("");
    project.sh("cmake --install build --prefix prefix");
    assert_eq!(split_in(&project, "prefix"), ["b.so"]);
    assert!(project.archives("prefix")[0].starts_with("child/"));
    project.assert_manifest("install_manifest.txt", &project.path("prefix"), "prefix");

    project.configure("-DPARENT_TOO=ON");
    project.sh("cmake --install build --prefix prefix");
    assert_eq!(split_in(&project, "prefix"), ["a.so", "b.so", "c.so"]);
    project.assert_manifest("install_manifest.txt", &project.path("prefix"), "prefix");
}

fn outside_the_prefix(cmake: &str) {
    let project = project(cmake, &format!("{TWO}install(FILES c.so DESTINATION /opt)"));
    project.configure("-DCMAKE_INSTALL_PREFIX=/usr");
    assert_has(
        &project.sh("DESTDIR=root cmake --install build"),
        "opt/c.so: it stays fat, because it is outside",
    );
    assert_eq!(split_in(&project, "root"), ["a.so", "b.so"]);
    project.assert_manifest("install_manifest.txt", Path::new("/"), "root");

    if cmake != "cmake-3.21" {
        let sources = project.snapshot("src");
        assert_has(
            &project.sh("CMAKE_INSTALL_MODE=ABS_SYMLINK DESTDIR=links cmake --install build"),
            "those are not split",
        );
        assert_eq!(
            (project.snapshot("src"), project.archives("links").len()),
            (sources, 0)
        );
    }
    project.configure("-DCMAKE_INSTALL_LIBDIR=/elsewhere");
    assert_has(
        &project.sh_fails("DESTDIR=bad cmake --install build"),
        "outside the prefix /usr Set KPACK_ARCHIVE_DIR",
    );
}

fn a_failing_helper_fails_the_install(cmake: &str) {
    let project = project(cmake, TWO);
    project.configure("");
    project.write("src/b.so", &project.read("src/b.so")[..9000]);
    assert_has(
        &project.sh_fails("cmake --install build --prefix prefix"),
        "lib/deep/b.so: truncated",
    );
    assert!(!project.path("build/install_manifest.txt").exists());
    assert_eq!(project.read("prefix/lib/a.so"), project.read("src/a.so"));
}

fn names_stay_text(cmake: &str) {
    let project = project(
        cmake,
        "include(KPack)\nkpack_configure(ARCHIVE_DIR [=[g ${x} \"ü\" ]] $<1>]=])\ninstall(FILES a.so DESTINATION \"lïb dir\")",
    );
    project.sh(r#"mv src "s ö"; cp -r $MODULES "m ö"; cmake -S "s ö" -B "b ö" "-DCMAKE_MODULE_PATH=$PWD/m ö"; cmake --install "b ö" --prefix "p/r é""#);
    assert_eq!(split_in(&project, "p"), ["a.so"]);
    assert!(project.archives("p")[0].starts_with("r é/g ${x} \"ü\" ]] $<1>/a.so-"));
}

fn a_semicolon_in_a_name(cmake: &str) {
    let project = project(
        cmake,
        "include(KPack)\ninstall(DIRECTORY tree/ DESTINATION .)",
    );
    project.sh("cd src; mkdir -p tree/lib 'tree/odd;'; mv a.so 'tree/lib/a;b.so'; mv b.so 'tree/odd;'; touch 'tree/x;;y;' 'tree/;z'");
    project.configure("");
    project.sh("cmake --install build --prefix prefix");
    assert_eq!(split_in(&project, "prefix"), ["a;b.so", "b.so"]);
    project.assert_manifest("install_manifest.txt", &project.path("prefix"), "prefix");
}

fn file_lists(cmake: &str) {
    let project = project(
        cmake,
        &format!("{TWO}install(FILES c.so DESTINATION share RENAME \"read me 100%\")"),
    );
    project.write(
        "src/kpack.toml",
        "exclude = ['share']\nfamilies.mi = ['gfx9*']",
    );
    project.configure("-DKPACK_FILE_LISTS=lists -DCMAKE_INSTALL_PREFIX=/usr");
    // The second install finds everything split.
    project
        .sh("DESTDIR=root cmake --install build; rm -r lists; DESTDIR=root cmake --install build");
    assert_eq!(
        project.files("lists"),
        ["gfx1100.list", "host.list", "mi.list"]
    );
    assert_eq!(
        text(&project.read("lists/host.list")),
        "/usr/lib/a.so\n/usr/lib/deep/b.so\n/usr/share/read?me?100?\n"
    );
    let archives = project
        .archives("root")
        .into_iter()
        .filter(|it| it.contains("gfx90a"));
    assert_eq!(
        text(&project.read("lists/mi.list")),
        archives.map(|it| format!("/{it}\n")).collect::<String>()
    );

    project.sh("rm -r root/usr/share; kpack-build split root --config src/kpack.toml -o out --file-lists cli");
    assert_eq!(project.read("cli/mi.list"), project.read("lists/mi.list"));
}

#[test]
#[ignore = "needs tests/run.sh"]
fn kpack_targets_takes_the_manifests_families() {
    let project = Project::with_lists(
        "cmake",
        "include(KPack)\ninstall(FILES libx.so DESTINATION lib)",
    );
    project.write(
        "src/libx.so",
        library(&[bundle_for(&["gfx1100", "gfx1101", "gfx1201"], 0)]),
    );
    project.write("src/kpack.toml", "families.rdna3 = ['gfx1100', 'gfx1201']");
    project.configure("-DKPACK_TARGETS=rdna3");
    project.sh(
        "cmake --install build --prefix $PWD/out; kpack-build doctor out --gpu gfx1100,gfx1201",
    );
    assert!(!project.ok("inspect out").contains("gfx1101"));
}
