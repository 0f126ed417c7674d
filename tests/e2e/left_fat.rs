//! What cannot be split stays whole with its reason, and what would not run is not written.

use crate::support::synthetic::{PAGE, bundle, bundle_for, code, library, library_with};
use crate::support::tools::{ZOO, handmade, try_run};
use crate::support::{LIBRARY, Sandbox, assert_has, outcome};

#[track_caller]
fn assert_left_fat(sandbox: &Sandbox, path: &str, reason: &str, words: &str) {
    let report = sandbox.json("pack fat --output packed");
    assert_eq!(outcome(&report, path)["outcome"], "left-fat");
    assert_eq!(outcome(&report, path)["reason"], reason);
    assert_eq!(sandbox.snapshot("packed"), sandbox.snapshot("fat"));
    assert_has(&sandbox.ok("pack fat --output packed"), words);
    // Only a run can tell that a marker does not fit.
    if !words.contains("marker") {
        sandbox.ok("verify packed --against fat");
    }
    assert_has(&sandbox.fails("pack fat --output strict --strict"), path);
    assert!(!sandbox.path("strict").exists());
}

#[test]
fn each_obstacle_has_its_reason() {
    let plain = || bundle_for(&["gfx90a"], 0);
    let with = |id: &str| {
        library(&[
            plain(),
            bundle(&[("gfx90a", code(1, 900)), (id, code(2, 900))], PAGE),
        ])
    };
    let mut other_machine = library(&[plain()]);
    other_machine[18] = 21;
    let mut no_sections = library(&[plain()]);
    no_sections[40..48].fill(0);
    let cases = [
        (
            with("openmp-amdgcn-amd-amdhsa--gfx90a"),
            "unknown-entry",
            "openmp-amdgcn",
        ),
        (
            with("hipv4-amdgcn-amd-amdhsa--../../x"),
            "unknown-entry",
            "../../x",
        ),
        (
            library_with(&[plain()], &[], PAGE),
            "no-wrappers",
            "no wrapper",
        ),
        (
            library_with(&[plain(), plain()], &[0], PAGE),
            "no-wrappers",
            "no wrapper",
        ),
        (
            library_with(&[plain(), b"other data".to_vec()], &[0], PAGE),
            "unsupported",
            "other data",
        ),
        (
            library(&[b"\x7fELF a bare code object".to_vec()]),
            "unsupported",
            "other data",
        ),
        (library(&[bundle(&[], 8)]), "unsupported", "empty"),
        (
            [library(&[plain()]), b"~Module signature appended~".to_vec()].concat(),
            "unsupported",
            "signature",
        ),
        (other_machine, "unsupported", "host machine"),
        (no_sections, "unsupported", "no section headers"),
    ];
    for (binary, reason, words) in cases {
        let sandbox = Sandbox::new();
        sandbox.write("fat/libx.so", binary);
        assert_left_fat(&sandbox, "libx.so", reason, words);
    }
}

#[test]
fn bundles_smaller_than_the_marker() {
    let (sandbox, path) = (Sandbox::new(), format!("{}libx.so", "deep/".repeat(20)));
    sandbox.write(
        format!("fat/{path}"),
        library(&[bundle(&[("gfx90a", code(0, 1))], 1)]),
    );
    assert_left_fat(&sandbox, &path, "unsupported", "smaller than the marker");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn real_binaries_with_an_obstacle() {
    let cases = [
        ("-DNO_WRAPPER -shared -fPIC", "no-wrappers"),
        ("-DREFERENCE -shared -fPIC", "other-reference"),
        ("-DREFERENCE -shared -fPIC -DEXPORTED", "other-reference"),
        (
            "-DREFERENCE -shared -fPIC -Wl,-z,pack-relative-relocs",
            "other-reference",
        ),
        ("-DREFERENCE -no-pie -fno-pic", "other-reference"),
        ("-shared -fPIC -Wl,--pack-dyn-relocs=android", "unsupported"),
    ];
    for (flags, reason) in cases {
        let (sandbox, name) = (
            Sandbox::new(),
            if flags.contains("-shared") {
                "libx.so"
            } else {
                "x"
            },
        );
        handmade(
            &sandbox,
            &format!("fat/{name}"),
            &bundle_for(&["gfx90a"], 0),
            flags,
        );
        assert_left_fat(&sandbox, name, reason, "Left fat");
        if !flags.contains("android") {
            try_run(&sandbox.path("packed").join(name)).unwrap();
        }
    }
    let sandbox = Sandbox::new();
    sandbox.write("fat/a.o", std::fs::read(ZOO.join("obj/a.o")).unwrap());
    assert_left_fat(&sandbox, "a.o", "not-linked", "not linked");
    sandbox.shell("ar rc fat/liba.a fat/a.o; rm -r fat/a.o packed");
    assert_left_fat(&sandbox, "liba.a", "not-linked", "not linked");
}

#[test]
fn a_corrupt_fat_binary_is_a_failure_unless_it_is_excluded() {
    let whole = library(&[bundle_for(&["gfx90a"], 0)]);
    let mut no_magic = whole.clone();
    no_magic[PAGE] = b'?';
    for binary in [no_magic, whole[..whole.len() - 100].to_vec()] {
        let sandbox = Sandbox::with_sample();
        sandbox.write("fat/lib/bad.so", &binary);
        assert_has(
            &sandbox.fails("pack fat --output packed"),
            "fat/lib/bad.so: ",
        );
        assert!(!sandbox.path("packed").exists());
        sandbox.write("kpack.toml", "exclude = ['lib/bad.so']");
        sandbox.ok("pack fat --output packed --strict");
        assert_eq!(sandbox.read("packed/lib/bad.so"), binary);
        sandbox.ok("verify packed --against fat");
    }
}

#[test]
fn a_broken_file_without_device_code_is_copied() {
    let sandbox = Sandbox::new();
    let starts: [&[u8]; 6] = [
        b"\x7fELF\x02\x01\x01",
        b"\x7fELF",
        b"MZ",
        b"KPAK",
        b"CCOB",
        b"!<arch>\n",
    ];
    for (name, start) in starts.iter().enumerate() {
        sandbox.write(format!("fat/{name}"), [start, &[0xff; 200][..]].concat());
        sandbox.write(format!("fat/{name}.short"), start);
    }
    sandbox.ok("pack fat --output packed --strict");
    assert_eq!(sandbox.snapshot("packed"), sandbox.snapshot("fat"));
    assert_has(&sandbox.ok("inspect packed"), "No HIP device code");
}

#[test]
fn a_binary_that_needs_an_old_hip_is_split_and_an_assumed_runtime_is_doubted() {
    let sandbox = Sandbox::with_sample();
    let mut library = sandbox.read(format!("fat/{LIBRARY}"));
    let at = library
        .windows(16)
        .position(|it| it == b"libamdhip64.so.7")
        .unwrap();
    library[at + 15] = b'6';
    sandbox.write(format!("fat/{LIBRARY}"), library);
    assert_eq!(
        sandbox.json("pack fat --output packed --strict")["runtime"]["kpack"],
        "yes"
    );
    assert_eq!(
        sandbox.json("pack fat --output packed --assume-runtime")["runtime"]["kpack"],
        "no"
    );
}

#[test]
fn the_runtime_in_the_tree_decides() {
    let sandbox = Sandbox::with_sample();
    assert_has(
        &sandbox.ok("pack fat --output unknown --assume-runtime"),
        "need a HIP runtime built with kpack",
    );
    sandbox.write(
        "fat/lib/libamdhip64.so.7.1",
        "built without ROCM_KPACK_ENABLED",
    );
    assert_has(
        &sandbox.ok("pack fat --output no --assume-runtime"),
        "libamdhip64.so.7.1 has no kpack loader",
    );
    for (name, sign) in [
        ("linked", "librocm_kpack.so.0"),
        ("contained", "ROCM_KPACK_PATH"),
    ] {
        // Across the edge between two reads.
        sandbox.write(
            "fat/lib/libamdhip64.so.7.1",
            " ".repeat((256 << 10) - 5) + sign,
        );
        assert_eq!(
            sandbox.json(&format!("pack fat --output {name} --assume-runtime"))["runtime"]["kpack"],
            "yes"
        );
    }
}
