//! The starter projects, compiled and packaged for real.

use super::{apt_installs, split_in};
use crate::support::project::Project;
use crate::support::{assert_has, oracle};

crate::with_each_cmake!(
    library_with_each_generator,
    library_debs_install_side_by_side,
    superbuild
);

const LIBDIR: &str = "-DCMAKE_INSTALL_LIBDIR=lib";

/// Debian's HIP is older than kpack.
const HIPCC: &str = "-DCMAKE_CXX_COMPILER=hipcc '-DGPU_TARGETS=gfx90a;gfx1030'";

#[track_caller]
fn assert_installed(project: &Project, prefix: &str, built: &str) {
    assert_eq!(
        split_in(project, prefix),
        ["saxpy-test", "libsaxpy.so.1.0.0"]
    );
    let library = project
        .files(prefix)
        .into_iter()
        .find(|it| it.ends_with("libsaxpy.so.1.0.0"))
        .unwrap();
    oracle::assert_same_code(
        &project.path(built).join("libsaxpy.so"),
        &project.path(prefix).join(library),
    );
}

#[track_caller]
fn assert_runs(project: &Project, program: &str, kind: &str) {
    assert_eq!(
        project.sh(&format!("LD_LIBRARY_PATH=$ROCM/lib {program}")),
        format!("{kind} 0\n").repeat(2)
    );
}

fn library_with_each_generator(cmake: &str) {
    for (generator, built) in [
        ("Unix Makefiles", "build/src"),
        ("Ninja", "build/src"),
        ("Ninja Multi-Config", "build/src/Release"),
    ] {
        let project = Project::from_template(cmake, "cmake-library");
        project.configure(&format!(
            "$STANDIN {LIBDIR} -G '{generator}' -DCMAKE_INSTALL_PREFIX=/opt/saxpy"
        ));
        project.sh("DESTDIR=$PWD/staged cmake --build build --config Release --target install");
        assert_installed(&project, "staged", built);
        assert_runs(&project, "staged/opt/saxpy/bin/saxpy-test", "resolved");

        // The second strips binaries that are already split.
        for flags in ["", "--strip", "--strip", "--component tests", ""] {
            project.sh(&format!(
                "cmake --install build --config release --prefix 'p/ré fix' {flags}"
            ));
            assert_installed(&project, "p", built);
            assert_runs(&project, "'p/ré fix/bin/saxpy-test'", "resolved");
        }
        // A strip does not hide from the hook what it has split.
        for (flags, split) in [("-DKPACK_ENABLE=OFF", 0), ("-DKPACK_ENABLE=ON", 2)] {
            project.configure(flags);
            project.sh("cmake --install build --config Release --prefix 'p/ré fix' --strip");
            assert_eq!(
                (split_in(&project, "p").len(), project.archives("p").len()),
                (split, split * 2)
            );
        }
        let before = project.archives("p");
        project.sh("sed -i 's/+=/-=/' src/src/saxpy.hip; cmake --build build --config Release");
        project.sh(&format!("touch -d '5 seconds' {built}/libsaxpy.so.1.0.0; cmake --install build --config Release --prefix 'p/ré fix'"));
        assert_installed(&project, "p", built);
        let after = project.archives("p");
        assert_eq!(
            (
                after.len(),
                after.iter().filter(|it| before.contains(it)).count()
            ),
            (4, 2)
        );
        project.assert_manifest("install_manifest.txt", &project.path("p"), "p");
    }
}

fn library_debs_install_side_by_side(cmake: &str) {
    let project = Project::from_template(cmake, "cmake-library");
    for major in [1, 2] {
        project.sh(&format!(
            "sed -i 's/saxpy VERSION [0-9]/saxpy VERSION {major}/' src/CMakeLists.txt"
        ));
        project.configure(&format!(
            "$STANDIN {LIBDIR} -G Ninja -DCPACK_PACKAGE_NAME=libsaxpy{major} -DCPACK_STRIP_FILES=ON"
        ));
        project.sh("cmake --build build; cd build; cpack -G DEB -B ../out");
    }
    let dpkg = "dpkg --root=$PWD/root --log=/dev/null --force-not-root --force-bad-path -i";
    project.sh("mkdir -p root/var/lib/dpkg/updates; touch root/var/lib/dpkg/status");
    project.sh(&format!(
        "{dpkg} out/libsaxpy?_*.deb out/libsaxpy?-rdna2_*.deb"
    ));
    assert_eq!(
        split_in(&project, "root/usr"),
        ["libsaxpy.so.1.0.0", "libsaxpy.so.2.0.0"]
    );
    assert_eq!(project.archives("root").len(), 2);
    assert_has(
        &project.sh_fails(&format!("{dpkg} out/libsaxpy2-all_*.deb")),
        "depends on libsaxpy2-instinct",
    );
    project.sh(&format!("{dpkg} out/libsaxpy2*.deb"));
    // One version has the package for Instinct, and the other does not.
    assert_has(
        &project.fails("verify root"),
        "libsaxpy.so.1.0.0: its gfx90a archive",
    );
    project.ok("verify root/usr/lib/libsaxpy.so.2");
    assert_runs(&project, "root/usr/bin/saxpy-test", "resolved");
}

fn superbuild(cmake: &str) {
    let project = Project::from_template(cmake, "superbuild");
    project
        .configure("$STANDIN -G Ninja -DSTAGE_CXX_COMPILER=clang++-22 -DCMAKE_INSTALL_PREFIX=/usr");
    for edit in [":", "sed -i 's/[*]=/+=/' src/vector/vector.cpp; sleep 1.1"] {
        project.sh(&format!(
            "{edit}; DESTDIR=$PWD/root cmake --build build --target install"
        ));
        assert_eq!(split_in(&project, "root"), ["solver", "libvector.so"]);
        assert_eq!(project.archives("root").len(), 4);
        project.assert_manifest("install_manifest.txt", "/".as_ref(), "root");
        assert_runs(&project, "root/usr/bin/solver", "resolved");
    }
    // A stage's binary keeps its time when only the settings change.
    for (manifest, flags, archives) in [
        ("targets = ['gfx90a']", "", 3),
        ("", "", 4),
        ("", "-DKPACK_ENABLE=OFF", 0),
        ("", "-DKPACK_ENABLE=ON", 4),
    ] {
        project.write("src/vector/kpack.toml", manifest);
        project.configure(flags);
        project.sh("DESTDIR=$PWD/root cmake --build build --target install");
        assert_eq!(
            project.archives("root").len(),
            archives,
            "{manifest} {flags}"
        );
        assert_eq!(split_in(&project, "root").len(), archives.div_ceil(2));
    }
    project.sh("cd build; cpack -G TGZ -B ../out; cd ..; mkdir x; tar -xf out/*Linux.tar.gz -C x; tar -xf out/*rdna2.tar.gz -C x");
    assert_eq!(
        (split_in(&project, "x").len(), project.archives("x").len()),
        (2, 2)
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn library_with_the_real_hipcc() {
    let project = Project::from_template("cmake", "cmake-library");
    project.configure(&format!(
        "{HIPCC} -G 'Unix Makefiles' -DCMAKE_BUILD_TYPE=RelWithDebInfo -DCMAKE_CXX_FLAGS=-gdwarf-4"
    ));
    project.sh("cmake --build build; cmake --install build --prefix prefix");
    assert_installed(&project, "prefix", "build/src");

    // With the packagers' own strip and debuginfo steps.
    project.sh("cd build; cpack -B ../out -D CPACK_DEBIAN_DEBUGINFO_PACKAGE=ON -D CPACK_DEBIAN_RUNTIME_PACKAGE_SHLIBDEPS=ON -G DEB");
    project.sh("cd build; cpack -B ../out -D CPACK_RPM_DEBUGINFO_PACKAGE=ON -D CPACK_RPM_DEV_DEBUGINFO_PACKAGE=OFF -D CPACK_RPM_BUILD_SOURCE_DIRS_PREFIX=/usr/src/debug -G RPM");
    project.sh("mkdir rpm; for p in out/*.rpm; do rpm2cpio $p | cpio -id --quiet -D rpm; done; for p in out/*.deb; do dpkg -x $p deb; done");
    assert_has(&project.sh("ls out"), "saxpy-debuginfo-1.0.0");
    assert_installed(&project, "rpm", "build/src");
    assert_installed(&project, "deb", "build/src");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn library_with_the_hip_language() {
    let project = Project::from_template("cmake-4", "cmake-library");
    let flags = "'-DCMAKE_HIP_ARCHITECTURES=gfx90a;gfx1030' -DCMAKE_HIP_COMPILER=clang++-15 -DCMAKE_HIP_COMPILER_ROCM_ROOT=/usr \
        -DCMAKE_HIP_COMPILER_ROCM_LIB=/usr/lib/x86_64-linux-gnu -DCMAKE_LIBRARY_ARCHITECTURE=x86_64-linux-gnu \
        -DCMAKE_HIP_LIBRARY_ARCHITECTURE=x86_64-linux-gnu \
        '-DCMAKE_HIP_FLAGS=--rocm-path=/usr --rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode'";
    project.configure(flags);
    project
        .sh("cmake --build build; cmake --install build --prefix prefix; cd build; cpack -G TGZ");
    assert_installed(&project, "prefix", "build/src");
    assert!(
        project
            .path("build/saxpy-1.0.0-Linux-instinct.tar.gz")
            .exists()
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn dpkg_buildpackage() {
    let project = Project::from_template("cmake", "cmake-library");
    project.sh("cd src; dpkg-buildpackage -b -us -uc");
    project.sh("for p in libsaxpy1_*.deb libsaxpy1-rdna2_*.deb; do dpkg -x $p root; done; ls libsaxpy1-dbgsym_*");
    assert_eq!(
        (
            split_in(&project, "root").len(),
            project.archives("root").len()
        ),
        (1, 1)
    );
    project.sh("dpkg -x libsaxpy1-instinct_*.deb root; kpack-build verify root/usr/lib/*/libsaxpy.so.1 --against src/obj-*/src/libsaxpy.so");
    assert_eq!(
        apt_installs(&project, ".", "libsaxpy1-rdna2"),
        ["libsaxpy1", "libsaxpy1-rdna2"]
    );
    assert_eq!(apt_installs(&project, ".", "libsaxpy1").len(), 4);
    project.read("root/usr/share/doc/libsaxpy1-rdna2/copyright");
    assert!(
        !project
            .sh("readelf -S root/usr/lib/*/libsaxpy.so.1")
            .contains(".debug_info")
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn rpmbuild() {
    let project = Project::from_template("cmake", "cmake-library");
    let steps = crate::support::documented("docs/guides/distro.md", "rpmbuild -tb");
    project.sh(&format!("cd src; {}", steps.lines().next().unwrap()));
    // As on Fedora, which has debuginfo packages on.
    let debuginfo = "--define 'install %{?buildsubdir:%{debug_package}}%%install\\\n%{nil}'";
    project.sh(&format!(
        "rpmbuild --define \"_topdir $PWD/top\" --noclean {debuginfo} -tb saxpy-1.0.0.tar.gz"
    ));
    project.sh("mkdir root; for p in top/RPMS/*/*.rpm; do rpm2cpio $p | cpio -id --quiet -D root; done; ls top/RPMS/*/saxpy-debuginfo-*");
    project.sh("kpack-build verify root/usr/lib*/libsaxpy.so.1 --against top/BUILD/*/build/src/libsaxpy.so");
    assert!(
        !project
            .sh("readelf -S root/usr/lib*/libsaxpy.so.1")
            .contains(".debug_info")
    );
    assert_eq!(
        project.sh("rpm -qlp top/RPMS/*/saxpy-rdna2-1*.rpm | sed 's/.*[_/]//'"),
        "gfx1030.kpack\nsaxpy-rdna2-1.0.0\nLICENSE\n"
    );
}

/// The recipe in `docs/cmake.md`.
#[test]
#[ignore = "needs tests/run.sh"]
fn shipping_the_build_folder() {
    let project = Project::from_template("cmake", "cmake-library");
    let folders = "-DCMAKE_RUNTIME_OUTPUT_DIRECTORY=$PWD/build/bin -DCMAKE_LIBRARY_OUTPUT_DIRECTORY=$PWD/build/bin";
    project.configure(&format!(
        "$STANDIN {folders} -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON"
    ));
    project.sh("cmake --build build; cp src/kpack.toml .");
    project.sh(&crate::support::documented(
        "docs/cmake.md",
        "kpack-build split build/bin",
    ));
    project.sh("rm -r build; sh dist/install.sh --from dist --prefix user --gpu gfx1030");
    assert_eq!(split_in(&project, "user").len(), 2);
    assert_runs(&project, "user/saxpy-test", "resolved");
}
