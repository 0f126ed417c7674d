//! The resolver, before a stand-in for HIP that records what it is handed.

mod process;

use crate::support::project::Project;
use crate::support::synthetic::{PAGE, bundle, bundle_for, ccob, code};
use crate::support::tools::{ZOO, handmade};
use crate::support::{assert_has, dependencies, oracle, outcome};
use object::Object;
use std::collections::BTreeSet;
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
        project.write(
            format!("{NODES}/{}/properties", node + 1),
            properties(304, version),
        );
    }
}

/// Builds the recording runtime in `old`.
pub fn with_recorder(project: Project) -> Project {
    project.sh("mkdir old; mkdir -m 777 comgr-cache; cc -shared -fPIC -Wl,-soname,libamdhip64.so.7 $REPOSITORY/tests/runtime/recorder.c -o old/libhip_stub.so
        ln -s libhip_stub.so old/libamdhip64.so.7
        for it in none zstd; do echo \"archive.compression = '$it'\" >$it.toml; done");
    project
}

/// The zoo's `case` in `fat` and `packed`.
fn packed(case: &str) -> Project {
    let project = with_recorder(Project::new("cmake"));
    project.copy(ZOO.join(case), "fat");
    project.ok("pack fat --output packed --strict");
    project
}

/// Links `fat/lib/libcase.so`, which registers each of `bundles` in turn.
fn link_bundles(project: &Project, bundles: &[&[u8]]) {
    let mut source = String::from(
        "struct wrapper { unsigned magic, version; const char *data, *unused; };
        void __hipRegisterFatBinary(void*);
        int check_host(void) { return 0; }\n",
    );
    for (index, bundle) in bundles.iter().enumerate() {
        project.write(format!("bundles/{index}"), bundle);
        source += &format!(
            r#"__asm__(".pushsection .hip_fatbin,\"a\"\n.p2align 12\nb{index}: .incbin \"bundles/{index}\"\n.popsection");
            extern const char b{index}[] __attribute__((visibility("hidden")));
            __attribute__((section(".hipFatBinSegment"), aligned(8))) static struct wrapper w{index} = {{0x48495046, 1, b{index}}};
            __attribute__((constructor)) static void c{index}(void) {{ __hipRegisterFatBinary(&w{index}); }}
            "#
        );
    }
    project.write("bundles.c", source);
    project.sh("mkdir -p fat/lib; cc -shared -fPIC bundles.c -Wl,--no-as-needed -Lold -lhip_stub -o fat/lib/libcase.so");
}

/// What `command` prints, and the bundles that it registers.
pub fn record(project: &Project, command: &str) -> (String, Vec<oracle::Bundle>) {
    let printed = project.sh(&format!("rm -rf recorded; mkdir recorded; export ROCM_KPACK_SYSROOT=machine LD_LIBRARY_PATH=old; {command}"));
    let recorded = project.files("recorded").into_iter();
    (
        printed,
        recorded
            .map(|it| oracle::unbundle(&project.read(format!("recorded/{it}"))))
            .collect(),
    )
}

pub fn load(tree: &str) -> String {
    format!("{}/obj/load {tree}/lib/libcase.so", ZOO.display())
}

fn has_resolver(path: &Path) -> bool {
    object::File::parse(&*std::fs::read(path).unwrap())
        .unwrap()
        .section_by_name(".kpack_resolver")
        .is_some()
}

/// Checks that each device whose name begins with `prefix` finds the same code in `new` as in `old`.
#[track_caller]
pub fn assert_serves(new: &[oracle::Bundle], old: &[oracle::Bundle], prefix: &str) {
    let devices: Vec<_> = oracle::devices(old)
        .into_iter()
        .filter(|it| it.starts_with(prefix))
        .collect();
    assert!(!devices.is_empty() && new.len() == old.len());
    for (new, old) in new.iter().zip(old) {
        for device in &devices {
            assert!(
                oracle::choose(new, device) == oracle::choose(old, device),
                "{device}"
            );
        }
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn hip_is_handed_what_the_fat_binary_gave_it() {
    for case in [
        "uneven-targets",
        "generic",
        "generic-features",
        "rdc-mixed",
        "compressed",
        "relr",
        "tiny",
    ] {
        let project = packed(case);
        let (printed, original) = record(&project, &load("fat"));
        for compression in ["none", "zstd"] {
            project.ok(&format!(
                "pack fat --output {compression} --config {compression}.toml"
            ));
            let recorded = record(&project, &load(compression));
            assert_eq!(recorded.0, printed);
            assert_serves(&recorded.1, &original, "gfx");
        }
        // Packages that were made with different settings.
        project.sh("for it in none zstd; do kpack-build pack fat --output amd-$it --config $it.toml --assume-runtime --compat; done
            archive=$(cd amd-none; ls lib/kpack/libcase* | head -1); test -f amd-zstd/$archive; cp amd-none/$archive amd-zstd/$archive");
        assert_serves(&record(&project, &load("amd-zstd")).1, &original, "gfx");
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn on_aarch64_too() {
    let project = packed("aarch64");
    project.sh("clang-22 --target=aarch64-linux-gnu -shared -fPIC $REPOSITORY/tests/runtime/recorder.c -o old/libhip_stub.so");
    project.ok("pack fat --output zstd --config zstd.toml");
    let library = format!("{}/obj/aarch64/load TREE/lib/libcase.so", ZOO.display());
    for command in ["TREE/bin/pie", "TREE/bin/fixed", &library] {
        let run = |tree| {
            record(
                &project,
                &format!(
                    "qemu-aarch64 -L /usr/aarch64-linux-gnu {}",
                    command.replace("TREE", tree)
                ),
            )
            .1
        };
        assert_serves(&run("packed"), &run("fat"), "gfx");
        assert_serves(&run("zstd"), &run("fat"), "gfx");
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn programs_pythons_dlopen_and_symlink_installs() {
    let project = packed("lld");
    let original = record(&project, &load("fat")).1;
    // As uv does: each file is a link into its own package's folder.
    project.sh("kpack-build split fat --output parts; mkdir linked; for it in parts/*/; do cp -rs $PWD/$it. linked; done");
    let python = "/usr/bin/python3 -c 'import ctypes; ctypes.CDLL(\"packed/lib/libcase.so\")'";
    for command in [
        "packed/bin/fixed",
        "packed/bin/pie",
        python,
        "linked/bin/pie",
        &load("linked"),
    ] {
        assert_serves(&record(&project, command).1, &original, "gfx");
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn large_frames_are_mapped_and_decode() {
    let project = with_recorder(Project::new("cmake"));
    let entries = [
        ("gfx90a", code(1, 700_001)),
        ("gfx942", code(2, 9)),
        ("gfx1100", code(3, 300_000)),
    ];
    handmade(
        &project,
        "fat/lib/libcase.so",
        &bundle(&entries, PAGE),
        "-shared -fPIC",
    );
    project.ok("pack fat --output packed --config zstd.toml");
    assert_serves(
        &record(&project, &load("packed")).1,
        &record(&project, &load("fat")).1,
        "gfx",
    );
    let maps = "/usr/bin/python3 -c 'import ctypes; ctypes.CDLL(\"packed/lib/libcase.so\"); print(open(\"/proc/self/maps\").read())'";
    assert_eq!(record(&project, maps).0.matches(".kpack\n").count(), 2);
}

/// comgr's cache takes two bundles with the same hash and size for the same code.
#[test]
#[ignore = "needs tests/run.sh"]
fn a_compressed_bundles_hash_follows_all_its_code() {
    let project = with_recorder(Project::new("cmake"));
    let mut hashes = BTreeSet::new();
    let mut assert_is_new = |tree: &str| {
        record(&project, &load(tree));
        let hash = oracle::compressed_hash(&project.read("recorded/000"));
        assert!(hash != 0 && hashes.insert(hash), "{tree}");
    };
    for seed in 0..2 {
        let bundle = bundle_for(&["gfx90a", "gfx942", "gfx950"], seed);
        handmade(&project, "fat/lib/libcase.so", &bundle, "-shared -fPIC");
        project.sh("rm -rf none zstd .kpack-record*
            for it in none zstd; do kpack-build pack fat --output $it --config $it.toml; done");
        assert_is_new("zstd");
        // Other sets of installed packages, whose code has equal sizes.
        for processor in ["gfx90a", "gfx942"] {
            project.sh(&format!(
                "rm -rf some; cp -a zstd some; rm some/lib/kpack/*{processor}*"
            ));
            assert_is_new("some");
        }
        // An installer may edit the text in a plain archive, as conda does. AMD's archives can be mixed.
        project.sh("for it in none zstd; do kpack-build pack fat --output $it --config $it.toml --assume-runtime --compat; done");
        let archive = &project.archives("none")[0];
        let mut bytes = project.read(format!("none/{archive}"));
        for byte in *b"ab" {
            bytes[3000] = byte;
            project.write(format!("zstd/{archive}"), &bytes);
            assert_is_new("zstd");
        }
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn generic_code_with_debug_data_wins_over_a_stripped_copy() {
    let project = with_recorder(Project::new("cmake"));
    project.sh("mkdir -p fat/lib; for it in 'a gfx1100' 'b gfx11-generic'; do set -- $it
            clang++-22 -w -x hip -nogpuinc -nogpulib --no-offload-new-driver -g -fPIC -DUNIT=$1 --offload-arch=$2 -c $REPOSITORY/tests/zoo/unit.hip -o $1.o
        done
        echo 'int check_host(void) { return 0; }' >check.c; cc -shared -fPIC check.c a.o b.o -Lold -lhip_stub -o fat/lib/libcase.so
        kpack-build split fat --output parts --debug separate
        mkdir packed; for it in host gfx1100 gfx11-generic gfx11-generic-debug; do cp -a parts/$it/. packed; done");
    let original = record(&project, &load("fat")).1;
    let recorded = record(&project, &load("packed")).1;
    assert!(recorded[0] != original[0] && recorded[1] == original[1]);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn unloading_frees_everything() {
    let project = packed("lld");
    project.sh("cc $REPOSITORY/tests/runtime/reload.c -Wl,--no-as-needed -Lold -lhip_stub -o reload; kpack-build pack fat --output zstd --config zstd.toml");
    for tree in ["packed", "zstd"] {
        assert_eq!(
            record(&project, &format!("./reload {tree}/lib/libcase.so"))
                .1
                .len(),
            40
        );
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn archives_can_be_in_the_folders_of_a_variable() {
    let project = packed("lld");
    let original = record(&project, &load("fat")).1;
    plug_in(&project, &[90010]);
    project.sh("mv packed/lib/kpack cache; rm cache/*gfx1100*");
    assert_has(
        &record(&project, &load("packed")).0,
        "for gfx90a; install its device package `gfx90a`, unless it was moved without its archives; \
         looked in packed/lib/kpack/",
    );

    let run = format!("ROCM_KPACK_SEARCH_PATH=nowhere::cache {}", load("packed"));
    let (printed, recorded) = record(&project, &run);
    assert_eq!(printed, "fat\nfat\n");
    assert_serves(&recorded, &original, "gfx90a");

    let (log, _) = record(&project, &format!("ROCM_KPACK_DEBUG=1 {run}"));
    assert_has(&log, "kpack: nowhere/ is not there\n");
    assert_has(&log, "_gfx90a.kpack is used\n");
    assert_has(&log, "_gfx1100.kpack is not there\n");
    let (quiet, _) = record(&project, &format!("ROCM_KPACK_DEBUG=0 {run}"));
    assert_eq!(quiet, printed);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn one_line_names_the_missing_package() {
    let project = packed("lld");
    let original = record(&project, &load("fat")).1;
    project.sh("rm packed/lib/kpack/*gfx90a*");
    let hint = "kpack: packed/lib/libcase.so has no GPU code installed for gfx90a; install its device package `gfx90a`\n";
    let machines: [(&[u32], &str, usize); 8] = [
        (&[90010], "", 1),
        (&[90010, 110000, 90010], "", 1),
        (&[80003], "", 0),
        (&[], "", 0),
        (&[90010], "HSA_OVERRIDE_GFX_VERSION=11.0.0", 0),
        (&[110000], "HSA_OVERRIDE_GFX_VERSION=9.0.10", 1),
        (&[110000, 90010], "HSA_OVERRIDE_GFX_VERSION_2=11.0.0", 0),
        (&[110000, 90010], "HSA_OVERRIDE_GFX_VERSION_1=11.0.0", 1),
    ];
    for (versions, variable, lines) in machines {
        plug_in(&project, versions);
        let (printed, recorded) = record(&project, &format!("{variable} {}", load("packed")));
        assert_eq!(printed, hint.repeat(lines) + "fat\nfat\n");
        // The GPUs never choose the code.
        assert_serves(&recorded, &original, "gfx1100");
    }

    let project = packed("generic");
    plug_in(&project, &[110501]);
    assert_eq!(record(&project, &load("packed")).0, "fat\nfat\n");
    project.sh("rm packed/lib/kpack/*");
    let (printed, recorded) = record(&project, &load("packed"));
    assert_has(
        &printed,
        "for gfx1151; install its device package `gfx11-generic`",
    );
    assert_eq!(recorded, [[], []]);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_damaged_archive_is_named_and_the_others_serve() {
    let project = packed("lld");
    let original = record(&project, &load("fat")).1;
    project.ok("pack fat --output zstd --config zstd.toml");
    for tree in ["packed", "zstd"] {
        let name = project
            .archives(tree)
            .into_iter()
            .find(|it| it.contains("libcase") && it.contains("gfx90a"))
            .unwrap();
        let path = format!("{tree}/{name}");
        let whole = project.read(&path);
        for size in [0, 15, 64, whole.len() / 2, whole.len() - 1] {
            project.write(&path, &whole[..size]);
            let (printed, recorded) = record(&project, &load(tree));
            assert_has(
                &printed,
                "gfx90a.kpack is damaged, unreadable or of another build",
            );
            assert_serves(&recorded, &original, "gfx1100");
        }
        for other in project.archives(tree).into_iter().filter(|it| *it != name) {
            project.write(&path, project.read(format!("{tree}/{other}")));
            let (printed, recorded) = record(&project, &load(tree));
            assert_has(&printed, "gfx90a.kpack is damaged");
            assert!(
                recorded
                    .iter()
                    .all(|it| oracle::choose(it, "gfx90a").is_none())
            );
        }
        project.sh(&format!("rm {path}; mkfifo {path}"));
        assert_serves(&record(&project, &load(tree)).1, &original, "gfx1100");
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_gpu_with_its_package_works_beside_any_other() {
    let project = with_recorder(Project::new("cmake"));
    let entries = [
        ("gfx90a", code(1, 9000)),
        ("gfx1036", code(2, 9000)),
        ("gfx1100", code(3, 9000)),
    ];
    handmade(
        &project,
        "fat/lib/libcase.so",
        &bundle(&entries, PAGE),
        "-shared -fPIC",
    );
    for form in ["none", "zstd"] {
        project.sh(&format!("kpack-build pack fat --output {form} --config {form}.toml; rm {form}/lib/kpack/*gfx90a* {form}/lib/kpack/*gfx1036*"));
        // The binary was never built for the last of these.
        plug_in(&project, &[100306, 90010, 110000, 80003]);
        let (printed, recorded) = record(&project, &load(form));
        for gpu in ["gfx1036", "gfx90a"] {
            assert_has(
                &printed,
                &format!("installed for {gpu}; install its device package `{gpu}`\n"),
            );
        }
        let given =
            oracle::choose_for_all(&recorded[0], &["gfx803", "gfx1036", "gfx90a", "gfx1100"]);
        assert!(given.len() == 4 && *given[3] == entries[2].1);
        for placeholder in &given[..3] {
            let file = object::File::parse(placeholder.as_slice()).unwrap();
            assert!(file.section_by_name(".symtab").is_some() && file.segments().next().is_none());
        }
        // With no GPU to rescue, nothing is added.
        plug_in(&project, &[100306, 90010]);
        assert_eq!(record(&project, &load(form)).1[0].len(), 1);
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn only_plain_spirv_stands_in_for_a_missing_package() {
    let project = with_recorder(Project::new("cmake"));
    let spirv = ("hip-spirv64-amd-amdhsa--amdgcnspirv", code(1, 9000));
    let plain = bundle(
        &[
            spirv,
            ("gfx1036", code(2, 9000)),
            ("gfx1100", code(3, 9000)),
        ],
        PAGE,
    );
    link_bundles(&project, &[&plain, &ccob(&plain, 2, false)]);
    project.sh("kpack-build pack fat --output packed; rm packed/lib/kpack/*gfx1036*");
    plug_in(&project, &[100306, 110000, 120000]);
    let recorded = record(&project, &load("packed")).1;
    let has_entry =
        |gpu| Vec::from_iter(recorded.iter().map(|it| oracle::choose(it, gpu).is_some()));
    assert_eq!(has_entry("gfx1036"), [false, true]);
    // SPIR-V is all that the fat binary had for this one.
    assert_eq!(has_entry("gfx1200"), [false, false]);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn it_serves_even_a_runtime_with_kpack_unless_that_is_assumed() {
    let project = packed("lld");
    project.sh("echo 'int it;' | cc -shared -xc - -o librocm_kpack.so.0; cp $ROCM/lib/libamdhip64.so.7 fat/lib");
    for (flags, kind) in [
        ("", "fat"),
        ("--assume-runtime", "split"),
        ("--assume-runtime --compat", "fat"),
    ] {
        project.ok(&format!("pack fat --output packed {flags}"));
        let command = format!("LD_PRELOAD=./librocm_kpack.so.0 {}", load("packed"));
        assert_eq!(record(&project, &command).0, format!("{kind}\n{kind}\n"));
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn each_bundle_reaches_hip_in_its_own_form() {
    let project = with_recorder(Project::new("cmake"));
    let native = bundle_for(&["gfx90a", "gfx1100"], 0);
    let spirv = bundle(
        &[
            ("hip-spirv64-amd-amdhsa--amdgcnspirv", code(1, 9000)),
            ("gfx90a", code(2, 9000)),
        ],
        PAGE,
    );
    project.write("level.toml", "archive.level = 5");
    link_bundles(&project, &[&native, &ccob(&native, 3, false), &spirv]);
    let original = record(&project, &load("fat")).1;
    for (flags, expected) in [
        ("", [false, true, false]),
        ("--config none.toml", [false; 3]),
        ("--config zstd.toml", [true, true, false]),
        ("--config level.toml", [true, true, false]),
    ] {
        project.ok(&format!("pack fat --output packed {flags}"));
        assert_serves(&record(&project, &load("packed")).1, &original, "gfx");
        let is_compressed = |index| {
            project
                .read(format!("recorded/{index:03}"))
                .starts_with(b"CCOB")
        };
        assert_eq!([0, 1, 2].map(is_compressed), expected, "{flags}");
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn archives_are_compressed_only_where_hip_can_read_that() {
    let project = packed("lld");
    let pack = |case: &str, major: u32, flags: &str| {
        format!(
            "rm -rf fat; mkdir fat; cp {}/{case}/lib/libcase.so fat
            patchelf-newest --replace-needed libhip_stub.so libamdhip64.so.{major} fat/libcase.so
            kpack-build pack fat --output out {flags}",
            ZOO.display()
        )
    };
    for (case, major, flags, scheme, needs_6_2) in [
        ("lld", 5, "", "none", false),
        ("lld", 6, "", "none", false),
        ("lld", 7, "", "none", false),
        ("compressed", 6, "", "bundles", false),
        ("lld", 6, "--assume-runtime", "zstd-per-kernel", false),
        ("lld", 6, "--config zstd.toml", "bundles", true),
        ("lld", 7, "--assume-runtime --compat", "none", false),
        ("compressed", 7, "--config none.toml", "none", false),
    ] {
        assert_eq!(
            project
                .sh(&pack(case, major, flags))
                .contains("need 6.2 or later"),
            needs_6_2
        );
        let archive =
            oracle::Archive::open(&project.path("out").join(&project.archives("out")[0])).unwrap();
        assert_eq!(
            archive.toc["compression_scheme"].as_str(),
            Some(scheme),
            "{case} {major} {flags}"
        );
    }
    let refusal = project.sh(&format!(
        "{} && exit 1 || true",
        pack("lld", 5, "--config zstd.toml")
    ));
    assert_has(
        &refusal,
        "libcase.so: it needs HIP 5, which cannot read zstd archives",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn spirv_is_a_package_that_every_family_depends_on() {
    let project = with_recorder(Project::new("cmake"));
    let entries = [
        ("hip-spirv64-amd-amdhsa--amdgcnspirv", code(1, 9000)),
        ("gfx90a", code(2, 9000)),
        ("gfx1100", code(3, 9000)),
    ];
    handmade(
        &project,
        "fat/lib/libcase.so",
        &bundle(&entries, PAGE),
        "-shared -fPIC",
    );
    project.write(
        "kpack.toml",
        "targets = ['gfx90a', 'gfx120X-all']\nfamilies.rdna4 = ['gfx120X-all']",
    );
    let report = project.json("split fat --output parts --strict");
    assert_eq!(
        dependencies(&report),
        [
            "host []",
            "amdgcnspirv [host]",
            "gfx90a [host,amdgcnspirv]",
            "rdna4 [host,amdgcnspirv]"
        ]
    );

    project.sh("mkdir packed; for it in parts/*/; do cp -a $it. packed; done; echo 'int it;' | cc -shared -xc - -o librocm_kpack.so.0
        kpack-build verify packed --against fat --targets gfx90a; kpack-build doctor packed --gpu gfx1201; kpack-build unpack packed --output again");
    let expected = [[
        ("amdgcnspirv".to_owned(), code(1, 9000)),
        ("gfx90a".to_owned(), code(2, 9000)),
    ]];
    for tree in ["packed", "again"] {
        let mut recorded = record(
            &project,
            &format!("LD_PRELOAD=./librocm_kpack.so.0 {}", load(tree)),
        )
        .1;
        recorded[0].sort();
        assert!(recorded == expected);
    }
    assert_eq!(
        outcome(
            &project.json("pack fat --output bare --assume-runtime"),
            "lib/libcase.so"
        )["reason"],
        "spirv"
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn what_cannot_take_it_stays_fat() {
    let project = with_recorder(Project::new("cmake"));
    project.write(
        "relro.ld",
        "SECTIONS { .hipFatBinSegment : { *(.hipFatBinSegment) } } INSERT BEFORE .dynamic;",
    );
    project.write(
        "foreign.s",
        ".section .init_array.00001,\"aw\",@init_array\n.quad getpid",
    );
    project.write(
        "ctors.s",
        ".section .ctors,\"aw\"\n.quad check_host, check_host, check_host",
    );
    for (flags, cause) in [
        (
            "-fuse-ld=bfd -Wl,-z,relro,-T,relro.ld",
            "its wrappers are under RELRO",
        ),
        (
            "foreign.s",
            "its first constructor is not a function of its own",
        ),
        ("ctors.s", "it has constructors in .ctors"),
    ] {
        handmade(
            &project,
            "fat/lib/libcase.so",
            &bundle_for(&["gfx90a"], 0),
            &format!("-shared -fPIC {flags}"),
        );
        assert_has(
            &project.ok("pack fat --output packed"),
            &format!("it cannot take the resolver: {cause}"),
        );
        assert!(project.read("packed/lib/libcase.so") == project.read("fat/lib/libcase.so"));
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn an_exported_first_constructor_still_runs() {
    let project = with_recorder(Project::new("cmake"));
    project.write("first.c", "int puts(const char*); __attribute__((constructor(101))) void first(int argc, char** argv) { puts(argv[argc - 1]); }");
    handmade(
        &project,
        "fat/lib/libcase.so",
        &bundle_for(&["gfx90a"], 0),
        "-shared -fPIC first.c",
    );
    project.sh(
        "kpack-build pack fat --output packed --strict; kpack-build unpack packed --output again",
    );
    for tree in ["packed", "again"] {
        assert_eq!(
            record(&project, &load(tree)).0,
            format!("{tree}/lib/libcase.so\nfat\n")
        );
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn ten_rounds_of_pack_and_unpack_do_not_grow_a_binary() {
    for case in ["bfd", "lld", "tiny", "patched-newest"] {
        let project = packed(case);
        let sizes = |tree: &str| {
            project.sh(&format!(
                "cd {tree}; stat -c '%n %s' $(find . -type f -perm -100 | sort)"
            ))
        };
        let (first, original) = (sizes("packed"), record(&project, &load("fat")).1);
        project.ok("unpack packed --output again");
        let unpacked = sizes("again");
        for _ in 0..10 {
            project.sh("kpack-build pack again --output packed --overwrite --strict; kpack-build unpack packed --output again");
            assert_eq!((&sizes("packed"), &sizes("again")), (&first, &unpacked));
        }
        assert!(
            has_resolver(&project.path("packed/lib/libcase.so"))
                && !has_resolver(&project.path("again/lib/libcase.so"))
        );
        assert_serves(&record(&project, &load("packed")).1, &original, "gfx");
        assert_serves(&record(&project, &load("again")).1, &original, "gfx");
    }
}

#[test]
#[ignore = "needs tests/run.sh"]
fn amds_comgr_finds_the_right_code() {
    let project = packed("uneven-targets");
    project.sh("cc $REPOSITORY/tests/runtime/comgr.c -lamd_comgr -o comgr");
    record(&project, &load("packed"));
    for (index, bundle) in oracle::bundles(&project.path("fat/lib/libcase.so"))
        .iter()
        .enumerate()
    {
        for device in ["gfx90a:sramecc+:xnack-", "gfx90a:sramecc-:xnack+"] {
            project.sh(&format!(
                "./comgr recorded/{index:03} amdgcn-amd-amdhsa--{device} >found"
            ));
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
    let object = std::fs::read(ZOO.join("obj/a.o")).unwrap();
    project.write("bundle", &object[oracle::section(&object, ".hip_fatbin")]);
    project.sh(r#"mkdir fat; cc -DBUNDLE='"bundle"' $REPOSITORY/tests/zoo/handmade.c -lamdhip64 -o fat/app
         kpack-build pack fat --output packed --strict; kpack-build pack fat --output bare --assume-runtime"#);
    assert_eq!(
        project.sh("for it in fat packed bare; do $it/app && echo accepted || echo refused; done"),
        "accepted\naccepted\nrefused\n"
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn cmake_adds_it_unless_the_runtime_is_assumed() {
    let project = with_recorder(Project::from_template("cmake", "cmake-library"));
    project.sh("cp -a $ROCM rocm");
    let gets_it = |flags: &str| {
        project.configure(&format!("$STANDIN -DCMAKE_PREFIX_PATH=$PWD/rocm {flags}"));
        project.sh("cmake --build build; cmake --install build --strip --prefix prefix");
        has_resolver(&project.path("prefix/lib/libsaxpy.so"))
    };
    assert!(gets_it("") && !gets_it("-DKPACK_ASSUME_RUNTIME=ON") && gets_it("-DKPACK_COMPAT=ON"));
    project.sh("cp old/libhip_stub.so rocm/lib/libamdhip64.so.7");
    assert!(gets_it("-DKPACK_ASSUME_RUNTIME=OFF -DKPACK_COMPAT=OFF"));

    project.sh("echo 'int main() {}' >app.c; cc app.c -Wl,--no-as-needed $PWD/prefix/lib/lib*.so -Wl,-rpath,$PWD/prefix/lib,-rpath-link,old -o app");
    let library = project.sh("ls build/src/lib*.so");
    assert_serves(
        &record(&project, "./app").1,
        &oracle::bundles(&project.path(library.trim())),
        "gfx",
    );
    assert_has(
        &project.sh("LD_LIBRARY_PATH=old kpack-build doctor prefix --gpu gfx1030"),
        "gfx1030: ready",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn cargo_adds_it_with_no_flag() {
    for starter in crate::cargo::each_starter() {
        let project = with_recorder(starter);
        project.sh(&format!(
            "cp -a $ROCM rocm; cp old/libhip_stub.so rocm/lib/libamdhip64.so.7; ROCM=$PWD/rocm; {}
             export HIPCXX=$ROCM/bin/hipcc; cargo kpack install --debug -p saxpy-app --prefix ../prefix",
            crate::cargo::SETUP,
        ));
        assert_eq!(project.archives("prefix").len(), 2);
        let (printed, recorded) = record(&project, "prefix/bin/saxpy-app");
        assert_has(&printed, "fat\nsaxpy returned");
        assert_eq!(recorded[0].len(), 2);
    }
}
