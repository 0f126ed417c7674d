//! Real packagers and bundlers, run as the guides say. What they make must still hand HIP its code.

use crate::cargo::{SETUP, packing_starter};
use crate::publishing::{LINUX, wheel};
use crate::resolver::plug_in;
use crate::support::project::Project;
use crate::support::tools::ZOO;
use crate::support::{assert_has, documented};

const GUIDE: &str = "docs/guides/bundling.md";

/// The stand-in HIP then prints a hash of the code that it gets for a gfx90a.
const WATCHED: &str =
    "export LD_LIBRARY_PATH=$PWD/obj STUB_HASHES=gfx90a ROCM_KPACK_SYSROOT=machine
    unset STUB_TELLS_RESOLVED;";

/// A project with `app.py`, and the wheel `dist/demo-*.whl` whose module is linked with `inputs`.
fn python_project(inputs: &str) -> Project {
    let project = Project::new("sh");
    project.sh(&format!(
        "ln -s {0}/obj obj; cp -a {0}/gcc fat
        cc -shared -fPIC $(/usr/bin/python3-config --includes) $REPOSITORY/tests/zoo/extension.c {inputs} -o native.so",
        ZOO.display()
    ));
    let members = [
        ("demo/__init__.py", b"from . import native".to_vec()),
        ("demo/native.so", project.read("native.so")),
    ];
    wheel(&project, ["demo", "1.0", LINUX], "", &members);
    // This lists the members in RECORD.
    project.sh("unzip -q dist/*.whl -d members; wheel pack members -d dist; rm -r members");
    project.write("app.py", "import demo");
    plug_in(&project, &[90010]);
    project
}

/// Such a project with its wheel split into `split`, and what the fat module hands HIP.
fn split_python_project() -> (Project, String) {
    let project = python_project("obj/a.o obj/b.o -Lobj -lhip_stub");
    // The stand-in HIP does not decompress.
    project.write("kpack.toml", "[archive]\ncompression = 'none'");
    project.sh("kpack-build wheel dist/*.whl --output split");
    let expected = project.sh(&format!("{WATCHED} /usr/bin/python3 -c 'import native'"));
    assert_has(&expected, "gfx90a");
    (project, expected)
}

#[test]
#[ignore = "needs tests/run.sh"]
fn pyinstaller_needs_no_flag() {
    let (project, expected) = split_python_project();
    let freeze = documented(GUIDE, "pyinstaller");
    project.write("other.py", "import json");
    // The module's own hook must still run.
    project.write("own/hook-demo.py", "datas = [(__file__, 'own')]");
    project.sh(&format!(
        "pip-newest install -q --no-index --find-links split --target site 'demo[device-gfx90a]'
        {WATCHED} export PYTHONPATH=$PWD/site
        {} --additional-hooks-dir own; pyinstaller other.py; rm -r site",
        freeze.trim()
    ));
    assert_eq!(project.sh(&format!("{WATCHED} dist/app/app")), expected);
    assert!(project.path("dist/app/_internal/own").exists());
    assert!(project.archives("dist/other").is_empty());

    project.sh("rm -r dist/app/_internal/demo.libs; mkdir cache");
    let printed = project.sh(&format!(
        "{WATCHED} ROCM_KPACK_SEARCH_PATH=cache dist/app/app"
    ));
    assert_has(&printed, "; it was moved without its archives; looked in /");
    assert_has(&printed, "/../demo.libs/.kpack/");
    assert!(!printed.contains("pip"), "{printed}");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn pyinstaller_takes_the_code_of_a_wheel_that_another_may_link() {
    let (project, _) = split_python_project();
    let members = [("user.py", Vec::new())];
    wheel(
        &project,
        ["user", "1", LINUX],
        "Requires-Dist: Demo>=1\n",
        &members,
    );
    project.write("app.py", "import user");
    project.sh(
        "pip-newest install -q --no-index --find-links split --target site dist/user-*
        PYTHONPATH=$PWD/site pyinstaller app.py",
    );
    assert_eq!(project.archives("dist/app").len(), 2);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn an_installed_host_wheel_is_not_taken_for_a_moved_one() {
    let (project, _) = split_python_project();
    let printed = project.sh(&format!(
        "pip-newest install -q --no-deps --target site split/demo-*.whl
        {WATCHED} PYTHONPATH=site /usr/bin/python3 app.py"
    ));
    assert_has(
        &printed,
        "; run: pip install 'demo[device-gfx90a]' (or uv add,",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn pex_as_the_guide_says() {
    let (project, expected) = split_python_project();
    let root = "export PEX_ROOT=$PWD/pex-root PATH=/usr/bin:$PATH;";
    let build = documented(GUIDE, "pex demo");
    project.sh(&format!("{root} {} --no-index", build.trim()));
    assert_eq!(project.sh(&format!("{root} {WATCHED} ./app.pex")), expected);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn auditwheel_takes_in_an_unpacked_library() {
    let project = python_project("-Wl,--no-as-needed -Lfat/lib -lcase -Wl,-rpath-link,obj");
    let import = format!("{WATCHED} LD_LIBRARY_PATH=obj:$LIBRARIES /usr/bin/python3 -c");
    let expected = project.sh(&format!("LIBRARIES=fat/lib; {import} 'import native'"));
    assert_has(&expected, "gfx90a");
    let commands = documented(GUIDE, "auditwheel repair")
        .replace("lib/libx.so", "packed/lib/libcase.so")
        .replace("demo.whl", "dist/*.whl --strip --exclude libhip_stub.so");
    project.sh(&format!(
        "(cd fat/lib; mv libcase.so libcase.so.1.0; ln -s libcase.so.1.0 libcase.so.1; ln -s libcase.so.1 libcase.so)
        kpack-build pack fat --output packed; rm -r fat
        mkdir path; ln -s $(command -v patchelf-newest) path/patchelf; PATH=$PWD/path:$PATH
        {WATCHED} {commands}
        rm -r packed whole; unzip -q wheelhouse/*.whl"
    ));
    assert_eq!(project.sh(&format!("{import} 'import demo'")), expected);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn maturin_takes_in_a_library_with_its_kernels() {
    let project = packing_starter("cargo-cmake");
    project.sh(&format!(
        "{SETUP} export HIPCXX=$ROCM/bin/hipcc
        mkdir path; ln -s $(command -v patchelf-newest) path/patchelf; PATH=$PWD/path:$PATH
        maturin build --manifest-path app/Cargo.toml --bindings bin --out ../wheels
        cd ..; rm -r src; /usr/bin/python3 -m venv --without-pip env
        pip-newest --python env/bin/python install -q wheels/*.whl"
    ));
    assert_eq!(project.sh("env/bin/saxpy-app"), "fat 0\nsaxpy returned 0\n");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn conda_packages_survive_prefix_replacement() {
    let guide = "docs/guides/conda.md";
    let project = Project::from_template("cmake", "cmake-library");
    project.write("src/recipe.yaml", documented(guide, "recipe.yaml"));
    project.sh(&format!(
        r#"cd src; PATH=$ROCM/bin:$PATH; export MAMBA_ROOT_PREFIX=$PWD/../mamba
        sed -i 's/^include(KPack)/&\nadd_compile_definitions(PREFIX="${{CMAKE_INSTALL_PREFIX}}")/' CMakeLists.txt
        echo '__global__ void k(char* p) {{ static __device__ const char s[] = PREFIX "/a.h"; *p = s[*p]; }}' >>src/saxpy.hip
        {} cd ..; {} --yes --override-channels"#,
        documented(guide, "rattler-build build"),
        documented(guide, "micromamba create").trim(),
    ));
    assert_eq!(project.archives("env").len(), 2);
    project.sh(
        r#"kpack-build verify env; kpack-build unpack env --output whole
        grep -qa "$PWD/env/a.h" whole/lib/libsaxpy.so"#,
    );
    let printed = project.sh("LD_LIBRARY_PATH=$ROCM/lib STUB_HASHES=gfx90a env/bin/saxpy-test");
    assert_has(&printed, "resolved 0\ngfx90a ");

    // Any other change is still damage.
    let printed = project
        .sh_fails(r"sed -i 's/\.rodata/.rodatb/' env/lib/kpack/libsaxpy*; kpack-build verify env");
    assert_has(&printed, "its checksum is wrong");
}
