//! What users stored with a release opens in every later one. `tests/released` has that output.

use crate::support::synthetic::version;
use crate::support::{LIBRARY, Sandbox, oracle, repository};

/// The sample tree in `fat`, beside what archive version 1's first release made of it.
fn released() -> Sandbox {
    let sandbox = Sandbox::with_sample();
    sandbox.shell(&format!(
        "tar -xzf '{}'",
        repository().join("tests/released/1f79f0c.tar.gz").display()
    ));
    sandbox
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
    assert_eq!(sandbox.archives("again").len(), sandbox.archives("packed").len());
    assert_eq!(sandbox.archives("merged"), sandbox.archives("packages"));
}

#[test]
fn it_can_be_packed_over() {
    let artifacts =
        "rocm split_artifacts --artifact-dir artifact --artifact-prefix x_lib --output-dir";
    for (command, output) in
        [("pack fat -o", "packed"), ("split fat -o", "packages"), (artifacts, "artifacts")]
    {
        let sandbox = released();
        sandbox.write(format!("fat/{LIBRARY}"), version(0));
        sandbox.shell(
            "mkdir artifact; cp -a fat artifact/stage; echo stage >artifact/artifact_manifest.txt",
        );
        sandbox.ok(&format!("{command} {output}"));
        sandbox.ok(&format!("{command} fresh"));
        assert_eq!(sandbox.snapshot(output), sandbox.snapshot("fresh"), "{command}");
    }
}

#[test]
fn a_build_can_be_installed_over_it() {
    let sandbox = released();
    let before = sandbox.archives("packed");
    sandbox.write(format!("packed/{LIBRARY}"), version(0));
    sandbox.write("new.so", version(0));
    sandbox.ok("pack packed --in-place");
    oracle::assert_same_code(&sandbox.path("new.so"), &sandbox.path("packed").join(LIBRARY));
    sandbox.assert_same_code("packed", "bin/sample");
    assert!(
        !sandbox
            .archives("packed")
            .iter()
            .any(|it| it.contains("libsample") && before.contains(it))
    );
}
