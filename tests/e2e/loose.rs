//! GPU code that no wrapper registers is counted all the same.

use crate::support::synthetic::{bundle_for, ccob};
use crate::support::tools::ZOO;
use crate::support::{Sandbox, assert_has, oracle, outcome};

#[test]
#[ignore = "needs tests/run.sh"]
fn code_objects_and_bundles_count_by_their_content() {
    let sandbox = Sandbox::new();
    for (target, code) in &oracle::bundles(&ZOO.join("lld/lib/libcase.so"))[0] {
        sandbox.write(format!("fat/hsa/{target}/gemm/kernel.bin"), code);
        sandbox.write(
            format!("fat/share/attention_{target}.co"),
            bundle_for(&[target], 0),
        );
    }
    assert_eq!(
        sandbox.json("inspect fat")["targets"]["gfx90a"]["objects"],
        2
    );
    assert_has(&sandbox.ok("pack fat --output packed"), "in 4 files:");
    assert_has(
        &sandbox.fails("pack fat --output packed --strict"),
        "kernel.bin: it would stay in the host package",
    );

    sandbox.ok("init fat");
    assert_has(
        &sandbox.shell("cat kpack.toml"),
        "pattern = \"hsa/{target}/**\"\n\n[[databases]]\npattern = \"share/*{target}*.co\"\n",
    );
    sandbox.ok("split fat --output parts --strict");
    assert_eq!(
        sandbox.files("parts/cdna2"),
        ["hsa/gfx90a/gemm/kernel.bin", "share/attention_gfx90a.co"]
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn bundles_among_a_binarys_data_and_rdc_libraries() {
    let sandbox = Sandbox::with_sample();
    let decoys = b"CCOB __CLANG_OFFLOAD_BUNDLE__".repeat(20_000);
    sandbox.write(
        "data",
        [
            decoys,
            bundle_for(&["gfx908"], 0),
            ccob(&bundle_for(&["gfx908"], 1), 2, false),
        ]
        .concat(),
    );
    sandbox.shell(&format!(
        "printf '.section .rodata\\n.incbin \"data\"\\n' | cc -shared -Wl,-z,noexecstack -xassembler - -o fat/lib/libdata.so
        ar rc fat/lib/libold.a {0}/rdc-c.o; ar rc fat/lib/libnew.a {0}/new-e.o", ZOO.join("obj").display()));
    assert_eq!(
        sandbox.json("inspect fat")["targets"]["gfx908"]["objects"],
        2
    );
    let report = sandbox.json("pack fat --output packed");
    for (file, kind) in [
        ("libdata.so", "embedded"),
        ("libold.a", "relocatable"),
        ("libnew.a", "relocatable"),
    ] {
        assert_eq!(
            outcome(&report, &format!("lib/{file}"))["loose"]["kind"],
            kind,
            "{file}"
        );
        assert_has(
            &sandbox.fails(&format!("pack fat/lib/{file} --output one --strict")),
            "do not use --strict",
        );
    }
    assert_has(
        &report["notes"].to_string(),
        "splitting saves each user under a tenth",
    );
    sandbox.write("kpack.toml", "exclude = ['lib/*.a', 'lib/libdata.so']");
    sandbox.ok("pack fat --output packed --strict");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn linked_openmp_code_is_named_with_its_targets() {
    let sandbox = Sandbox::new();
    sandbox.write("image.o", crate::support::synthetic::code(0, 5000));
    sandbox.write(
        "images.s",
        ".section .llvm.offloading,\"a\",@0x6fff4c0b\n.p2align 3\n.incbin \"images\"\n",
    );
    sandbox.shell(
        "image=--image=file=image.o,kind=openmp,triple=amdgcn-amd-amdhsa,arch
        /usr/lib/llvm-22/bin/llvm-offload-binary -o images $image=gfx90a $image=gfx1100
        mkdir tree; cc -c images.s -o tree/unlinked.o; cc -shared -z noexecstack images.s -o tree/linked.so",
    );
    let report = sandbox.json("inspect tree");
    for (file, kind) in report["files"]
        .as_array()
        .unwrap()
        .iter()
        .zip(["openmp", "relocatable"])
    {
        assert_eq!(file["loose"], kind);
    }
    for target in ["gfx90a", "gfx1100"] {
        assert_eq!(report["targets"][target]["objects"], 2);
    }
}
