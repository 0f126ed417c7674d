//! `merge`: families that were built on different machines.

use crate::support::synthetic::{PAGE, bundle, bundle_for, code, library, library_with};
use crate::support::tools::ZOO;
use crate::support::{Sandbox, assert_has, oracle, repository};

/// Two bundles, whose code depends only on the target.
fn built_for(targets: &[&str]) -> Vec<Vec<u8>> {
    let seed = |target: &str| {
        target
            .bytes()
            .fold(0, |sum, byte| sum * 31 % 100_003 + usize::from(byte))
    };
    (0..2)
        .map(|unit| {
            bundle(
                &targets
                    .iter()
                    .map(|it| (*it, code(seed(it) + unit, 5000)))
                    .collect::<Vec<_>>(),
                PAGE,
            )
        })
        .collect()
}

fn shards() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "kpack.toml",
        "families.instinct = ['gfx9*']\ndatabases = [{ pattern = 'db/{target}' }]",
    );
    let builds: [(&str, &[&str]); 3] = [
        ("a", &["gfx90a", "gfx12-generic"]),
        ("b", &["gfx942", "gfx1100", "gfx12-generic"]),
        ("fat", &["gfx90a", "gfx942", "gfx1100", "gfx12-generic"]),
    ];
    for (tree, targets) in builds {
        sandbox.write(
            format!("{tree}/lib/libx.so.1"),
            library(&built_for(targets)),
        );
        sandbox.write(format!("{tree}/include/x.h"), "header");
        targets
            .iter()
            .for_each(|target| drop(sandbox.write(format!("{tree}/db/{target}"), target)));
        sandbox.shell(&format!(
            "mkdir {tree}/empty; ln -s libx.so.1 {tree}/lib/libx.so"
        ));
    }
    sandbox
}

const MERGE: &str = "rm -rf one two; $KPACK split a -qo one; $KPACK split b -qo two; $KPACK merge one two --output merged";

fn merge_fails(sandbox: &Sandbox) -> String {
    let error = crate::support::run_failing(
        sandbox
            .command("sh")
            .args(["-c", MERGE])
            .env("KPACK", crate::support::PROGRAM),
    );
    assert_has(&error, "the shards one and two disagree");
    assert!(!sandbox.path("merged").exists());
    error
}

#[test]
fn the_first_host_serves_every_shards_packages() {
    let sandbox = shards();
    for _ in 0..2 {
        assert_has(&sandbox.shell(MERGE), "Merged 2 shards into 4 packages");
        assert_eq!(sandbox.files("merged/host"), sandbox.files("one/host"));
        assert_eq!(sandbox.archives("merged/instinct").len(), 2);
    }
    sandbox.shell(
        "mkdir all; for it in merged/*; do cp -a $it/. all; done; $KPACK verify all --against fat",
    );
    sandbox.assert_same_code("all", "lib/libx.so");
    assert_eq!(sandbox.files("all/db"), sandbox.files("fat/db"));

    // A rebuild's archives replace the old ones.
    sandbox.write("a/lib/libx.so.1", library(&built_for(&["gfx90a:xnack-"])));
    sandbox.shell(MERGE);
    assert_eq!(sandbox.archives("merged").len(), 4);
}

#[test]
fn disagreements_name_both_shards() {
    let generic_for_one_unit =
        library(&[bundle_for(&["gfx942"], 0), bundle_for(&["gfx9-generic"], 1)]);
    let cases = [
        ("b/include/x.h", b"other".to_vec(), "include/x.h"),
        ("b/db/gfx12-generic", b"other".to_vec(), "db/gfx12-generic"),
        (
            "b/lib/libx.so.1",
            library(&[0, 1].map(|seed| bundle_for(&["gfx90a"], seed))),
            "_gfx90a.kpack",
        ),
        (
            "b/lib/libx.so.1",
            library_with(&built_for(&["gfx942"]), &[1, 0], PAGE),
            "different bundles",
        ),
        (
            "b/lib/libx.so.1",
            generic_for_one_unit,
            "which gfx906 needs",
        ),
    ];
    for (path, contents, expected) in cases {
        let sandbox = shards();
        if expected.contains("gfx906") {
            sandbox.write(
                "a/lib/libx.so.1",
                library(&[bundle_for(&["gfx906"], 2), bundle_for(&["gfx90a"], 3)]),
            );
        }
        sandbox.write(path, contents);
        assert_has(&merge_fails(&sandbox), expected);
        if path.ends_with(".h") {
            sandbox.shell(&format!("{MERGE} --keep-first include"));
            assert_eq!(sandbox.read("merged/host/include/x.h"), b"header");
        }
    }
    assert_has(
        &shards().fails("merge a b --output merged"),
        "not an output of `split`",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn externalised_names_must_agree() {
    let sandbox = Sandbox::new();
    sandbox.write("unit.hip", "#include \"hip_min.h\"\nstatic __global__ void kernel(int* p) { *p = 1; }\nvoid* address() { return (void*)kernel; }");
    let build = |flags: &str| {
        for (tree, target) in [("a", "gfx90a"), ("b", "gfx1100")] {
            let clang = format!(
                "clang++-22 -w -fPIC -fgpu-rdc --no-offload-new-driver -nogpulib --offload-arch={target}"
            );
            let (include, stub) = (repository().join("tests/zoo"), ZOO.join("obj"));
            sandbox.shell(&format!(
                "mkdir -p {tree}; {clang} {flags} -x hip -nogpuinc -I{} -c unit.hip; {clang} -shared --hip-link -no-hip-rt unit.o -L{} -lhip_stub -o {tree}/libx.so",
                include.display(), stub.display()
            ));
        }
    };
    build("");
    let error = merge_fails(&sandbox);
    assert_has(&error, ".intern.");
    assert_has(&error, "-cuid=");
    build("-cuid=unit");
    sandbox.shell(&format!("{MERGE}; cp -a merged/gfx1100/. merged/host"));
    oracle::assert_same_code(
        &sandbox.path("b/libx.so"),
        &sandbox.path("merged/host/libx.so"),
    );
}

#[test]
fn no_shards_code_is_dropped() {
    let sandbox = shards();
    sandbox.shell("$KPACK split a -o one; mkdir two; cp -a b two/host; rm -r two/host/db; $KPACK split b -o three; rm -r three/gfx* three/instinct");
    assert_has(
        &sandbox.fails("merge one two --output out --keep-first lib"),
        "it is not split in both",
    );
    assert_has(
        &sandbox.fails("merge one three --output out"),
        "its archives are missing",
    );
    assert_has(
        &sandbox.fails("merge one --output ."),
        "one inside the other",
    );
}

#[test]
fn the_host_and_the_index_know_every_shards_processors() {
    let sandbox = shards();
    sandbox.shell(MERGE);
    sandbox.ok("verify merged --against fat");
    let index: serde_json::Value =
        serde_json::from_slice(&sandbox.read("merged/.kpack-index.json")).unwrap();
    assert_eq!(
        index["processors"]["gfx1100"]["packages"],
        serde_json::json!(["gfx1100", "host"])
    );
    sandbox.copy("merged/gfx12-generic", "merged/host");
    assert_has(
        &sandbox.fails("verify merged/host --targets gfx1100"),
        "its gfx1100 archive, of the package gfx1100, is missing",
    );
    assert_has(
        &sandbox.shell("! $KPACK doctor merged/host --gpu gfx942"),
        "install its device package `instinct`",
    );
}

#[test]
#[ignore = "needs tests/run.sh"]
fn shards_that_were_linked_in_another_order() {
    let sandbox = Sandbox::new();
    let build = |tree: &str, target: &str, units: &str| {
        sandbox.shell(&format!(
            "mkdir -p {tree}/stage; echo stage >{tree}/artifact_manifest.txt; objects=
            for it in {units}; do objects=\"$objects $it.o\"
                clang++-22 -w -fPIC -x hip -nogpuinc -nogpulib --offload-arch={target} -DUNIT=$it -c {}/tests/zoo/unit.hip -o $it.o
            done
            clang++-22 -shared $objects -o {tree}/stage/libx.so; rm -rf batch/x_{target}; mkdir -p batch; cp -a {tree} batch/x_{target}",
            repository().display()
        ))
    };
    let batch = "rocm split_artifacts --batch-artifact-parent-dir batch --output-dir artifacts";
    build("a", "gfx1100", "p q");
    build("b", "gfx90a", "p q");
    sandbox.shell(&format!("{MERGE}; rm -r merged; $KPACK {batch}"));
    for (units, cause) in [
        ("q p", "bundle 0 of the second has the kernels of bundle 1"),
        ("p q r", "different bundles"),
    ] {
        build("b", "gfx90a", units);
        assert_has(&merge_fails(&sandbox), cause);
        assert_has(&sandbox.fails(batch), cause);
        assert!(!sandbox.path("artifacts/x_gfx90a").exists());
    }
}

#[test]
fn a_host_whose_marker_cannot_list_the_other_shard_is_refused() {
    let sandbox = Sandbox::with_sample();
    for target in ["gfx1030", "gfx1201"] {
        sandbox.ok(&format!("split fat --targets {target} --output {target}"));
        // As `sstrip` does, this takes the section headers away.
        let path = format!("{target}/host/{}", crate::support::LIBRARY);
        let mut binary = sandbox.read(&path);
        binary[0x28..0x30].fill(0);
        binary[0x3c..0x40].fill(0);
        sandbox.write(path, binary);
    }
    assert_has(
        &sandbox.fails("merge gfx1030 gfx1201 --output merged"),
        "the archives of another shard",
    );
}

#[test]
fn a_record_vouches_only_for_unchanged_archives_that_split_made() {
    let sandbox = shards();
    sandbox.shell("$KPACK pack a -qo packed; $KPACK split a -qo changed; $KPACK split a -qo whole");
    for tree in ["packed", "changed"] {
        let path = format!("{tree}/{}", sandbox.archives(tree)[0]);
        let mut bytes = sandbox.read(&path);
        // This is inside the first code object.
        bytes[4200] ^= 1;
        sandbox.write(path, bytes);
    }
    sandbox.shell("$KPACK split packed -qo copied; $KPACK merge whole -qo merged");
    for shard in ["changed", "copied"] {
        let error = sandbox.shell(&format!("! $KPACK merge {shard} -o out 2>&1"));
        assert_has(&error, "checksum");
    }
}

#[test]
fn a_shards_archives_may_be_symlinks() {
    let sandbox = shards();
    sandbox.shell(
        "$KPACK split a -qo one; $KPACK split b -qo two; mkdir store
        for it in $(find two -name '*.kpack'); do mv $it store; ln -s $PWD/store/$(basename $it) $it; done
        $KPACK merge one two -qo merged; rm -r store",
    );
    assert_has(&sandbox.ok("verify merged --against fat"), "No problems");
}
