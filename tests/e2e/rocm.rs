//! The adapters for TheRock.

use crate::databases::{EXAMPLES, write_examples};
use crate::support::project::Project;
use crate::support::synthetic::{bundle_for, code, library};
use crate::support::{LIBRARY, Sandbox, assert_has, oracle, output, sample, text};

const SPLIT: &str =
    "rocm split_artifacts --artifact-dir fat --output-dir out --artifact-prefix blas_lib";

/// An artifact with two prefixes. One library has only generic code for gfx1100.
fn artifact() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy(sample(), "fat/math/b/stage");
    sandbox.write(
        "fat/math/a/stage/lib/deep/liby.so",
        library(&[bundle_for(&["gfx942", "gfx11-generic"], 0)]),
    );
    sandbox.write("fat/outside", "in no prefix");
    sandbox.write(
        "fat/artifact_manifest.txt",
        "\u{feff}math/b/stage\r\n\r\n missing/stage\r\nmath/a/stage \r\n",
    );
    sandbox
}

/// As TheRock does it: every listed prefix of every artifact, laid over each other.
fn flatten(sandbox: &Sandbox, artifacts: &str, to: &str) {
    sandbox.shell(&format!(
        "mkdir -p {to}; for artifact in {artifacts}; do for prefix in $(grep -o '[a-z].*stage' $artifact/artifact_manifest.txt); do
           if [ -d $artifact/$prefix ]; then cp -a $artifact/$prefix/. {to}; fi; done; done"
    ));
}

#[test]
fn split_artifacts_has_upstreams_layout() {
    let sandbox = artifact();
    sandbox.write("kpack.toml", "never read");
    assert_eq!(
        sandbox.ok(&format!(
            "{SPLIT} --clang-offload-bundler /unused --tmp-dir /unused"
        )),
        ""
    );
    let archive = |target: &str, prefix: &str| {
        format!("blas_lib_{target}/math/{prefix}/stage/.kpack/blas_lib_{target}.kpack")
    };
    let expected = [
        ("gfx1030", "b"),
        ("gfx11-generic", "a"),
        ("gfx1100", "a"),
        ("gfx1101", "a"),
        ("gfx1201", "b"),
        ("gfx90a", "b"),
        ("gfx942", "a"),
    ];
    assert_eq!(
        sandbox.archives("out"),
        expected.map(|(target, prefix)| archive(target, prefix))
    );
    let manifest = |artifact: &str| {
        text(&sandbox.read(format!("out/blas_lib_{artifact}/artifact_manifest.txt")))
    };
    assert_eq!(
        [manifest("generic"), manifest("gfx942"), manifest("gfx90a")],
        [
            "math/b/stage\nmath/a/stage\n",
            "math/a/stage\nmath/b/stage\n",
            "math/b/stage\n"
        ]
    );
    assert!(!sandbox.path("out/blas_lib_generic/outside").exists());

    let marker = sandbox.json("inspect out/blas_lib_generic/math/a/stage/lib/deep/liby.so")["files"][0]["marker"].take();
    assert_eq!(
        marker,
        serde_json::json!({"kernel_name": "math/a/stage/lib/deep/liby.so", "kpack_search_paths": ["../../.kpack/blas_lib_@GFXARCH@.kpack"]})
    );
    flatten(&sandbox, "fat", "before");
    flatten(&sandbox, "out/*", "after");
    for binary in [LIBRARY, "bin/sample", "lib/deep/liby.so"] {
        oracle::assert_same_code(
            &sandbox.path("before").join(binary),
            &sandbox.path("after").join(binary),
        );
    }
}

#[test]
fn one_shards_host_serves_all_shards() {
    let sandbox = artifact();
    sandbox.ok(&format!("{SPLIT} --gpu-targets gfx90a:xnack- gfx9999"));
    sandbox.shell("mv out first");
    sandbox.ok(&format!("{SPLIT} --gpu-targets gfx1151 gfx942-xnack+"));
    assert_eq!(
        sandbox.shell("ls first out | grep blas"),
        "blas_lib_generic\nblas_lib_gfx90a\nblas_lib_generic\nblas_lib_gfx1151\nblas_lib_gfx942\n"
    );
    flatten(&sandbox, "fat", "before");
    flatten(&sandbox, "first/* out/*_gfx*", "after");
    for binary in [LIBRARY, "lib/deep/liby.so"] {
        let chosen = |device: &str| {
            ["gfx90a", "gfx1151", "gfx942"]
                .iter()
                .any(|it| device.starts_with(it))
        };
        oracle::assert_same_code_on(
            &sandbox.path("before").join(binary),
            &sandbox.path("after").join(binary),
            chosen,
        );
    }
}

#[test]
fn earlier_outputs_go_and_other_folders_stay() {
    for forget in [":", "rm out/.kpack-record*"] {
        let sandbox = artifact();
        sandbox.ok(SPLIT);
        // AMD's tool makes an artifact for each feature variant.
        sandbox.shell(&format!(
            "cp -a out/blas_lib_gfx90a out/blas_lib_gfx90a:xnack+; {forget}"
        ));
        let others = [
            "blas_lib_extra_gfx90a/x",
            "blas_lib_gfx12_0/x",
            "blas_lib_gfx94X-dcgpu/x",
            "blas_libs_generic/x",
            "fft_lib_gfx90a/x",
        ];
        others
            .iter()
            .for_each(|path| drop(sandbox.write(format!("out/{path}"), "")));
        let fewer = format!("{SPLIT} --gpu-targets gfx942");
        sandbox.ok(&fewer);
        sandbox.ok(&fewer.replace("dir out", "dir fresh"));
        others
            .iter()
            .for_each(|path| drop(sandbox.write(format!("fresh/{path}"), "")));
        assert_eq!(
            sandbox.snapshot("out"),
            sandbox.snapshot("fresh"),
            "{forget}"
        );
    }
}

#[test]
fn an_artifact_is_never_both_input_and_output() {
    let sandbox = artifact();
    sandbox.shell("mkdir out; mv fat out/blas_lib_gfx1100; ln -s out/blas_lib_gfx1100 fat");
    let before = sandbox.snapshot("out");
    assert_has(&sandbox.fails(SPLIT), "would be written into the input");
    assert_eq!(sandbox.snapshot("out"), before);
}

#[test]
fn exit_codes_and_batches() {
    let sandbox = artifact();
    sandbox.shell("mkdir -p empty skipped/no_manifest batch/bad_lib_x; cp -a fat skipped/a_generic; cp -a fat skipped/plain; cp -a fat batch/fft_lib_gfx94X-dcgpu");
    sandbox.write("batch/bad_lib_x/artifact_manifest.txt", "../../fat");
    let cases = [
        ("", 2),
        ("--artifact-dir fat --batch-artifact-parent-dir batch", 2),
        (
            "--artifact-dir fat --artifact-prefix a --split-databases nope",
            2,
        ),
        ("--artifact-dir fat", 1),
        ("--artifact-dir fat --artifact-prefix ../a", 1),
        ("--artifact-dir gone --artifact-prefix a", 1),
        ("--artifact-dir empty --artifact-prefix a", 1),
        ("--batch-artifact-parent-dir batch --artifact-prefix a", 1),
        ("--batch-artifact-parent-dir empty", 1),
        ("--batch-artifact-parent-dir skipped", 0),
        ("--batch-artifact-parent-dir batch", 1),
    ];
    for (flags, code) in cases {
        assert_eq!(
            output(&mut sandbox.kpack(&format!("rocm split_artifacts --output-dir out {flags}")))
                .status
                .code(),
            Some(code),
            "{flags}"
        );
    }
    assert_eq!(
        sandbox.shell("ls out/*_generic/artifact_manifest.txt"),
        "out/fft_lib_generic/artifact_manifest.txt\n"
    );
}

#[test]
fn pack_tree_output_loads() {
    let sandbox = Sandbox::with_sample();
    sandbox.shell("ln -s lib fat/lib64; ln -s gone fat/dangling");
    sandbox.write("out/include/sample.h", "kept");
    let pack = "rocm pack_tree --group-name blas --gfx-arch-family all --gfx-arches gfx90a:xnack-,gfx1151,gfx803 --max-workers 2";
    for compression in ["none", "zstd"] {
        sandbox.ok(&format!(
            "{pack} --input fat --output out --compression {compression}"
        ));
        assert_eq!(sandbox.archives("out"), [".kpack/blas-all.kpack"]);
        sandbox.assert_same_code("out", "lib64/libsample.so");
        sandbox.ok("verify out --against fat");
    }
    assert_eq!(sandbox.read("out/include/sample.h"), b"kept");
    assert!(sandbox.path("out/dangling").is_symlink());
    assert_has(
        &sandbox.fails(&format!("{pack} --input out --output again")),
        "already split",
    );

    sandbox.ok(&format!("{pack} --input fat/include --output none"));
    let archive = oracle::Archive::open(&sandbox.path("none/.kpack/blas-all.kpack")).unwrap();
    assert_eq!(archive.targets(), ["gfx1151", "gfx803", "gfx90a"]);
}

#[test]
fn bulk_unbundle_has_upstreams_names() {
    let sandbox = Sandbox::new();
    sandbox.write("k.co", bundle_for(&["gfx942:xnack+", "gfx90a"], 0));
    sandbox.write(
        "libx.so.1",
        library(&[
            bundle_for(&["gfx942:xnack+", "gfx90a"], 1),
            bundle_for(&["gfx90a"], 2),
        ]),
    );
    assert_eq!(
        sandbox
            .ok("rocm bulk_unbundle k.co libx.so.1")
            .replace("hipv4-amdgcn-amd-amdhsa--", "~"),
        "Unbundled k.unbundled: ~gfx942:xnack+.hsaco, ~gfx90a.hsaco\nUnbundled libx.so.unbundled: ~gfx942:xnack+_0.hsaco, ~gfx90a_1.hsaco, ~gfx90a_2.hsaco\n"
    );
    sandbox.ok("rocm bulk_unbundle --gfx-arch gfx90a:xnack- --output-dir d libx.so.1");
    assert_eq!(
        sandbox.read("d/hipv4-amdgcn-amd-amdhsa--gfx90a_1.hsaco"),
        code(200, 5000)
    );
    assert_has(
        &sandbox.fails("rocm bulk_unbundle --gfx-arch gfx1250 k.co"),
        "no code for gfx1250",
    );
    assert_eq!(
        output(&mut sandbox.kpack("rocm bulk_unbundle -o d k.co libx.so.1"))
            .status
            .code(),
        Some(2)
    );
}

/// Several artifacts are split at once into one folder, through the stub and through the function.
#[test]
#[ignore = "needs tests/run.sh"]
fn a_superbuild_shaped_like_therocks() {
    let lists = r#"include(../therock/KPackSplitArtifact.cmake)
        set(out ${CMAKE_BINARY_DIR}/artifacts)
        foreach(name blas_lib blas_test rand_lib)
          kpack_split_artifact(manifest ARTIFACT_DIR ${CMAKE_SOURCE_DIR}/${name} OUTPUT_DIR ${out} PREFIX ${name} DATABASES ${PRESETS})
          list(APPEND manifests ${manifest})
        endforeach()
        add_custom_target(all_split ALL DEPENDS ${manifests})
        foreach(name fft_lib fft_dev)
          add_custom_target(${name} ALL COMMAND python3 ${CMAKE_SOURCE_DIR}/../therock/split_artifacts.py --artifact-dir ${CMAKE_SOURCE_DIR}/${name}
            --output-dir ${out}/ --artifact-prefix ${name} --clang-offload-bundler unused --gpu-targets gfx90a gfx942 gfx1100)
        endforeach()"#;
    let project = Project::with_lists("cmake", lists);
    project.ok("init --template therock");
    let mut binaries = Vec::new();
    for (seed, name) in ["blas_lib", "blas_test", "rand_lib", "fft_lib", "fft_dev"]
        .iter()
        .enumerate()
    {
        project.write(
            format!("src/{name}/artifact_manifest.txt"),
            "one/stage\ntwo/stage\n",
        );
        for (at, prefix) in ["one", "two"]
            .iter()
            .enumerate()
            .filter(|_| *name != "fft_dev")
        {
            let bundles = [
                bundle_for(
                    &["gfx90a:xnack+", "gfx90a:xnack-", "gfx1100"],
                    seed * 4 + at,
                ),
                bundle_for(&["gfx90a", "gfx942"], seed * 4 + at + 2),
            ];
            binaries.push(format!("lib/lib{name}_{prefix}.so"));
            project.write(
                format!("src/{name}/{prefix}/stage/{}", binaries.last().unwrap()),
                library(&bundles),
            );
        }
    }
    project.write("src/fft_dev/one/stage/include/fft.h", "");
    let examples = write_examples(&project, "src/blas_lib/two/stage");
    let presets: std::collections::BTreeSet<_> = EXAMPLES.iter().map(|it| it.0).collect();
    project.configure(&format!(
        "-G Ninja '-DPRESETS={}'",
        Vec::from_iter(presets).join(";")
    ));
    project.sh("cmake --build build -j 5");

    for (path, package) in examples {
        let mode = if path.contains("strict") {
            "-strict"
        } else {
            ""
        };
        let artifact = package.replace("host", "generic").replace("12-0", "12_0") + mode;
        project.read(format!(
            "build/artifacts/blas_lib_{artifact}/two/stage/{path}"
        ));
    }
    flatten(&project, "src/*_*", "fat");
    flatten(&project, "build/artifacts/*", "dist");
    assert_eq!(
        project
            .files("dist")
            .into_iter()
            .filter(|it| !it.starts_with(".kpack/"))
            .collect::<Vec<_>>(),
        project.files("fat")
    );
    binaries
        .iter()
        .for_each(|binary| project.assert_same_code("dist", binary));
    // These are only named like archives.
    project.sh("rm -r dist/lib/engines fat/lib/engines");
    project.ok("verify dist --against fat");

    let module = "PYTHONPATH=. KPACK_BUILD_EXECUTABLE=$(command -v kpack-build) PATH=/usr/bin python3 -B -m therock.bulk_unbundle --gfx-arch gfx942 --output-dir d";
    project.sh(&format!("{module} fat/{}", binaries[0]));
    assert_eq!(project.files("d").len(), 1);
    assert_has(
        &project.sh_fails("PATH=/usr/bin python3 therock/pack_tree.py"),
        "set KPACK_BUILD_EXECUTABLE",
    );
}

#[test]
fn a_batch_keeps_every_shard_of_one_artifact() {
    let sandbox = Sandbox::new();
    for target in ["gfx1030", "gfx90a"] {
        sandbox.write(format!("in/k_lib_{target}/artifact_manifest.txt"), "stage");
        sandbox.write(
            format!("in/k_lib_{target}/stage/libx.so"),
            library(&[bundle_for(&[target], 0)]),
        );
    }
    sandbox.ok("rocm split_artifacts --batch-artifact-parent-dir in --output-dir out");
    assert_eq!(
        sandbox.shell("ls out"),
        "k_lib_generic\nk_lib_gfx1030\nk_lib_gfx90a\n"
    );
}
