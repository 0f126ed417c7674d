//! Each way to get the tool, used outside the checkout.

use crate::support::builds::with_checkout;
use crate::support::project::Project;
use crate::support::{LIBRARY, Sandbox, assert_has, sample};

/// Runs `script` with a copy of the repository's files in `$CHECKOUT`, which it then deletes.
fn install(script: &str) -> Project {
    let project = Project::with_lists(
        "cmake",
        "include(KPack)\nkpack_configure(REQUIRED ARCHIVE_DIR demo/kpack)\ninstall(DIRECTORY ../fat/ DESTINATION demo)",
    );
    project.copy(sample(), "fat");
    with_checkout(&project, script);
    project
}

/// The program in `tool/bin` packs a tree, and has the module and the templates inside.
fn assert_works(project: &Project) {
    let only_this_one = "PATH=/usr/bin:/bin; unset MODULES;";
    project.sh(&format!("{only_this_one} tool/bin/kpack-build pack fat -o packed; tool/bin/cargo-kpack kpack --version"));
    project.assert_same_code("packed", LIBRARY);
    project.sh(&format!("{only_this_one} cmake -S src -B build -DCMAKE_MODULE_PATH=$(tool/bin/kpack-build --cmake-dir); cmake --install build --prefix prefix"));
    project.assert_same_code("prefix/demo", LIBRARY);
    project.sh("tool/bin/kpack-build init --template cargo-cmake; test -f cargo-cmake/saxpy-sys/Cargo.toml");
}

#[test]
#[ignore = "needs tests/run.sh"]
fn from_a_git_url() {
    let commit = "(cd $CHECKOUT; git init -q; git add -A; git -c user.name=test -c user.email=test@example.org commit -qm all)";
    // Cargo clones into its home, where nothing of a test should stay.
    let clones = format!("{}/git/*/checkout-$id", env!("CARGO_HOME"));
    assert_works(&install(&format!(
        "{commit}; id=$$; mv $CHECKOUT checkout-$id; cargo install --debug --locked --git file://$PWD/checkout-$id kpack-build --root tool
        rm -rf checkout-$id {clones}-*"
    )));
}

#[test]
#[ignore = "needs tests/run.sh"]
fn from_the_packaged_crates() {
    let package = "(cd $CHECKOUT; cargo package --workspace --no-verify --target-dir made; sed -n '/^.profile.dev.$/,$p' Cargo.toml) >profile.toml";
    let unpack = "mkdir crates; for it in $CHECKOUT/made/package/*.crate; do tar -xmf $it -C crates; done; rm -r $CHECKOUT";
    let patch = [
        "kpack-format",
        "kpack-resolver",
        "kpack-runtime",
        "kpack-wire",
    ]
    .map(|it| format!("--config \"patch.crates-io.{it}.path='$(echo $PWD/crates/{it}-*)'\""))
    .join(" ");
    // The packaged lock file names the sibling crates of a registry. Only those entries change.
    let lock =
        format!("cargo update --workspace --manifest-path crates/kpack-build-*/Cargo.toml {patch}");
    assert_works(&install(&format!(
        "{package}; {unpack}; {lock}; cargo install --debug --locked --config profile.toml --path crates/kpack-build-* {patch} --root tool; rm -r crates"
    )));
}

#[test]
#[ignore = "needs tests/run.sh"]
fn from_a_wheel() {
    let build = "(cd $CHECKOUT; maturin build --out $OLDPWD/wheels)";
    let project = install(&format!(
        "{build}; /usr/bin/python3 -m venv tool; tool/bin/pip install wheels/*.whl scikit-build-core"
    ));
    assert_works(&project);

    let pyproject = "build-system = { requires = ['scikit-build-core', 'kpack-build'], build-backend = 'scikit_build_core.build' }
        project = { name = 'demo', version = '1' }";
    project.write("src/pyproject.toml", pyproject);
    project.sh("PATH=/usr/bin:/bin; tool/bin/pip wheel --no-build-isolation ./src; unzip -q demo-*.whl -d site");
    project.assert_same_code("site/demo", LIBRARY);
}

#[test]
#[ignore = "needs tests/run.sh"]
fn completions_and_the_manual_page() {
    let sandbox = Sandbox::new();
    let complete = "source <($KPACK completions bash); COMP_WORDS=(kpack-build pack --in); COMP_CWORD=2; _kpack__build kpack-build --in pack; echo $COMPREPLY";
    assert_eq!(
        sandbox.shell(&format!("bash -c '{complete}'")),
        "--in-place\n"
    );
    let page = sandbox.shell("$KPACK man >page.1; LC_ALL=C man --warnings -l page.1 2>&1");
    for part in ["kpack-build split", "--assume-runtime", "--cmake-dir"] {
        assert_has(&page, part);
    }
    assert!(!page.contains("warning"), "{page}");
}
