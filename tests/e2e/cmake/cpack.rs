//! `kpack_cpack()`: the packages, their names and their dependencies.

use super::{fat, project, split_in};
use crate::support::assert_has;
use crate::support::project::Project;

crate::with_each_cmake!(
    debs,
    rpms,
    archives,
    undeclared_code_fails_by_name,
    the_projects_own_settings_hold
);

const LISTS: &str = r#"include(KPack)
kpack_configure(REQUIRED)
install(FILES a.so TYPE LIB COMPONENT runtime)
install(FILES b.so TYPE BIN COMPONENT zz-tools)
install(FILES c.so TYPE BIN COMPONENT tests)
set(GPU_TARGETS gfx90a:xnack- gfx90a:xnack+ gfx1100 gfx11-generic gfx1201)
kpack_cpack()
set(CPACK_DEBIAN_PACKAGE_DEPENDS libc6)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_DEPENDS hip)
set(CPACK_DEBIAN_ZZ-TOOLS_PACKAGE_DEPENDS zlib)
set(CPACK_DEBIAN_PACKAGE_PROVIDES thing)
set(CPACK_DEBIAN_PACKAGE_RELEASE 3)
set(CPACK_RPM_PACKAGE_EPOCH 1)
include(CPack)"#;

fn packaged(cmake: &str, generator: &str) -> Project {
    let project = project(cmake, LISTS);
    fat(
        &project,
        "a.so",
        &["gfx90a:xnack-", "gfx90a:xnack+", "gfx1100", "gfx1201"],
        0,
    );
    fat(&project, "b.so", &["gfx90a", "gfx11-generic"], 1);
    project.write(
        "src/kpack.toml",
        "[families]\n'rdna3.5' = ['gfx115*']\ninstinct = ['gfx9*']\nvega = ['gfx803']",
    );
    project.configure("");
    let log = project.sh(&format!("cd build; cpack -G {generator} -B ../out"));
    assert_eq!(
        log.matches("-- Split").count(),
        3,
        "each binary is packed once:\n{log}"
    );
    project
}

/// `extract` unpacks the package `$p` into the folder `$d`.
fn assert_contents(project: &Project, pattern: &str, extract: &str) {
    project.sh(&format!("for p in $PWD/out/{pattern}; do d=$PWD/each/${{p##*/}}; mkdir -p $d all; {extract}; cp -a $d/. all; done"));
    let owned = project.files("each");
    assert_eq!(
        owned.len(),
        project.files("all").len(),
        "two packages own one file: {owned:?}"
    );
    assert_eq!(split_in(project, "all"), ["b.so", "c.so", "a.so"]);
    for path in owned.iter().filter(|it| it.ends_with(".kpack")) {
        let (package, file) = (
            path.split('/').next().unwrap(),
            path.rsplit('/').next().unwrap(),
        );
        let processor = file.rsplit('_').next().unwrap().trim_end_matches(".kpack");
        let expected = if file.starts_with("c.so") {
            "tests"
        } else {
            &processor.replace("gfx90a", "instinct")
        };
        assert!(package.contains(&format!("-{expected}")), "{path}");
    }
}

fn debs(cmake: &str) {
    let project = packaged(cmake, "DEB");
    let fields = project.sh("for p in out/*.deb; do dpkg-deb -W --showformat='${Package}: ${Depends}|${Recommends}|${Provides}\\n' $p; done | LC_ALL=C sort");
    assert_eq!(
        fields.replace(" (= 2.0-3)", "=").replace("some-thing", "N"),
        "N-all: N=, N-gfx11-generic=, N-gfx1100=, N-gfx1201=, N-instinct=, N-rdna3.5=||
N-gfx11-generic: N=||
N-gfx1100: N=, N-gfx11-generic=||
N-gfx1201: N=||
N-instinct: N=||
N-rdna3.5: N=, N-gfx11-generic=||
N-tests: libc6, N=||
N: hip, zlib, N-all= | N-gfx11-generic= | N-gfx1100= | N-gfx1201= | N-instinct= | N-rdna3.5=||thing
"
    );
    assert!(project.path("out/some-thing_2.0-3_amd64.deb").exists());
    assert_contents(&project, "*.deb", "dpkg -x $p $d");
}

fn rpms(cmake: &str) {
    let project = packaged(cmake, "RPM");
    let query = |name: &str, what: &str| {
        project.sh(&format!(
            "rpm -qp --{what} out/{name}-2.0-1.*.rpm | grep -v '^rpmlib' || :"
        ))
    };
    assert_eq!(
        query("some-thing", "suggests"),
        "some-thing-all = 1:2.0-1\n"
    );
    assert_has(
        &query("some-thing", "requires"),
        "(some-thing-all = 1:2.0-1 or some-thing-gfx11-generic = 1:2.0-1 or ",
    );
    assert_eq!(
        query("some-thing-gfx1100", "requires"),
        "some-thing = 1:2.0-1\nsome-thing-gfx11-generic = 1:2.0-1\n"
    );
    assert_eq!(query("some-thing-all", "requires").lines().count(), 6);
    let install = "rpm --root $PWD/root --initdb; rpm --root $PWD/root -i --test";
    project.sh(&format!(
        "{install} out/*.rpm; {install} out/some-thing-2*.rpm out/*-instinct-*.rpm"
    ));
    assert_has(
        &project.sh_fails(&format!("{install} out/some-thing-2*.rpm")),
        "is needed by some-thing",
    );
    assert_contents(&project, "*.rpm", "rpm2cpio $p | cpio -id --quiet -D $d");
}

fn archives(cmake: &str) {
    let project = packaged(cmake, "TGZ");
    assert_contents(&project, "*.tar.gz", "tar -xf $p -C $d");
    assert_eq!(
        project.sh("ls all; ls out/*Linux.tar.gz"),
        "Some_Thing-2.0-Linux\nout/Some_Thing-2.0-Linux.tar.gz\n"
    );

    project.sh("rm -r each all out; cd build; cpack -G TGZ -B ../out -D CPACK_SET_DESTDIR=ON -D CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY=OFF");
    assert_contents(&project, "*.tar.gz", "tar -xf $p -C $d");
}

fn undeclared_code_fails_by_name(cmake: &str) {
    let project = project(
        cmake,
        "include(KPack)\nkpack_configure(REQUIRED)\ninstall(FILES a.so TYPE LIB)\nkpack_cpack()\ninclude(CPack)",
    );
    project.configure("-DAMDGPU_TARGETS=gfx90a");
    assert_has(
        &project.sh_fails("cd build; cpack -G TGZ"),
        "there is code for gfx1100, but the project declares only",
    );
    project.configure("-DKPACK_TARGETS=gfx90a");
    project.sh("cd build; cpack -B ../out");
    assert_eq!(
        project.sh("ls out | grep -c gfx90a; ls out | grep -c gfx1100 || :"),
        "3\n0\n"
    );
}

fn the_projects_own_settings_hold(cmake: &str) {
    // As rocm-cmake leaves them.
    let settings = "set(CPACK_COMPONENTS_ALL zz-tools runtime)\nset(CPACK_COMPONENTS_GROUPING IGNORE)\nset(CPACK_SET_DESTDIR ON)
        set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME libthing2)\nset(CPACK_PROJECT_CONFIG_FILE ${CMAKE_SOURCE_DIR}/own.cmake)\ninclude(CPack)";
    let lists = LISTS.replace("include(CPack)", settings).replace(
        "kpack_cpack()",
        "kpack_cpack(HOST_COMPONENTS runtime PROCESSORS gfx90a gfx1100)",
    );
    let project = project(cmake, &lists);
    project.write("src/own.cmake", "set(CPACK_PACKAGE_VERSION 7)");
    project.configure("");
    project.sh("cd build; cpack -G DEB -B ../out");
    let names = ["-all", "-gfx1100", "-gfx90a", "-zz-tools", ""]
        .map(|it| format!("libthing2{it}_7-3_amd64.deb\n"));
    assert_eq!(project.sh("cd out; LC_ALL=C ls *.deb"), names.concat());

    project.configure("'-DKPACK_HOST_COMPONENTS=zz-tools;runtime'");
    let depends = project
        .sh("cd build; cpack -G DEB -B ../two >log; dpkg-deb -f ../two/*gfx90a*.deb Depends");
    assert_eq!(depends, "libthing2 (= 7-3), libthing2-zz-tools (= 7-3)\n");

    project.sh("cd build; cpack -G TGZ -B ../one -D CPACK_MONOLITHIC_INSTALL=ON; cd ../one; mkdir x; tar -xf *.tar.gz -C x");
    assert_eq!(split_in(&project, "one/x").len(), 3);
    project.sh("cd build; cpack --config CPackSourceConfig.cmake -G TGZ -B ../source");
    assert_eq!(
        project.sh("cd source; ls *.tar.gz"),
        "Some_Thing-2.0-Source.tar.gz\n"
    );
}
