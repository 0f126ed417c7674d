//! The compatibility library, before HIP runtimes that predate kpack.

use crate::support::project::Project;
use crate::support::tools::{RUNTIME, ZOO};
use crate::support::{assert_has, oracle, text};
use std::path::Path;

const NODES: &str = "machine/sys/devices/virtual/kfd/kfd/topology/nodes";

/// A made-up machine with a CPU and GPUs of these `gfx_target_version`s.
pub fn plug_in(project: &Project, versions: &[u32]) {
    project.sh("rm -rf machine");
    let properties = |simds, version| {
        format!("cpu_cores_count 0\nsimd_count {simds}\ngfx_target_version {version}\n")
    };
    project.write(format!("{NODES}/0/properties"), properties(0, 0));
    for (node, &version) in versions.iter().enumerate() {
        project.write(format!("{NODES}/{}/properties", node + 1), properties(304, version));
    }
}

/// Builds the recording runtime in `old`, and as one with kpack in `new`.
fn with_recorder(project: Project) -> Project {
    project.sh("for it in old new; do
          mkdir $it; cc -shared -fPIC -Wl,-soname,libamdhip64.so.7 $(test $it = old || echo -DHAS_KPACK) $REPOSITORY/tests/runtime/recorder.c -o $it/libhip_stub.so
          ln -s libhip_stub.so $it/libamdhip64.so.7
        done");
    project
}

/// The zoo's `case` in `fat` and `packed`.
fn packed(case: &str) -> Project {
    let project = with_recorder(Project::new("cmake"));
    project.copy(ZOO.join(case), "fat");
    project.ok("pack fat --output packed");
    project
}

/// What `command` prints, and the bundles that it registers.
fn record(project: &Project, command: &str) -> (String, Vec<oracle::Bundle>) {
    let printed = project.sh(&format!(
        "rm -rf recorded; mkdir recorded; export ROCM_KPACK_SYSROOT=machine LD_LIBRARY_PATH=old; {command}"
    ));
    let recorded = project.files("recorded").into_iter();
    (
        printed,
        recorded.map(|it| oracle::unbundle(&project.read(format!("recorded/{it}")))).collect(),
    )
}

fn preload() -> String {
    format!("LD_PRELOAD={}/shared/lib/libkpack_compat.so", RUNTIME.display())
}

fn load(tree: &str) -> String {
    format!("{} {}/obj/load {tree}/lib/libcase.so", preload(), ZOO.display())
}

/// Checks that `recorded` gives each variant of `processors` what the `fat` binary does, and no more.
#[track_caller]
fn assert_serves(recorded: &[oracle::Bundle], fat: &Path, processors: &[&str]) {
    let mut original = oracle::bundles(fat);
    // Units that share a bundle register it once.
    original.dedup();
    let mut devices = oracle::devices(&original);
    devices.retain(|it| processors.contains(&it.split(':').next().unwrap()));
    assert_eq!(recorded.len(), original.len());
    for (new, old) in recorded.iter().zip(&original) {
        assert!(devices.iter().all(|it| oracle::choose(new, it) == oracle::choose(old, it)));
        for (target, code) in new {
            assert!(
                devices.iter().any(|it| oracle::choose(old, it) == Some(code)),
                "{target} is not needed"
            );
        }
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn only_the_code_of_this_machines_gpus_is_passed_on() {
    let machines: [(&[u32], &[&str]); 5] = [
        (&[90010], &["gfx90a"]),
        (&[90402, 90402, 110000], &["gfx942", "gfx1100"]),
        (&[110501], &["gfx1151"]),
        (&[80003], &[]),
        (&[], &[]),
    ];
    for case in ["uneven-targets", "generic", "generic-features", "rdc-mixed", "compressed"] {
        let project = packed(case);
        for (versions, processors) in machines {
            plug_in(&project, versions);
            let (printed, recorded) = record(&project, &load("packed"));
            assert_eq!(printed, "fat\n".repeat(recorded.len()));
            assert_serves(&recorded, &project.path("fat/lib/libcase.so"), processors);
        }
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn overrides_wsl_and_missing_packages() {
    let project = packed("lld");
    let fat = project.path("fat/lib/libcase.so");
    plug_in(&project, &[110003]);
    let overridden = format!("HSA_OVERRIDE_GFX_VERSION=11.0.0 {}", load("packed"));
    assert_serves(&record(&project, &overridden).1, &fat, &["gfx1100"]);
    project.sh("rm -r machine");
    assert_serves(&record(&project, &overridden).1, &fat, &[]);
    project.write("machine/dev/dxg", "");
    assert_serves(&record(&project, &load("packed")).1, &fat, &["gfx90a", "gfx1100"]);
    project.sh("rm packed/lib/kpack/*gfx90a*");
    assert_serves(&record(&project, &load("packed")).1, &fat, &["gfx1100"]);

    plug_in(&project, &[90010]);
    let (printed, recorded) = record(&project, &load("packed"));
    assert_eq!(
        printed.matches("libcase.so has no code for gfx90a; install or reinstall its device package for `gfx90a`").count(),
        1
    );
    assert_serves(&recorded, &fat, &[]);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn what_needs_no_help_passes_through() {
    let project = packed("lld");
    plug_in(&project, &[90010]);
    assert!(
        record(&project, &load("fat")).1 == oracle::bundles(&project.path("fat/lib/libcase.so"))
    );
    assert_eq!(
        record(&project, &format!("LD_LIBRARY_PATH=new {}", load("packed"))).0,
        "split\nsplit\n"
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn preloading_serves_programs_and_pythons_local_dlopen() {
    let project = packed("lld");
    plug_in(&project, &[90010]);
    for command in [
        "packed/bin/fixed",
        "/usr/bin/python3 -c 'import ctypes; ctypes.CDLL(\"packed/lib/libcase.so\")'",
    ] {
        let recorded = record(&project, &format!("{} {command}", preload())).1;
        assert_serves(&recorded, &project.path("fat/lib/libcase.so"), &["gfx90a"]);
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn amds_comgr_finds_the_right_code() {
    let project = packed("uneven-targets");
    project.sh("cc $REPOSITORY/tests/runtime/comgr.c -lamd_comgr -o comgr");
    plug_in(&project, &[90010]);
    record(&project, &load("packed"));
    for (index, bundle) in oracle::bundles(&project.path("fat/lib/libcase.so")).iter().enumerate() {
        for device in ["gfx90a:sramecc+:xnack-", "gfx90a:sramecc-:xnack+"] {
            project.sh(&format!("./comgr recorded/{index} amdgcn-amd-amdhsa--{device} >found"));
            assert!(
                Some(&project.read("found")) == oracle::choose(bundle, device),
                "{index} {device}"
            );
        }
    }
}

/// With no GPU, all that can be seen is that it accepts the wrappers.
#[test]
#[ignore = "needs tests/run.sh"]
fn debians_real_runtime_accepts_what_it_would_refuse() {
    let project = Project::new("cmake");
    plug_in(&project, &[90010]);
    let object = std::fs::read(ZOO.join("obj/a.o")).unwrap();
    project.write("bundle", &object[oracle::section(&object, ".hip_fatbin")]);
    project.sh(&format!(
        r#"mkdir fat; cc -c -DBUNDLE='"bundle"' $REPOSITORY/tests/zoo/handmade.c; cc handmade.o -lamdhip64 -o fat/plain
         cc -s handmade.o -Wl,--no-as-needed,--wrap=__hipRegisterFatBinary {}/shared/lib/libkpack_compat.a -lamdhip64 -o fat/linked
         kpack-build pack fat/linked --output packed --strict; kpack-build pack fat/plain --output other --assume-runtime"#,
        RUNTIME.display()
    ));
    let run = |command: &str| {
        project.sh(&format!("export ROCM_KPACK_DEBUG=1 ROCM_KPACK_SYSROOT=machine; {command} && echo accepted || echo refused"))
    };
    assert_eq!((&*run("fat/plain"), &*run("other/plain")), ("accepted\n", "refused\n"));
    for command in ["packed/linked", &format!("{} other/plain", preload())] {
        assert_has(&run(command), "gfx90a.kpack\naccepted");
    }
}

/// The helper builds the library from the sources inside it.
#[test]
#[ignore = "needs tests/run.sh"]
fn one_switch_in_cmake_even_if_the_application_links_hip_first() {
    let project = with_recorder(Project::from_template("cmake", "cmake-library"));
    plug_in(&project, &[100300]);
    project.sh("cp -a $ROCM rocm; cp old/libhip_stub.so rocm/lib/libamdhip64.so.7; ln -s libamdhip64.so.7 old/libamdhip64.so");
    let flags = "$STANDIN -DCMAKE_PREFIX_PATH=$PWD/rocm";
    assert_has(&project.configure_fails(flags), "KPACK_COMPAT");
    project.configure(&format!("{flags} -DKPACK_COMPAT=ON"));
    project.sh("cmake --build build; cmake --install build --strip --prefix prefix; echo 'int main() {}' >app.c
        cc app.c -Wl,--no-as-needed -Lold -lamdhip64 $PWD/prefix/lib/lib*.so -Wl,-rpath,$PWD/prefix/lib -o app");
    assert!(oracle::wrappers(&project.read("prefix/lib/libsaxpy.so"))[0].split);
    let library = project.sh("ls build/src/lib*.so");
    assert_serves(&record(&project, "./app").1, &project.path(library.trim()), &["gfx1030"]);
    assert!(!project.sh("nm -D prefix/lib/lib*.so").contains("__wrap"));
    assert!(
        !project
            .files("prefix")
            .iter()
            .any(|it| text(&project.read(format!("prefix/{it}"))).contains("kpack-compat/")
                && it.ends_with(".cmake"))
    );
    assert_has(
        &project.sh("LD_LIBRARY_PATH=old kpack-build doctor prefix --gpu gfx1030"),
        "runtime can load",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn one_flag_in_cargo() {
    for template in ["cargo-cc", "cargo-cmake"] {
        let project = with_recorder(crate::cargo::starter(template));
        plug_in(&project, &[90010]);
        project.sh(&format!(
            "cp -a $ROCM rocm; cp old/libhip_stub.so rocm/lib/libamdhip64.so.7; ROCM=$PWD/rocm; {}
             export HIPCXX=$ROCM/bin/hipcc KPACK_COMPAT_LIBRARY={}/shared/lib/libkpack_compat.a
             cargo kpack install --debug -p saxpy-app --compat --prefix ../prefix",
            crate::cargo::SETUP,
            RUNTIME.display()
        ));
        assert_eq!(project.archives("prefix").len(), 2);
        let (printed, recorded) = record(&project, "prefix/bin/saxpy-app");
        assert_has(&printed, "fat\nsaxpy returned");
        assert_eq!(recorded[0].iter().map(|it| &it.0).collect::<Vec<_>>(), ["gfx90a"]);
    }
}
