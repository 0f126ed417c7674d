//! What users stored with a release opens in every later one. `tests/released` has that output.

use crate::resolver::{assert_serves, record, with_recorder};
use crate::support::project::Project;
use crate::support::synthetic::version;
use crate::support::{LIBRARY, Sandbox, assert_has, oracle, output, repository, sample, text};

/// Puts into `sandbox` what the release `commit` made of the sample tree, and that tree as `fat`.
fn unpack_release(sandbox: &Sandbox, commit: &str) {
    sandbox.copy(sample(), "fat");
    let file = repository().join(format!("tests/released/{commit}.tar.gz"));
    sandbox.shell(&format!("tar -xzf '{}'", file.display()));
}

/// The output of archive version 1's first release.
fn released() -> Sandbox {
    let sandbox = Sandbox::new();
    unpack_release(&sandbox, "1f79f0c");
    sandbox
}

/// The output of the release with the first resolver. `compressed` is the fat original of `pruned`.
fn with_first_resolver() -> Project {
    let project = Project::new("sh");
    unpack_release(&project, "8fa9ce2");
    project
}

#[test]
fn it_verifies_and_unpacks() {
    let sandbox = released();
    sandbox.shell("mkdir overlay; for it in packages/*; do cp -a $it/. overlay; done");
    for tree in ["packed", "overlay"] {
        sandbox.ok(&format!("verify {tree} --against fat"));
        sandbox.ok(&format!("doctor {tree} --gpu gfx90a"));
        sandbox.shell(&format!(
            "$KPACK unpack {tree} -o {tree}-fat; $KPACK pack {tree}-fat -o {tree}-again"
        ));
        sandbox.assert_same_code(&format!("{tree}-again"), LIBRARY);
    }
    sandbox.shell("$KPACK split packed -o again; $KPACK merge packages -o merged");
    assert_eq!(
        sandbox.archives("again").len(),
        sandbox.archives("packed").len()
    );
    assert_eq!(sandbox.archives("merged"), sandbox.archives("packages"));
}

#[test]
fn it_is_packed_over_only_with_overwrite() {
    for (command, output) in [("pack fat -o", "packed"), ("split fat -o", "packages")] {
        let sandbox = released();
        sandbox.write(format!("fat/{LIBRARY}"), version(0));
        let before = sandbox.snapshot(output);
        assert_has(
            &sandbox.fails(&format!("{command} {output}")),
            "--overwrite",
        );
        assert_eq!(sandbox.snapshot(output), before, "{command}");
        sandbox.ok(&format!("{command} {output} --overwrite"));
        sandbox.ok(&format!("verify {output} --against fat"));
    }
}

#[test]
fn its_artifacts_can_be_split_over() {
    let command =
        "rocm split_artifacts --artifact-dir artifact --artifact-prefix x_lib --output-dir";
    let sandbox = released();
    sandbox.write(format!("fat/{LIBRARY}"), version(0));
    sandbox.shell(
        "mkdir artifact; cp -a fat artifact/stage; echo stage >artifact/artifact_manifest.txt",
    );
    sandbox.ok(&format!("{command} artifacts"));
    sandbox.ok(&format!("{command} fresh"));
    assert_eq!(sandbox.snapshot("artifacts"), sandbox.snapshot("fresh"));
}

#[test]
fn a_build_can_be_installed_over_it() {
    let sandbox = released();
    let before = sandbox.archives("packed");
    sandbox.write(format!("packed/{LIBRARY}"), version(0));
    sandbox.write("new.so", version(0));
    sandbox.ok("pack packed --in-place");
    oracle::assert_same_code(
        &sandbox.path("new.so"),
        &sandbox.path("packed").join(LIBRARY),
    );
    sandbox.assert_same_code("packed", "bin/sample");
    assert!(
        !sandbox
            .archives("packed")
            .iter()
            .any(|it| it.contains("libsample") && before.contains(it))
    );
}

#[test]
fn bundles_without_a_hash_fail_until_the_named_cure() {
    let project = with_first_resolver();
    for (tree, command) in [("packed", "pack"), ("pruned", "prune")] {
        let cure = format!("`kpack-build {command} TREE --in-place` cures that");
        assert_has(&project.fails(&format!("verify {tree}")), &cure);
        let doctor = output(&mut project.kpack(&format!("doctor {tree} --gpu gfx90a")));
        assert_eq!(doctor.status.code(), Some(1));
        assert_has(&text(&doctor.stdout), &cure);
        project.ok(&format!("{command} {tree} --in-place"));
        project.ok(&format!("doctor {tree} --gpu gfx90a"));
    }
    project.ok("verify packed --against fat");
    project.ok("verify pruned --against compressed --targets gfx90a,gfx942");
    let pruned = project.read("pruned/lib/libcase.so");
    assert_ne!(
        oracle::compressed_hash(&pruned[oracle::wrappers(&pruned)[0].target..]),
        0
    );

    // Plain archives were never affected.
    project.ok("verify plain --against fat");
    assert_has(
        &project.ok("doctor plain --gpu gfx90a"),
        "has the first resolver",
    );
}

#[test]
fn every_command_that_keeps_a_binary_split_renews_its_resolver() {
    let project = with_first_resolver();
    assert_has(
        &project.ok("pack packed -o again"),
        "the resolver is renewed in 2 binaries",
    );
    assert!(!project.ok("pack again --in-place").contains("renewed"));
    project.sh("kpack-build split packed -o parts; kpack-build merge packages -o merged; kpack-build unpack packed -o unpacked
        kpack-build prune packed -o small --targets gfx90a; kpack-build verify small
        for it in again parts merged unpacked; do kpack-build verify $it --against fat; done");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn a_renewed_resolver_serves_the_old_archives() {
    let project = with_recorder(with_first_resolver());
    let original = record(&project, "fat/bin/sample");
    // patchelf puts a segment after the resolver.
    project.sh("cp -a packed patched; patchelf-newest --set-rpath '$ORIGIN/../lib:/a/much/longer/path' patched/bin/sample patched/lib/*.0
        mkdir debug; for it in packages/*/; do cp -a $it. debug; done");
    for tree in ["packed", "plain", "patched", "debug"] {
        project.ok(&format!("pack {tree} --in-place"));
        project.ok(&format!("unpack {tree} --output {tree}-fat"));
        for tree in [tree.to_owned(), format!("{tree}-fat")] {
            let recorded = record(&project, &format!("{tree}/bin/sample"));
            assert_eq!(recorded.0, original.0);
            assert_serves(&recorded.1, &original.1, "gfx");
        }
    }
}
