//! `kpack_cpack()` in real projects: the host package stays what it was without KPack.

use super::{apt_installs, project, split_in};
use crate::support::project::Project;
use crate::support::{assert_has, text};

crate::with_each_cmake!(the_host_deb_is_as_it_was, the_host_rpm_is_as_it_was);

/// Every variable that says something of one package, and two components that make up the host.
const LISTS: &str = r#"include(KPack)
kpack_configure(REQUIRED)
install(FILES a.so TYPE LIB COMPONENT runtime)
install(FILES script DESTINATION /etc RENAME absolute.conf COMPONENT data)
install(FILES script DESTINATION share RENAME own.conf COMPONENT data)
install(FILES script DESTINATION share/doc/thing RENAME copyright COMPONENT runtime)
install(FILES changelog.gz DESTINATION share/doc/thing COMPONENT runtime)
set(CPACK_PACKAGE_NAME thing)
set(CPACK_PACKAGE_CONTACT "The thing maintainers <thing@example.org>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "summary of it")
set(CPACK_PACKAGE_DESCRIPTION "A longer description.")
set(CPACK_PACKAGE_HOMEPAGE_URL https://example.org)
foreach(field DEPENDS PREDEPENDS RECOMMENDS SUGGESTS ENHANCES BREAKS CONFLICTS PROVIDES REPLACES SOURCE)
  string(TOLOWER "own-${field}" CPACK_DEBIAN_PACKAGE_${field})
endforeach()
set(CPACK_DEBIAN_PACKAGE_SECTION libs)
configure_file(script postinst COPYONLY)
file(WRITE ${CMAKE_BINARY_DIR}/conffiles "/etc/absolute.conf\n")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_BINARY_DIR}/postinst ${CMAKE_BINARY_DIR}/conffiles)
foreach(field REQUIRES REQUIRES_PRE REQUIRES_POST REQUIRES_PREUN REQUIRES_POSTUN RECOMMENDS SUGGESTS SUPPLEMENTS
              ENHANCES PROVIDES OBSOLETES CONFLICTS)
  string(TOLOWER "own-${field}" CPACK_RPM_PACKAGE_${field})
endforeach()
foreach(script PRE_INSTALL POST_INSTALL PRE_UNINSTALL POST_UNINSTALL PRE_TRANS POST_TRANS)
  set(CPACK_RPM_${script}_SCRIPT_FILE ${CMAKE_SOURCE_DIR}/script)
endforeach()
set(CPACK_RPM_PACKAGE_LICENSE MIT)
set(CPACK_RPM_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_USER_FILELIST "%config(noreplace) /usr/share/own.conf" "%ghost %attr(0600,root,root) /var/thing.log")
kpack_cpack(PROCESSORS gfx90a gfx1100)
include(CPack)"#;

/// Packages the project into `plain` without KPack, and into `out` with it.
fn packaged_twice(cmake: &str, generator: &str) -> Project {
    let project = project(cmake, LISTS);
    project.write("src/script", "#!/bin/sh\nset -e\necho own-script\n");
    project.sh("printf 'thing (2.0) unstable; urgency=low\\n\\n  * First.\\n\\n -- The thing maintainers <thing@example.org>  Mon, 01 Jan 2024 00:00:00 +0000\\n' | gzip -9n >src/changelog.gz");
    for (flag, folder) in [("OFF", "plain"), ("ON", "out")] {
        project.configure(&format!("-DKPACK_ENABLE={flag}"));
        project.sh(&format!("cd build; cpack -G {generator} -B ../{folder}"));
    }
    project
}

fn the_host_deb_is_as_it_was(cmake: &str) {
    let project = packaged_twice(cmake, "DEB");
    let describe = |file: &str| {
        project.sh(&format!(
            "dpkg-deb -f {file} | grep -v Installed-Size; dpkg-deb -I {file} postinst conffiles; dpkg-deb -c {file} | awk '{{print $1, $6}}' | sort"
        ))
    };
    let choice = ", thing-all (= 2.0) | thing-gfx1100 (= 2.0) | thing-gfx90a (= 2.0)";
    assert_eq!(
        describe("out/thing_*.deb").replace(choice, ""),
        describe("plain/*.deb")
    );
    let family = project.sh("dpkg-deb -I out/thing-gfx90a_*.deb");
    assert!(
        !family.replace("own-source", "").contains("own-") && !family.contains("postinst"),
        "{family}"
    );
}

fn the_host_rpm_is_as_it_was(cmake: &str) {
    let project = packaged_twice(cmake, "RPM");
    let lists = "--requires --recommends --suggests --supplements --enhances --provides --obsoletes --conflicts --scripts";
    let describe = |file: &str| {
        project.sh(&format!(
            r"for it in {lists}; do rpm -qp $it {file} | grep -v 'thing-all\|^rpmlib' || :; done
            rpm -qp --qf '%{{NEVRA}} %{{SUMMARY}} %{{DESCRIPTION}} %{{LICENSE}} %{{URL}}\n[%{{FILENAMES}} %{{FILEFLAGS:fflags}} %{{FILEMODES}}\n]' {file}"
        ))
    };
    let host = describe("out/thing-2*.rpm");
    assert_eq!(host, describe("plain/*.rpm"));
    assert_has(&host, "/usr/share/own.conf cn");
    let family = describe("out/thing-gfx90a-*.rpm");
    assert!(
        !family.contains("own") && family.contains("/usr/share/doc/thing-gfx90a/copyright"),
        "{family}"
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn family_debs_add_no_lintian_error() {
    let project = packaged_twice("cmake", "DEB");
    let errors = project.sh("lintian --allow-root --fail-on none out/thing-*.deb | grep ^E: || :");
    assert_eq!(errors, "");
}

fn simple(body: &str) -> Project {
    project(
        "cmake",
        &format!("include(KPack)\nset(GPU_TARGETS gfx90a gfx1100)\n{body}"),
    )
}

#[test]
#[ignore = "needs tests/run.sh"]
fn apt_installs_every_family_unless_one_is_named() {
    let project = simple(
        "kpack_configure(REQUIRED)\ninstall(FILES a.so TYPE LIB)\nset(CPACK_PACKAGE_NAME n1)\nkpack_cpack()\ninclude(CPack)",
    );
    project.configure("");
    project.sh("cd build; cpack -G DEB -B ../out; rm -r ../out/_CPack_Packages");
    assert_eq!(
        apt_installs(&project, "out", "n1"),
        ["n1", "n1-all", "n1-gfx1100", "n1-gfx90a"]
    );
    assert_eq!(
        apt_installs(&project, "out", "n1-gfx90a"),
        ["n1", "n1-gfx90a"]
    );
    assert_eq!(
        apt_installs(&project, "out", "n1 n1-gfx90a"),
        ["n1", "n1-gfx90a"]
    );

    project.sh("dpkg -x out/n1_*.deb root; dpkg -x out/n1-gfx90a_*.deb root");
    assert_has(
        &project.sh("kpack-build doctor root --gpu gfx1100 || :"),
        "install its device package `n1-gfx1100`",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn hip_code_from_a_custom_command_gets_its_packages() {
    let project = simple(
        "add_custom_target(kernels ALL COMMAND cp ${CMAKE_SOURCE_DIR}/a.so made.so)
        install(FILES ${CMAKE_BINARY_DIR}/made.so TYPE LIB)\nkpack_cpack()\ninclude(CPack)",
    );
    project.configure("");
    assert_eq!(
        project.sh("cd build; (make; cpack -G TGZ -B ../out) >log; ls ../out/*.tar.gz | wc -l"),
        "3\n"
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn gpu_code_that_no_build_step_made_is_not_packaged_whole_in_silence() {
    let project = simple("install(FILES a.so TYPE LIB)\nkpack_cpack()\ninclude(CPack)");
    project.configure("");
    assert_has(
        &project.sh_fails("cd build; cpack -G TGZ"),
        "Add kpack_configure(REQUIRED)",
    );
    project.sh("sed -i 's/FILES a.so/FILES CMakeLists.txt/' src/CMakeLists.txt; cd build; cmake .; cpack -G TGZ -B ../out");
    assert_eq!(
        project.sh("ls out/*.tar.gz"),
        "out/Some_Thing-2.0-Linux.tar.gz\n"
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn rocm_create_package() {
    let own = r#"enable_language(CXX)
find_package(ROCM REQUIRED)
include(ROCMCreatePackage)
include(ROCMInstallTargets)
find_package(hip REQUIRED)
set(AMDGPU_TARGETS gfx90a gfx1100)
rocm_install(FILES a.so DESTINATION lib COMPONENT runtime)
rocm_install(FILES CMakeLists.txt DESTINATION include COMPONENT devel)
BEFORE
rocm_create_package(NAME rocthing DESCRIPTION Thing MAINTAINER "The maintainers <thing@example.org>" LDCONFIG)
AFTER"#;
    let calls = crate::support::documented("docs/cmake.md", "# kpack.cmake");
    for [before, after, flags] in [
        [&calls, "", ""],
        ["", &calls, ""],
        ["", "", "-DCMAKE_PROJECT_INCLUDE=$PWD/kpack.cmake"],
    ] {
        let project = project(
            "cmake",
            &own.replace("BEFORE", before).replace("AFTER", after),
        );
        project.write("kpack.cmake", &calls);
        project.write("src/LICENSE", "MIT");
        project.configure(&format!(
            "{flags} -DCMAKE_PREFIX_PATH=$ROCM -DCMAKE_INSTALL_PREFIX=/opt/rocm"
        ));
        project.sh("cd build; cpack -G DEB -B ../out; cd ..; for it in out/rocthing_* out/rocthing-gfx90a_*; do dpkg -x $it root; done");
        assert_eq!(
            project.sh("cd out; LC_ALL=C ls *.deb | cut -d_ -f1 | xargs"),
            "rocthing-all rocthing-dev rocthing-gfx1100 rocthing-gfx90a rocthing\n"
        );
        assert_eq!(
            (
                split_in(&project, "root").len(),
                project.archives("root").len()
            ),
            (1, 1)
        );
        assert_eq!(
            text(&project.read("root/opt/rocm/share/doc/rocthing-gfx90a/LICENSE")),
            "MIT"
        );
        // Without KPack, rocm-cmake gives its scripts to both packages.
        project.sh("dpkg-deb -I out/rocthing_*.deb postinst; dpkg-deb -I out/rocthing-dev_*.deb postinst; ! dpkg-deb -I out/rocthing-gfx90a_*.deb postinst");
    }
}
